//! Which messages have arrived, which are handed out, which are committed, and when to ack those.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use leveret_conn::{Acker, Envelope, Receipt};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::AckMode;
use super::acks::{Phase, SubscriptionAcks};
use super::limit::Limit;
use crate::Meter;

pub(super) type Deliveries = Vec<(Envelope, Option<Receipt>)>;

#[derive(Clone, Debug)]
pub(super) struct SharedLedger(Arc<Mutex<Ledger>>);

/// Records are numbered from 1 as they arrive, and are handed out in that order. A checkpoint is
/// the number of a record that has been handed out, and only receipts up to a committed one are
/// acked. So no ack can name or pass a message that the reader has not handed out.
#[derive(Debug)]
pub(super) struct Ledger {
    subscriptions: BTreeMap<SubscriptionId, SubscriptionAcks>,
    opened: u64,
    ack_mode: AckMode,
    pub(super) limit: Option<Limit>,

    /// What has arrived and is not handed out. It is absent once the reader closes.
    waiting: Option<VecDeque<Chunk>>,
    arrived: u64,
    handed_out: u64,
    /// No checkpoint covers a record after this one.
    ceiling: u64,
    /// By id, the last record that each covers, and when it was taken.
    barriers: BTreeMap<u64, (u64, Instant)>,
    committed: u64,
    meter: Meter,

