//! Queues that the broker deletes when they go unused, of which it tells nobody.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use leveret_codec::{ShortStr, queue};

use super::{Entity, Key, Topology};
use crate::time::deadline;

/// How many queues that seem to have expired are still declared again, since another connection
/// may be keeping them alive.
const MAX_LAPSED: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Expiries {
    by_queue: BTreeMap<ShortStr, Expiry>,
    in_order: BTreeSet<(Instant, ShortStr)>,
    /// Those that this connection has not used for as long as they outlive their use.
    lapsed: BTreeSet<(Instant, ShortStr)>,
}

#[derive(Debug)]
struct Expiry {
    unused_for: Duration,
    at: Instant,
}

impl Expiries {
    pub(super) fn add(&mut self, name: &ShortStr, declare: &queue::Declare, now: Instant) {
        self.remove(name);
        let millis = declare.arguments.get("x-expires").and_then(|value| value.as_i64());
        if let Some(Ok(millis)) = millis.map(u64::try_from) {
            let unused_for = Duration::from_millis(millis);
            self.by_queue.insert(name.clone(), Expiry { unused_for, at: now });
            self.renew(name, now);
        }
    }

    pub(super) fn renew(&mut self, name: &ShortStr, now: Instant) {
        let Some(expiry) = self.by_queue.get_mut(name) else { return };
        self.in_order.remove(&(expiry.at, name.clone()));
        self.lapsed.remove(&(expiry.at, name.clone()));
        expiry.at = deadline(now, expiry.unused_for);
        self.in_order.insert((expiry.at, name.clone()));
    }

    pub(super) fn remove(&mut self, name: &ShortStr) {
        if let Some(expiry) = self.by_queue.remove(name) {
            self.in_order.remove(&(expiry.at, name.clone()));
            self.lapsed.remove(&(expiry.at, name.clone()));
        }
    }

    /// The queue that lapsed first, if too many have.
    fn pop_excess(&mut self, now: Instant) -> Option<ShortStr> {
        while self.in_order.first().is_some_and(|(at, _)| *at < now) {
            self.lapsed.extend(self.in_order.pop_first());
        }
        if self.lapsed.len() <= MAX_LAPSED {
            return None;
        }
        self.lapsed.pop_first().map(|(_, name)| name)
    }
}

impl Topology {
    /// Keeps the record bounded, by forgetting the queues that are likeliest to have expired.
    pub(crate) fn forget_expired(&mut self, now: Instant) {
        while let Some(queue) = self.expiries.pop_excess(now) {
            // Its time starts again when its last consumer goes.
            if !self.has_consumers(&queue) {
                // It is not known to be gone, so an auto-delete exchange that feeds it stays.
                self.forget(Key::Entity(Entity::Queue(queue)), false);
            }
        }
    }
}
