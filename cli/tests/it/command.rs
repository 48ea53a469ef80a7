//! Runs the command.

use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;

/// Runs `leveret ARGS` to its end, with `input` on stdin.
pub(crate) fn run(args: &[&str], input: &[u8]) -> Finished {
    Running::start(&mut leveret(args)).finish(input)
}

/// `leveret ARGS`, with its three streams piped.
pub(crate) fn leveret(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_leveret"));
    command.args(args).env_remove("AMQP_URL");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A pipe that nobody reads any more.
pub(crate) fn closed_pipe() -> PipeWriter {
    let (_, mut writer) = io::pipe().unwrap();
    // A child that another test is starting may hold the other end for a moment.
    while writer.write(&[0]).is_ok() {}
    writer
}

/// A command in progress. Dropping it kills it.
pub(crate) struct Running {
    child: Child,
    stdout: Option<BufReader<ChildStdout>>,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self { stdout: child.stdout.take().map(BufReader::new), child }
    }

    pub(crate) fn write(&mut self, input: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(input).unwrap();
    }

    /// Waits for the next line of stdout.
    pub(crate) fn line(&mut self) -> String {
        self.stdout.as_mut().unwrap().lines().next().expect("stdout has ended").unwrap()
    }

    #[cfg(unix)]
    pub(crate) fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_child(&self.child);
        rustix::process::kill_process(pid, signal).unwrap();
    }

    /// Ends stdin with `input`, and waits for the command to exit.
    pub(crate) fn finish(mut self, input: &[u8]) -> Finished {
        let (stdin, stderr) = (self.child.stdin.take(), self.child.stderr.take());
        thread::scope(|scope| {
            // The command may well exit before it has read everything.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            let stderr = scope.spawn(|| read_all(stderr));
            let stdout = read_all(self.stdout.take());
            let code = self.child.wait().unwrap().code();
            Finished { code, stdout, stderr: stderr.join().unwrap() }
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stderr: {}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn said(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in stderr: {}", self.stderr);
        self
    }
}

fn read_all(stream: Option<impl Read>) -> String {
    stream.map(|stream| io::read_to_string(stream).unwrap()).unwrap_or_default()
}
