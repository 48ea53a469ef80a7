//! Consumers, and `basic.get`: how messages leave for a client.
//!
//! A consumer waits in one of three places: at its queue for a message, for room in its
//! connection's outbox, or, if it was full when its turn came, for an ack.

use std::time::Duration;

use leveret_codec::{FieldTable, ShortStr, basic};

use super::prefetch::Window;
use super::{Channel, wire_count};
use crate::machine::outbox::Outbox;
use crate::model::{ConsumerKey, DIRECT_REPLY_TO, QueueId, QueueType, Refusal, tables};
use crate::store::{Store, Subscription};

/// What a quorum queue gives a consumer that asks for no limit.
const QUORUM_PREFETCH: u16 = 2000;

#[derive(Debug)]
pub(super) struct Consumer {
    pub(super) key: ConsumerKey,
    /// The last one sent, whose strings the next can usually reuse.
    deliver: basic::Deliver,
    pub(super) queue: QueueId,
    pub(super) no_ack: bool,
    pub(super) exclusive: bool,
    pub(super) arguments: FieldTable,
    pub(super) window: Window,
    /// Whether the channel's limit holds it back too, as it does the consumers of classic queues.
    shares_window: bool,
    ack_timeout: Option<Duration>,
    /// Its deliveries that timed out and are not yet settled. It gets nothing while there are any.
    pub(super) overdue: usize,
}

impl Consumer {
    pub(super) fn tag(&self) -> &ShortStr {
        &self.deliver.consumer_tag
    }
}

impl Channel {
    pub(super) fn consume(
        &mut self,
        consume: &basic::Consume,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let serial = store.next_serial();
        let tag = if consume.consumer_tag.is_empty() {
            ShortStr::truncated(&format!("amq.ctag-{serial}"))
        } else {
            consume.consumer_tag.detached()
        };
        if self.consumer_tags.contains_key(&tag) {
            return Err(Refusal::TagReused(tag));
        }
        let is_reply = consume.queue == DIRECT_REPLY_TO;
        let queue = match is_reply {
            true => self.open_reply_queue(consume, store)?,
            false => store.readable_queue(&self.caller, &self.queue_name(&consume.queue)?)?,
        };
        let request = Subscription {
            arguments: if is_reply { &FieldTable::default() } else { &consume.arguments },
            exclusive: consume.exclusive,
            no_ack: consume.no_ack,
            has_prefetch: self.prefetch != 0,
            has_global_prefetch: self.window.is_limited(),
        };
        let (connection, channel) = (self.connection, self.number);
        let key = ConsumerKey { priority: request.priority(), serial, connection, channel };
        store.subscribe(&self.caller, queue, key, &request)?;
        self.reply(&basic::ConsumeOk { consumer_tag: tag.clone() }, consume.no_wait, outbox);

        let kind = store.queue(queue).definition.kind;
        let prefetch = match (kind, self.prefetch) {
            (QueueType::Quorum, 0) => QUORUM_PREFETCH,
            (_, asked) => asked,
        };
        self.consumer_tags.insert(tag.clone(), key);
        let consumer = Consumer {
            key,
            deliver: basic::Deliver { consumer_tag: tag, ..Default::default() },
            queue,
            no_ack: consume.no_ack,
            exclusive: consume.exclusive,
            arguments: tables::sorted(consume.arguments.iter()).unwrap_or_default(),
            window: Window::new(prefetch),
            shares_window: kind == QueueType::Classic && !is_reply,
            ack_timeout: request.ack_timeout(),
            overdue: 0,
        };
        self.consumers.insert(serial, consumer);
        Ok(())
    }

    pub(super) fn cancel(&mut self, cancel: basic::Cancel, store: &mut Store, outbox: &mut Outbox) {
        if let Some(&key) = self.consumer_tags.get(&cancel.consumer_tag) {
            self.remove_consumer(key, store);
        }
        self.reply(&basic::CancelOk { consumer_tag: cancel.consumer_tag }, cancel.no_wait, outbox);
    }

    pub(super) fn cancel_all(&mut self, store: &mut Store) {
        while let Some((_, consumer)) = self.consumers.pop_first() {
            store.unsubscribe(consumer.queue, consumer.key);
        }
    }

    /// Ends a consumer, and returns its tag. What it holds can still be settled.
    pub(crate) fn remove_consumer(
        &mut self,
        key: ConsumerKey,
        store: &mut Store,
    ) -> Option<ShortStr> {
        let consumer = self.consumers.remove(&key.serial)?;
        self.consumer_tags.remove(&consumer.deliver.consumer_tag);
        self.reply_queue.take_if(|queue| queue.id == consumer.queue);
        store.unsubscribe(consumer.queue, key);
        Some(consumer.deliver.consumer_tag)
    }

    /// Has a consumer that was waiting for room wait for a message again.
    pub(crate) fn resume(&self, key: ConsumerKey, store: &mut Store) {
        if let Some(consumer) = self.consumers.get(&key.serial) {
            store.await_message(consumer.queue, key);
        }
    }

    /// Sends a message to a consumer whose turn it is, unless it or its channel is full.
    pub(crate) fn deliver(&mut self, key: ConsumerKey, store: &mut Store, outbox: &mut Outbox) {
        let consumer = self.consumers.get_mut(&key.serial);
        let Some(consumer) = consumer.filter(|consumer| consumer.overdue == 0) else { return };
        // As on RabbitMQ, a full channel holds back even the consumers that do not ack.
        if !consumer.window.admits(key) || consumer.shares_window && !self.window.admits(key) {
            return;
        }
        let Consumer { queue, no_ack, ack_timeout, .. } = *consumer;
        let Some(checkout) = store.take(queue, Some(key)) else { return };
        store.await_message(queue, key);
        if !no_ack {
            consumer.window.hold();
            self.window.hold();
        }
        self.last_delivery_tag += 1;
        let (deliver, address) = (&mut consumer.deliver, checkout.address());
        deliver.delivery_tag = self.last_delivery_tag;
        deliver.redelivered = checkout.is_redelivered();
        if !address.is(&deliver.exchange, &deliver.routing_key) {
            deliver.exchange = address.exchange.clone();
            deliver.routing_key = address.routing_key.clone();
        }
        outbox.delivery(self.number, &*deliver, &store.outgoing(&checkout));
        self.note_sent(checkout, Some(key.serial), no_ack, ack_timeout, store);
    }

    pub(super) fn get(
        &mut self,
        get: &basic::Get,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let Some(checkout) = store.get(&self.caller, &self.queue_name(&get.queue)?)? else {
            outbox.method(self.number, &basic::GetEmpty::default());
            return Ok(());
        };
        self.last_delivery_tag += 1;
        let got = basic::GetOk {
            delivery_tag: self.last_delivery_tag,
            redelivered: checkout.is_redelivered(),
            exchange: checkout.address().exchange.clone(),
            routing_key: checkout.address().routing_key.clone(),
            message_count: wire_count(store.queue(checkout.queue).state().ready()),
        };
        outbox.message(self.number, &got, &store.outgoing(&checkout));
        self.note_sent(checkout, None, get.no_ack, None, store);
        Ok(())
    }
}
