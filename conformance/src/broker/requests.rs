//! The usual form of each request. A case changes the fields that it is about.

use leveret_codec::{FieldValue, ReplyCode, basic, channel, connection, exchange, queue};

use crate::wire::{short, table};

pub(crate) fn close_connection() -> connection::Close {
    connection::Close { reply_code: ReplyCode::REPLY_SUCCESS, ..Default::default() }
}

pub(crate) fn close_channel() -> channel::Close {
    channel::Close { reply_code: ReplyCode::REPLY_SUCCESS, ..Default::default() }
}

pub(crate) fn declare_exchange(name: &str, kind: &str) -> exchange::Declare {
    exchange::Declare { exchange: short(name), kind: short(kind), ..Default::default() }
}

pub(crate) fn passive_exchange(name: &str) -> exchange::Declare {
    exchange::Declare { passive: true, ..declare_exchange(name, "direct") }
}

pub(crate) fn delete_exchange(name: &str) -> exchange::Delete {
    exchange::Delete { exchange: short(name), ..Default::default() }
}

pub(crate) fn bind_exchange(destination: &str, source: &str, key: &str) -> exchange::Bind {
    let (destination, source, routing_key) = (short(destination), short(source), short(key));
    exchange::Bind { destination, source, routing_key, ..Default::default() }
}

pub(crate) fn unbind_exchange(destination: &str, source: &str, key: &str) -> exchange::Unbind {
    let (destination, source, routing_key) = (short(destination), short(source), short(key));
    exchange::Unbind { destination, source, routing_key, ..Default::default() }
}

/// Durable, because RabbitMQ is withdrawing shared queues that are not.
pub(crate) fn declare(name: &str) -> queue::Declare {
    queue::Declare { queue: short(name), durable: true, ..Default::default() }
}

pub(crate) fn declare_typed<const N: usize>(
    name: &str,
    kind: &str,
    arguments: [(&str, FieldValue); N],
) -> queue::Declare {
    let arguments = table(arguments.into_iter().chain([("x-queue-type", kind.into())]));
    queue::Declare { arguments, ..declare(name) }
}

pub(crate) fn exclusive(name: &str) -> queue::Declare {
    queue::Declare { queue: short(name), exclusive: true, ..Default::default() }
}

pub(crate) fn passive(name: &str) -> queue::Declare {
    queue::Declare { queue: short(name), passive: true, ..Default::default() }
}

pub(crate) fn bind(queue: &str, exchange: &str, key: &str) -> queue::Bind {
    let (queue, exchange, routing_key) = (short(queue), short(exchange), short(key));
    queue::Bind { queue, exchange, routing_key, ..Default::default() }
}

pub(crate) fn unbind(queue: &str, exchange: &str, key: &str) -> queue::Unbind {
    let (queue, exchange, routing_key) = (short(queue), short(exchange), short(key));
    queue::Unbind { queue, exchange, routing_key, ..Default::default() }
}

pub(crate) fn purge(queue: &str) -> queue::Purge {
    queue::Purge { queue: short(queue), ..Default::default() }
}

pub(crate) fn delete(queue: &str) -> queue::Delete {
    queue::Delete { queue: short(queue), ..Default::default() }
}

pub(crate) fn to(exchange: &str, key: &str) -> basic::Publish {
    basic::Publish { exchange: short(exchange), routing_key: short(key), ..Default::default() }
}

pub(crate) fn mandatory(exchange: &str, key: &str) -> basic::Publish {
    basic::Publish { mandatory: true, ..to(exchange, key) }
}

pub(crate) fn prefetch(prefetch_count: u16) -> basic::Qos {
    basic::Qos { prefetch_count, ..Default::default() }
}

pub(crate) fn consume(queue: &str) -> basic::Consume {
    basic::Consume { queue: short(queue), ..Default::default() }
}

pub(crate) fn consume_as(queue: &str, tag: &str) -> basic::Consume {
    basic::Consume { consumer_tag: short(tag), ..consume(queue) }
}

pub(crate) fn cancel(tag: &str) -> basic::Cancel {
    basic::Cancel { consumer_tag: short(tag), ..Default::default() }
}

pub(crate) fn get(queue: &str) -> basic::Get {
    basic::Get { queue: short(queue), ..Default::default() }
}

pub(crate) fn ack(delivery_tag: u64) -> basic::Ack {
    basic::Ack { delivery_tag, multiple: false }
}

pub(crate) fn nack(delivery_tag: u64) -> basic::Nack {
    basic::Nack { delivery_tag, multiple: false, requeue: false }
}

pub(crate) fn nack_requeue(delivery_tag: u64) -> basic::Nack {
    basic::Nack { requeue: true, ..nack(delivery_tag) }
}

pub(crate) fn discard(delivery_tag: u64) -> basic::Reject {
    basic::Reject { delivery_tag, requeue: false }
}

pub(crate) fn requeue(delivery_tag: u64) -> basic::Reject {
    basic::Reject { delivery_tag, requeue: true }
}
