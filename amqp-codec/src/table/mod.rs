//! Tables and arrays. Both stay in their wire form: checked once, interpreted on demand.

mod builder;
pub(crate) mod entries;

use std::fmt;

use bytes::Bytes;

pub use self::builder::FieldTableBuilder;
use self::entries::{Container, check, check_sendable, entries};
use crate::small_bytes::SmallBytes;
use crate::wire::{Reader, Wire};
use crate::{Argument, DecodeError, EncodeError, FieldValue, ShortStr};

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
    #[inline]
    pub fn builder() -> FieldTableBuilder {
        FieldTableBuilder::starting_from(&[])
    }

    /// Starts from this table's entries, whose bytes stay as they are.
    pub fn to_builder(&self) -> FieldTableBuilder {
        FieldTableBuilder::starting_from(&self.0)
    }

    /// Reads entries that have no length before them, as in an AMQPLAIN response.
    pub fn from_encoded_entries(entries: Bytes) -> Result<Self, DecodeError> {
        check(Reader::new(&entries[..], &entries), Container::Table, "a table")?;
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
        entries(&self.0, Container::Table).map(|entry| {
            (
                ShortStr(SmallBytes::Shared(self.0.slice_ref(entry.key))),
                entry.value.interpret(&self.0),
            )
        })
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Wire for FieldTable {
    fn read(input: &mut Reader<'_>, field: &'static str) -> Result<Self, DecodeError> {
        let entries = input.long_bytes(field)?;
        check(input.within(entries).borrowing(), Container::Table, field)?;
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

/// A sequence of values, of any mix of types.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct FieldArray(pub(crate) Bytes);

impl FieldArray {
    /// An array of `values`, unless a float is not finite or the nesting is too deep.
    pub fn new(values: impl IntoIterator<Item: Into<FieldValue>>) -> Result<Self, EncodeError> {
        let mut encoded = Vec::new();
        values.into_iter().for_each(|value| value.into().write_and_recycle(&mut encoded));
        check_sendable(&encoded, Container::Array)?;
        Ok(Self(encoded.into()))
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
