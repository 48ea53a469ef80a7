//! What can be wrong with an input as a whole, so that reading cannot go on.

use std::io;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Fault {
    #[error("is longer than the limit of {0} bytes")]
    TooLong(usize),
    #[error("has {0} bytes, which do not fit in memory")]
    OutOfMemory(usize),
    #[error("is not valid UTF-16")]
    InvalidUtf16,
    #[error("is UTF-32, which is not supported; save it as UTF-8")]
    Utf32,
}

#[derive(Debug, thiserror::Error)]
#[error("{place} {fault}")]
struct PlacedFault {
    place: String,
    fault: Fault,
}

impl Fault {
    /// `place` is the subject of the error's sentence, such as `line 3`.
    pub(super) fn at(self, place: impl Into<String>) -> io::Error {
        let placed = PlacedFault { place: place.into(), fault: self };
        io::Error::new(io::ErrorKind::InvalidData, placed)
    }
}

impl Error {
    /// Whether a line, or a raw input, is longer than
    /// [`FileSource::max_message_bytes`](crate::FileSource::max_message_bytes) allows.
    pub fn is_input_too_long(&self) -> bool {
        let Self::Io { cause, .. } = self else { return false };
        let placed = cause.get_ref().and_then(|inner| inner.downcast_ref());
        matches!(placed, Some(PlacedFault { fault: Fault::TooLong(_), .. }))
    }
}
