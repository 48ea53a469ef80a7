use std::fmt;

use arrow::error::ArrowError;
use datafusion_common::{DataFusionError, SchemaError};
use datafusion_sql::sqlparser::parser::ParserError;
use leveret_codec::Escaped;

/// A reason may quote an expression or a value of any size.
const REASON_BYTES: usize = 1000;

/// Why a script is refused, or its job has failed. It names the statement and the reason, and holds
/// neither a password nor the value of a variable.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{}", .place.as_ref().map_or(String::new(), |place| format!("{place}: ")), Escaped::new(.reason))]
pub struct Error {
    place: Option<Place>,
    reason: String,
}

impl Error {
    /// The line on which the statement at fault starts, unless it is the script as a whole.
    pub fn line(&self) -> Option<u64> {
        self.place.as_ref().map(|place| place.line)
    }

    pub(crate) fn of_script(reason: impl Into<String>) -> Self {
        Self { place: None, reason: reason.into() }
    }

    /// The last step for every error. What is cut short must have been through `hide` first.
    pub(crate) fn fit_to_show(self, hide: impl FnOnce(&str) -> String) -> Self {
        Self { reason: shortened(&hide(&self.reason), REASON_BYTES), ..self }
    }
}

/// A statement, as errors name it.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) line: u64,
    /// Such as `INSERT INTO orders`.
    pub(crate) title: String,
}

impl Place {
    pub(crate) fn error(&self, reason: impl Into<Reason>) -> Error {
        Error { place: Some(self.clone()), reason: reason.into().0 }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on line {}", Escaped::new(&self.title), self.line)
    }
}

/// What is wrong with a statement or a row, in words for its author.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Reason(String);

impl Reason {
    pub(crate) fn brief(&self) -> String {
        shortened(&self.0, REASON_BYTES / 2)
    }
}

pub(crate) type Result<T, E = Reason> = std::result::Result<T, E>;

/// Returns a [`Reason`], formatted.
macro_rules! refuse {
    ($($format:tt)*) => {
        return Err($crate::error::Reason::from(format!($($format)*)))
    };
}
pub(crate) use refuse;

impl From<String> for Reason {
    fn from(reason: String) -> Self {
        Self(reason)
    }
}

impl From<&str> for Reason {
    fn from(reason: &str) -> Self {
        Self(reason.to_owned())
    }
}

impl From<leveret_connector::Error> for Reason {
    fn from(error: leveret_connector::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<ArrowError> for Reason {
    fn from(error: ArrowError) -> Self {
        Self(error.to_string())
    }
}

impl From<ParserError> for Reason {
    fn from(error: ParserError) -> Self {
        match error {
            ParserError::TokenizerError(reason) | ParserError::ParserError(reason) => Self(reason),
            ParserError::RecursionLimitExceeded => "it is nested too deeply".into(),
        }
    }
}

impl From<DataFusionError> for Reason {
    fn from(error: DataFusionError) -> Self {
        let error = error.find_root();
        if let DataFusionError::SchemaError(error, _) = error
            && let SchemaError::FieldNotFound { field, valid_fields } = &**error
        {
            let names = valid_fields.iter().map(|column| column.name());
            return unknown("column", &field.flat_name(), names);
        }
        let message = match error {
            // The message of this one asks for a bug report, though it is used for wrong arguments.
            DataFusionError::Internal(message) => message.into(),
            _ => error.message(),
        };
        // The list that follows is in terms of DataFusion's internals.
        let message = message.split("Candidate functions:").next().unwrap_or_default();
        Self(message.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

/// Says that there is no `kind` of thing called `name`, and which of those `known` is nearest.
pub(crate) fn unknown<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Reason {
    let folded = |name: &str| shortened(name, 64).to_lowercase();
    let likeness =
        |known: &&str| (strsim::jaro_winkler(&folded(name), &folded(known)) * 1e6) as u32;
    Reason(match known.into_iter().max_by_key(likeness) {
        Some(nearest) => format!("there is no {kind} {name}; did you mean {nearest}?"),
        None => format!("there is no {kind} {name}"),
    })
}

pub(crate) fn shortened(text: &str, bytes: usize) -> String {
    let ellipsis = if text.len() > bytes { "..." } else { "" };
    format!("{}{ellipsis}", &text[..text.floor_char_boundary(bytes)])
}
