/// What is wrong with a URL. It never quotes the URL, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UrlError {
    /// It does not start with a known scheme.
    #[error("the URL must start with amqp:// or amqps://")]
    Scheme,
    /// It is longer than 64 KiB.
    #[error("the URL is longer than {} bytes", Self::MAX_BYTES)]
    TooLong,
    /// A character that has a meaning in URLs is used as data.
    #[error(
        "the URL has a stray @ or #; in a password, write / as %2F, ? as %3F, # as %23 and @ as %40"
    )]
    Unescaped,
    /// This part has a `%` that two hexadecimal digits do not follow.
    #[error("the URL's {0} has a bad % escape; write % itself as %25")]
    Escape(&'static str),
    /// A host is malformed.
    #[error("the URL's host is malformed; an IPv6 address goes in [brackets]")]
    Host,
    /// It names more than 256 brokers.
    #[error("the URL names more than {} brokers", Self::MAX_BROKERS)]
    TooManyBrokers,
    /// A port is malformed.
    #[error("the URL's port is not a number from 1 to 65535")]
    Port,
    /// The virtual host is malformed.
    #[error("the URL's virtual host must be one segment of at most 255 bytes; write / as %2F")]
    Vhost,
    /// An option has a value that it cannot take.
    #[error("the URL's option {name} must be {expected}")]
    #[non_exhaustive]
    Option {
        /// The option.
        name: &'static str,
        /// What it takes.
        expected: &'static str,
    },
    /// The options of a Qpid URL are not `name=value` pairs with balanced quotes.
    #[error("the URL's options must be name='value' pairs, joined by &, with every quote closed")]
    Quoting,
    /// A binding URL has this fault.
    #[error("a binding URL is class://exchange/[destination]/[queue]?options, and this one {0}")]
    Binding(&'static str),
}

impl UrlError {
    /// The length past which a URL is [too long](Self::TooLong).
    pub const MAX_BYTES: usize = 64 << 10;
    /// How many brokers a URL may name.
    pub const MAX_BROKERS: usize = 256;

    /// The option `name` has a value other than what is `expected`.
    pub fn option(name: &'static str, expected: &'static str) -> Self {
        Self::Option { name, expected }
    }
}

impl From<std::convert::Infallible> for UrlError {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}
