//! `basic.qos`: how many deliveries a consumer, or a whole channel, may hold.

use std::collections::VecDeque;

use leveret_codec::basic;

use super::Channel;
use crate::machine::outbox::Outbox;
use crate::model::{ConsumerKey, Refusal};
use crate::store::Store;

/// A limit on unacked deliveries, and the consumers whose turn came while it was reached.
#[derive(Debug, Default)]
pub(super) struct Window {
    /// 0 is no limit.
    pub(super) limit: u16,
    held: usize,
    waiting: VecDeque<ConsumerKey>,
}

impl Window {
    pub(super) fn new(limit: u16) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(super) fn is_limited(&self) -> bool {
        self.limit != 0
    }

    /// Whether a consumer may have a message now. If not, it waits here.
    pub(super) fn admits(&mut self, consumer: ConsumerKey) -> bool {
        let is_full = self.is_full();
        if is_full {
            self.waiting.push_back(consumer);
        }
        !is_full
    }

    pub(super) fn hold(&mut self) {
        self.held += 1;
    }

    fn release(&mut self) {
        self.held = self.held.saturating_sub(1);
    }

    /// A consumer that need wait no longer.
    fn next_freed(&mut self) -> Option<ConsumerKey> {
        if self.is_full() { None } else { self.waiting.pop_front() }
    }

    fn is_full(&self) -> bool {
        self.is_limited() && self.held >= self.limit.into()
    }
}

impl Channel {
    pub(super) fn qos(
        &mut self,
        qos: &basic::Qos,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        if qos.prefetch_size != 0 {
            return Err(Refusal::Unsupported(format!("prefetch_size!=0 ({})", qos.prefetch_size)));
        }
        // Two oddities of RabbitMQ's: a new global limit starts from all that is unacked, even by
        // `basic.get`, and a limit for each consumer ends the global one.
        if self.window.limit == 0 {
            self.window.held = self.unacked.len();
        }
        if qos.global && store.like.allows_deprecated_features() {
            self.window.limit = qos.prefetch_count;
        } else {
            (self.window.limit, self.prefetch) = (0, qos.prefetch_count);
        }
        self.resume_waiting(store);
        outbox.method(self.number, &basic::QosOk);
        Ok(())
    }

    /// Makes room for another delivery, after one to the consumer with this serial number.
    pub(super) fn release_window(&mut self, serial: u64, store: &mut Store) {
        if let Some(consumer) = self.consumers.get_mut(&serial) {
            consumer.window.release();
            while let Some(waiting) = consumer.window.next_freed() {
                store.await_message(consumer.queue, waiting);
            }
        }
        self.window.release();
        self.resume_waiting(store);
    }

    fn resume_waiting(&mut self, store: &mut Store) {
        while let Some(consumer) = self.window.next_freed() {
            self.resume(consumer, store);
        }
    }
}
