use bytes::Bytes;

use crate::{Method, Properties};

/// The first bytes that a client sends.
pub const PROTOCOL_HEADER: [u8; 8] = *b"AMQP\x00\x00\x09\x01";

pub(crate) const METHOD: u8 = 1;
pub(crate) const HEADER: u8 = 2;
pub(crate) const BODY: u8 = 3;
pub(crate) const HEARTBEAT: u8 = 8;
pub(crate) const END: u8 = 0xCE;

/// Type, channel and size.
pub(crate) const PREFIX_BYTES: usize = 7;
/// The prefix and the end byte.
pub(crate) const OVERHEAD_BYTES: usize = PREFIX_BYTES + 1;
/// `basic`, the only class that has content.
pub(crate) const CONTENT_CLASS: u16 = 60;

/// One unit of a connection's stream. The protocol fixes the set, so it can be matched in full.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    /// `AMQP` and four version bytes. It opens a client's stream. From a server, it is a refusal
    /// that names a version which the server speaks.
    ProtocolHeader([u8; 8]),
    /// A method.
    Method {
        /// The channel; 0 is the connection itself.
        channel: u16,
        /// The method and its fields.
        method: Method,
    },
    /// The start of a message, after the method that carries it.
    Header {
        /// The channel.
        channel: u16,
        /// The length of the whole body.
        body_size: u64,
        /// The message's properties.
        properties: Properties,
    },
    /// A piece of a message's body.
    Body {
        /// The channel.
        channel: u16,
        /// The piece.
        chunk: Bytes,
    },
    /// A sign of life.
    Heartbeat,
}

impl Frame {
    /// The channel that the frame is on.
    #[inline]
    pub fn channel(&self) -> u16 {
        match *self {
            Self::Method { channel, .. }
            | Self::Header { channel, .. }
            | Self::Body { channel, .. } => channel,
            Self::ProtocolHeader(_) | Self::Heartbeat => 0,
        }
    }
}
