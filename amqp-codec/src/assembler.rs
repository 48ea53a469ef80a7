use std::mem;

use bytes::Bytes;

use crate::limits::DEFAULT_MESSAGE_BYTES;
use crate::{Frame, Message, Method, Properties};

/// What is set aside for a body on its header's word alone. Beyond that, memory follows the bytes.
const TRUSTED_BYTES: u64 = 1 << 20;

/// Joins one channel's frames into commands.
///
/// A body that fits one frame stays a slice of the read buffer. A longer one is copied once.
#[derive(Debug)]
pub struct Assembler {
    message_max: u64,
    content: Content,
}

/// A method with all that belongs to it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Command {
    /// A method that carries no message.
    Method(Method),
    /// A method and its message.
    Message(Method, Message),
    /// A method whose message was passed over, because its body of this size is over the limit.
    Oversized(Method, u64),
}

impl Command {
    /// The method.
    #[inline]
    pub fn method(&self) -> &Method {
        let (Self::Method(method) | Self::Message(method, _) | Self::Oversized(method, _)) = self;
        method
    }

    /// Takes the method.
    #[inline]
    pub fn into_method(self) -> Method {
        let (Self::Method(method) | Self::Message(method, _) | Self::Oversized(method, _)) = self;
        method
    }
}

#[derive(Debug)]
enum Content {
    Idle,
    AwaitingHeader { method: Method },
    AwaitingBody { method: Method, properties: Properties, received: Vec<u8>, remaining: u64 },
    Skipping { method: Method, size: u64, remaining: u64 },
}

impl Assembler {
    /// An assembler that keeps bodies of up to `message_max` bytes.
    pub fn new(message_max: u64) -> Self {
        Self { message_max, content: Content::Idle }
    }

    /// Whether a [`WholeDelivery`](crate::WholeDelivery) on this channel, with a body of this size,
    /// may be taken without pushing its frames: no message is in progress, and the size is within
    /// the limit. If not, decode and [`push`](Self::push) them, which reports what is wrong.
    #[inline]
    pub fn may_be_bypassed(&self, body_size: u64) -> bool {
        matches!(self.content, Content::Idle) && body_size <= self.message_max
    }

    /// Takes the channel's next frame, and returns the command that it completes, if any.
    #[inline]
    pub fn push(&mut self, frame: Frame) -> Result<Option<Command>, OutOfSequence> {
        match frame {
            Frame::Method { method, .. } => self.push_method(method),
            Frame::Header { body_size, properties, .. } => self.push_header(body_size, properties),
            Frame::Body { chunk, .. } => self.push_body(chunk),
            Frame::Heartbeat | Frame::ProtocolHeader(_) => Ok(None),
        }
    }

    #[inline]
    fn push_method(&mut self, method: Method) -> Result<Option<Command>, OutOfSequence> {
        if !matches!(self.content, Content::Idle) {
            return Err(OutOfSequence::MethodInsideMessage(method.spec().name()));
        }
        if !method.spec().has_content() {
            return Ok(Some(Command::Method(method)));
        }
        self.content = Content::AwaitingHeader { method };
        Ok(None)
    }

    #[inline]
    fn push_header(
        &mut self,
        size: u64,
        properties: Properties,
    ) -> Result<Option<Command>, OutOfSequence> {
        let Content::AwaitingHeader { method } = mem::replace(&mut self.content, Content::Idle)
        else {
            return Err(OutOfSequence::HeaderWithoutMethod);
        };
        if size == 0 {
            return Ok(Some(complete(method, properties, Bytes::new())));
        }
        self.content = if size > self.message_max {
            Content::Skipping { method, size, remaining: size }
        } else {
            Content::AwaitingBody { method, properties, received: Vec::new(), remaining: size }
        };
        Ok(None)
    }

    #[inline]
    fn push_body(&mut self, chunk: Bytes) -> Result<Option<Command>, OutOfSequence> {
        let (Content::AwaitingBody { remaining, .. } | Content::Skipping { remaining, .. }) =
            &mut self.content
        else {
            return Err(OutOfSequence::BodyWithoutHeader);
        };
        *remaining = remaining.checked_sub(chunk.len() as u64).ok_or(OutOfSequence::BodyTooLong)?;
        if *remaining > 0 {
            if let Content::AwaitingBody { received, remaining, .. } = &mut self.content {
                append(received, &chunk, *remaining);
            }
            return Ok(None);
        }
        Ok(match mem::replace(&mut self.content, Content::Idle) {
            Content::AwaitingBody { method, properties, received, .. } if received.is_empty() => {
                Some(complete(method, properties, chunk))
            }
            Content::AwaitingBody { method, properties, mut received, .. } => {
                append(&mut received, &chunk, 0);
                Some(complete(method, properties, received.into()))
            }
            Content::Skipping { method, size, .. } => Some(Command::Oversized(method, size)),
            Content::Idle | Content::AwaitingHeader { .. } => None,
        })
    }
}

impl Default for Assembler {
    fn default() -> Self {
        Self::new(DEFAULT_MESSAGE_BYTES)
    }
}

#[inline]
fn complete(method: Method, properties: Properties, body: Bytes) -> Command {
    Command::Message(method, Message::from_parts(properties, body))
}

/// Grows by doubling, but never past the body's end.
fn append(received: &mut Vec<u8>, chunk: &[u8], still_to_come: u64) {
    if received.capacity() - received.len() < chunk.len() {
        let ahead = still_to_come.min(TRUSTED_BYTES.max(received.len() as u64));
        received.reserve_exact(chunk.len() + ahead as usize);
    }
    received.extend_from_slice(chunk);
}

/// A frame that may not come where it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OutOfSequence {
    /// This method came before the message in progress was complete.
    #[error("{0} came in the middle of a message")]
    MethodInsideMessage(&'static str),
    /// A content header did not follow a method that carries a message.
    #[error("a content header came where none was due")]
    HeaderWithoutMethod,
    /// A body frame did not follow a content header.
    #[error("a body frame came where none was due")]
    BodyWithoutHeader,
    /// Body frames held more bytes than their header announced.
    #[error("a body is longer than its header said")]
    BodyTooLong,
}
