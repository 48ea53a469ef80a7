//! Messages for the person who runs the command.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::MultiProgress;
use leveret_codec::Escaped;

use crate::passwords;

/// The progress bars, which draw only on a terminal.
pub(crate) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints `message` with passwords hidden and control characters escaped, line ends apart. A closed
/// stderr is no reason to stop working, so failure is ignored.
pub(crate) fn print(message: impl Display) {
    let message = passwords::hide(&message.to_string());
    let lines: String = message.lines().map(|line| format!("{}\n", Escaped::new(line))).collect();
    // `suspend` would panic once the terminal is gone. The bars come back at their next redraw.
    _ = BARS.clear();
    _ = io::stderr().write_all(lines.as_bytes());
}

/// A count with its noun, such as `1 message` or `1,024 messages`.
pub(crate) fn messages(count: u64) -> String {
    format!("{} message{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
