//! What a machine is started with.

use super::Access;

/// Everything that sets one broker apart from another.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// What it will hold.
    pub limits: Limits,
    /// Its users and vhosts.
    pub access: Access,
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
