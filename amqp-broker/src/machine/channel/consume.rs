//! Consumers, and `basic.get`: how messages leave for a client.
//!
//! A consumer is in one of three places: in its queue's line, waiting for room in its
//! connection's outbox, or, if it was full when its turn came, waiting for an ack.

use std::cmp::Reverse;

use leveret_codec::{ShortStr, basic};

use super::prefetch::Window;
use super::{Channel, wire_count};
use crate::machine::arguments::Arguments;
use crate::machine::letter::DIRECT_REPLY_TO;
use crate::machine::outbox::Outbox;
use crate::machine::refusal::Refusal;
use crate::machine::store::{ConsumerKey, QueueId, Store};

/// RabbitMQ refuses these from the consumer of a classic queue.
const STREAM_ARGUMENTS: [&str; 3] =
    ["x-stream-offset", "x-stream-filter", "x-stream-match-unfiltered"];

#[derive(Debug)]
pub(super) struct Consumer {
    key: ConsumerKey,
    /// The last one sent, whose strings the next can usually reuse.
    deliver: basic::Deliver,
    pub(super) queue: QueueId,
    no_ack: bool,
    pub(super) window: Window,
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
        let (queue, priority) = if consume.queue == DIRECT_REPLY_TO {
            (self.open_reply_queue(consume, store)?, 0)
        } else {
            let queue = self.readable_queue(&consume.queue, store)?;
            let resource = &self.client.queue(&store.queue(queue).name);
            let arguments = Arguments { table: &consume.arguments, resource };
            arguments.forbid(&STREAM_ARGUMENTS)?;
            (queue, arguments.integer("x-priority", i64::MIN..=i64::MAX)?.unwrap_or_default())
        };
        let (connection, channel) = (self.client.connection, self.number);
        let key = ConsumerKey { priority: Reverse(priority), serial, connection, channel };
        if !store.subscribe(queue, key, consume.exclusive) {
            return Err(Refusal::ExclusiveUse(self.client.queue(&store.queue(queue).name)));
        }
        self.reply(&basic::ConsumeOk { consumer_tag: tag.clone() }, consume.no_wait, outbox);
        let (no_ack, window) = (consume.no_ack, Window::new(self.prefetch));
        self.consumer_tags.insert(tag.clone(), key);
        let deliver = basic::Deliver { consumer_tag: tag, ..Default::default() };
        self.consumers.insert(serial, Consumer { key, deliver, queue, no_ack, window });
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

    /// Puts back in line a consumer that was waiting for room.
    pub(crate) fn resume(&self, key: ConsumerKey, store: &mut Store) {
        if let Some(consumer) = self.consumers.get(&key.serial) {
            store.line_up(consumer.queue, key);
        }
    }

    /// Sends a message to a consumer whose turn it is, unless it or its channel is full.
    pub(crate) fn deliver(&mut self, key: ConsumerKey, store: &mut Store, outbox: &mut Outbox) {
        let Some(consumer) = self.consumers.get_mut(&key.serial) else { return };
        let (queue, no_ack) = (consumer.queue, consumer.no_ack);
        let is_reply = self.reply_queue.as_ref().is_some_and(|replies| replies.id == queue);
        // As on RabbitMQ, a full channel holds back even the consumers that do not ack.
        if !is_reply && (!consumer.window.admits(key) || !self.window.admits(key)) {
            return;
        }
        let Some(entry) = store.take(queue) else { return };
        store.line_up(queue, key);
        if !no_ack {
            consumer.window.hold();
            self.window.hold();
        }
        self.last_delivery_tag += 1;
        let (deliver, address) = (&mut consumer.deliver, &entry.letter.address);
        (deliver.delivery_tag, deliver.redelivered) = (self.last_delivery_tag, entry.redelivered);
        if !address.is(&deliver.exchange, &deliver.routing_key) {
            deliver.exchange = address.exchange.clone();
            deliver.routing_key = address.routing_key.clone();
        }
        outbox.delivery(self.number, &*deliver, &entry.letter.message);
        self.note_sent(queue, entry, Some(key.serial), no_ack, store);
    }

    pub(super) fn get(
        &mut self,
        get: &basic::Get,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let queue = self.readable_queue(&get.queue, store)?;
        store.touch(queue);
        let Some(entry) = store.take(queue) else {
            outbox.method(self.number, &basic::GetEmpty::default());
            return Ok(());
        };
        self.last_delivery_tag += 1;
        let got = basic::GetOk {
            delivery_tag: self.last_delivery_tag,
            redelivered: entry.redelivered,
            exchange: entry.letter.address.exchange.clone(),
            routing_key: entry.letter.address.routing_key.clone(),
            message_count: wire_count(store.queue(queue).ready.len()),
        };
        outbox.message(self.number, &got, &entry.letter.message);
        self.note_sent(queue, entry, None, get.no_ack, store);
        Ok(())
    }
}
