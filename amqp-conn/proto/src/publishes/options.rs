use std::sync::atomic::AtomicU64;
use std::time::Duration;

use crate::ChannelId;
use crate::deadline::Timeouts;

/// How one publisher publishes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PublishOptions {
    /// How far publishing may run ahead of the channel's oldest unconfirmed message. The default is
    /// 1,000, and 0 counts as 1.
    pub max_unconfirmed: usize,
    /// The same in bytes of bodies and properties, which the last message may pass. By default there
    /// is no limit.
    pub max_unconfirmed_bytes: usize,
    /// Whether a message that matches no queue fails, as it does by default.
    pub mandatory: bool,
    /// The longest wait without progress for room, a confirm, a flush or a close. The default is the
    /// session's.
    pub timeout: Option<Duration>,
    /// In place of that, while the broker blocks the connection or a loss is being repaired.
    pub outage_timeout: Option<Duration>,
}

impl Default for PublishOptions {
    fn default() -> Self {
        Self {
            max_unconfirmed: 1000,
            max_unconfirmed_bytes: usize::MAX,
            mandatory: true,
            timeout: None,
            outage_timeout: None,
        }
    }
}

/// A channel to publish on, with the options. [`Session::publisher`](crate::Session::publisher)
/// makes one, and nothing needs to be done when it is dropped.
#[derive(Debug)]
pub struct Publisher {
    pub(crate) channel: ChannelId,
    pub(crate) options: PublishOptions,
    pub(crate) timeouts: Timeouts,
    /// How many of the channel's failures it has reported. Each publisher counts for itself, so that
    /// one's flush cannot hide a failure from another's.
    pub(crate) reported: AtomicU64,
}

impl Publisher {
    /// Its channel.
    pub fn channel(&self) -> ChannelId {
        self.channel
    }

    /// Its options.
    pub fn options(&self) -> PublishOptions {
        self.options
    }
}

/// What a window has left, or may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Room {
    /// How many messages.
    pub messages: usize,
    /// How many bytes of bodies and properties. A message of any size fits unless this is 0.
    pub bytes: usize,
}

impl Room {
    pub(super) const UNLIMITED: Self = Self { messages: usize::MAX, bytes: usize::MAX };

    #[inline]
    pub(super) fn narrowed_to(self, other: Self) -> Self {
        Self { messages: self.messages.min(other.messages), bytes: self.bytes.min(other.bytes) }
    }

    #[inline]
    pub(super) fn at_least_one(self) -> Self {
        Self { messages: self.messages.max(1), bytes: self.bytes.max(1) }
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self.messages == 0 || self.bytes == 0
    }

    #[inline]
    pub(super) fn less(self, messages: usize, bytes: usize) -> Self {
        Self {
            messages: self.messages.saturating_sub(messages),
            bytes: self.bytes.saturating_sub(bytes),
        }
    }
}

impl PublishOptions {
    #[inline]
    pub(crate) fn window(&self) -> Room {
        Room { messages: self.max_unconfirmed, bytes: self.max_unconfirmed_bytes }.at_least_one()
    }
}
