//! What a passive declare says about a queue or an exchange.

use leveret_conn::{Error, Reason, ReplyCode};

pub(crate) enum Presence<T> {
    Found(T),
    /// The broker has none of this name, and this is its refusal.
    Missing(Error),
    /// This login may not ask, though it may well be allowed the real work.
    Unknown,
}

impl<T> Presence<T> {
    /// A queue whose node is down is an error, and not missing.
    pub(crate) fn of(inspected: Result<T, Error>) -> Result<Self, Error> {
        let refusal = match inspected {
            Ok(found) => return Ok(Self::Found(found)),
            Err(refusal) => refusal,
        };
        match (refusal.code(), refusal.reason()) {
            (_, Some(Reason::QueueUnavailable)) => Err(refusal),
            (Some(ReplyCode::NOT_FOUND), _) => Ok(Self::Missing(refusal)),
            (Some(ReplyCode::ACCESS_REFUSED), _) => Ok(Self::Unknown),
            _ => Err(refusal),
        }
    }
}
