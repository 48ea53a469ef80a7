//! The broker suite's cases, a topic to a file.

mod acks;
mod bindings;
mod channels;
mod confirms;
mod connection;
mod consistent_hash;
mod consume;
mod content;
mod dead_letters;
mod delayed;
mod exchange_bindings;
mod exchanges;
mod fields;
mod framing;
mod get;
mod handshake;
mod heartbeats;
mod limits;
mod publish;
mod qos;
mod queue_removal;
mod queue_types;
mod queues;
mod quorum;
mod quorum_counts;
mod quorum_limits;
mod quorum_order;
mod requeue;
mod routing;
mod stream_offsets;
mod streams;
mod transactions;
mod tuning;

use super::tester::BrokerTester;
use crate::case::Topic;

pub(crate) const TOPICS: &[Topic<BrokerTester>] = &[
    Topic { name: "handshake", cases: handshake::CASES },
    Topic { name: "tuning", cases: tuning::CASES },
    Topic { name: "heartbeat", cases: heartbeats::CASES },
    Topic { name: "framing", cases: framing::CASES },
    Topic { name: "content", cases: content::CASES },
    Topic { name: "fields", cases: fields::CASES },
    Topic { name: "connection", cases: connection::CASES },
    Topic { name: "channel", cases: channels::CASES },
    Topic { name: "exchange", cases: exchanges::CASES },
    Topic { name: "queue", cases: queues::CASES },
    Topic { name: "removal", cases: queue_removal::CASES },
    Topic { name: "binding", cases: bindings::CASES },
    Topic { name: "chain", cases: exchange_bindings::CASES },
    Topic { name: "routing", cases: routing::CASES },
    Topic { name: "publish", cases: publish::CASES },
    Topic { name: "consume", cases: consume::CASES },
    Topic { name: "qos", cases: qos::CASES },
    Topic { name: "get", cases: get::CASES },
    Topic { name: "ack", cases: acks::CASES },
    Topic { name: "requeue", cases: requeue::CASES },
    Topic { name: "confirm", cases: confirms::CASES },
    Topic { name: "tx", cases: transactions::CASES },
    Topic { name: "limit", cases: limits::CASES },
    Topic { name: "dead-letter", cases: dead_letters::CASES },
    Topic { name: "queue-type", cases: queue_types::CASES },
    Topic { name: "quorum", cases: quorum::CASES },
    Topic { name: "quorum-count", cases: quorum_counts::CASES },
    Topic { name: "quorum-order", cases: quorum_order::CASES },
    Topic { name: "quorum-limit", cases: quorum_limits::CASES },
    Topic { name: "stream", cases: streams::CASES },
    Topic { name: "stream-offset", cases: stream_offsets::CASES },
    Topic { name: "consistent-hash", cases: consistent_hash::CASES },
    Topic { name: "delayed", cases: delayed::CASES },
];

/// The words that cases are written in.
mod prelude {
    pub(super) use leveret_codec::{
        FieldArray, FieldTable, FieldValue, Frame, Message, Method, Properties, ReplyCode, basic,
        channel, confirm, connection, exchange, queue, tx,
    };

    pub(super) use crate::broker::channel::Channel;
    pub(super) use crate::broker::channel::Reaction::*;
    pub(super) use crate::broker::messaging::{header, text};
    pub(super) use crate::broker::requests::*;
    pub(super) use crate::broker::tester::BrokerTester;
    pub(super) use crate::case::*;
    pub(super) use crate::show::Show;
    pub(super) use crate::verify::*;
    pub(super) use crate::wire::{entry, message, raw, short, table, with_headers};

    pub(super) type Cases = &'static [Case<BrokerTester>];

    pub(super) const QUORUM: &str = "quorum";
    pub(super) const STREAM: &str = "stream";

    pub(super) const NO_TRANSIENT_QUEUES: &str =
        "RabbitMQ can be set to deny transient shared queues, and 4.3 does by default";
    pub(super) const NO_GLOBAL_QOS: &str =
        "RabbitMQ can be set to count per consumer despite global, and 4.3 does by default";
    pub(super) const IDEMPOTENT: &str = "RabbitMQ lets the removal of what is not there succeed";
    pub(super) const NO_DEFAULT_BINDINGS: &str =
        "RabbitMQ lets nobody change the default exchange's bindings";
    pub(super) const ANY_NAME: &str = "RabbitMQ allows any UTF-8 in a name";
    pub(super) const JUST_DISCONNECTS: &str = "RabbitMQ disconnects without giving a code";
}
