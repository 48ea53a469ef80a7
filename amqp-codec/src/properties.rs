//! A message's properties, kept in their wire form. The accessors are generated.

use std::fmt;

use bytes::Bytes;
use nom::bytes::complete::take;

use crate::generated::properties::LAYOUT;
use crate::wire::{Reader, Wire, write_short};
use crate::{Argument, DecodeError, EncodeError, FieldTable, Malformed, ShortStr};

const TRANSIENT: u8 = 1;
const PERSISTENT: u8 = 2;

/// The 14 optional properties of a message, headers among them.
///
/// They stay as the bytes that were received, so that forwarding changes nothing, and a header
/// that cannot be parsed fails [`headers`](Self::headers) alone. Cloning is cheap.
///
/// ```
/// # use leveret_codec::Properties;
/// let properties = Properties::builder().content_type("text/plain").persistent(true).build()?;
/// assert_eq!(properties.delivery_mode(), Some(2));
/// # Ok::<(), leveret_codec::EncodeError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Properties {
    /// The flags and the values, or nothing if no flag is set.
    encoded: Bytes,
}

impl Properties {
    /// Starts with no properties.
    pub fn builder() -> PropertiesBuilder {
        PropertiesBuilder::default()
    }

    /// Starts from these properties. Those that are not set again keep their bytes.
    pub fn to_builder(&self) -> PropertiesBuilder {
        let mut builder = Self::builder();
        for (index, value) in self.values() {
            builder.values[index] = Some(self.encoded.slice_ref(value));
        }
        builder
    }

    /// The properties that are set, in wire order, named as in the specification.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, Result<Argument, DecodeError>)> {
        self.values().map(|(index, value)| {
            let (name, shape) = LAYOUT[index];
            let mut input = Reader::new(&self.encoded, value);
            let argument = match shape {
                Shape::Octet => input.field(name).map(|value: u8| value.to_argument()),
                Shape::Timestamp => input.field(name).map(Argument::Number),
                Shape::Text => input.field(name).map(|value: ShortStr| value.to_argument()),
                Shape::Table => input.field(name).map(Argument::Table),
            };
            (name, argument)
        })
    }

    /// Whether none is set.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.encoded.is_empty()
    }

    /// How many bytes they take on the wire.
    #[inline]
    pub fn encoded_len(&self) -> usize {
        self.encoded().len()
    }

    /// A copy that does not hold the buffer that these were read into.
    pub fn detached(&self) -> Self {
        Self { encoded: Bytes::copy_from_slice(&self.encoded) }
    }

    /// These, made persistent if `earlier` were and these name no delivery mode.
    pub(crate) fn or_persistent_as(self, earlier: &Self) -> Self {
        if earlier.delivery_mode() != Some(PERSISTENT) || self.delivery_mode().is_some() {
            return self;
        }
        self.to_builder().persistent(true).build().expect("a delivery mode always fits")
    }

    /// Reads the rest of a header frame, checking the lengths but not the headers.
    #[inline]
    pub(crate) fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Self::check(input).map(|encoded| Self::from_checked(input.keep(encoded)))
    }

    /// As [`read`](Self::read), and gives the bytes to keep.
    #[inline]
    pub(crate) fn check<'a>(input: &mut Reader<'a>) -> Result<&'a [u8], DecodeError> {
        let start = input.within(input.rest());
        let flags: u16 = input.field("property-flags")?;
        if flags & (flag(LAYOUT.len() - 1) - 1) != 0 {
            return Err(start.error("property-flags", Malformed::PropertyFlags(flags)));
        }
        for index in indices(flags) {
            skip(input, index)?;
        }
        input.finish("the properties")?;
        Ok(if flags == 0 { &[] } else { start.rest() })
    }

    #[inline]
    pub(crate) fn from_checked(encoded: Bytes) -> Self {
        Self { encoded }
    }

    #[inline]
    pub(crate) fn encoded(&self) -> &[u8] {
        if self.is_empty() { &[0, 0] } else { &self.encoded }
    }

    pub(crate) fn get<T: Wire>(&self, wanted: usize) -> Result<Option<T>, DecodeError> {
        let found = self.values().find(|&(index, _)| index == wanted);
        found
            .map(|(_, value)| Reader::new(&self.encoded, value).field(LAYOUT[wanted].0))
            .transpose()
    }

    /// The index and the bytes of each property that is set.
    fn values(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let (flags, values) = self.encoded.split_first_chunk().unwrap_or((&[0, 0], &[]));
        let mut input = Reader::new(&self.encoded, values);
        indices(u16::from_be_bytes(*flags))
            .map_while(move |index| Some((index, skip(&mut input, index).ok()?)))
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for (name, value) in self.iter() {
            match &value {
                Ok(value) => map.entry(&name, value),
                Err(error) => map.entry(&name, error),
            };
        }
        map.finish()
    }
}

/// Builds [`Properties`]. A mistake is reported by [`build`](Self::build).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PropertiesBuilder {
    values: [Option<Bytes>; LAYOUT.len()],
    error: Option<EncodeError>,
}

impl PropertiesBuilder {
    /// Sets `delivery-mode` to 2, for a message that a durable queue writes to disk, or else to 1.
    pub fn persistent(self, persistent: bool) -> Self {
        self.delivery_mode(if persistent { PERSISTENT } else { TRANSIENT })
    }

    /// The properties, unless a string is too long or a header is not a finite number.
    pub fn build(self) -> Result<Properties, EncodeError> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let present = || {
            self.values
                .iter()
                .enumerate()
                .filter_map(|(index, value)| Some((index, value.as_ref()?)))
        };
        let flags = present().fold(0, |flags, (index, _)| flags | flag(index));
        if flags == 0 {
            return Ok(Properties::default());
        }
        let mut encoded =
            Vec::with_capacity(2 + present().map(|(_, value)| value.len()).sum::<usize>());
        flags.write(&mut encoded);
        present().for_each(|(_, value)| encoded.extend_from_slice(value));
        Ok(Properties { encoded: encoded.into() })
    }

    pub(crate) fn set(self, index: usize, value: &impl Wire) -> Self {
        self.set_if(Ok(()), index, |output| value.write(output))
    }

    pub(crate) fn unset(mut self, index: usize) -> Self {
        self.values[index] = None;
        self
    }

    pub(crate) fn set_text(self, index: usize, text: &[u8]) -> Self {
        let fits = EncodeError::check_length(LAYOUT[index].0, text.len(), ShortStr::MAX_LEN);
        self.set_if(fits, index, |output| write_short(text, output))
    }

    pub(crate) fn set_table(self, index: usize, table: &FieldTable) -> Self {
        self.set_if(table.check_sendable(), index, |output| table.write(output))
    }

    fn set_if(
        mut self,
        valid: Result<(), EncodeError>,
        index: usize,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Self {
        match valid {
            Ok(()) => {
                let mut encoded = Vec::new();
                write(&mut encoded);
                self.values[index] = Some(encoded.into());
            }
            Err(error) => self.error = self.error.or(Some(error)),
        }
        self
    }
}

/// How a property is laid out on the wire.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Octet,
    Timestamp,
    Text,
    Table,
}

const fn flag(index: usize) -> u16 {
    0x8000 >> index
}

#[inline]
fn indices(mut flags: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (flags != 0).then(|| flags.leading_zeros() as usize)?;
        flags ^= flag(index);
        Some(index)
    })
}

/// Passes over one property, and returns its bytes.
#[inline]
fn skip<'a>(input: &mut Reader<'a>, index: usize) -> Result<&'a [u8], DecodeError> {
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
