//! What a broker means by a reply. One code has many causes, which only the text tells apart.

use leveret_codec::ReplyCode;

use crate::reply::Reply;

/// Why a broker refused something, as far as its words are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The queue does not exist.
    NoQueue,
    /// The exchange does not exist.
    NoExchange,
    /// The queue and its messages exist, but its node or its process is down.
    QueueUnavailable,
    /// The broker takes no message until it has more disk or memory.
    ShortOfResources,
    /// The message itself is at fault: it is too large, or has a property that is not allowed.
    BadMessage,
    /// A delivery went unacked for too long, and the broker has taken back all of its channel's.
    AckTimeout,
    /// The exchange exists with another type.
    TypeDiffers,
    /// The queue or exchange exists with another setting. An exchange then has the same type.
    SettingDiffers,
    /// The queue is a stream, and a consumer of one cannot have a priority.
    QueueIsStream,
    /// The queue delivers to one consumer at a time, and so to no `get`.
    SingleActiveConsumer,
    /// The queue has an exclusive consumer, or has a consumer and so cannot have an exclusive one.
    InExclusiveUse,
}

/// By code, how the broker's explanation begins. The first match counts. Only the beginning is
/// read, since the rest holds users' names and may be cut short.
const WORDINGS: &[(ReplyCode, &[(&str, Reason)])] = &[
    (
        ReplyCode::NOT_FOUND,
        &[
            ("no queue '", Reason::NoQueue),
            ("no exchange '", Reason::NoExchange),
            ("home node '", Reason::QueueUnavailable),
            ("failed to perform operation on queue '", Reason::QueueUnavailable),
            // It goes on to say that the process has crashed, or was stopped.
            ("queue '", Reason::QueueUnavailable),
            // LavinMQ
            ("Queue '", Reason::NoQueue),
            ("Exchange '", Reason::NoExchange),
        ],
    ),
    (
        ReplyCode::ACCESS_REFUSED,
        &[
            ("queue '", Reason::InExclusiveUse),
            // LavinMQ
            ("Queue '", Reason::InExclusiveUse),
        ],
    ),
    (
        ReplyCode::RESOURCE_LOCKED,
        &[("cannot obtain access to locked queue '", Reason::SingleActiveConsumer)],
    ),
    (
        ReplyCode::PRECONDITION_FAILED,
        &[
            ("message size ", Reason::BadMessage),
            ("user_id property set to '", Reason::BadMessage),
            ("invalid expiration '", Reason::BadMessage),
            ("invalid message: ", Reason::BadMessage),
            ("fast reply consumer does not exist", Reason::BadMessage),
            ("delivery acknowledgement on channel ", Reason::AckTimeout),
            ("inequivalent arg 'type'", Reason::TypeDiffers),
            ("inequivalent arg '", Reason::SettingDiffers),
            ("invalid arg 'x-priority'", Reason::QueueIsStream),
            // RabbitMQ 4 and 3 go on to say that this node runs no replica of the stream, as during
            // an election or just after a restart.
            ("stream queue '", Reason::QueueUnavailable),
            ("queue 'queue '", Reason::QueueUnavailable),
            // LavinMQ
            ("Server low on disk space", Reason::ShortOfResources),
            ("x-priority not supported on streams", Reason::QueueIsStream),
        ],
    ),
    (ReplyCode::CONTENT_TOO_LARGE, &[("", Reason::BadMessage)]),
];

impl Reply {
    /// What it means, if the wording is one that Leveret knows.
    pub fn reason(&self) -> Option<Reason> {
        let (_, wordings) = WORDINGS.iter().find(|(code, _)| *code == self.code())?;
        let explanation = self.explanation();
        let known = wordings.iter().find(|(start, _)| explanation.starts_with(start.as_bytes()));
        known.map(|&(_, reason)| reason)
    }

    /// The text, less the `NAME - ` with which most brokers begin it.
    pub fn explanation(&self) -> &[u8] {
        let text = self.text().as_bytes();
        let name = self.code().name().unwrap_or_default().as_bytes();
        text.strip_prefix(name).and_then(|rest| rest.strip_prefix(b" - ")).unwrap_or(text)
    }
}

#[cfg(test)]
mod tests {
    use leveret_codec::ShortStr;

    use super::*;

    #[test]
    fn a_reply_is_known_by_its_code_and_its_first_words() {
        use Reason::*;
        let (missing, failed) = (ReplyCode::NOT_FOUND, ReplyCode::PRECONDITION_FAILED);
        for (code, text, reason) in [
            (missing, "NOT_FOUND - no queue 'q' in vhost '/'", Some(NoQueue)),
            (missing, "NOT_FOUND - no queue 'home node 'a' is down' in vhost '/'", Some(NoQueue)),
            (missing, "NOT_FOUND - no exchange 'no queue '' in vhost '/'", Some(NoExchange)),
            (
                missing,
                "NOT_FOUND - home node 'rabbit@a' of durable queue 'q' in vhost '/' is down or \
                 inaccessible",
                Some(QueueUnavailable),
            ),
            (
                missing,
                "NOT_FOUND - queue 'q' in vhost '/' process is stopped by supervisor",
                Some(QueueUnavailable),
            ),
            (failed, "PRECONDITION_FAILED - Server low on disk space", Some(ShortOfResources)),
            (failed, "PRECONDITION_FAILED - stream queue 's' in vhost", Some(QueueUnavailable)),
            (failed, "PRECONDITION_FAILED - queue 'queue 's' in vhost", Some(QueueUnavailable)),
            (failed, "PRECONDITION_FAILED - queue 'q' in vhost '/' not empty", None),
            (failed, "Server low on disk space", Some(ShortOfResources)),
            (failed, "PRECONDITION_FAILED - message size 9 is larger than", Some(BadMessage)),
            (failed, "PRECONDITION_FAILED - inequivalent arg 'type' for", Some(TypeDiffers)),
            (failed, "PRECONDITION_FAILED - inequivalent arg 'durable' for", Some(SettingDiffers)),
            (failed, "PRECONDITION_FAILED - something new", None),
            (failed, "no queue 'q'", None),
            (ReplyCode::CONTENT_TOO_LARGE, "", Some(BadMessage)),
        ] {
            assert_eq!(Reply::new(code, &ShortStr::truncated(text)).reason(), reason, "{text}");
        }
    }
}
