//! The receipts of one subscription, from their arrival to their ack.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use leveret_conn::{Acker, Receipt};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::AckMode;
use super::repeats::Recent;

/// A sink that leaves no longer than this between acks is far from any ack timeout.
const PROMPT: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) struct SubscriptionAcks {
    acker: Acker,
    pub(super) phase: Phase,
    pub(super) window: u16,
    pub(super) received: u64,
    acked: u64,
    /// The unacked deliveries that are records, each with its number.
    receipts: VecDeque<(u64, Receipt)>,
    /// The unacked deliveries that will never be records.
    passed_over: Vec<Receipt>,
    /// The number of its latest record.
    pub(super) last_record: u64,
    pub(super) recent: Recent,

    pub(super) last_arrival: Instant,
    pub(super) last_ack: Instant,
    pub(super) last_slow_ack: Instant,
    /// Since when it has held a message and acked none.
    pub(super) waiting_since: Option<Instant>,
    /// Wakes its task.
    pub(super) changed: Arc<Notify>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Consuming,
    /// Acks are held back, since each would let in a delivery that the cancel might catch in flight.
    Cancelling,
    Cancelled,
    /// Its task has let it go. It stays only until its last ack.
    Released,
}

impl SubscriptionAcks {
    pub(super) fn new(acker: Acker, window: u16, changed: Arc<Notify>) -> Self {
        let now = Instant::now();
        Self {
            acker,
            phase: Phase::Consuming,
            window,
            received: 0,
            acked: 0,
            receipts: VecDeque::new(),
            passed_over: Vec::new(),
            last_record: 0,
            recent: Recent::new(window),
            last_arrival: now,
            last_ack: now,
            last_slow_ack: now,
            waiting_since: None,
            changed,
        }
    }

    /// Takes the receipts of the records that are numbered from `first`.
    pub(super) fn add(
        &mut self,
        first: u64,
        receipts: impl ExactSizeIterator<Item = Option<Receipt>>,
    ) {
        let count = receipts.len() as u64;
        let numbered = (first..).zip(receipts);
        self.receipts.extend(numbered.filter_map(|(number, receipt)| Some((number, receipt?))));
        (self.received, self.last_record) = (self.received + count, first + count - 1);
        self.last_arrival = Instant::now();
        self.waiting_since.get_or_insert(self.last_arrival);
    }

    /// Nothing is acked from here until the cancel is done, so no cumulative ack takes these along.
    pub(super) fn pass_over(&mut self, receipts: impl Iterator<Item = Receipt>) {
        self.passed_over.extend(receipts);
        if !self.passed_over.is_empty() {
            self.phase = Phase::Cancelling;
        }
    }

    pub(super) fn finish_cancel(&mut self) {
        self.passed_over.drain(..).for_each(|receipt| _ = self.acker.hand_back(receipt));
        self.phase = Phase::Cancelled;
    }

    /// How many more deliveries the broker may send without another ack.
    pub(super) fn room(&self) -> u64 {
        (u64::from(self.window) + self.acked).saturating_sub(self.received)
    }

    /// Whether its acks are far apart, as they are before an ack timeout.
    pub(super) fn is_slow(&self) -> bool {
        self.acked > 0 && self.last_slow_ack == self.last_ack
            || self.waiting_since.is_some_and(|since| since.elapsed() > PROMPT)
    }

    pub(super) fn held(&self) -> usize {
        self.receipts.len()
    }

    /// How many of its unacked records have numbers up to `last`.
    pub(super) fn held_through(&self, last: u64) -> usize {
        self.receipts.partition_point(|(number, _)| *number <= last)
    }

    /// Forgets its receipts if their channel is lost, and says how many the broker has taken back.
    pub(super) fn forget_if_lost(&mut self) -> usize {
        if self.receipts.front().is_none_or(|&(_, oldest)| self.acker.is_unsettled(oldest)) {
            return 0;
        }
        self.waiting_since = None;
        self.receipts.drain(..).len()
    }

    /// Acks its oldest records.
    pub(super) fn ack(&mut self, count: usize, mode: AckMode) {
        if count == 0 {
            return;
        }
        let receipts = self.receipts.drain(..count).map(|(_, receipt)| receipt);
        match mode {
            AckMode::Individual => receipts.for_each(|receipt| _ = self.acker.ack_alone(receipt)),
            AckMode::Cumulative => {
                receipts.rev().take(1).for_each(|last| _ = self.acker.ack_through(last))
            }
        }
        self.acked += count as u64;
        self.last_ack = Instant::now();
        if self.waiting_since.is_some_and(|since| self.last_ack - since > PROMPT) {
            self.last_slow_ack = self.last_ack;
        }
        self.waiting_since = (self.held() > 0).then_some(self.last_ack);
    }
}