    /// Wakes the reader.
    pub(super) has_waiting: Arc<Notify>,
    /// Wakes the splits that a limit, or another split's caution, has left idle.
    pub(super) has_credit: Arc<Notify>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SubscriptionId {
    queue: usize,
    serial: u64,
}

/// Deliveries that arrived together.
#[derive(Debug)]
pub(super) struct Chunk {
    subscription: SubscriptionId,
    pub(super) split: usize,
    /// The number of the first.
    pub(super) first: u64,
    pub(super) deliveries: Deliveries,
}

impl SharedLedger {
    pub(super) fn new(ack_mode: AckMode, meter: Meter) -> Self {
        Self(Arc::new(Mutex::new(Ledger {
            subscriptions: BTreeMap::new(),
            opened: 0,
            ack_mode,
            limit: None,
            waiting: Some(VecDeque::new()),
            arrived: 0,
            handed_out: 0,
            ceiling: u64::MAX,
            barriers: BTreeMap::new(),
            committed: 0,
            meter,
            has_waiting: Arc::default(),
            has_credit: Arc::default(),
        })))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// For the splits' tasks.
impl Ledger {
    /// The prefetch that a new subscription may have, up to `wanted`. It may be none.
    pub(super) fn reserve_window(&mut self, wanted: u16) -> u16 {
        self.limit.as_mut().map_or(wanted, |limit| limit.allow(wanted.into()) as u16)
    }

    /// Takes back what a window allowed, and the broker will not send.
    pub(super) fn refund(&mut self, deliveries: u64) {
        if let Some(limit) = &mut self.limit {
            limit.refund(deliveries);
        }
        self.settle();
    }

    pub(super) fn raise_limit(&mut self, messages: u64) {
        self.limit.iter_mut().for_each(|limit| limit.raise(messages));
        self.announce_credit();
    }

    /// Finds the losses of released subscriptions, which no task watches any more.
    pub(super) fn look_for_losses(&mut self) {
        self.subscriptions.values_mut().for_each(|acks| forget_if_lost(acks, &mut self.limit));
        self.announce_credit();
    }

    pub(super) fn has_reached_limit(&self) -> bool {
        self.limit.as_ref().is_some_and(Limit::is_reached)
    }

    pub(super) fn open(
        &mut self,
        queue: usize,
        acker: Acker,
        window: u16,
        changed: Arc<Notify>,
    ) -> SubscriptionId {
        self.opened += 1;
        let id = SubscriptionId { queue, serial: self.opened };
        self.subscriptions.insert(id, SubscriptionAcks::new(acker, window, changed));
        id
    }

    /// It is absent once the reader has been dropped.
    pub(super) fn get(&self, id: SubscriptionId) -> Option<&SubscriptionAcks> {
        self.subscriptions.get(&id)
    }

    pub(super) fn subscriptions_of(&self, queue: usize) -> impl Iterator<Item = &SubscriptionAcks> {
        let all = SubscriptionId { queue, serial: 0 }..SubscriptionId { queue, serial: u64::MAX };
        let subscriptions = self.subscriptions.range(all).map(|(_, acks)| acks);
        subscriptions.filter(|acks| acks.phase != Phase::Released)
    }

    /// Takes deliveries as they arrive. Those that are `refused`, or past the limit, go back to
    /// their queue after the cancel.
    pub(super) fn arrive(
        &mut self,
        id: SubscriptionId,
        split: usize,
        mut deliveries: Deliveries,
        mut refused: Deliveries,
    ) {
        let Some(acks) = self.subscriptions.get_mut(&id) else { return };
        if let Some(limit) = &mut self.limit {
            refused.extend(deliveries.extract_if(.., |(envelope, _)| !limit.admit(envelope, acks)));
        }
        acks.pass_over(refused.into_iter().filter_map(|(_, receipt)| receipt));
        if deliveries.is_empty() {
            return;
        }
        let first = self.arrived + 1;
        self.arrived += deliveries.len() as u64;
        acks.add(first, deliveries.iter().map(|(_, receipt)| *receipt));
        if let Some(waiting) = &mut self.waiting {
            waiting.push_back(Chunk { subscription: id, split, first, deliveries });
            self.has_waiting.notify_one();
        }
    }

    /// Whether none of a subscription's records waits for the reader.
    pub(super) fn has_handed_out(&self, acks: &SubscriptionAcks) -> bool {
        acks.last_record <= self.handed_out || self.waiting.is_none()
    }

    pub(super) fn has_committed(&self, acks: &SubscriptionAcks) -> bool {
        acks.last_record <= self.committed
    }

    /// Whether the limit holds back the acks of some of its committed records.
    pub(super) fn withholds_acks(&self, acks: &SubscriptionAcks) -> bool {
        acks.held_through(self.committed) > 0
    }

    pub(super) fn begin_cancel(&mut self, id: SubscriptionId) {
        if let Some(acks) = self.subscriptions.get_mut(&id) {
            acks.phase = Phase::Cancelling;
        }
    }

    /// Takes note that no more will arrive, whether after a cancel or a loss.
    pub(super) fn finish_cancel(&mut self, id: SubscriptionId) {
        let Some(acks) = self.subscriptions.get_mut(&id) else { return };
        let unused = acks.room();
        acks.finish_cancel();
        forget_if_lost(acks, &mut self.limit);
        self.refund(unused);
    }

    /// Takes note that a subscription's messages may come again, or have done so.
    pub(super) fn expect_repeats(&mut self, id: SubscriptionId) {
        if let (Some(limit), Some(acks)) = (&mut self.limit, self.subscriptions.get_mut(&id)) {
            limit.note_loss(acks, 0);
        }
    }

    /// Takes note that its task is done with it. After a loss its last acks are in doubt.
    pub(super) fn release(&mut self, id: SubscriptionId, was_lost: bool) {
        let Some(acks) = self.subscriptions.get_mut(&id) else { return };
        acks.phase = Phase::Released;
        forget_if_lost(acks, &mut self.limit);
        match &mut self.limit {
            Some(limit) if was_lost => limit.note_loss(acks, 0),
            Some(limit) if acks.held() == 0 => limit.note_close(acks),
            _ => {}
        }
        if acks.held() == 0 {
            self.subscriptions.remove(&id);
        }
        self.announce_credit();
    }
}

/// For the reader.
impl Ledger {
    pub(super) fn hand_out(&mut self) -> Option<Chunk> {
        let chunk = self.waiting.as_mut()?.pop_front()?;
        self.handed_out += chunk.deliveries.len() as u64;
        if let Some(acks) = self.subscriptions.get(&chunk.subscription) {
            acks.changed.notify_one();
        }
        Some(chunk)
    }

    pub(super) fn withhold(&mut self, from: u64) {
        self.ceiling = self.ceiling.min(from.saturating_sub(1));
    }

    /// Covers what has been handed out, up to `last`, and gives the number of the last covered.
    pub(super) fn barrier(&mut self, id: u64, last: u64) -> u64 {
        let covered = self.handed_out.min(self.ceiling).min(last);
        // If an id is used twice, its commit may be meant for the first.
        self.barriers.entry(id).or_insert((covered, Instant::now()));
        covered
    }

    pub(super) fn commit(&mut self, id: u64) {
        let Some(&(covered, taken_at)) = self.barriers.get(&id) else { return };
        self.meter.committed(covered.saturating_sub(self.committed), taken_at.elapsed());
        self.committed = self.committed.max(covered);
        self.barriers.retain(|_, (covered, _)| *covered > self.committed);
        self.settle();
    }

    pub(super) fn abort(&mut self, id: u64) {
        self.barriers.remove(&id);
    }

    /// Whether half of some subscription's window is covered by no checkpoint that may yet commit.
    pub(super) fn wants_checkpoint(&self) -> bool {
        let covered =
            self.barriers.values().fold(self.committed, |most, &(last, _)| most.max(last));
        self.subscriptions.values().any(|acks| {
            let uncovered = acks.held_through(self.handed_out) - acks.held_through(covered);
            uncovered * 2 >= acks.window.into()
        })
    }

    pub(super) fn waiting_since(&self) -> Option<Instant> {
        self.subscriptions.values().filter_map(|acks| acks.waiting_since).min()
    }

    /// What has not been handed out, and what arrives later, is left for the close to requeue.
    pub(super) fn stop_handing_out(&mut self) {
        self.waiting = None;
        self.subscriptions.values().for_each(|acks| acks.changed.notify_one());
    }

    /// Lets go of every channel, which requeues what is not acked.
    pub(super) fn close(&mut self) {
        self.waiting = None;
        self.subscriptions.clear();
        self.meter.abandoned(self.handed_out - self.committed);
        self.committed = self.handed_out;
    }

    /// Acks what is committed, as far as each subscription's phase and the limit allow.
    fn settle(&mut self) {
        self.subscriptions.retain(|_, acks| {
            if acks.held_through(self.committed) > 0 {
                forget_if_lost(acks, &mut self.limit);
            }
            let committed = acks.held_through(self.committed);
            match (acks.phase, &mut self.limit) {
                (Phase::Consuming, None) => acks.ack(committed, self.ack_mode),
                (Phase::Consuming, Some(limit)) => {
                    acks.ack(limit.allow(committed as u64) as usize, self.ack_mode);
                }
                (Phase::Cancelling, _) => {}
                (Phase::Cancelled | Phase::Released, _) => acks.ack(committed, AckMode::Cumulative),
            }
            if acks.phase != Phase::Consuming || self.limit.is_some() {
                acks.changed.notify_one();
            }
            let is_finished = acks.phase == Phase::Released && acks.held() == 0;
            if let Some(limit) = self.limit.as_mut().filter(|_| is_finished) {
                limit.note_last_ack(acks);
            }
            !is_finished
        });
        self.announce_credit();
    }

    fn announce_credit(&self) {
        if self.limit.as_ref().is_some_and(Limit::has_credit) {
            self.has_credit.notify_waiters();
        }
    }
}

fn forget_if_lost(acks: &mut SubscriptionAcks, limit: &mut Option<Limit>) {
    if let (unacked @ 1.., Some(limit)) = (acks.forget_if_lost(), limit) {
        limit.note_loss(acks, unacked);
    }
}
