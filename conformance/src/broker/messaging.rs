//! The steps that most cases take: declare, publish, and see what arrived.

use std::collections::BTreeMap;

use leveret_codec::basic::{ConsumeOk, Deliver, GetOk, Publish};
use leveret_codec::{FieldTable, FieldValue, Message, Method, basic, confirm, exchange, queue};

use super::channel::Channel;
use super::channel::Reaction::{Accepted, ChannelError, ConnectionError};
use super::requests::{bind, consume, declare, declare_exchange, get, passive, to};
use crate::verify::{Check, Finding, mismatch, same, satisfies};
use crate::wire::{Event, Received, raw};

impl Channel {
    /// Declares a new queue.
    pub(crate) fn queue(&self) -> Check<String> {
        self.queue_with(FieldTable::default())
    }

    pub(crate) fn queue_with(&self, arguments: FieldTable) -> Check<String> {
        let name = self.conn.scope.name();
        self.call(queue::Declare { arguments, ..declare(&name) })?;
        Ok(name)
    }

    /// Declares a new queue, and binds it.
    pub(crate) fn bound_queue(&self, exchange: &str, key: &str) -> Check<String> {
        let name = self.queue()?;
        self.call(bind(&name, exchange, key))?;
        Ok(name)
    }

    /// Declares a new exchange.
    pub(crate) fn exchange(&self, kind: &str) -> Check<String> {
        let name = self.conn.scope.name();
        self.call(declare_exchange(&name, kind))?;
        Ok(name)
    }

    /// Declares a new exchange of a plugin's type, or skips the case if the broker lacks that.
    pub(crate) fn plugin_exchange(&self, kind: &str, arguments: FieldTable) -> Check<String> {
        let name = self.conn.scope.name();
        let reaction =
            self.attempt(exchange::Declare { arguments, ..declare_exchange(&name, kind) })?;
        if let ChannelError(406) | ConnectionError(503) = reaction {
            return Err(Finding::Skipped(format!("the broker has no {kind} exchange")));
        }
        same("the broker's reaction", reaction, Accepted).map(|()| name)
    }

    pub(crate) fn publish(&self, exchange: &str, key: &str, body: &str) {
        self.send_message(to(exchange, key), &Message::new(body.to_owned()));
    }

    pub(crate) fn send_message(&self, publish: Publish, message: &Message) {
        self.conn.send(&raw::content(self.id, publish, message, self.conn.payload_max()));
    }

    /// Publishes to an empty queue that has no consumer, and waits until all is there.
    pub(crate) fn fill(&self, queue: &str, bodies: &[&str]) -> Check {
        bodies.iter().for_each(|body| self.publish("", queue, body));
        self.has_ready(queue, bodies.len() as u32)
    }

    /// Publishes each once the last is confirmed, on a channel of its own. True is an ack.
    pub(crate) fn offer(&self, queue: &str, messages: &[Message]) -> Check<Vec<bool>> {
        let (ch, mut acks) = (self.conn.open()?, Vec::new());
        ch.call(confirm::Select::default())?;
        for (number, message) in (1..).zip(messages) {
            ch.send_message(to("", queue), message);
            acks.extend(ch.confirms([number])?);
        }
        ch.close()?;
        Ok(acks)
    }

    /// Like [`fill`](Self::fill), for any queue: it waits for confirms and not for a count.
    pub(crate) fn append(&self, queue: &str, bodies: &[&str]) -> Check {
        let messages = Vec::from_iter(bodies.iter().map(|&body| Message::new(body.to_owned())));
        same("the acks", self.offer(queue, &messages)?, vec![true; bodies.len()])
    }

    /// Sends a message through a new queue, and returns it as it comes out.
    pub(crate) fn round_trip(&self, message: &Message) -> Check<Message> {
        let queue = self.queue()?;
        self.send_message(to("", &queue), message);
        Ok(self.take(&queue)?.1)
    }

