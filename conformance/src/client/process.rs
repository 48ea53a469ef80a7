use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread;

use super::gaps::Gaps;
use crate::verify::{Check, mismatch};
use crate::wire::Transcript;

/// Rises when an adapter written for the old contract would no longer do.
const CONTRACT_VERSION: &str = "1";
/// Far more than any task makes a command print.
const MOST_OUTPUT: u64 = 8 << 20;
const LINES_IN_FLIGHT: usize = 64;

/// The command under test. Dropping it kills it.
pub(super) struct Process {
    child: Child,
    output: Receiver<Line>,
    /// Lines of stdout that no case has asked for yet.
    said: VecDeque<String>,
    pub(super) gaps: Gaps,
    has_ended: bool,
    transcript: Transcript,
}

enum Line {
    Stdout(String),
    Stderr(String),
}

impl Process {
    pub(super) fn start(
        command: &[OsString],
        url: &str,
        task: &str,
        transcript: &Transcript,
    ) -> Check<Self> {
        let failure = |cause: String| mismatch("the command", "a running program", cause);
        let (program, arguments) = command.split_first().ok_or_else(|| failure("none".into()))?;
        let mut child = Command::new(program)
            .args(arguments)
            .env("AMQP_URL", url)
            .env("CONFORMANCE_CONTRACT", CONTRACT_VERSION)
            .env("CONFORMANCE_TASK", task)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| failure(format!("{}: {error}", program.display())))?;
        transcript.record(format_args!("task: {task}"));

        let (sender, output) = mpsc::sync_channel(LINES_IN_FLIGHT);
        forward(child.stdout.take().expect("it is piped"), Line::Stdout, sender.clone());
        forward(child.stderr.take().expect("it is piped"), Line::Stderr, sender);
        let (said, transcript) = (VecDeque::new(), transcript.clone());
        Ok(Self { child, output, said, gaps: Gaps::default(), has_ended: false, transcript })
    }

    /// Takes in what has been printed so far.
    pub(super) fn listen(&mut self) {
        for _ in 0..LINES_IN_FLIGHT {
            match self.output.try_recv() {
                Ok(Line::Stdout(line)) => {
                    self.transcript.record(format_args!("stdout: {line}"));
                    if !self.gaps.read(&line) {
                        self.said.push_back(line);
                    }
                }
                Ok(Line::Stderr(line)) => self.transcript.record(format_args!("stderr: {line}")),
                Err(error) => return self.has_ended = error == TryRecvError::Disconnected,
            }
        }
    }

    pub(super) fn next_line(&mut self) -> Option<String> {
        self.listen();
        self.said.pop_front()
    }

    /// Whether it has closed its output, and all of that has been taken in.
    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        self.listen();
    }
}

/// The thread ends with the stream, or at the first line after the process is dropped.
fn forward(stream: impl Read + Send + 'static, kind: fn(String) -> Line, lines: SyncSender<Line>) {
    thread::spawn(move || {
        BufReader::new(stream.take(MOST_OUTPUT))
            .split(b'\n')
            .map_while(Result::ok)
            .map(|line| String::from_utf8_lossy(line.trim_ascii()).into_owned())
            .filter(|line| !line.is_empty())
            .try_for_each(|line| lines.send(kind(line)))
    });
}
