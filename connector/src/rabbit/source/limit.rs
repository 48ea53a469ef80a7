//! Taking so many messages out of a queue, and having no other delivered.

use leveret_conn::Envelope;

use super::acks::SubscriptionAcks;
use super::repeats::{Expect, Recent, Repeats};

/// Each ack lets the broker send one more message, so near the limit acks must wait for the cancel.
#[derive(Debug)]
pub(super) struct Limit {
    /// How many more messages are to be taken.
    wanted: u64,
    /// How many more the broker may be allowed to send: by a new window, or by an ack.
    credit: u64,
    kind: LimitKind,
    repeats: Repeats,
    /// Of the subscriptions whose last acks no reply has confirmed.
    unconfirmed: Vec<Recent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LimitKind {
    /// The job takes no more than that, and may wait for them.
    Count,
    /// It stands for what the queue held, so taking too many is better than too few.
    Length,
    /// Reading past the limit costs nothing, and nothing comes twice.
    OfStream,
}

impl Limit {
    pub(super) fn new(messages: u64, kind: LimitKind) -> Self {
        Self {
            wanted: messages,
            credit: messages,
            kind,
            repeats: Repeats::default(),
            unconfirmed: Vec::new(),
        }
    }

    pub(super) fn is_reached(&self) -> bool {
        self.wanted == 0
    }

    pub(super) fn raise(&mut self, messages: u64) {
        self.wanted = self.wanted.saturating_add(messages);
        self.refund(messages);
    }

    /// Lets the broker send up to `deliveries` more, and says how many.
    pub(super) fn allow(&mut self, deliveries: u64) -> u64 {
        if self.kind == LimitKind::OfStream {
            return if self.is_reached() { 0 } else { deliveries };
        }
        let allowed = self.credit.min(deliveries);
        self.credit -= allowed;
        allowed
    }

    /// Takes back deliveries that were allowed, and will not come.
    pub(super) fn refund(&mut self, deliveries: u64) {
        self.credit = self.credit.saturating_add(deliveries);
    }

    pub(super) fn has_credit(&self) -> bool {
        self.credit > 0
    }

    /// Counts a delivery, and says whether it is within the limit.
    pub(super) fn admit(&mut self, envelope: &Envelope, acks: &mut SubscriptionAcks) -> bool {
        if self.is_reached() {
            return false;
        }
        self.wanted -= 1;
        if self.repeats.arrive(envelope, &mut acks.recent) {
            self.raise(1);
        }
        true
    }

    /// Takes note of a lost subscription, whose last `unacked` messages are back in the queue.
    pub(super) fn note_loss(&mut self, acks: &mut SubscriptionAcks, unacked: usize) {
        if self.kind != LimitKind::OfStream {
            // Those that an earlier call has expected again are made up for when they come.
            let taken_back = unacked.min(acks.recent.len()) as u64;
            let which = if self.kind == LimitKind::Length { Expect::All } else { Expect::Distinct };
            let mut repeated = self.repeats.expect(&mut acks.recent, unacked, which);
            for mut recent in self.unconfirmed.drain(..) {
                repeated += self.repeats.expect(&mut recent, 0, which);
            }
            self.raise(taken_back + repeated);
        }
    }

    /// Takes note of a subscription's last ack, which nothing follows. It may have crossed an ack
    /// timeout, and a later loss may have been under way already.
    pub(super) fn note_last_ack(&mut self, acks: &mut SubscriptionAcks) {
        let mut recent = std::mem::replace(&mut acks.recent, Recent::new(0));
        let mut latest = recent.take_identified(acks.window.into());
        let repeated = self.repeats.expect(&mut latest, 0, Expect::Identified);
        self.raise(repeated);
        self.unconfirmed.push(recent);
    }

    /// Takes note of a subscription that has closed in order. Its acks may still have come too late:
    /// RabbitMQ 4.3 tells of an ack timeout by a cancel, which says nothing if it crosses ours.
    pub(super) fn note_close(&mut self, acks: &mut SubscriptionAcks) {
        acks.recent.keep_latest(acks.window.into());
        let which =
            if self.kind == LimitKind::Length { Expect::Distinct } else { Expect::Identified };
        let repeated = self.repeats.expect(&mut acks.recent, 0, which);
        self.raise(repeated);
    }
}