    /// Requires that the queue comes to have `expected` messages ready.
    pub(crate) fn has_ready(&self, queue: &str, expected: u32) -> Check {
        let ready = self.poll(|| {
            let ready = self.ask::<queue::DeclareOk>(passive(queue))?.message_count;
            Ok((ready, ready == expected))
        })?;
        same("the number of messages ready", ready, expected)
    }

    /// Empties the queue, and requires that it held these bodies in this order.
    pub(crate) fn holds(&self, queue: &str, expected: &[&str]) -> Check {
        same("the queue's contents", self.drain(queue, expected.len())?, expected)
    }

    /// Empties the queue, once it has given at least `count` bodies or time has run short.
    pub(crate) fn drain(&self, queue: &str, count: usize) -> Check<Vec<String>> {
        let mut bodies = Vec::new();
        self.poll(|| {
            while let Some((_, message)) =
                self.try_get(basic::Get { no_ack: true, ..get(queue) })?
            {
                bodies.push(text(&message));
            }
            Ok(((), bodies.len() >= count))
        })?;
        Ok(bodies)
    }

    /// Gets the next message, waiting for one, and leaves it unacknowledged.
    pub(crate) fn take(&self, queue: &str) -> Check<(GetOk, Message)> {
        let taken = self.poll(|| {
            let taken = self.try_get(get(queue))?;
            let is_final = taken.is_some();
            Ok((taken, is_final))
        })?;
        taken.ok_or_else(|| mismatch("the queue's contents", "a message", "none"))
    }

    /// Takes `N` messages, and returns their delivery tags.
    pub(crate) fn take_tags<const N: usize>(&self, queue: &str) -> Check<[u64; N]> {
        let mut tags = [0; N];
        for tag in &mut tags {
            *tag = self.take(queue)?.0.delivery_tag;
        }
        Ok(tags)
    }

    pub(crate) fn try_get(&self, get: basic::Get) -> Check<Option<(GetOk, Message)>> {
        let Received { method, message, .. } = self.call(get)?;
        Ok(GetOk::try_from(method).ok().map(|got| (got, message)))
    }

    /// Starts a consumer that acknowledges, and returns its tag.
    pub(crate) fn subscribe(&self, queue: &str) -> Check<String> {
        Ok(self.ask::<ConsumeOk>(consume(queue))?.consumer_tag.to_string())
    }

    /// Requires the next method to deliver this body.
    pub(crate) fn receives(&self, expected: &str) -> Check<Deliver> {
        let (deliver, message) = self.expect_message()?;
        same("the delivery's body", text(&message), expected)?;
        Ok(deliver)
    }

    /// Waits until the publishes with these numbers are settled, each once. True is an ack.
    pub(crate) fn confirms(&self, numbers: impl IntoIterator<Item = u64>) -> Check<Vec<bool>> {
        let mut outcomes: BTreeMap<_, _> = numbers.into_iter().map(|tag| (tag, None)).collect();
        while outcomes.values().any(Option::is_none) {
            let (tag, multiple, is_ack) = match self.receive()? {
                Received { method: Method::BasicAck(ack), .. } => {
                    (ack.delivery_tag, ack.multiple, true)
                }
                Received { method: Method::BasicNack(nack), .. } => {
                    (nack.delivery_tag, nack.multiple, false)
                }
                other => return Err(Event::Received(other).instead_of("basic.ack or basic.nack")),
            };
            let is_due = outcomes.get(&tag).is_some_and(|outcome| multiple || outcome.is_none());
            satisfies("the confirm's tag", tag, is_due, "that of an unconfirmed publish")?;
            for (_, outcome) in outcomes.range_mut(if multiple { 0 } else { tag }..=tag) {
                outcome.get_or_insert(is_ack);
            }
        }
        Ok(outcomes.into_values().flatten().collect())
    }
}

pub(crate) fn text(message: &Message) -> String {
    String::from_utf8_lossy(message.body()).into()
}

pub(crate) fn header(message: &Message, key: &str) -> Check<Option<FieldValue>> {
    Ok(message.properties().headers()?.and_then(|headers| headers.get(key)))
}
