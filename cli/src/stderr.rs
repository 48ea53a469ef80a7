//! Messages for the person who runs the command.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::MultiProgress;
use leveret_codec::Escaped;

/// The progress bars, which draw only on a terminal.
pub(crate) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints `message` with passwords hidden and control characters escaped, line ends apart. A closed
/// stderr is no reason to stop working, so failure is ignored.
pub(crate) fn print(message: impl Display) {
    let message = without_passwords(&message.to_string());
    let lines: String = message.lines().map(|line| format!("{}\n", Escaped::new(line))).collect();
    _ = BARS.suspend(|| io::stderr().write_all(lines.as_bytes()));
}

/// A URL that is given in the wrong place, say as a file, is quoted in the error.
pub(crate) fn without_passwords(text: &str) -> String {
    let hide = |after_scheme: &str| {
        let line = after_scheme.lines().next()?;
        let end = line.rfind('@')?;
        let start = line[..end].find(':')? + 1;
        Some(format!("{}***{}", &after_scheme[..start], &after_scheme[end..]))
    };
    let mut pieces = text.split("://");
    let first = pieces.next().map(str::to_owned);
    let rest = pieces.map(|piece| hide(piece).unwrap_or_else(|| piece.to_owned()));
    first.into_iter().chain(rest).collect::<Vec<_>>().join("://")
}

/// A count with its noun, such as `1 message` or `1,024 messages`.
pub(crate) fn messages(count: u64) -> String {
    format!("{} message{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
