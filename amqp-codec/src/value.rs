//! The values in tables and arrays, with the type tags that RabbitMQ uses.

use std::fmt;

use bytes::Bytes;
use nom::bytes::complete::take;
use nom::number::complete::be_u8;

use crate::small_bytes::SmallBytes;
use crate::wire::{Reader, Wire};
use crate::{DecodeError, FieldArray, FieldTable, Malformed, ShortStr, buffers};

/// A value in a [`FieldTable`] or [`FieldArray`]. Each variant names its type tag.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum FieldValue {
    /// `t`
    Bool(bool),
    /// `b`
    I8(i8),
    /// `B`
    U8(u8),
    /// `s`
    I16(i16),
    /// `u`
    U16(u16),
    /// `I`
    I32(i32),
    /// `i`
    U32(u32),
    /// `l`; `L` reads the same.
    I64(i64),
    /// `f`
    F32(f32),
    /// `d`
    F64(f64),
    /// `D`
    Decimal(Decimal),
    /// `S`: text by convention, though it need not be UTF-8.
    String(Bytes),
    /// `x`
    Bytes(Bytes),
    /// `T`: seconds since 1970.
    Timestamp(u64),
    /// `A`
    Array(FieldArray),
    /// `F`
    Table(FieldTable),
    /// `V`
    Void,
}

impl FieldValue {
    /// A whole number, `true` or `false` if the text is one, and otherwise a string: how a broker
    /// wants the arguments that people type.
    ///
    /// ```
    /// # use leveret_codec::FieldValue;
    /// assert_eq!(FieldValue::infer("60000"), FieldValue::I64(60_000));
    /// assert_eq!(FieldValue::infer("true"), FieldValue::Bool(true));
    /// assert_eq!(FieldValue::infer("1.5"), FieldValue::from("1.5"));
    /// ```
    pub fn infer(text: &str) -> Self {
        let typed = text.parse().map(Self::I64).or_else(|_| text.parse().map(Self::Bool));
        typed.unwrap_or_else(|_| text.into())
    }

    /// The value of a boolean.
    pub fn as_bool(&self) -> Option<bool> {
        match *self {
            Self::Bool(value) => Some(value),
            _ => None,
        }
    }

    /// The value of an integer of any width.
    pub fn as_i64(&self) -> Option<i64> {
        Some(match *self {
            Self::I8(value) => value.into(),
            Self::U8(value) => value.into(),
            Self::I16(value) => value.into(),
            Self::U16(value) => value.into(),
            Self::I32(value) => value.into(),
            Self::U32(value) => value.into(),
            Self::I64(value) => value,
            _ => return None,
        })
    }

    /// The bytes of a string or byte array.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::String(bytes) | Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The text of a string or byte array that is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// Whether a table that holds it could be refused, for a float or for its nesting.
    #[inline]
    pub(crate) fn needs_check(&self) -> bool {
        matches!(self, Self::F32(_) | Self::F64(_) | Self::Array(_) | Self::Table(_))
    }

    /// Writes it, and lets the next string or table reuse its buffer.
    #[inline]
    pub(crate) fn write_and_recycle(self, output: &mut Vec<u8>) {
        self.write(output);
        if let Self::String(bytes) | Self::Table(FieldTable(bytes)) = self {
            buffers::recycle(bytes);
        }
    }

