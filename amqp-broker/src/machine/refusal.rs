//! Every reason for which the broker closes a channel or a connection, in RabbitMQ's words
//! where it has some.

use std::fmt;

use leveret_codec::{DecodeError, Malformed, MethodSpec, OutOfSequence, ReplyCode, ShortStr};

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("broker forced connection closure with reason 'shutdown'")]
    Shutdown,

    #[error("Login was refused using authentication mechanism {0}")]
    Login(ShortStr),
    #[error("queue name '{0}' contains reserved prefix 'amq.*'")]
    ReservedName(ShortStr),
    #[error("operation not permitted on the default exchange")]
    DefaultExchange,
    #[error("{} in exclusive use", Queue(.0))]
    ExclusiveUse(ShortStr),

    #[error("no {}", Queue(.0))]
    NoQueue(ShortStr),
    #[error("no previously declared queue")]
    NoPreviousQueue,
    #[error("no exchange '{0}' in vhost '/'")]
    NoExchange(ShortStr),

    #[error(
        "cannot obtain exclusive access to locked {}. It could be originally declared on another \
         connection or the exclusive property value does not match that of the original \
         declaration.",
        Queue(.0)
    )]
    Locked(ShortStr),

    #[error(
        "inequivalent arg '{argument}' for {}: received {received} but current is {current}",
        Queue(.queue)
    )]
    Inequivalent { queue: ShortStr, argument: &'static str, received: String, current: String },
    #[error("invalid arg '{argument}' for {}: expected {expected}", Queue(.queue))]
    InvalidArgument { queue: ShortStr, argument: ShortStr, expected: &'static str },
    #[error("{} in use", Queue(.0))]
    InUse(ShortStr),
    #[error("{} not empty", Queue(.0))]
    NotEmpty(ShortStr),
    #[error("unknown delivery tag {0}")]
    UnknownTag(u64),
    #[error("message size {size} is larger than configured max size {limit}")]
    TooLarge { size: u64, limit: u64 },
    #[error("user_id property set to '{0}' but authenticated user was 'guest'")]
    WrongUser(ShortStr),

    #[error(transparent)]
    Undecodable(DecodeError),
    #[error("Malformed UTF-8 in shortstr")]
    NotUtf8,
    #[error("unknown authentication mechanism '{0}'")]
    UnknownMechanism(ShortStr),
    #[error("unexpected method '{0}'")]
    UnexpectedMethod(&'static str),
    #[error("second 'channel.open' seen")]
    ChannelOpenedTwice,
    #[error("expected 'channel.open'")]
    ChannelNotOpen,
    #[error("unexpected method '{0}' on channel 0")]
    NeedsChannel(&'static str),
    #[error(transparent)]
    OutOfSequence(#[from] OutOfSequence),
    #[error("a content frame came outside an open channel")]
    StrayContent,

    #[error("the protocol header is not that of AMQP 0-9-1")]
    WrongProtocol,
    #[error("negotiated {field} = {value} is out of range")]
    Tuning { field: &'static str, value: u32 },
    #[error("vhost {0} not found")]
    NoVhost(ShortStr),
    #[error("number of channels opened has reached the negotiated channel_max ({0})")]
    TooManyChannels(u16),
    #[error("attempt to reuse consumer tag '{0}'")]
    TagReused(ShortStr),

    #[error("the embedded broker does not implement {0}")]
    Unimplemented(&'static str),
    #[error("the embedded broker does not implement the {0} '{1}'")]
    UnimplementedName(&'static str, ShortStr),

    #[error("the headers are unreadable {0}")]
    BadHeaders(DecodeError),
}

impl Refusal {
    pub(super) fn code(&self) -> ReplyCode {
        use Refusal::*;
        match self {
            Shutdown => ReplyCode::CONNECTION_FORCED,
            Login(_) | ReservedName(_) | DefaultExchange | ExclusiveUse(_) => {
                ReplyCode::ACCESS_REFUSED
            }
            NoQueue(_) | NoPreviousQueue | NoExchange(_) => ReplyCode::NOT_FOUND,
            Locked(_) => ReplyCode::RESOURCE_LOCKED,
            Inequivalent { .. }
            | InvalidArgument { .. }
            | InUse(_)
            | NotEmpty(_)
            | UnknownTag(_)
            | TooLarge { .. }
            | WrongUser(_) => ReplyCode::PRECONDITION_FAILED,
            Undecodable(error) => match error.kind() {
                Malformed::HeartbeatChannel(_) | Malformed::HeaderClass(..) => {
                    ReplyCode::UNEXPECTED_FRAME
                }
                Malformed::PropertyFlags(_) => ReplyCode::INTERNAL_ERROR,
                _ => ReplyCode::FRAME_ERROR,
            },
            NotUtf8 => ReplyCode::FRAME_ERROR,
            UnknownMechanism(_) | UnexpectedMethod(_) => ReplyCode::COMMAND_INVALID,
            ChannelOpenedTwice | ChannelNotOpen | NeedsChannel(_) => ReplyCode::CHANNEL_ERROR,
            OutOfSequence(_) | StrayContent => ReplyCode::UNEXPECTED_FRAME,
            WrongProtocol | Tuning { .. } | NoVhost(_) | TooManyChannels(_) | TagReused(_) => {
                ReplyCode::NOT_ALLOWED
            }
            Unimplemented(_) | UnimplementedName(..) => ReplyCode::NOT_IMPLEMENTED,
            BadHeaders(_) => ReplyCode::INTERNAL_ERROR,
        }
    }

    /// Whether, raised on a channel, it leaves the rest of the connection open.
    pub(super) fn spares_connection(&self) -> bool {
        (ReplyCode::ACCESS_REFUSED..=ReplyCode::PRECONDITION_FAILED).contains(&self.code())
    }

    /// The reply text: `NAME - detail`.
    pub(super) fn text(&self) -> ShortStr {
        ShortStr::truncated(&format!("{} - {self}", self.code().name().unwrap_or_default()))
    }
}

/// The method that was refused, if it was a method.
pub(super) type Culprit = Option<&'static MethodSpec>;

/// The class id and method id that a close carries.
pub(super) fn ids(culprit: Culprit) -> (u16, u16) {
    culprit.map_or((0, 0), |spec| (spec.class_id(), spec.method_id()))
}

struct Queue<'a>(&'a ShortStr);

impl fmt::Display for Queue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "queue '{}' in vhost '/'", self.0)
    }
}
