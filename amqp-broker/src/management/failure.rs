//! Why a request or a definition is refused, with the status and the name that RabbitMQ gives it.

use std::fmt::Display;

use hyper::StatusCode;
use leveret_codec::{EncodeError, ReplyCode};

use crate::model::Refusal;

pub(super) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Failure {
    pub(super) status: StatusCode,
    pub(super) error: &'static str,
    pub(super) reason: String,
}

impl Failure {
    pub(super) fn new(status: StatusCode, error: &'static str, reason: impl Display) -> Self {
        Self { status, error, reason: reason.to_string() }
    }

    pub(super) fn bad_request(reason: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", reason)
    }

    pub(super) fn not_authorised(reason: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "not_authorised", reason)
    }

    /// What the path names does not exist.
    pub(super) fn no_object() -> Self {
        Self::new(StatusCode::NOT_FOUND, "Object Not Found", "Not Found")
    }

    /// Something that the request depends on does not exist.
    pub(super) fn not_found(reason: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", reason)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal.code() {
            ReplyCode::NOT_FOUND => Self::not_found(refusal),
            ReplyCode::ACCESS_REFUSED => Self::not_authorised(refusal),
            _ => Self::bad_request(refusal),
        }
    }
}

impl From<EncodeError> for Failure {
    fn from(error: EncodeError) -> Self {
        Self::bad_request(error)
    }
}