    #[inline]
    fn write(&self, output: &mut Vec<u8>) {
        let mut fixed = |tag: u8, payload: &[u8]| {
            output.push(tag);
            output.extend_from_slice(payload);
        };
        let (tag, payload) = match self {
            Self::Bool(value) => return fixed(b't', &[u8::from(*value)]),
            Self::I8(value) => return fixed(b'b', &value.to_be_bytes()),
            Self::U8(value) => return fixed(b'B', &value.to_be_bytes()),
            Self::I16(value) => return fixed(b's', &value.to_be_bytes()),
            Self::U16(value) => return fixed(b'u', &value.to_be_bytes()),
            Self::I32(value) => return fixed(b'I', &value.to_be_bytes()),
            Self::U32(value) => return fixed(b'i', &value.to_be_bytes()),
            Self::I64(value) => return fixed(b'l', &value.to_be_bytes()),
            Self::F32(value) => return fixed(b'f', &value.to_be_bytes()),
            Self::F64(value) => return fixed(b'd', &value.to_be_bytes()),
            Self::Decimal(value) => return fixed(b'D', &value.to_be_bytes()),
            Self::Timestamp(value) => return fixed(b'T', &value.to_be_bytes()),
            Self::Void => return fixed(b'V', &[]),
            Self::String(bytes) => (b'S', bytes),
            Self::Bytes(bytes) => (b'x', bytes),
            Self::Array(array) => (b'A', &array.0),
            Self::Table(table) => (b'F', &table.0),
        };
        output.push(tag);
        payload.write(output);
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for FieldValue {
            #[inline]
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    bool => Bool, i8 => I8, u8 => U8, i16 => I16, u16 => U16, i32 => I32, u32 => U32, i64 => I64,
    f32 => F32, f64 => F64, Decimal => Decimal, String => String,
    FieldArray => Array, FieldTable => Table
}

impl From<&str> for FieldValue {
    #[inline]
    fn from(text: &str) -> Self {
        Self::String(buffers::copy_to_spare(text.as_bytes()))
    }
}

impl From<&String> for FieldValue {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<ShortStr> for FieldValue {
    fn from(text: ShortStr) -> Self {
        Self::String(match text.0 {
            SmallBytes::Shared(bytes) => bytes,
            inline => buffers::copy_to_spare(&inline),
        })
    }
}

/// Gives a [`String`](FieldValue::String), which every broker and client reads.
impl From<Bytes> for FieldValue {
    fn from(bytes: Bytes) -> Self {
        Self::String(bytes)
    }
}

/// A value that has been found but not interpreted, so that passing over it costs little.
#[derive(Clone, Copy)]
pub(crate) struct RawValue<'a> {
    pub(crate) tag: u8,
    pub(crate) payload: &'a [u8],
}

impl<'a> RawValue<'a> {
    #[inline(always)]
    pub(crate) fn read(
        input: &mut Reader<'a, [u8]>,
        field: &'static str,
    ) -> Result<Self, DecodeError> {
        let start = input.within(input.rest());
        let tag = input.parse(field, be_u8)?;
        let width: usize = match tag {
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'u' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            b'S' | b'x' | b'A' | b'F' => {
                return Ok(Self { tag, payload: input.long_bytes(field)? });
            }
            _ => return Err(start.error(field, Malformed::FieldType(tag))),
        };
        Ok(Self { tag, payload: input.parse(field, take(width))? })
    }

    pub(crate) fn is_finite(self) -> bool {
        match self.tag {
            b'f' => f32::from_be_bytes(self.fixed()).is_finite(),
            b'd' => f64::from_be_bytes(self.fixed()).is_finite(),
            _ => true,
        }
    }

    /// Interprets a value from `source`, a table or array that has been checked.
    pub(crate) fn interpret(self, source: &Bytes) -> FieldValue {
        let kept = || source.slice_ref(self.payload);
        match self.tag {
            b't' => FieldValue::Bool(self.fixed() != [0]),
            b'b' => i8::from_be_bytes(self.fixed()).into(),
            b'B' => u8::from_be_bytes(self.fixed()).into(),
            b's' => i16::from_be_bytes(self.fixed()).into(),
            b'u' => u16::from_be_bytes(self.fixed()).into(),
            b'I' => i32::from_be_bytes(self.fixed()).into(),
            b'i' => u32::from_be_bytes(self.fixed()).into(),
            b'l' | b'L' => i64::from_be_bytes(self.fixed()).into(),
            b'f' => f32::from_be_bytes(self.fixed()).into(),
            b'd' => f64::from_be_bytes(self.fixed()).into(),
            b'D' => Decimal::from_be_bytes(self.fixed()).into(),
            b'T' => FieldValue::Timestamp(u64::from_be_bytes(self.fixed())),
            b'S' => FieldValue::String(kept()),
            b'x' => FieldValue::Bytes(kept()),
            b'A' => FieldArray(kept()).into(),
            b'F' => FieldTable(kept()).into(),
            _ => FieldValue::Void,
        }
    }

    fn fixed<const N: usize>(self) -> [u8; N] {
        self.payload.try_into().expect("the tag set the width")
    }
}

/// The number `digits` / 10^`scale`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decimal {
    /// How many of the digits follow the point.
    pub scale: u8,
    /// The digits without the point.
    pub digits: i32,
}

impl Decimal {
    fn from_be_bytes([scale, digits @ ..]: [u8; 5]) -> Self {
        Self { scale, digits: i32::from_be_bytes(digits) }
    }

    fn to_be_bytes(self) -> [u8; 5] {
        let [a, b, c, d] = self.digits.to_be_bytes();
        [self.scale, a, b, c, d]
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = usize::from(self.scale);
        let digits = format!("{:01$}", self.digits.unsigned_abs(), scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.digits < 0 { "-" } else { "" };
        let point = if scale > 0 { "." } else { "" };
        write!(f, "{sign}{whole}{point}{fraction}")
    }
}
