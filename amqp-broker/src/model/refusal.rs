//! Every reason for which the broker closes a channel or a connection, in RabbitMQ's words
//! where it has some.

use std::fmt;

use leveret_codec::{
    DecodeError, EncodeError, Escaped, Malformed, MethodSpec, OutOfSequence, ReplyCode, ShortStr,
};

use super::ids::Kind;
use super::queue::QueueType;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("broker forced connection closure with reason 'shutdown'")]
    Shutdown,
    /// An administrator closed the connection, or deleted its user or its vhost.
    #[error("{0}")]
    Forced(String),

    #[error(
        "Login was refused using authentication mechanism {0}. For details see the broker logfile."
    )]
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
        "cannot obtain access to locked {0}. basic.get operations are not supported by \
         <<\"quorum\">> queues with single active consumer"
    )]
    SingleActiveConsumer(Resource),

    #[error(
        "inequivalent arg '{argument}' for {resource}: received {received} but current is {current}"
    )]
    Inequivalent { resource: Resource, argument: &'static str, received: String, current: String },
    #[error("invalid arg '{argument}' for {resource}: {complaint}")]
    InvalidArgument { resource: Resource, argument: &'static str, complaint: String },
    #[error("invalid arg '{argument}' for {resource} of queue type {kind}")]
    ForeignArgument { resource: Resource, argument: ShortStr, kind: QueueType },
    #[error("invalid type '{kind}' for arg '{argument}' in {resource}")]
    InvalidType { resource: Resource, argument: &'static str, kind: &'static str },
    #[error("invalid property '{0}' for {1}")]
    InvalidProperty(&'static str, Resource),
    #[error("Cannot declare a server-named queue for type {0}")]
    ServerNamed(QueueType),
    #[error("consumer prefetch count is not set for stream {0}")]
    NoPrefetch(Resource),
    /// What only one type of queue or exchange objects to.
    #[error("{0}")]
    Precondition(String),
    #[error("unknown exchange type '{0}'")]
    UnknownExchangeType(ShortStr),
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
    #[error("invalid message: {{unacceptable_type_in_header,\"{0}\",{1}}}")]
    NotAnArray(&'static str, &'static str),
    #[error("invalid message: the keys in CC and BCC have more than {0} words")]
    TooManyKeys(usize),
    #[error("invalid expiration '{0}': {1}")]
    InvalidExpiration(ShortStr, String),
    #[error("{0}")]
    DirectReply(&'static str),
    #[error(
        "delivery acknowledgement on channel {channel} timed out. Timeout value used: {millis} ms. \
         This timeout value can be configured, see consumers doc guide to learn more"
    )]
    AckTimeout { channel: u16, millis: i128 },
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
    #[error("unimplemented method")]
    UnexpectedMethod,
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

    #[error(
        "failed to deliver message: {{not_found,{{resource,<<\"{vhost}\">>,queue,<<\"{queue}\">>}}}}"
    )]
    Vanished { vhost: ShortStr, queue: ShortStr },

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

    /// What RabbitMQ does not implement either.
    #[error("{0}")]
    Unsupported(String),
    #[error("the embedded broker does not implement the exchange type '{0}'")]
    UnimplementedExchangeType(ShortStr),

    #[error(
        "Feature `transient_nonexcl_queues` is deprecated.\nBy default, this feature is not \
         permitted anymore.\nThe feature will be removed from a future major RabbitMQ version, \
         regardless of the configuration; actual version to be determined."
    )]
    TransientQueue,
    /// RabbitMQ crashes on it, and so says nothing of the cause.
    #[error("a value that RabbitMQ crashes on")]
    Crash,
    #[error("the headers are unreadable {0}")]
    BadHeaders(DecodeError),
    #[error(transparent)]
    BadValue(#[from] EncodeError),
}

impl Refusal {
    pub(crate) fn code(&self) -> ReplyCode {
        use Refusal::*;
        match self {
            Shutdown | Forced(_) => ReplyCode::CONNECTION_FORCED,
            Login(_)
            | NoPermission { .. }
            | ReservedName(..)
            | DefaultExchange
            | SystemExchange(_)
            | Internal(_)
            | ExclusiveUse(_) => ReplyCode::ACCESS_REFUSED,
            NotFound(_) | NoPreviousQueue => ReplyCode::NOT_FOUND,
            Locked(_) | SingleActiveConsumer(_) => ReplyCode::RESOURCE_LOCKED,
            Inequivalent { .. }
            | InvalidArgument { .. }
            | InUse(_)
            | NotEmpty(_)
            | UnknownTag(_)
            | TooLarge { .. }
            | UnknownExchangeType(_)
            | ForeignArgument { .. }
            | InvalidType { .. }
            | InvalidProperty(..)
            | ServerNamed(_)
            | NoPrefetch(_)
            | Precondition(_)
            | WrongUser { .. }
            | NotAnArray(..)
            | TooManyKeys(_)
            | InvalidExpiration(..)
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
            UnknownMechanism(_) | UnexpectedMethod => ReplyCode::COMMAND_INVALID,
            ChannelOpenedTwice | ChannelNotOpen | UnexpectedOnZero(_) => ReplyCode::CHANNEL_ERROR,
            OutOfSequence(_) | StrayFrame => ReplyCode::UNEXPECTED_FRAME,
            Vanished { .. } => ReplyCode::RESOURCE_ERROR,
            WrongProtocol
            | Tuning { .. }
            | NoVhost(_)
            | ForbiddenVhost { .. }
            | TooManyChannels(_)
            | TagReused(_) => ReplyCode::NOT_ALLOWED,
            Unsupported(_) | UnimplementedExchangeType(_) => ReplyCode::NOT_IMPLEMENTED,
            TransientQueue | Crash | BadHeaders(_) | BadValue(_) => ReplyCode::INTERNAL_ERROR,
        }
    }

    /// Whether, raised on a channel, it leaves the rest of the connection open.
    pub(crate) fn spares_connection(&self) -> bool {
        (ReplyCode::ACCESS_REFUSED..=ReplyCode::PRECONDITION_FAILED).contains(&self.code())
    }

    /// Whether RabbitMQ hangs up for it without a word.
    pub(crate) fn is_silent(&self) -> bool {
        match self {
            Self::Undecodable(error) => {
                matches!(error.kind(), Malformed::UnknownMethod(..) | Malformed::FieldType(_))
            }
            refusal => matches!(refusal, Self::NotFinite),
        }
    }

    /// The reply text: `NAME - detail`.
    pub(crate) fn text(&self) -> ShortStr {
        let name = self.code().name().unwrap_or_default();
        let text = match self {
            Self::Crash => name.into(),
            _ => format!("{name} - {self}"),
        };
        match text.len() {
            ..=255 => ShortStr::truncated(&text),
            _ => ShortStr::truncated(&format!("{}...", &text[..text.floor_char_boundary(252)])),
        }
    }
}

/// The method that was refused, if it was a method.
pub(crate) type FailedMethod = Option<&'static MethodSpec>;

/// The class id and method id that a close carries.
pub(crate) fn ids(failed_method: FailedMethod) -> (u16, u16) {
    failed_method.map_or((0, 0), |spec| (spec.class_id(), spec.method_id()))
}

/// A queue or an exchange, as a reply text names it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resource(String);

impl Resource {
    pub(crate) fn new(kind: Kind, name: &ShortStr, vhost: &ShortStr) -> Self {
        Self(format!("{kind} '{name}' in vhost '{vhost}'"))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
