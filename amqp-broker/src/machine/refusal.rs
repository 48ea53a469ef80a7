//! Every reason for which the broker closes a channel or a connection, in RabbitMQ's words
//! where it has some.

use std::fmt;

use leveret_codec::{
    DecodeError, EncodeError, Escaped, Malformed, MethodSpec, OutOfSequence, ReplyCode, ShortStr,
};

use super::vhost::Kind;

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("broker forced connection closure with reason 'shutdown'")]
    Shutdown,

    #[error("Login was refused using authentication mechanism {0}")]
    Login(ShortStr),
    #[error("{right} access to {resource} refused for user '{}'", Escaped::new(.user))]
    NoPermission { right: &'static str, resource: Resource, user: Vec<u8> },
    #[error("{0} name '{1}' contains reserved prefix 'amq.*'")]
    ReservedName(Kind, ShortStr),
    #[error("operation not permitted on the default exchange")]
    DefaultExchange,
    #[error("deletion of system {0} not allowed")]
    SystemExchange(Resource),
    #[error("cannot publish to internal {0}")]
    Internal(Resource),
    #[error("{0} in exclusive use")]
    ExclusiveUse(Resource),

    #[error("no {0}")]
    NotFound(Resource),
    #[error("no previously declared queue")]
    NoPreviousQueue,

    #[error(
        "cannot obtain exclusive access to locked {0}. It could be originally declared on another \
         connection or the exclusive property value does not match that of the original \
         declaration."
    )]
    Locked(Resource),

    #[error(
        "inequivalent arg '{argument}' for {resource}: received {received} but current is {current}"
    )]
    Inequivalent { resource: Resource, argument: &'static str, received: String, current: String },
    #[error("invalid arg '{argument}' for {resource}: expected {expected}")]
    InvalidArgument { resource: Resource, argument: &'static str, expected: String },
    #[error("unknown exchange type '{0}'")]
    UnknownExchangeType(ShortStr),
    #[error("Invalid x-match field value; expected all, any, all-with-x, or any-with-x")]
    InvalidMatch,
    #[error("{0} in use")]
    InUse(Resource),
    #[error("{0} not empty")]
    NotEmpty(Resource),
    #[error("unknown delivery tag {0}")]
    UnknownTag(u64),
    #[error("message size {size} is larger than configured max size {limit}")]
    TooLarge { size: u64, limit: u64 },
    #[error(
        "user_id property set to '{claimed}' but authenticated user was '{}'",
        Escaped::new(.user)
    )]
    WrongUser { claimed: ShortStr, user: Vec<u8> },
    #[error("invalid message: the header {0} is not an array")]
    NotAnArray(&'static str),
    #[error("invalid message: the keys in CC and BCC have more than {0} words")]
    TooManyCopies(usize),
    #[error("invalid expiration '{0}': expected a whole number of milliseconds, up to ten years")]
    InvalidExpiration(ShortStr),
    #[error("{0}")]
    DirectReply(&'static str),
    #[error(
        "delivery acknowledgement on channel {channel} timed out. Timeout value used: {millis} ms"
    )]
    AckTimeout { channel: u16, millis: u128 },
    #[error("the transaction cannot be committed within the broker's memory limit")]
    TransactionTooLarge,
    #[error("cannot switch from {from} to {to} mode")]
    ModeSwitch { from: &'static str, to: &'static str },
    #[error("channel is not transactional")]
    NotTransactional,
    #[error("partial tx completion")]
    PartialCommit,

    #[error(transparent)]
    Undecodable(DecodeError),
    #[error("Malformed UTF-8 in shortstr")]
    NotUtf8,
    #[error("the arguments hold a number that is not finite")]
    NotFinite,
    #[error("the response is not valid for the mechanism {0}")]
    BadResponse(ShortStr),
    #[error("unknown authentication mechanism '{0}'")]
    UnknownMechanism(ShortStr),
    #[error("unexpected method '{0}'")]
    UnexpectedMethod(&'static str),
    #[error("second 'channel.open' seen")]
    ChannelOpenedTwice,
    #[error("expected 'channel.open'")]
    ChannelNotOpen,
    #[error("unexpected method '{0}' on channel 0")]
    UnexpectedOnZero(&'static str),
    #[error(transparent)]
    OutOfSequence(#[from] OutOfSequence),
    #[error("a frame came outside an open channel")]
    StrayFrame,

    #[error("failed to deliver message: {0} was deleted before the commit")]
    Vanished(Resource),

    #[error("the protocol header is not that of AMQP 0-9-1")]
    WrongProtocol,
    #[error("negotiated {field} = {value} is out of range")]
    Tuning { field: &'static str, value: u32 },
    #[error("vhost {0} not found")]
    NoVhost(ShortStr),
    #[error("access to vhost '{vhost}' refused for user '{}'", Escaped::new(.user))]
    ForbiddenVhost { vhost: ShortStr, user: Vec<u8> },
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
    #[error(transparent)]
    BadValue(#[from] EncodeError),
}

impl Refusal {
    pub(super) fn code(&self) -> ReplyCode {
        use Refusal::*;
        match self {
            Shutdown => ReplyCode::CONNECTION_FORCED,
            Login(_)
            | NoPermission { .. }
            | ReservedName(..)
            | DefaultExchange
            | SystemExchange(_)
            | Internal(_)
            | ExclusiveUse(_) => ReplyCode::ACCESS_REFUSED,
            NotFound(_) | NoPreviousQueue => ReplyCode::NOT_FOUND,
            Locked(_) => ReplyCode::RESOURCE_LOCKED,
            Inequivalent { .. }
            | InvalidArgument { .. }
            | InUse(_)
            | NotEmpty(_)
            | UnknownTag(_)
            | TooLarge { .. }
            | UnknownExchangeType(_)
            | InvalidMatch
            | WrongUser { .. }
            | NotAnArray(_)
            | TooManyCopies(_)
            | InvalidExpiration(_)
            | DirectReply(_)
            | AckTimeout { .. }
            | TransactionTooLarge
            | ModeSwitch { .. }
            | NotTransactional
            | PartialCommit => ReplyCode::PRECONDITION_FAILED,
            Undecodable(error) => match error.kind() {
                Malformed::HeartbeatChannel(_) | Malformed::HeaderClass(..) => {
                    ReplyCode::UNEXPECTED_FRAME
                }
                Malformed::PropertyFlags(_) => ReplyCode::INTERNAL_ERROR,
                _ => ReplyCode::FRAME_ERROR,
            },
            NotUtf8 | NotFinite => ReplyCode::FRAME_ERROR,
            BadResponse(_) => ReplyCode::SYNTAX_ERROR,
            UnknownMechanism(_) | UnexpectedMethod(_) => ReplyCode::COMMAND_INVALID,
            ChannelOpenedTwice | ChannelNotOpen | UnexpectedOnZero(_) => ReplyCode::CHANNEL_ERROR,
            OutOfSequence(_) | StrayFrame => ReplyCode::UNEXPECTED_FRAME,
            Vanished(_) => ReplyCode::RESOURCE_ERROR,
            WrongProtocol
            | Tuning { .. }
            | NoVhost(_)
            | ForbiddenVhost { .. }
            | TooManyChannels(_)
            | TagReused(_) => ReplyCode::NOT_ALLOWED,
            Unimplemented(_) | UnimplementedName(..) => ReplyCode::NOT_IMPLEMENTED,
            BadHeaders(_) | BadValue(_) => ReplyCode::INTERNAL_ERROR,
        }
    }

    /// Whether, raised on a channel, it leaves the rest of the connection open.
    pub(super) fn spares_connection(&self) -> bool {
        (ReplyCode::ACCESS_REFUSED..=ReplyCode::PRECONDITION_FAILED).contains(&self.code())
    }

    /// Whether RabbitMQ hangs up for it without a word.
    pub(super) fn is_silent(&self) -> bool {
        match self {
            Self::Undecodable(error) => {
                matches!(error.kind(), Malformed::UnknownMethod(..) | Malformed::FieldType(_))
            }
            refusal => matches!(refusal, Self::NotFinite),
        }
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

/// A queue or an exchange, as a reply text names it.
#[derive(Clone, Debug, Default)]
pub(super) struct Resource(String);

impl Resource {
    pub(super) fn new(kind: Kind, name: &ShortStr, vhost: &ShortStr) -> Self {
        Self(format!("{kind} '{name}' in vhost '{vhost}'"))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
