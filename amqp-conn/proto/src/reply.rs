use std::fmt;

use leveret_codec::{ReplyCode, ShortStr};

/// The code and text with which the broker closed something or returned a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    code: ReplyCode,
    text: ShortStr,
}

impl Reply {
    pub(crate) fn new(code: ReplyCode, text: &ShortStr) -> Self {
        Self { code, text: text.detached() }
    }

    /// The code, such as [`ReplyCode::NOT_FOUND`].
    pub fn code(&self) -> ReplyCode {
        self.code
    }

    /// The broker's explanation.
    pub fn text(&self) -> &ShortStr {
        &self.text
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.code, self.text)
    }
}
