//! Republishing what a queue discards, with a record of why.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use leveret_codec::{
    EncodeError, FieldArray, FieldTable, FieldTableBuilder, FieldValue, Message, Properties,
    ShortStr,
};

use super::{Held, QueueId, Store, memory};
use crate::machine::letter::{Address, Letter};
use crate::machine::{Removal, tables};

/// What one message's dead letters may cost in all before a client next rejects one. A few queues
/// that dead-letter to each other would otherwise copy it once for every path between them.
const ALLOWANCE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reason {
    Rejected,
    Expired,
    MaxLength,
}

/// Where a dead letter has been.
#[derive(Debug)]
pub(crate) struct History {
    /// The letter as published, which accounts for the body that they share.
    pub(super) original: Held,
    /// Latest first, one for each queue and reason.
    pub(super) deaths: Vec<Death>,
}

#[derive(Clone, Debug)]
pub(super) struct Death {
    queue: ShortStr,
    reason: Reason,
    count: i64,
    /// The entry in `x-death` as it was first written.
    entry: FieldTable,
}

impl Store {
    pub(super) fn dead_letter(&mut self, id: QueueId, letter: &Held, reason: Reason) {
        let queue = &self.queues[&id];
        let Some(target) = &queue.settings.dead_letter_target else { return };
        let original = letter.history.as_ref().map_or(letter, |history| &history.original);
        if reason == Reason::Rejected {
            original.spent.store(0, Ordering::Relaxed);
        }
        let is_spent =
            letter.history.is_some() && original.spent.load(Ordering::Relaxed) > ALLOWANCE_BYTES;
        if is_spent || self.memory.is_exhausted() {
            tracing::warn!(queue = %queue.name, "dropping a dead letter over the limit");
            return;
        }
        let Ok((deaths, properties)) =
            record(letter, &queue.name, reason, self.clock.unix_seconds())
        else {
            tracing::warn!(queue = %queue.name, "dropping a dead letter with bad headers");
            return;
        };
        let cycle = cycle(&deaths);
        let routing_key =
            target.routing_key.as_ref().unwrap_or(&letter.address.routing_key).clone();
        let dead = Letter {
            address: Arc::new(Address { exchange: target.exchange.clone(), routing_key }),
            copies: match target.routing_key {
                Some(_) => letter.copies.as_ref().map(|copies| Box::new(copies.readdressed())),
                None => letter.copies.clone(),
            },
            message: Message::from_parts(properties, letter.message.body().clone()),
            history: Some(Box::new(History { original: self.memory.share(original), deaths })),
            spent: AtomicU64::new(0),
        };
        let mut queues = Vec::new();
        self.vhosts[queue.vhost.0].route(&dead, &mut queues);
        if letter.history.is_some() {
            original.spent.fetch_add(memory::cost(&dead, queues.len()), Ordering::Relaxed);
        }
        let dead = self.memory.admit(dead);
        for id in
            queues.into_iter().filter(|id| cycle.binary_search(&self.queues[id].name).is_err())
        {
            self.dead_letters.push_back((id, self.memory.share(&dead)));
        }
        self.memory.release(dead);
    }
}

/// The queues, sorted, that a letter must not enter again: those that it has died in since a
/// client last rejected it. It would go round them for ever.
fn cycle(deaths: &[Death]) -> Vec<ShortStr> {
    let automatic = deaths.iter().take_while(|death| death.reason != Reason::Rejected);
    let mut queues: Vec<_> = automatic.map(|death| death.queue.clone()).collect();
    queues.sort_unstable();
    queues
}

/// A letter's deaths with one more, and the properties that tell of them.
fn record(
    letter: &Letter,
    queue: &ShortStr,
    reason: Reason,
    time: u64,
) -> Result<(Vec<Death>, Properties), EncodeError> {
    let mut deaths =
        letter.history.as_ref().map_or_else(Vec::new, |history| history.deaths.clone());
    let death =
        match deaths.iter().position(|death| death.queue == *queue && death.reason == reason) {
            Some(index) => deaths.remove(index),
            None => Death::new(letter, queue, reason, time)?,
        };
    deaths.insert(0, Death { count: death.count + 1, ..death });

    let entries = deaths.iter().map(Death::counted).collect::<Result<Vec<_>, _>>()?;
    let mut headers = vec![(ShortStr::from_static("x-death"), FieldArray::new(entries)?.into())];
    let facts: [(_, FieldValue); 3] = [
        ("reason", reason.name().into()),
        ("queue", queue.clone().into()),
        ("exchange", letter.address.exchange.clone().into()),
    ];
    for which in iter::once("last").chain(letter.history.is_none().then_some("first")) {
        let key = |fact| ShortStr::truncated(&format!("x-{which}-death-{fact}"));
        headers.extend(facts.iter().map(|(fact, value)| (key(fact), value.clone())));
    }
    let headers = tables::sorted(headers.into_iter().chain(letter.headers().iter()))?;
    // Left in, the expiration would kill the letter again in its next queue.
    let properties = letter.message.properties().to_builder().without_expiration();
    Ok((deaths, properties.headers(headers).build()?))
}

impl Death {
    fn new(
        letter: &Letter,
        queue: &ShortStr,
        reason: Reason,
        time: u64,
    ) -> Result<Self, EncodeError> {
        let keys = letter.public_keys().map(Bytes::copy_from_slice);
        let mut entry = FieldTable::builder();
        if let Some(ttl) = letter.message.properties().expiration() {
            entry = entry.entry("original-expiration", ttl);
        }
        let entry = entry
            .entry("count", 0_i64)
            .entry("reason", reason.name())
            .entry("queue", queue.clone())
            .entry("time", FieldValue::Timestamp(time))
            .entry("exchange", letter.address.exchange.clone())
            .entry("routing-keys", FieldArray::new(keys.map(FieldValue::String))?)
            .build()?;
        Ok(Self { queue: queue.clone(), reason, count: 0, entry })
    }

    fn counted(&self) -> Result<FieldTable, EncodeError> {
        let copy = |table: FieldTableBuilder, (key, value): (ShortStr, _)| {
            if key == "count" { table.entry(key, self.count) } else { table.entry(key, value) }
        };
        self.entry.iter().fold(FieldTable::builder(), copy).build()
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.entry.encoded_entries().len()
    }
}

impl Reason {
    pub(super) fn of(cause: Removal) -> Option<Self> {
        match cause {
            Removal::Rejected => Some(Self::Rejected),
            Removal::Expired => Some(Self::Expired),
            Removal::Overflowed => Some(Self::MaxLength),
            Removal::Acked | Removal::SentNoAck | Removal::Purged => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
        }
    }
}
