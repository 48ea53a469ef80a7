//! What an adapter says that its client does not expose.

use std::collections::BTreeSet;

use crate::verify::{Check, Finding};

/// What an error lacks when the client keeps the broker's reply code to itself.
pub(super) const CODE: &str = "code";

/// The words that may follow `lacks`, each with its reason to skip. All but [`CODE`] start a line.
const REASONS: [(&str, &str); 6] = [
    ("blocked", "the client does not expose connection.blocked"),
    ("cancelled", "the client does not expose the broker's basic.cancel"),
    ("check", "the client does not expose headers"),
    (CODE, "the client does not expose this reply code"),
    ("nacked", "the client does not expose basic.nack"),
    ("returned", "the client does not expose basic.return"),
];

#[derive(Default)]
pub(super) struct Gaps(BTreeSet<(&'static str, &'static str)>);

impl Gaps {
    /// Takes in a `lacks` line, and says whether it was one. Unknown words may be a later suite's.
    pub(super) fn read(&mut self, line: &str) -> bool {
        let mut words = line.split_whitespace();
        let is_declaration = words.next() == Some("lacks");
        if is_declaration {
            self.0.extend(words.filter_map(|word| REASONS.into_iter().find(|gap| gap.0 == word)));
        }
        is_declaration
    }

    /// Skips the case if the adapter cannot print this.
    pub(super) fn require(&self, line: &str) -> Check {
        match self.0.iter().find(|(word, _)| line.split(' ').next() == Some(word)) {
            Some(&(_, reason)) => Err(Finding::Skipped(reason.into())),
            None => Ok(()),
        }
    }
}
