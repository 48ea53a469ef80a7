//! How far an attempt to connect has come, which is the best clue to why it failed.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use leveret_proto::machine::HandshakeStep;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Lookup,
    Tcp,
    Tls,
    ProtocolHeader,
    Login,
    /// The broker does not answer the tuning, so a failure of it shows only in the opening.
    TuneAndOpen,
}

#[derive(Debug, thiserror::Error)]
#[error("{cause} {place}; {likely_cause}")]
struct Explained {
    cause: Arc<io::Error>,
    place: &'static str,
    likely_cause: &'static str,
}

impl Phase {
    pub(super) fn of(awaited: HandshakeStep) -> Option<Self> {
        match awaited {
            HandshakeStep::Start => Some(Self::ProtocolHeader),
            HandshakeStep::Tune => Some(Self::Login),
            HandshakeStep::OpenOk => Some(Self::TuneAndOpen),
            _ => None,
        }
    }

    /// The error for a deadline that has passed in this phase.
    pub(super) fn silence(self, limit: Duration) -> Arc<io::Error> {
        let likely_cause = match self {
            Self::Lookup => "the name server may be out of reach",
            Self::Tcp => "the host may be down, or a firewall may drop the packets",
            Self::Tls | Self::ProtocolHeader => {
                "the port may be another service's, or the broker may be frozen or at its limit \
                 of connections"
            }
            Self::Login => "the broker's authentication back end may be slow",
            Self::TuneAndOpen => "the broker may be overloaded, or cut off from its cluster",
        };
        let silence =
            io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {limit:?}"));
        self.explain(Arc::new(silence), likely_cause)
    }

    /// The error for a link that has failed in this phase.
    pub(super) fn failure(self, cause: Arc<io::Error>) -> Arc<io::Error> {
        let likely_cause = match self {
            // The system's own words say it all.
            Self::Lookup | Self::Tcp => return cause,
            Self::Tls => {
                "the port may not be for TLS, a proxy may have no broker behind it, or the broker \
                 may have failed to use its key, as old ones do with RSA-PSS"
            }
            Self::ProtocolHeader => {
                "the broker may be starting, a proxy may have no broker behind it, or the port \
                 may need amqps:// or a client certificate"
            }
            Self::Login => "the broker may have refused the credentials; its log says why",
            Self::TuneAndOpen => {
                "the broker may have refused frame_max, channel_max or the virtual host; its log \
                 says why"
            }
        };
        self.explain(cause, likely_cause)
    }

    fn explain(self, cause: Arc<io::Error>, likely_cause: &'static str) -> Arc<io::Error> {
        let place = match self {
            Self::Lookup => "while looking up the host's name",
            Self::Tcp => "while opening the TCP connection",
            Self::Tls => "during the TLS handshake",
            Self::ProtocolHeader => "after the protocol header",
            Self::Login => "during the login",
            Self::TuneAndOpen => "while tuning and opening the virtual host",
        };
        Arc::new(io::Error::new(cause.kind(), Explained { cause, place, likely_cause }))
    }
}
