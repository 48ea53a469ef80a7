//! Warnings that a queue may be about to discard messages.

use std::time::{Duration, Instant};

use super::lanes::LaneId;
use super::{State, now};
use crate::client::events::Notice;
use crate::machine::{ConsumerId, Disposition};
use crate::{Envelope, Receipt, dialect};

const INTERVAL: Duration = Duration::from_secs(60);

/// The limit near which a consumer warns.
#[derive(Clone, Copy, Debug)]
pub(in crate::client) enum DeliveryLimit {
    OfQueue,
    Assumed(Option<u32>),
}

/// Lets a warning through at once, and then once in each interval.
#[derive(Debug, Default)]
pub(super) struct Throttle {
    quiet_until: Option<Instant>,
    count: u64,
}

impl Throttle {
    /// Counts an occurrence. If it is time to warn, gives how many there have been.
    fn admit(&mut self) -> Option<u64> {
        let now = now();
        self.count += 1;
        self.quiet_until.is_none_or(|until| until <= now).then(|| {
            self.quiet_until = Some(now + INTERVAL);
            self.count
        })
    }
}

impl State {
    /// Requeues a delivery that was dropped unsettled, which is expected once its consumer stops.
    pub(in crate::client) fn requeue_dropped(
        &mut self,
        lane: LaneId,
        consumer: Option<ConsumerId>,
        receipt: Receipt,
    ) {
        if !self.machine.settle(receipt, Disposition::Requeue) {
            return;
        }
        let queue = match consumer.map(|id| self.inboxes.get(&id)) {
            None => None,
            Some(Some(inbox)) if inbox.wants_deliveries() && !inbox.subscription.reads_stream() => {
                Some(inbox.subscription.consume.queue.clone())
            }
            Some(_) => return,
        };
        if let Some(count) = self.lane(lane).dropped.admit() {
            self.announcer.unlogged.push(Notice::Dropped { queue, count });
        }
    }

    /// Warns of a redelivery that has used up three quarters of its queue's delivery limit.
    pub(super) fn check_delivery_limit(&mut self, id: ConsumerId, envelope: &Envelope) {
        let Some(earlier) = envelope.counted_deliveries() else { return };
        let queue = self.inbox(id).subscription.consume.queue.clone();
        let declared = self.topology.delivery_limit(&queue);
        let (limit, is_assumed) = match (self.inbox(id).subscription.delivery_limit, declared) {
            (DeliveryLimit::OfQueue, Some(limit)) => (limit.try_into().ok(), false),
            (DeliveryLimit::OfQueue, None) => (dialect::default_delivery_limit(&self.peer), true),
            (DeliveryLimit::Assumed(limit), _) => (limit.map(u64::from), true),
        };
        let Some(limit) = limit else { return };
        if earlier >= limit - limit.div_ceil(4) && self.inbox(id).near_limit.admit().is_some() {
            self.announcer.unlogged.push(Notice::NearLimit { queue, earlier, limit, is_assumed });
        }
    }
}
