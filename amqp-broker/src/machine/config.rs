//! What a machine is started with.

use std::time::Duration;

use super::Access;

/// Everything that sets one broker apart from another.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// What it will hold.
    pub limits: Limits,
    /// Its users and vhosts.
    pub access: Access,
    /// How long a delivery may stay unacked, unless its queue says otherwise.
    pub consumer_timeout: Option<Duration>,
    /// From 1970 to the first time that it is told. Dead letters are dated from this.
    pub epoch: Duration,
}

/// What a broker will hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Publishers are blocked once messages take more than this.
    pub memory_bytes: u64,
    /// The longest body.
    pub message_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_bytes: 256 << 20, message_bytes: 16 << 20 }
    }
}
