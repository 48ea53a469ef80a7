//! The regular expressions by which policies and permissions choose names.

use fancy_regex::{Regex, RegexBuilder};

/// A pattern that looks ahead is matched by backtracking, which this keeps short.
const MAX_BACKTRACKS: usize = 10_000;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// As on RabbitMQ, it may match any part of a name, and it may look ahead, as `^(?!amq\.)` does.
#[derive(Clone, Debug)]
pub(crate) struct NamePattern(Regex);

impl NamePattern {
    pub(crate) fn new(pattern: &str) -> Result<Self, String> {
        RegexBuilder::new(pattern)
            .backtrack_limit(MAX_BACKTRACKS)
            .delegate_size_limit(MAX_COMPILED_BYTES)
            .build()
            .map(Self)
            .map_err(|error| error.to_string())
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// A name that takes too much backtracking does not match.
    pub(crate) fn matches(&self, name: &[u8]) -> bool {
        self.0.is_match(&*String::from_utf8_lossy(name)).unwrap_or(false)
    }
}
