// Written by leveret-codegen. Do not edit.
// From amqp0-9-1.stripped.extended.xml (BSD licence, see NOTICE), SHA-256
//   1eeea0eb7e4eacb9716b160fc1d09aff2a33021f6f64541cc9215b8fef0b32fa
// and extensions.xml, SHA-256
//   ac713a70cb67258da3af254b15fd4f8d1436a1bc4bbd870b5d6262a7768539a6

use crate::method::prelude::*;

/// `queue.declare`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declare {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `queue` field.
    pub queue: ShortStr,
    /// The `passive` field.
    pub passive: bool,
    /// The `durable` field.
    pub durable: bool,
    /// The `exclusive` field.
    pub exclusive: bool,
    /// The `auto-delete` field.
    pub auto_delete: bool,
    /// The `no-wait` field.
    pub no_wait: bool,
    /// The `arguments` field.
    pub arguments: FieldTable,
}

impl Arguments for Declare {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "queue.declare",
        class_id: 50,
        method_id: 10,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[11],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let queue = input.field("queue")?;
        let [passive, durable, exclusive, auto_delete, no_wait] = input.bits("passive")?;
        let arguments = input.field("arguments")?;
        Ok(Self {
            reserved_1,
            queue,
            passive,
            durable,
            exclusive,
            auto_delete,
            no_wait,
            arguments,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("queue", &self.queue);
        visitor
            .bits([
                ("passive", self.passive),
                ("durable", self.durable),
                ("exclusive", self.exclusive),
                ("auto-delete", self.auto_delete),
                ("no-wait", self.no_wait),
            ]);
        visitor.field("arguments", &self.arguments);
    }
}

/// `queue.declare-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeclareOk {
    /// The `queue` field.
    pub queue: ShortStr,
    /// The `message-count` field.
    pub message_count: u32,
    /// The `consumer-count` field.
    pub consumer_count: u32,
}

impl Arguments for DeclareOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "queue.declare-ok",
        class_id: 50,
        method_id: 11,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let queue = input.field("queue")?;
        let message_count = input.field("message-count")?;
        let consumer_count = input.field("consumer-count")?;
        Ok(Self {
            queue,
            message_count,
            consumer_count,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("queue", &self.queue);
        visitor.field("message-count", &self.message_count);
        visitor.field("consumer-count", &self.consumer_count);
    }
}

/// `queue.bind`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bind {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `queue` field.
    pub queue: ShortStr,
    /// The `exchange` field.
    pub exchange: ShortStr,
    /// The `routing-key` field.
    pub routing_key: ShortStr,
    /// The `no-wait` field.
    pub no_wait: bool,
    /// The `arguments` field.
    pub arguments: FieldTable,
}

impl Arguments for Bind {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "queue.bind",
        class_id: 50,
        method_id: 20,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[21],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let queue = input.field("queue")?;
        let exchange = input.field("exchange")?;
        let routing_key = input.field("routing-key")?;
        let [no_wait] = input.bits("no-wait")?;
        let arguments = input.field("arguments")?;
        Ok(Self {
            reserved_1,
            queue,
            exchange,
            routing_key,
            no_wait,
            arguments,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("queue", &self.queue);
        visitor.field("exchange", &self.exchange);
        visitor.field("routing-key", &self.routing_key);
        visitor.bits([("no-wait", self.no_wait)]);
        visitor.field("arguments", &self.arguments);
    }
}

/// `queue.bind-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BindOk;

impl Arguments for BindOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "queue.bind-ok",
        class_id: 50,
        method_id: 21,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}

/// `queue.unbind`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unbind {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `queue` field.
    pub queue: ShortStr,
    /// The `exchange` field.
    pub exchange: ShortStr,
    /// The `routing-key` field.
    pub routing_key: ShortStr,
    /// The `arguments` field.
    pub arguments: FieldTable,
}

impl Arguments for Unbind {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "queue.unbind",
        class_id: 50,
        method_id: 50,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[51],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let queue = input.field("queue")?;
        let exchange = input.field("exchange")?;
        let routing_key = input.field("routing-key")?;
        let arguments = input.field("arguments")?;
        Ok(Self {
            reserved_1,
            queue,
            exchange,
            routing_key,
            arguments,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("queue", &self.queue);
        visitor.field("exchange", &self.exchange);
        visitor.field("routing-key", &self.routing_key);
        visitor.field("arguments", &self.arguments);
    }
}

/// `queue.unbind-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnbindOk;

impl Arguments for UnbindOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "queue.unbind-ok",
        class_id: 50,
        method_id: 51,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}

/// `queue.purge`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Purge {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `queue` field.
    pub queue: ShortStr,
    /// The `no-wait` field.
    pub no_wait: bool,
}

impl Arguments for Purge {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "queue.purge",
        class_id: 50,
        method_id: 30,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[31],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let queue = input.field("queue")?;
        let [no_wait] = input.bits("no-wait")?;
        Ok(Self { reserved_1, queue, no_wait })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("queue", &self.queue);
        visitor.bits([("no-wait", self.no_wait)]);
    }
}

/// `queue.purge-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PurgeOk {
    /// The `message-count` field.
    pub message_count: u32,
}

impl Arguments for PurgeOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "queue.purge-ok",
        class_id: 50,
        method_id: 31,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let message_count = input.field("message-count")?;
        Ok(Self { message_count })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("message-count", &self.message_count);
    }
}

/// `queue.delete`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delete {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `queue` field.
    pub queue: ShortStr,
    /// The `if-unused` field.
    pub if_unused: bool,
    /// The `if-empty` field.
    pub if_empty: bool,
    /// The `no-wait` field.
    pub no_wait: bool,
}

impl Arguments for Delete {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "queue.delete",
        class_id: 50,
        method_id: 40,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[41],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let queue = input.field("queue")?;
        let [if_unused, if_empty, no_wait] = input.bits("if-unused")?;
        Ok(Self {
            reserved_1,
            queue,
            if_unused,
            if_empty,
            no_wait,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("queue", &self.queue);
        visitor
            .bits([
                ("if-unused", self.if_unused),
                ("if-empty", self.if_empty),
                ("no-wait", self.no_wait),
            ]);
    }
}

/// `queue.delete-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeleteOk {
    /// The `message-count` field.
    pub message_count: u32,
}

impl Arguments for DeleteOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "queue.delete-ok",
        class_id: 50,
        method_id: 41,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let message_count = input.field("message-count")?;
        Ok(Self { message_count })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("message-count", &self.message_count);
    }
}
