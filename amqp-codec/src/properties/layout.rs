//! Where each property lies on the wire: after 16 bits of flags, those that are set, in order.

use std::ops::Range;

use nom::bytes::complete::take;

use crate::DecodeError;
use crate::generated::properties::LAYOUT;
use crate::wire::Reader;

/// How many bytes before a table give its length.
pub(super) const TABLE_PREFIX_BYTES: usize = 4;

/// How a property is laid out on the wire.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Octet,
    Timestamp,
    Text,
    Table,
}

pub(super) const fn flag(index: usize) -> u16 {
    0x8000 >> index
}

#[inline]
pub(super) fn indices(mut flags: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (flags != 0).then(|| flags.leading_zeros() as usize)?;
        flags ^= flag(index);
        Some(index)
    })
}

/// Passes over one property, and returns its bytes.
#[inline]
pub(super) fn skip<'a>(input: &mut Reader<'a>, index: usize) -> Result<&'a [u8], DecodeError> {
    let (name, shape) = LAYOUT[index];
    let start = input.rest();
    match shape {
        Shape::Octet => input.parse(name, take(1usize)),
        Shape::Timestamp => input.parse(name, take(8usize)),
        Shape::Text => input.short_bytes(name),
        Shape::Table => input.long_bytes(name),
    }?;
    Ok(&start[..start.len() - input.rest().len()])
}

/// Where a property lies among values whose lengths have been checked. For one that is not set,
/// the range is empty, at the place where it would go.
#[inline]
pub(super) fn locate(flags: u16, values: &[u8], index: usize) -> Range<usize> {
    let end_of = |start: usize, index: usize| match LAYOUT[index].1 {
        Shape::Octet => start + 1,
        Shape::Timestamp => start + 8,
        Shape::Text => start + 1 + usize::from(values[start]),
        Shape::Table => {
            let length = values[start..].first_chunk().expect("the lengths were checked");
            start + TABLE_PREFIX_BYTES + u32::from_be_bytes(*length) as usize
        }
    };
    let start = indices(flags & !(u16::MAX >> index)).fold(0, end_of);
    start..if flags & flag(index) == 0 { start } else { end_of(start, index) }
}
