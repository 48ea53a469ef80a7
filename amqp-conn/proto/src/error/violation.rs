use leveret_codec::{DecodeError, OutOfSequence, ReplyCode};

/// How a broker broke the protocol.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// Its bytes are not valid frames, or pass a limit.
    #[error(transparent)]
    Malformed(#[from] DecodeError),
    /// A message's frames came in the wrong order.
    #[error(transparent)]
    OutOfSequence(#[from] OutOfSequence),
    /// It sent this when nothing called for it.
    #[error("{0} was not expected")]
    Unexpected(&'static str),
    /// It used this channel, which is not open.
    #[error("channel {0} is not open")]
    UnknownChannel(u16),
    /// It confirmed this sequence number, which no publish has.
    #[error("it confirmed message {0}, which was never published")]
    UnknownConfirm(u64),
    /// It gave a delivery this tag, which is not above the one before.
    #[error("it reused delivery tag {0}")]
    ReusedTag(u64),
    /// It offered this `frame_max`, which is below the protocol's minimum.
    #[error("it offered a frame_max of {0}, below the minimum")]
    FrameMaxTooSmall(u32),
}

impl Violation {
    pub(crate) fn code(&self) -> ReplyCode {
        match self {
            Self::Malformed(_) => ReplyCode::FRAME_ERROR,
            Self::OutOfSequence(_) => ReplyCode::UNEXPECTED_FRAME,
            Self::UnknownChannel(_) => ReplyCode::CHANNEL_ERROR,
            _ => ReplyCode::COMMAND_INVALID,
        }
    }
}
