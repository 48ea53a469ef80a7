use std::fmt;

use crate::limits::MAX_NESTING;

/// Bytes that are not valid AMQP: what is wrong with them, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct DecodeError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    offset: u64,
    method: Option<&'static str>,
    field: &'static str,
    kind: Malformed,
}

impl DecodeError {
    #[cold]
    pub(crate) fn new(offset: usize, field: &'static str, kind: Malformed) -> Self {
        Self(Box::new(Details { offset: offset as u64, method: None, field, kind }))
    }

    /// Where the fault is: from the start of the stream, or of the properties whose headers
    /// were asked for.
    pub fn offset(&self) -> u64 {
        self.0.offset
    }

    /// The field at fault, as the specification spells it.
    pub fn field(&self) -> &'static str {
        self.0.field
    }

    /// What is wrong.
    pub fn kind(&self) -> &Malformed {
        &self.0.kind
    }

    pub(crate) fn offset_by(mut self, base: u64) -> Self {
        self.0.offset += base;
        self
    }

    pub(crate) fn in_method(mut self, name: &'static str) -> Self {
        self.0.method = Some(name);
        self
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { offset, method, field, kind } = &*self.0;
        write!(f, "at byte {offset}, in {field}")?;
        if let Some(method) = method {
            write!(f, " of {method}")?;
        }
        write!(f, ": {kind}")
    }
}

/// The ways in which bytes fail to be AMQP.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Malformed {
    /// The data ends inside the field.
    #[error("the data ends too soon")]
    Truncated,
    /// This many bytes follow the last field.
    #[error("{0} bytes follow the last field")]
    TrailingBytes(usize),
    /// The first byte of a frame is not a frame type.
    #[error("{0:#04x} is not a frame type")]
    FrameType(u8),
    /// The last byte of a frame is not `0xCE`.
    #[error("the frame ends in {0:#04x}, not 0xce")]
    FrameEnd(u8),
    /// A frame announces more than the decoder accepts.
    #[error("a frame of {size} bytes is over the limit of {limit}")]
    #[non_exhaustive]
    FrameTooLarge {
        /// The announced size, framing included.
        size: u64,
        /// The largest size accepted.
        limit: u32,
    },
    /// A heartbeat is on this channel instead of channel 0.
    #[error("a heartbeat is on channel {0}")]
    HeartbeatChannel(u16),
    /// No method has this class id and method id.
    #[error("there is no method {1} in class {0}")]
    UnknownMethod(u16, u16),
    /// A content header has this class and weight instead of 60 and 0.
    #[error("a content header has class {0} and weight {1}, not 60 and 0")]
    HeaderClass(u16, u16),
    /// These property flags name a property that does not exist.
    #[error("the flags {0:#06x} name an unknown property")]
    PropertyFlags(u16),
    /// A value in a table or array has this unknown type tag.
    #[error("'{}' is not a field type", .0.escape_ascii())]
    FieldType(u8),
    /// Tables and arrays nest deeper than [`MAX_NESTING`].
    #[error("tables and arrays nest more than {MAX_NESTING} deep")]
    TooDeep,
}

/// A value that the wire cannot carry. Nothing of it was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// A string, table or frame is longer than its place on the wire.
    #[error("{field} takes {length} bytes, over the limit of {limit}")]
    #[non_exhaustive]
    TooLong {
        /// What is too long.
        field: &'static str,
        /// Its length in bytes.
        length: usize,
        /// The most bytes that it may take.
        limit: usize,
    },
    /// A table holds NaN or an infinity, for which RabbitMQ closes the connection.
    #[error("a table or array holds a float that is not finite")]
    NotFinite,
    /// Tables and arrays nest deeper than [`MAX_NESTING`].
    #[error("{}", Malformed::TooDeep)]
    TooDeep,
    /// A header was set among received headers that cannot be parsed.
    /// [`Properties::headers`](crate::Properties::headers) says what is wrong with them.
    #[error("the message's headers cannot be parsed, so one cannot be set; replace them all")]
    MalformedHeaders,
}

impl EncodeError {
    #[inline]
    pub(crate) fn check_length(
        field: &'static str,
        length: usize,
        limit: usize,
    ) -> Result<(), Self> {
        if length > limit {
            return Err(Self::TooLong { field, length, limit });
        }
        Ok(())
    }
}
