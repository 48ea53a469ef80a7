//! Which broker a seed meets, and which type of queue.

use std::time::Duration;

use leveret_broker::Like;
use leveret_codec::{FieldValue, Properties, ReplyCode, ShortStr};

use crate::random::pick;

/// The code with which a restart closes every connection.
pub(crate) const RESTARTING: ReplyCode = ReplyCode::CONNECTION_FORCED;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueKind {
    Classic,
    Quorum { delivery_limit: Option<u32>, retry_delay: Option<Duration> },
    Stream { kept_bytes: Option<usize> },
}

/// With none, the broker follows RabbitMQ 4.2 under its own name.
pub(crate) fn random_profile() -> Option<Like> {
    pick([None, Some(Like::RabbitMq4_2), Some(Like::RabbitMq4_3), Some(Like::RabbitMq4_3)])
}

pub(crate) fn is_ack_timeout(refusal: &ShortStr) -> bool {
    refusal.to_string().contains("delivery acknowledgement")
}

impl QueueKind {
    pub(crate) fn is_quorum(self) -> bool {
        matches!(self, Self::Quorum { .. })
    }

    pub(crate) fn is_stream(self) -> bool {
        matches!(self, Self::Stream { .. })
    }

    pub(crate) fn is_trimmed(self) -> bool {
        matches!(self, Self::Stream { kept_bytes: Some(_) })
    }

    pub(crate) fn delivery_limit(self) -> Option<u32> {
        match self {
            Self::Quorum { delivery_limit, .. } => delivery_limit,
            _ => None,
        }
    }

    /// Whether a delivery has used up three quarters of the limit, which calls for a warning.
    pub(crate) fn is_near_its_limit(self, delivered: &Properties) -> bool {
        let count = delivered.header_i64("x-delivery-count");
        count.zip(self.delivery_limit()).is_some_and(|(count, most)| count * 4 >= most as i64 * 3)
    }

    pub(crate) fn arguments(self) -> Vec<(&'static str, FieldValue)> {
        let mut arguments = Vec::new();
        match self {
            Self::Classic => {}
            Self::Quorum { delivery_limit, retry_delay } => {
                arguments.push(("x-queue-type", "quorum".into()));
                arguments.push(("x-delivery-limit", delivery_limit.map_or(-1, i64::from).into()));
                if let Some(delay) = retry_delay {
                    arguments.push(("x-delayed-retry-type", "all".into()));
                    arguments.push(("x-delayed-retry-min", (delay.as_millis() as i64).into()));
                }
            }
            Self::Stream { kept_bytes } => {
                arguments.push(("x-queue-type", "stream".into()));
                if let Some(bytes) = kept_bytes {
                    arguments.push(("x-max-length-bytes", (bytes as i64).into()));
                    arguments.push(("x-stream-max-segment-size-bytes", (bytes as i64 / 3).into()));
                }
            }
        }
        arguments
    }
}
