//! Tables and arrays. Both stay in their wire form: checked once, interpreted on demand.

use std::fmt;

use bytes::Bytes;

use crate::limits::MAX_NESTING;
use crate::value::RawValue;
use crate::wire::{Reader, Wire, write_short};
use crate::{Argument, DecodeError, EncodeError, FieldValue, Malformed, ShortStr};

/// Named values, in wire order: a message's headers, or the arguments of a method.
///
/// Two tables are equal if their bytes are.
///
/// ```
/// # use leveret_codec::FieldTable;
/// let table = FieldTable::builder().entry("attempt", 3).entry("region", "eu").build()?;
/// assert_eq!(table.get("attempt").and_then(|value| value.as_i64()), Some(3));
/// # Ok::<(), leveret_codec::EncodeError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct FieldTable(pub(crate) Bytes);

impl FieldTable {
    /// Starts an empty table.
    pub fn builder() -> FieldTableBuilder {
        FieldTableBuilder::default()
    }

    /// Starts from this table's entries, whose bytes stay as they are.
    pub fn to_builder(&self) -> FieldTableBuilder {
        FieldTableBuilder { encoded: self.0.to_vec(), error: None }
    }

    /// Reads entries that have no length before them, as in an AMQPLAIN response.
    pub fn from_encoded_entries(entries: Bytes) -> Result<Self, DecodeError> {
        walk(Reader::new(&entries, &entries), Container::Table, "a table", 1, &mut |_| ())?;
        Ok(Self(entries))
    }

    /// The entries as they are on the wire, without the length before them.
    pub fn encoded_entries(&self) -> &Bytes {
        &self.0
    }

    /// The first value that has this key.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<FieldValue> {
        let entry = entries(&self.0, Container::Table).find(|entry| entry.key == key.as_ref())?;
        Some(entry.value.interpret(&self.0))
    }

    /// Every entry, repeated keys included.
    pub fn iter(&self) -> impl Iterator<Item = (ShortStr, FieldValue)> {
        entries(&self.0, Container::Table)
            .map(|entry| (ShortStr(self.0.slice_ref(entry.key)), entry.value.interpret(&self.0)))
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn check_sendable(&self) -> Result<(), EncodeError> {
        check_sendable(&self.0, Container::Table)
    }
}

impl Wire for FieldTable {
    fn read(input: &mut Reader<'_>, field: &'static str) -> Result<Self, DecodeError> {
        let entries = input.long_bytes(field)?;
        walk(input.within(entries), Container::Table, field, 1, &mut |_| ())?;
        Ok(Self(input.keep(entries)))
    }

    fn write(&self, output: &mut Vec<u8>) {
        self.0.write(output);
    }

    fn to_argument(&self) -> Argument {
        Argument::Table(self.clone())
    }
}

impl fmt::Debug for FieldTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Builds a [`FieldTable`]. A mistake is reported by [`build`](Self::build).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FieldTableBuilder {
    encoded: Vec<u8>,
    error: Option<EncodeError>,
}

impl FieldTableBuilder {
    /// Appends an entry, even if the key is taken. To replace one, [`remove`](Self::remove) it first.
    pub fn entry(mut self, key: impl AsRef<[u8]>, value: impl Into<FieldValue>) -> Self {
        let key = key.as_ref();
        match EncodeError::check_length("a table key", key.len(), ShortStr::MAX_LEN) {
            Ok(()) => {
                write_short(key, &mut self.encoded);
                value.into().write(&mut self.encoded);
            }
            Err(error) => self.error = self.error.or(Some(error)),
        }
        self
    }

    /// Removes every entry that has this key.
    pub fn remove(self, key: impl AsRef<[u8]>) -> Self {
        let all = Bytes::from(self.encoded);
        let others = entries(&all, Container::Table).filter(|entry| entry.key != key.as_ref());
        Self { encoded: others.flat_map(|entry| entry.encoded).copied().collect(), ..self }
    }

    /// The table, unless a key is too long, a float is not finite or the nesting is too deep.
    pub fn build(self) -> Result<FieldTable, EncodeError> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let table = FieldTable(self.encoded.into());
        table.check_sendable()?;
        Ok(table)
    }
}

/// A sequence of values, of any mix of types.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct FieldArray(pub(crate) Bytes);

impl FieldArray {
    /// An array of `values`, unless a float is not finite or the nesting is too deep.
    pub fn new(values: impl IntoIterator<Item: Into<FieldValue>>) -> Result<Self, EncodeError> {
        let mut encoded = Vec::new();
        values.into_iter().for_each(|value| value.into().write(&mut encoded));
        let encoded = encoded.into();
        check_sendable(&encoded, Container::Array)?;
        Ok(Self(encoded))
    }

    /// The values in order.
    pub fn iter(&self) -> impl Iterator<Item = FieldValue> {
        entries(&self.0, Container::Array).map(|entry| entry.value.interpret(&self.0))
    }
}

impl fmt::Debug for FieldArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[derive(Clone, Copy)]
enum Container {
    Table,
    Array,
}

struct Entry<'a> {
    /// Empty in an array.
    key: &'a [u8],
    value: RawValue<'a>,
    encoded: &'a [u8],
}

impl<'a> Entry<'a> {
    fn read(
        input: &mut Reader<'a>,
        container: Container,
        field: &'static str,
    ) -> Result<Self, DecodeError> {
        let start = input.rest();
        let key = match container {
            Container::Table => input.short_bytes(field)?,
            Container::Array => &[],
        };
        let value = RawValue::read(input, field)?;
        Ok(Self { key, value, encoded: &start[..start.len() - input.rest().len()] })
    }
}

/// The entries of a container that has been checked, so that the only failure is its end.
fn entries(encoded: &Bytes, container: Container) -> impl Iterator<Item = Entry<'_>> {
    let mut input = Reader::new(encoded, encoded);
    std::iter::from_fn(move || {
        (!input.rest().is_empty()).then(|| Entry::read(&mut input, container, "").ok())?
    })
}

/// Checks a container at every depth, showing each plain value to `inspect`.
fn walk<'a>(
    mut input: Reader<'a>,
    container: Container,
    field: &'static str,
    depth: usize,
    inspect: &mut impl FnMut(RawValue<'a>),
) -> Result<(), DecodeError> {
    if depth > MAX_NESTING {
        return Err(input.error(field, Malformed::TooDeep));
    }
    while !input.rest().is_empty() {
        let value = Entry::read(&mut input, container, field)?.value;
        let inner = input.within(value.payload);
        match value.tag {
            b'F' => walk(inner, Container::Table, field, depth + 1, inspect)?,
            b'A' => walk(inner, Container::Array, field, depth + 1, inspect)?,
            _ => inspect(value),
        }
    }
    Ok(())
}

fn check_sendable(encoded: &Bytes, container: Container) -> Result<(), EncodeError> {
    EncodeError::check_length("a table or array", encoded.len(), u32::MAX as usize)?;
    let mut finite = true;
    // Made of valid parts, the whole can only be too deep.
    walk(Reader::new(encoded, encoded), container, "", 1, &mut |value| finite &= value.is_finite())
        .map_err(|_| EncodeError::TooDeep)?;
    finite.then_some(()).ok_or(EncodeError::NotFinite)
}
