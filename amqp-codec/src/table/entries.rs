//! Finds, checks and edits the entries of a table or array in their wire form.

use crate::limits::MAX_NESTING;
use crate::value::RawValue;
use crate::wire::{Reader, write_short};
use crate::{DecodeError, EncodeError, FieldValue, Malformed, ShortStr};

#[derive(Clone, Copy)]
pub(crate) enum Container {
    Table,
    Array,
}

pub(crate) struct Entry<'a> {
    /// Empty in an array.
    pub(crate) key: &'a [u8],
    pub(crate) value: RawValue<'a>,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    fn read(
        input: &mut Reader<'a, [u8]>,
        container: Container,
        field: &'static str,
    ) -> Result<Self, DecodeError> {
        let key = match container {
            Container::Table => input.short_bytes(field)?,
            Container::Array => &[],
        };
        Ok(Self { key, value: RawValue::read(input, field)? })
    }
}

/// The entries of a container, up to the first that is malformed. It does not look inside them.
#[inline]
pub(crate) fn entries(encoded: &[u8], container: Container) -> impl Iterator<Item = Entry<'_>> {
    let mut input = Reader::new(encoded, encoded);
    std::iter::from_fn(move || {
        (!input.rest().is_empty()).then(|| Entry::read(&mut input, container, "").ok())?
    })
}

/// Appends an entry to the table at `buffer[start..]`, unless the key or the table is too long.
#[inline]
pub(crate) fn append(
    buffer: &mut Vec<u8>,
    start: usize,
    key: &[u8],
    value: FieldValue,
) -> Result<(), EncodeError> {
    EncodeError::check_length("a table key", key.len(), ShortStr::MAX_LEN)?;
    write_short(key, buffer);
    value.write_and_recycle(buffer);
    check_length(buffer.len() - start)
}

/// Removes the entries with this key from the table at `buffer[start..]`.
pub(crate) fn remove(buffer: &mut Vec<u8>, start: usize, key: &[u8]) {
    let (mut next, mut kept_end) = (start, start);
    while next < buffer.len() {
        let mut input = Reader::new(&buffer[..], &buffer[next..]);
        // An entry is unreadable only after `append` has failed, and then so does `build`.
        let Ok(entry) = Entry::read(&mut input, Container::Table, "") else { break };
        let end = buffer.len() - input.rest().len();
        if entry.key != key {
            if kept_end < next {
                buffer.copy_within(next..end, kept_end);
            }
            kept_end += end - next;
        }
        next = end;
    }
    buffer.truncate(kept_end);
}

/// Checks a container at every depth, and says whether all of its floats are finite.
pub(crate) fn check(
    input: Reader<'_, [u8]>,
    container: Container,
    field: &'static str,
) -> Result<bool, DecodeError> {
    check_at_depth(input, container, field, 1)
}

/// Checks what is inside one value of a table, as [`check`] of that table would.
pub(crate) fn is_well_formed(value: RawValue<'_>) -> bool {
    check_value(&Reader::new(value.payload, value.payload), value, "", 1).is_ok()
}

/// Checks that a broker would accept a container that was made of valid parts.
pub(crate) fn check_sendable(encoded: &[u8], container: Container) -> Result<(), EncodeError> {
    check_length(encoded.len())?;
    // Made of valid parts, the whole can only be too deep.
    let finite = check(Reader::new(encoded, encoded), container, "");
    finite.map_err(|_| EncodeError::TooDeep)?.then_some(()).ok_or(EncodeError::NotFinite)
}

#[inline]
fn check_length(length: usize) -> Result<(), EncodeError> {
    EncodeError::check_length("a table or array", length, u32::MAX as usize)
}

fn check_at_depth(
    mut input: Reader<'_, [u8]>,
    container: Container,
    field: &'static str,
    depth: usize,
) -> Result<bool, DecodeError> {
    if depth > MAX_NESTING {
        return Err(input.error(field, Malformed::TooDeep));
    }
    let mut finite = true;
    while !input.rest().is_empty() {
        let value = Entry::read(&mut input, container, field)?.value;
        finite &= check_value(&input, value, field, depth)?;
    }
    Ok(finite)
}

#[inline(always)]
fn check_value<'a>(
    input: &Reader<'a, [u8]>,
    value: RawValue<'a>,
    field: &'static str,
    depth: usize,
) -> Result<bool, DecodeError> {
    let container = match value.tag {
        b'F' => Container::Table,
        b'A' => Container::Array,
        _ => return Ok(value.is_finite()),
    };
    check_at_depth(input.within(value.payload), container, field, depth + 1)
}
