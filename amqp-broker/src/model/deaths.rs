//! The record that a dead letter carries of where it has died, and why.

use std::iter;

use bytes::Bytes;
use leveret_codec::{EncodeError, FieldArray, FieldTable, FieldValue, ShortStr};

use super::events::Removal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    Rejected,
    Expired,
    MaxLength,
    DeliveryLimit,
}

/// All of a message's deaths in one queue for one reason. It describes the first of them.
#[derive(Clone, Debug)]
pub(crate) struct Death {
    pub(crate) queue: ShortStr,
    pub(crate) reason: Reason,
    pub(crate) count: i64,
    /// In seconds since 1970.
    pub(crate) time: u64,
    pub(crate) exchange: ShortStr,
    pub(crate) routing_keys: Vec<Bytes>,
    pub(crate) expiration: Option<ShortStr>,
}

impl Death {
    /// The headers `x-first-death-*` or `x-last-death-*`.
    pub(super) fn summary(&self, which: &str) -> impl Iterator<Item = (ShortStr, FieldValue)> {
        let facts = [
            ("reason", self.reason.name().into()),
            ("queue", self.queue.clone().into()),
            ("exchange", self.exchange.clone().into()),
        ];
        let key = move |fact| ShortStr::truncated(&format!("x-{which}-death-{fact}"));
        facts.into_iter().map(move |(fact, value)| (key(fact), value))
    }

    /// Its entry in the header `x-death`.
    pub(super) fn entry(&self) -> Result<FieldTable, EncodeError> {
        let mut entry = FieldTable::builder();
        if let Some(expiration) = &self.expiration {
            entry = entry.entry("original-expiration", expiration.clone());
        }
        let keys = self.routing_keys.iter().cloned().map(FieldValue::String);
        entry
            .entry("count", self.count)
            .entry("reason", self.reason.name())
            .entry("queue", self.queue.clone())
            .entry("time", FieldValue::Timestamp(self.time))
            .entry("exchange", self.exchange.clone())
            .entry("routing-keys", FieldArray::new(keys)?)
            .build()
    }

    /// The memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        let keys = self.routing_keys.iter().map(|key| size_of::<Bytes>() + key.len());
        iter::once(size_of::<Self>()).chain(keys).sum()
    }
}

impl Reason {
    pub(crate) fn of(cause: Removal) -> Option<Self> {
        match cause {
            Removal::Rejected => Some(Self::Rejected),
            Removal::Expired => Some(Self::Expired),
            Removal::Overflowed => Some(Self::MaxLength),
            Removal::DeliveryLimit => Some(Self::DeliveryLimit),
            Removal::Acked | Removal::SentNoAck | Removal::Purged | Removal::Restarted => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}
