use leveret_codec::{DecodeError, ReplyCode, ShortStr, connection};

/// Why the broker closes a connection. A benchmark whose client errs should stop, not report.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error(transparent)]
    Malformed(#[from] DecodeError),
    #[error("a frame is too large, or does not end in 0xce")]
    Framing,
    #[error("frame_max {0} is out of range")]
    FrameMax(u32),
    #[error("a frame is out of sequence")]
    OutOfSequence,
    #[error("channel {0} is not open")]
    ChannelNotOpen(u16),
    #[error("delivery tag {0} is not outstanding")]
    UnknownTag(u64),
    #[error("the size or count is not a usable number in the queue name {0}")]
    QueueName(ShortStr),
    #[error("the counting broker does not implement {0}")]
    NotImplemented(&'static str),
}

impl Refusal {
    pub(super) fn to_close(&self) -> connection::Close {
        let reply_code = match self {
            Self::Malformed(_) | Self::Framing => ReplyCode::FRAME_ERROR,
            Self::OutOfSequence => ReplyCode::UNEXPECTED_FRAME,
            Self::ChannelNotOpen(_) => ReplyCode::CHANNEL_ERROR,
            Self::FrameMax(_) | Self::UnknownTag(_) | Self::QueueName(_) => ReplyCode::NOT_ALLOWED,
            Self::NotImplemented(_) => ReplyCode::NOT_IMPLEMENTED,
        };
        let reply_text = ShortStr::truncated(&self.to_string());
        connection::Close { reply_code, reply_text, ..Default::default() }
    }
}
