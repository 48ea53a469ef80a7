use std::io;
use std::sync::Arc;
use std::time::Duration;

use leveret_codec::{EncodeError, Escaped};
use leveret_conn::{PublishError, Route};

use crate::BadRecord;

/// The result of this crate's operations.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job, or one of its ends, has failed. Whatever was not committed is still at the source.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option is missing, unknown or malformed, or conflicts with another.
    #[error("option {}: {}", Escaped::new(name), Escaped::new(problem))]
    #[non_exhaustive]
    Option {
        /// The option.
        name: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A broker could not be used.
    #[error(transparent)]
    Broker(#[from] leveret_conn::Error),
    /// A message did not reach its destination, and will not be sent again.
    #[error("a message for {route} was not delivered: {cause}")]
    #[non_exhaustive]
    Undelivered {
        /// Where it was to go.
        route: Box<Route>,
        /// Why its last attempt failed.
        cause: Box<PublishError>,
    },
    /// A record cannot be handled, and the policy is to [fail](crate::OnError::Fail).
    #[error("{0}")]
    BadRecord(Box<BadRecord>),
    /// A file or stream could not be used.
    #[error("cannot {action} {}: {cause}", Escaped::new(name))]
    #[non_exhaustive]
    Io {
        /// What was tried, such as `write to`.
        action: &'static str,
        /// The path, or a name such as `stdin`.
        name: String,
        /// What went wrong.
        cause: Arc<io::Error>,
    },
    /// A checkpoint is damaged, or does not belong with this job. Nothing has been changed.
    #[error("cannot resume from the checkpoint: {}", Escaped::new(.0))]
    Checkpoint(String),
    /// The last checkpoint took longer than this after the request to stop.
    #[error("the sink had not finished {0:?} after the request to stop")]
    StopTimeout(Duration),
    /// A source, transform or sink from outside this crate has failed.
    #[error(transparent)]
    Other(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps the error of a source, transform or sink from outside this crate.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(error.into().into())
    }

    pub(crate) fn option(name: &str, problem: impl Into<String>) -> Self {
        Self::Option { name: name.to_owned(), problem: problem.into() }
    }

    /// For `map_err`.
    pub(crate) fn io(action: &'static str, name: impl ToString) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, name: name.to_string(), cause: Arc::new(cause) }
    }
}

impl From<BadRecord> for Error {
    fn from(bad: BadRecord) -> Self {
        Self::BadRecord(Box::new(bad))
    }
}

impl From<EncodeError> for Error {
    fn from(error: EncodeError) -> Self {
        Self::Broker(error.into())
    }
}
