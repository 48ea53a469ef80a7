//! The versions of RabbitMQ that the broker can imitate, and every way in which they differ.

/// A version of RabbitMQ to imitate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Like {
    /// RabbitMQ 4.2, against which the broker is tested.
    #[default]
    RabbitMq4_2,
    /// RabbitMQ 4.3, modelled from its source and release notes.
    RabbitMq4_3,
}

impl Like {
    /// The release that was followed.
    pub(crate) fn version(self) -> &'static str {
        match self {
            Self::RabbitMq4_2 => "4.2.5",
            Self::RabbitMq4_3 => "4.3.5",
        }
    }

    /// Queues that are neither durable nor exclusive, global prefetch, and the first version of
    /// classic queues.
    pub(crate) fn allows_deprecated_features(self) -> bool {
        self == Self::RabbitMq4_2
    }

    /// Whether a passive declaration needs some permission on its queue or exchange.
    pub(crate) fn guards_passive_declares(self) -> bool {
        self != Self::RabbitMq4_2
    }

    /// Whether a quorum queue counts only rejections and lost channels towards its delivery
    /// limit, and tells of all deliveries in `x-acquired-count`.
    pub(crate) fn counts_only_failures(self) -> bool {
        self != Self::RabbitMq4_2
    }

    /// Whether a quorum queue has 32 strict priorities, and not two that take turns.
    pub(crate) fn has_strict_quorum_priorities(self) -> bool {
        self != Self::RabbitMq4_2
    }

    /// Whether a quorum queue can hold back what is requeued.
    pub(crate) fn has_delayed_retry(self) -> bool {
        self != Self::RabbitMq4_2
    }

    /// Whether a purge also removes what a quorum queue holds back.
    pub(crate) fn purges_withheld(self) -> bool {
        self != Self::RabbitMq4_2
    }

    /// Whether ack timeouts belong to quorum queues alone, and cancel the consumer in place of
    /// closing its channel.
    pub(crate) fn cancels_on_ack_timeout(self) -> bool {
        self != Self::RabbitMq4_2
    }

    /// Whether the plugin for `x-delayed-message` exchanges runs on it.
    pub(crate) fn has_delayed_exchange(self) -> bool {
        self == Self::RabbitMq4_2
    }

    /// Whether it has `x-modulus-hash` exchanges without a plugin.
    pub(crate) fn has_modulus_exchange(self) -> bool {
        self != Self::RabbitMq4_2
    }

    /// Whether an age that starts with no digit ends the connection, and not just the channel.
    pub(crate) fn crashes_on_bad_age(self) -> bool {
        self == Self::RabbitMq4_2
    }
}
