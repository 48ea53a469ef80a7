//! What all methods have in common. The methods themselves are generated.

use std::fmt;

use bytes::Bytes;

use crate::wire::{Arguments, Reader, Wire, WriteMethod};
use crate::{DecodeError, FieldTable, Malformed, Method, Secret};

impl Method {
    /// The fields in wire order, named as in the specification.
    pub fn arguments(&self) -> Vec<(&'static str, Argument)> {
        let mut arguments = Vec::new();
        self.visit(&mut arguments);
        arguments
    }

    #[inline]
    pub(crate) fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let start = input.within(input.rest());
        let id = (input.field("class-id")?, input.field("method-id")?);
        Self::read_arguments(id, input)
            .unwrap_or_else(|| Err(start.error("method-id", Malformed::UnknownMethod(id.0, id.1))))
    }
}

impl Reader<'_> {
    /// Reads the rest of a frame as the fields of method `T`.
    #[inline]
    pub(crate) fn arguments<T: Arguments>(&mut self) -> Result<T, DecodeError> {
        let arguments =
            T::read(self).and_then(|arguments| self.finish("the fields").map(|()| arguments));
        arguments.map_err(|error| error.in_method(T::SPEC.name))
    }
}

/// A [`Method`], or the struct of one, such as [`basic::Publish`](crate::basic::Publish).
pub trait AnyMethod: WriteMethod {}

impl<T: WriteMethod> AnyMethod for T {}

impl<T: Arguments> WriteMethod for T {
    #[inline]
    fn write_method(&self, output: &mut Vec<u8>) -> &'static str {
        T::SPEC.write_id(output);
        self.visit(output);
        T::SPEC.name
    }
}

impl WriteMethod for Method {
    fn write_method(&self, output: &mut Vec<u8>) -> &'static str {
        self.spec().write_id(output);
        self.visit(output);
        self.spec().name
    }
}

/// What the specification says of one method.
#[derive(Debug, PartialEq, Eq)]
pub struct MethodSpec {
    pub(crate) name: &'static str,
    pub(crate) class_id: u16,
    pub(crate) method_id: u16,
    pub(crate) has_content: bool,
    pub(crate) sent_by_client: bool,
    pub(crate) sent_by_server: bool,
    pub(crate) replies: &'static [u16],
}

impl MethodSpec {
    /// Class and method, such as `basic.publish`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The number of the class.
    pub fn class_id(&self) -> u16 {
        self.class_id
    }

    /// The number of the method within its class.
    pub fn method_id(&self) -> u16 {
        self.method_id
    }

    /// Whether a message follows the method.
    #[inline]
    pub fn has_content(&self) -> bool {
        self.has_content
    }

    /// Whether a client may send it.
    pub fn sent_by_client(&self) -> bool {
        self.sent_by_client
    }

    /// Whether a server may send it.
    pub fn sent_by_server(&self) -> bool {
        self.sent_by_server
    }

    /// Whether `reply` is an answer to this method.
    pub fn is_answered_by(&self, reply: &Self) -> bool {
        self.class_id == reply.class_id && self.replies.contains(&reply.method_id)
    }

    #[inline]
    pub(crate) fn write_id(&self, output: &mut Vec<u8>) {
        (u32::from(self.class_id) << 16 | u32::from(self.method_id)).write(output);
    }
}

/// The value of a method's field or of a property, for code that treats them all alike.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument {
    /// A flag.
    Bit(bool),
    /// An integer of any width, or a timestamp in seconds.
    Number(u64),
    /// A short or long string.
    Text(Bytes),
    /// A long string that holds credentials.
    Secret(Secret),
    /// A table.
    Table(FieldTable),
}

/// Why a channel or connection closed, or a message came back.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReplyCode(pub u16);

impl fmt::Display for ReplyCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for ReplyCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0, self.name().unwrap_or("(unknown)"))
    }
}

/// What the generated files are written in terms of.
pub(crate) mod prelude {
    pub(crate) use bytes::Bytes;

    pub(crate) use crate::wire::{Arguments, Reader, Visitor};
    pub(crate) use crate::{DecodeError, FieldTable, MethodSpec, ReplyCode, Secret, ShortStr};

    /// Conversions between a method's struct and its variant of `Method`.
    macro_rules! variant {
        ($variant:ident, $arguments:ty) => {
            impl From<$arguments> for Method {
                #[inline]
                fn from(arguments: $arguments) -> Self {
                    Self::$variant(arguments)
                }
            }

            impl TryFrom<Method> for $arguments {
                type Error = Method;

                #[inline]
                fn try_from(method: Method) -> Result<Self, Method> {
                    match method {
                        Method::$variant(arguments) => Ok(arguments),
                        other => Err(other),
                    }
                }
            }
        };
    }
    pub(crate) use variant;
}
