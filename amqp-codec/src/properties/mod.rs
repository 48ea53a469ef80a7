//! A message's properties, kept in their wire form. The accessors are generated.

mod builder;
mod headers;
mod layout;

use std::fmt;

use bytes::Bytes;

pub use self::builder::PropertiesBuilder;
pub(crate) use self::layout::Shape;
use self::layout::{flag, indices, locate, skip};
use crate::generated::properties::{DELIVERY_MODE, LAYOUT};
use crate::wire::{Reader, Wire};
use crate::{Argument, DecodeError, Malformed, ShortStr, buffers};

const TRANSIENT: u8 = 1;
const PERSISTENT: u8 = 2;
/// The wire form of a delivery mode of 2, and nothing else.
const ONLY_PERSISTENT: &[u8] = &[0x10, 0, PERSISTENT];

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
    #[inline]
    pub fn builder() -> PropertiesBuilder {
        PropertiesBuilder::starting_from(0, &[])
    }

    /// Starts from these properties. Those that are not set again keep their bytes.
    pub fn to_builder(&self) -> PropertiesBuilder {
        let (flags, values) = self.flags_and_values();
        PropertiesBuilder::starting_from(flags, values)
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
        let (flags, values) = self.flags_and_values();
        if flags & flag(DELIVERY_MODE) != 0 || earlier.value(DELIVERY_MODE) != Some(&[PERSISTENT]) {
            return self;
        }
        let (before, after) = values.split_at(locate(flags, values, DELIVERY_MODE).start);
        let flags = (flags | flag(DELIVERY_MODE)).to_be_bytes();
        Self::from_checked(buffers::concat([&flags, before, &[PERSISTENT], after]))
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
    pub(crate) fn only_persistent() -> Self {
        Self::from_checked(Bytes::from_static(ONLY_PERSISTENT))
    }

    /// Keeps properties that lie within `source`, and have passed [`check`](Self::check).
    #[inline(always)]
    pub(crate) fn keep(source: &Bytes, encoded: &[u8]) -> Self {
        // These are common, and as a constant they need no reference count.
        if encoded == ONLY_PERSISTENT {
            return Self::only_persistent();
        }
        Self::from_checked(source.slice_ref(encoded))
    }

    #[inline]
    fn from_checked(encoded: Bytes) -> Self {
        Self { encoded }
    }

    #[inline]
    pub(crate) fn encoded(&self) -> &[u8] {
        if self.is_empty() { &[0, 0] } else { &self.encoded }
    }

    pub(crate) fn get<T: Wire>(&self, index: usize) -> Result<Option<T>, DecodeError> {
        let read = |value| Reader::new(&self.encoded, value).field(LAYOUT[index].0);
        self.value(index).map(read).transpose()
    }

    /// The bytes of one property, if it is set.
    #[inline]
    fn value(&self, index: usize) -> Option<&[u8]> {
        let (flags, values) = self.flags_and_values();
        (flags & flag(index) != 0).then(|| &values[locate(flags, values, index)])
    }

    /// The index and the bytes of each property that is set.
    fn values(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let (flags, values) = self.flags_and_values();
        let mut input = Reader::new(&self.encoded, values);
        indices(flags).map_while(move |index| Some((index, skip(&mut input, index).ok()?)))
    }

    #[inline]
    fn flags_and_values(&self) -> (u16, &[u8]) {
        let (flags, values) = self.encoded.split_first_chunk().unwrap_or((&[0, 0], &[]));
        (u16::from_be_bytes(*flags), values)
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
