use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use clap::ValueEnum;

use crate::{Pace, Tally};

/// The `counting-broker` binary as a child process. It ends when this is dropped, or its parent dies.
#[derive(Debug)]
pub struct BrokerProcess {
    child: Child,
    replies: BufReader<ChildStdout>,
    url: String,
}

impl BrokerProcess {
    /// Runs `command`, and waits until the broker is ready. In this package's benchmarks and
    /// tests, the binary is at `env!("CARGO_BIN_EXE_counting-broker")`.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let mut broker = Self { child, replies, url: String::new() };
        broker.url = broker.reply()?;
        Ok(broker)
    }

    /// Runs the broker that was built beside the running program.
    pub fn beside(pace: Pace, tls: bool) -> io::Result<Self> {
        let pace = pace.to_possible_value().expect("none is skipped");
        Self::spawn(
            sibling("counting-broker")?
                .args(["--pace", pace.get_name()])
                .args(tls.then_some("--tls")),
        )
    }

    /// Where clients connect.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// What it has handled so far.
    pub fn tally(&mut self) -> io::Result<Tally> {
        writeln!(self.child.stdin.as_ref().expect("stdin is piped"))?;
        Ok(serde_json::from_str(&self.reply()?)?)
    }

    fn reply(&mut self) -> io::Result<String> {
        let line = (&mut self.replies).lines().next();
        line.unwrap_or_else(|| Err(io::Error::other("the counting broker has exited")))
    }
}

/// A command for the program of this name that was built beside the running one.
pub fn sibling(name: &str) -> io::Result<Command> {
    Ok(Command::new(env::current_exe()?.with_file_name(name)))
}

impl Drop for BrokerProcess {
    fn drop(&mut self) {
        // This closes its stdin, so it ends by itself and removes its certificate.
        _ = self.child.wait();
    }
}
