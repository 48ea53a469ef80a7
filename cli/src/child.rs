//! Runs another program in the foreground, and ends as it does.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result};
use tokio::process::Command;

use self::relay::Relay;
use crate::stderr;

/// The program did not succeed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failed {
    #[error("cannot run {program}: {cause}")]
    NotStarted { program: String, cause: io::Error },
    #[error("{program} ended with {status}")]
    Ended { program: String, status: ExitStatus },
}

impl Failed {
    /// Says what a shell would, and gives the status that it would.
    pub(crate) fn pass_on(&self) -> ExitCode {
        match self {
            Self::NotStarted { cause, .. } => {
                stderr::print(format_args!("error: {self}"));
                ExitCode::from(if cause.kind() == ErrorKind::NotFound { 127 } else { 126 })
            }
            Self::Ended { status, .. } => {
                #[cfg(unix)]
                if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(status) {
                    match signal {
                        // A shell leaves its loop or script only if the command dies of the signal.
                        libc::SIGINT => _ = signal_hook::low_level::emulate_default_handler(signal),
                        libc::SIGPIPE => {}
                        _ => stderr::print(format_args!("error: {self}")),
                    }
                    return ExitCode::from(128 + signal as u8);
                }
                // A status on Windows does not fit an `ExitCode`.
                std::process::exit(status.code().unwrap_or(1))
            }
        }
    }
}

/// Runs `program` to its end, on this process's streams. A request to stop is left to it.
pub(crate) async fn run(
    program: &OsStr,
    arguments: &[impl AsRef<OsStr>],
    variables: &[(&str, String)],
) -> Result<()> {
    let mut relay = Relay::listen().context("cannot listen for signals")?;
    let spawned = Command::new(program).args(arguments).envs(variables.iter().cloned()).spawn();
    let program = program.display().to_string();
    let mut child = match spawned {
        Ok(child) => child,
        Err(cause) => return Err(Failed::NotStarted { program, cause }.into()),
    };
    let id = child.id();
    let status = tokio::select! {
        status = child.wait() => status.with_context(|| format!("cannot wait for {program}"))?,
        never = relay.to(id) => match never {},
    };
    if status.success() { Ok(()) } else { Err(Failed::Ended { program, status }.into()) }
}

#[cfg(unix)]
mod relay {
    use std::convert::Infallible;
    use std::fs::File;
    use std::future::poll_fn;
    use std::io;
    use std::task::Poll;

    use rustix::process::{Pid, Signal, getpgrp, kill_process};
    use rustix::termios::tcgetpgrp;
    use tokio::signal::unix;

    use crate::signals::is_ignored;

    const RELAYED: [Signal; 6] =
        [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2];

    /// Catches the signals that would end this process, and sends them on.
    pub(super) struct Relay(Vec<(Signal, unix::Signal)>);

    impl Relay {
        pub(super) fn listen() -> io::Result<Self> {
            // Left alone, an ignored signal is ignored in the child too, as `nohup` means it to be.
            let is_heeded =
                |signal: &Signal| !is_ignored(signal.as_raw()).unwrap_or(*signal == Signal::HUP);
            let listen = |signal: Signal| Ok((signal, unix::signal(signal.as_raw().into())?));
            RELAYED.into_iter().filter(is_heeded).map(listen).collect::<io::Result<_>>().map(Self)
        }

        pub(super) async fn to(&mut self, child: Option<u32>) -> Infallible {
            let child = child.and_then(|id| Pid::from_raw(id.try_into().ok()?));
            poll_fn(|context| {
                for (signal, listener) in &mut self.0 {
                    while listener.poll_recv(context) == Poll::Ready(Some(())) {
                        if let Some(child) = child.filter(|_| !is_from_the_keyboard(*signal)) {
                            _ = kill_process(child, *signal);
                        }
                    }
                }
                Poll::Pending
            })
            .await
        }
    }

    /// The terminal signals the child too, and to many programs a second Ctrl-C means "at once".
    fn is_from_the_keyboard(signal: Signal) -> bool {
        let has_the_terminal = |terminal: File| tcgetpgrp(terminal) == Ok(getpgrp());
        [Signal::INT, Signal::QUIT].contains(&signal)
            && File::open("/dev/tty").is_ok_and(has_the_terminal)
    }
}

#[cfg(windows)]
mod relay {
    use std::convert::Infallible;
    use std::io;

    use tokio::signal::windows::{CtrlC, ctrl_c};

    /// Catches Ctrl-C, which the console gives to the child too.
    pub(super) struct Relay(CtrlC);

    impl Relay {
        pub(super) fn listen() -> io::Result<Self> {
            ctrl_c().map(Self)
        }

        pub(super) async fn to(&mut self, _child: Option<u32>) -> Infallible {
            while self.0.recv().await.is_some() {}
            std::future::pending().await
        }
    }
}
