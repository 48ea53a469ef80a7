//! Messages for the person who runs the command.

use std::fmt::Display;
use std::io::{self, Write};

use leveret_codec::Escaped;

/// Prints `message` with its control characters escaped, line ends apart. A closed stderr is no
/// reason to stop working, so failure is ignored.
pub(crate) fn print(message: impl Display) {
    let lines: String =
        message.to_string().lines().map(|line| format!("{}\n", Escaped::new(line))).collect();
    _ = io::stderr().write_all(lines.as_bytes());
}
