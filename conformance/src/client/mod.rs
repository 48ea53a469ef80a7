//! The suite that plays the broker to a client.

pub(crate) mod cases;
mod gaps;
mod process;
mod session;
mod state;
pub(crate) mod tester;

use std::ffi::{OsStr, OsString};

use leveret_codec::FieldTable;

use crate::case::DEADLINE;
use crate::runner::Selection;
use crate::wire::Transcript;
use crate::{Error, Options, Report};
use tester::ClientTester;

/// Each case starts a process, which may be an interpreter.
const JOBS: usize = 4;
/// How much of a command's last output explains why it did not log in.
const LINES_OF_EVIDENCE: usize = 8;

/// Runs the client suite against `command`: a program and its arguments.
///
/// The command is started once for each case. It finds a broker on a loopback port in
/// `AMQP_URL` and a task in `CONFORMANCE_TASK`, and prints what happens to it. Leveret's
/// `docs/conformance.md` has the contract. The command has 30 seconds to connect, or the
/// [deadline](Options::deadline) if that is longer, and a case's deadline starts then.
///
/// # Errors
///
/// If a filter selects nothing, or the command does not log in on a first try.
pub fn check_client(command: &[impl AsRef<OsStr>], options: &Options) -> Result<Report, Error> {
    let command: Vec<OsString> = command.iter().map(|word| word.as_ref().into()).collect();
    let selection = Selection::new(cases::TOPICS, options)?;
    let properties = client_properties(&command, options)?;
    Ok(selection.run("client", JOBS, &properties, |case, deadline, transcript| {
        (case.script)(&ClientTester::new(&command, deadline, transcript))
    }))
}

/// Runs the command once, to learn what the client offers and that it starts.
fn client_properties(command: &[OsString], options: &Options) -> Result<FieldTable, Error> {
    let deadline = options.deadline.unwrap_or(DEADLINE);
    let transcript = Transcript::new();
    let login = ClientTester::new(command, deadline, &transcript).login();
    login.map(|(_, login)| login.client_properties).map_err(|finding| {
        let mut lines = transcript.lines();
        lines.splice(..lines.len().saturating_sub(LINES_OF_EVIDENCE), [finding.cause()]);
        Error::Client(lines.join("\n"))
    })
}
