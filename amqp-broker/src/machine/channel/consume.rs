//! Consumers, and `basic.get`: how messages leave for a client.
//!
//! A consumer is in one of three places: in its queue's line, waiting for room in its
//! connection's outbox, or, when it is full, waiting for an ack.

use leveret_codec::{ShortStr, basic};

use super::{Channel, wire_count};
use crate::machine::outbox::Outbox;
use crate::machine::refusal::Refusal;
use crate::machine::store::{ConsumerKey, QueueId, Store};

#[derive(Debug)]
pub(super) struct Consumer {
    key: ConsumerKey,
    tag: ShortStr,
    queue: QueueId,
    no_ack: bool,
    /// How many more deliveries it may hold, if there is a limit.
    credit: Option<u16>,
}

impl Consumer {
    /// Notes that one of its deliveries was settled.
    pub(super) fn add_credit(&mut self, store: &mut Store) {
        let Some(credit) = &mut self.credit else { return };
        *credit += 1;
        if *credit == 1 {
            store.line_up(self.queue, self.key);
        }
    }

    fn spend_credit(&mut self, store: &mut Store) {
        self.credit = self.credit.map(|credit| credit - 1);
        if self.credit != Some(0) {
            store.line_up(self.queue, self.key);
        }
    }
}

impl Channel {
    pub(super) fn qos(&mut self, qos: &basic::Qos, outbox: &mut Outbox) -> Result<(), Refusal> {
        if qos.prefetch_size != 0 {
            return Err(Refusal::Unimplemented("prefetch_size!=0"));
        }
        if !qos.global {
            self.prefetch = qos.prefetch_count;
        } else if qos.prefetch_count != 0 {
            return Err(Refusal::Unimplemented("a global prefetch"));
        }
        outbox.method(self.number, &basic::QosOk);
        Ok(())
    }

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
        if self.find_consumer(&tag).is_some() {
            return Err(Refusal::TagReused(tag));
        }
        let mut arguments = consume.arguments.iter().map(|(name, _)| name);
        if let Some(name) = arguments.find(|name| name.as_bytes().starts_with(b"x-")) {
            return Err(Refusal::UnimplementedName("consumer argument", name));
        }
        let queue = self.readable_queue(&consume.queue, store)?;
        let key = ConsumerKey { serial, connection: self.client.connection, channel: self.number };
        if !store.subscribe(queue, key, consume.exclusive) {
            return Err(Refusal::ExclusiveUse(self.client.queue(&store.queue(queue).name)));
        }
        self.reply(&basic::ConsumeOk { consumer_tag: tag.clone() }, consume.no_wait, outbox);
        let no_ack = consume.no_ack;
        let credit = (!no_ack && self.prefetch > 0).then_some(self.prefetch);
        self.consumers.insert(serial, Consumer { key, tag, queue, no_ack, credit });
        Ok(())
    }

    pub(super) fn cancel(&mut self, cancel: basic::Cancel, store: &mut Store, outbox: &mut Outbox) {
        if let Some(key) = self.find_consumer(&cancel.consumer_tag) {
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
        store.unsubscribe(consumer.queue, key);
        Some(consumer.tag)
    }

    /// Puts back in line a consumer that was waiting for room in the outbox.
    pub(crate) fn resume(&self, key: ConsumerKey, store: &mut Store) {
        if let Some(consumer) = self.consumers.get(&key.serial) {
            store.line_up(consumer.queue, key);
        }
    }

    /// Sends a message to a consumer whose turn it is.
    pub(crate) fn deliver(&mut self, key: ConsumerKey, store: &mut Store, outbox: &mut Outbox) {
        let Some(consumer) = self.consumers.get_mut(&key.serial) else { return };
        let (queue, no_ack) = (consumer.queue, consumer.no_ack);
        let Some(entry) = store.take(queue) else { return };
        consumer.spend_credit(store);
        self.last_delivery_tag += 1;
        let deliver = basic::Deliver {
            consumer_tag: consumer.tag.clone(),
            delivery_tag: self.last_delivery_tag,
            redelivered: entry.redelivered,
            exchange: entry.letter.exchange.clone(),
            routing_key: entry.letter.routing_key.clone(),
        };
        outbox.delivery(self.number, &deliver, &entry.letter.message);
        self.note_sent(queue, entry, Some(key.serial), no_ack, store);
    }

    pub(super) fn get(
        &mut self,
        get: &basic::Get,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let queue = self.readable_queue(&get.queue, store)?;
        let Some(entry) = store.take(queue) else {
            outbox.method(self.number, &basic::GetEmpty::default());
            return Ok(());
        };
        self.last_delivery_tag += 1;
        let got = basic::GetOk {
            delivery_tag: self.last_delivery_tag,
            redelivered: entry.redelivered,
            exchange: entry.letter.exchange.clone(),
            routing_key: entry.letter.routing_key.clone(),
            message_count: wire_count(store.queue(queue).ready.len()),
        };
        outbox.message(self.number, &got, &entry.letter.message);
        self.note_sent(queue, entry, None, get.no_ack, store);
        Ok(())
    }

    fn find_consumer(&self, tag: &ShortStr) -> Option<ConsumerKey> {
        self.consumers.values().find(|consumer| consumer.tag == *tag).map(|consumer| consumer.key)
    }
}
