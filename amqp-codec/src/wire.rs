//! The primitive types of the wire, and the cursor that reads them.
//!
//! Items here are `pub` only because sealed traits mention them. None is exported.
#![allow(unreachable_pub, missing_debug_implementations)]

use bytes::Bytes;
use nom::Parser;
use nom::multi::length_data;
use nom::number::complete::{be_u8, be_u16, be_u32, be_u64};

use crate::small_bytes::SmallBytes;
use crate::{Argument, DecodeError, Malformed, ReplyCode, Secret, ShortStr};

/// Reads fields from part of a buffer. What it keeps are slices of that buffer.
pub struct Reader<'a, Source: ?Sized = Bytes> {
    source: &'a Source,
    rest: &'a [u8],
}

impl<'a, Source: AsRef<[u8]> + ?Sized> Reader<'a, Source> {
    /// A reader of `part`, which lies within `source`.
    #[inline]
    pub(crate) fn new(source: &'a Source, part: &'a [u8]) -> Self {
        Self { source, rest: part }
    }

    #[inline]
    pub(crate) fn within(&self, part: &'a [u8]) -> Self {
        Self::new(self.source, part)
    }

    #[inline]
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub(crate) fn parse<T>(
        &mut self,
        field: &'static str,
        mut parser: impl Parser<&'a [u8], Output = T, Error = ()>,
    ) -> Result<T, DecodeError> {
        let Ok((rest, value)) = parser.parse(self.rest) else {
            return Err(self.error(field, Malformed::Truncated));
        };
        self.rest = rest;
        Ok(value)
    }

    #[inline]
    pub(crate) fn short_bytes(&mut self, field: &'static str) -> Result<&'a [u8], DecodeError> {
        self.parse(field, length_data(be_u8))
    }

    #[inline]
    pub(crate) fn long_bytes(&mut self, field: &'static str) -> Result<&'a [u8], DecodeError> {
        self.parse(field, length_data(be_u32))
    }

    /// Checks that nothing is left.
    #[inline]
    pub(crate) fn finish(&self, field: &'static str) -> Result<(), DecodeError> {
        match self.rest.len() {
            0 => Ok(()),
            extra => Err(self.error(field, Malformed::TrailingBytes(extra))),
        }
    }

    /// An error at the current position.
    pub(crate) fn error(&self, field: &'static str, kind: Malformed) -> DecodeError {
        let offset = self.rest.as_ptr().addr() - self.source.as_ref().as_ptr().addr();
        DecodeError::new(offset, field, kind)
    }
}

impl<'a> Reader<'a> {
    /// The same reader, for code that keeps nothing and so also serves a builder's buffer.
    #[inline]
    pub(crate) fn borrowing(self) -> Reader<'a, [u8]> {
        Reader::new(self.source, self.rest)
    }

    #[inline]
    pub(crate) fn keep(&self, part: &[u8]) -> Bytes {
        self.source.slice_ref(part)
    }

    #[inline]
    pub(crate) fn field<T: Wire>(&mut self, field: &'static str) -> Result<T, DecodeError> {
        T::read(self, field)
    }

    #[inline]
    pub(crate) fn bits<const N: usize>(
        &mut self,
        first: &'static str,
    ) -> Result<[bool; N], DecodeError> {
        let octet: u8 = self.field(first)?;
        Ok(std::array::from_fn(|bit| octet >> bit & 1 == 1))
    }
}

/// The type of a method's field or of a property.
pub trait Wire: Sized {
    fn read(input: &mut Reader<'_>, field: &'static str) -> Result<Self, DecodeError>;
    fn write(&self, output: &mut Vec<u8>);
    fn to_argument(&self) -> Argument;
}

macro_rules! integers {
    ($($integer:ty: $parser:ident),*) => {$(
        impl Wire for $integer {
            #[inline]
            fn read(input: &mut Reader<'_>, field: &'static str) -> Result<Self, DecodeError> {
                input.parse(field, $parser)
            }

            #[inline]
            fn write(&self, output: &mut Vec<u8>) {
                output.extend_from_slice(&self.to_be_bytes());
            }

            fn to_argument(&self) -> Argument {
                Argument::Number((*self).into())
            }
        }
    )*};
}

integers!(u8: be_u8, u16: be_u16, u32: be_u32, u64: be_u64);

impl Wire for ReplyCode {
    fn read(input: &mut Reader<'_>, field: &'static str) -> Result<Self, DecodeError> {
        input.field(field).map(Self)
    }

