//! What a machine is started with.

use std::time::Duration;

use super::access::Access;
use super::like::Like;

/// Everything that sets one broker apart from another.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// What it will hold.
    pub limits: Limits,
    /// Its users and vhosts.
    pub access: Access,
    /// The RabbitMQ that it says it is. With none it follows 4.2, under its own name.
    pub like: Option<Like>,
    /// How long a delivery may stay unacked, unless its queue says otherwise.
    pub consumer_timeout: Option<Duration>,
    /// From 1970 to the first time that it is told. Dead messages are dated from this.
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
