//! The cluster that `scripts/faults` starts.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, thread};

use crate::environment::cluster_folder;
use crate::node::{SCRIPT, run};

static IN_USE: Mutex<()> = Mutex::new(());

/// Three nodes, numbered from 1, which one test at a time may take out of service.
///
/// Like those of a [`Node`](crate::Node), its methods block for seconds.
#[derive(Debug)]
pub struct Cluster {
    folder: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

impl Cluster {
    /// Waits until no other test uses the cluster. If there is none, the test is skipped.
    pub fn take_turn() -> Option<Self> {
        let folder = cluster_folder()?;
        // A test that failed has ended its outages all the same.
        Some(Self { folder, _turn: IN_USE.lock().unwrap_or_else(PoisonError::into_inner) })
    }

    /// The URL of a node, credentials included.
    pub fn url(&self, node: u8) -> String {
        self.recorded(node, "url")
    }

    /// Ends a node with SIGKILL.
    pub fn kill(&self, node: u8) -> Outage {
        self.outage(node, "kill", &["start", &self.recorded(node, "version")])
    }

    /// Shuts a node down in good order.
    pub fn stop(&self, node: u8) -> Outage {
        self.outage(node, "stop", &["start", &self.recorded(node, "version")])
    }

    /// Halts a node with SIGSTOP, so that its sockets stay open and nothing answers.
    pub fn freeze(&self, node: u8) -> Outage {
        self.outage(node, "freeze", &["thaw"])
    }

    fn outage(&self, node: u8, begin: &str, end: &[&str]) -> Outage {
        let script = |args: &[&str]| {
            let mut script = Command::new(SCRIPT);
            script.args(args).arg(self.folder.join(node.to_string()));
            script
        };
        run(&mut script(&[begin]));
        Outage { end: script(end) }
    }

    fn recorded(&self, node: u8, name: &str) -> String {
        let path = self.folder.join(node.to_string()).join(name);
        let text = fs::read_to_string(&path);
        text.unwrap_or_else(|error| panic!("cannot read {path:?}: {error}")).trim().to_owned()
    }
}

/// A node that is out of service. Dropping this brings it back, with its data.
#[derive(Debug)]
#[must_use = "the outage ends when this is dropped"]
pub struct Outage {
    end: Command,
}

impl Drop for Outage {
    fn drop(&mut self) {
        if thread::panicking() {
            _ = self.end.output();
        } else {
            run(&mut self.end);
        }
    }
}