    fn write(&self, output: &mut Vec<u8>) {
        self.0.write(output);
    }

    fn to_argument(&self) -> Argument {
        self.0.to_argument()
    }
}

impl Wire for ShortStr {
    #[inline]
    fn read(input: &mut Reader<'_>, field: &'static str) -> Result<Self, DecodeError> {
        input.short_bytes(field).map(|text| Self(SmallBytes::Shared(input.keep(text))))
    }

    #[inline]
    fn write(&self, output: &mut Vec<u8>) {
        write_short(&self.0, output);
    }

    fn to_argument(&self) -> Argument {
        Argument::Text(self.clone().into())
    }
}

impl Wire for Bytes {
    fn read(input: &mut Reader<'_>, field: &'static str) -> Result<Self, DecodeError> {
        input.long_bytes(field).map(|text| input.keep(text))
    }

    /// A length that overflows is harmless: the frame or table around it is refused as too long.
    fn write(&self, output: &mut Vec<u8>) {
        (self.len() as u32).write(output);
        output.extend_from_slice(self);
    }

    fn to_argument(&self) -> Argument {
        Argument::Text(self.clone())
    }
}

impl Wire for Secret {
    fn read(input: &mut Reader<'_>, field: &'static str) -> Result<Self, DecodeError> {
        input.field(field).map(Self)
    }

    fn write(&self, output: &mut Vec<u8>) {
        self.0.write(output);
    }

    fn to_argument(&self) -> Argument {
        Argument::Secret(self.clone())
    }
}

/// Writes text whose length the caller has checked.
#[inline]
pub(crate) fn write_short(text: &[u8], output: &mut Vec<u8>) {
    output.push(text.len() as u8);
    output.extend_from_slice(text);
}

/// Is shown each field of a method, in wire order.
pub trait Visitor {
    fn field(&mut self, name: &'static str, value: &impl Wire);
    fn bits<const N: usize>(&mut self, bits: [(&'static str, bool); N]);
}

/// Encodes the fields.
impl Visitor for Vec<u8> {
    #[inline]
    fn field(&mut self, _: &'static str, value: &impl Wire) {
        value.write(self);
    }

    #[inline]
    fn bits<const N: usize>(&mut self, bits: [(&'static str, bool); N]) {
        self.push(bits.iter().rfold(0, |octet, &(_, bit)| octet << 1 | u8::from(bit)));
    }
}

/// Lists the fields.
impl Visitor for Vec<(&'static str, Argument)> {
    fn field(&mut self, name: &'static str, value: &impl Wire) {
        self.push((name, value.to_argument()));
    }

    fn bits<const N: usize>(&mut self, bits: [(&'static str, bool); N]) {
        self.extend(bits.map(|(name, bit)| (name, Argument::Bit(bit))));
    }
}

/// The struct of one method. The defaults suit a method that has no fields.
pub trait Arguments: Default {
    const SPEC: &'static crate::MethodSpec;

    fn read(_: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self::default())
    }

    fn visit(&self, _: &mut impl Visitor) {}
}

/// What seals [`AnyMethod`](crate::AnyMethod).
pub trait WriteMethod {
    /// Writes a method frame's payload, and returns the method's name.
    fn write_method(&self, output: &mut Vec<u8>) -> &'static str;
}
