// Written by leveret-codegen. Do not edit.
// From amqp0-9-1.stripped.extended.xml (BSD licence, see NOTICE), SHA-256
//   1eeea0eb7e4eacb9716b160fc1d09aff2a33021f6f64541cc9215b8fef0b32fa
// and extensions.xml, SHA-256
//   ac713a70cb67258da3af254b15fd4f8d1436a1bc4bbd870b5d6262a7768539a6

use crate::method::prelude::*;

/// `basic.qos`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Qos {
    /// The `prefetch-size` field.
    pub prefetch_size: u32,
    /// The `prefetch-count` field.
    pub prefetch_count: u16,
    /// The `global` field.
    pub global: bool,
}

impl Arguments for Qos {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.qos",
        class_id: 60,
        method_id: 10,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[11],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let prefetch_size = input.field("prefetch-size")?;
        let prefetch_count = input.field("prefetch-count")?;
        let [global] = input.bits("global")?;
        Ok(Self {
            prefetch_size,
            prefetch_count,
            global,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("prefetch-size", &self.prefetch_size);
        visitor.field("prefetch-count", &self.prefetch_count);
        visitor.bits([("global", self.global)]);
    }
}

/// `basic.qos-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QosOk;

impl Arguments for QosOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.qos-ok",
        class_id: 60,
        method_id: 11,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}

/// `basic.consume`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consume {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `queue` field.
    pub queue: ShortStr,
    /// The `consumer-tag` field.
    pub consumer_tag: ShortStr,
    /// The `no-local` field.
    pub no_local: bool,
    /// The `no-ack` field.
    pub no_ack: bool,
    /// The `exclusive` field.
    pub exclusive: bool,
    /// The `no-wait` field.
    pub no_wait: bool,
    /// The `arguments` field.
    pub arguments: FieldTable,
}

impl Arguments for Consume {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.consume",
        class_id: 60,
        method_id: 20,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[21],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let queue = input.field("queue")?;
        let consumer_tag = input.field("consumer-tag")?;
        let [no_local, no_ack, exclusive, no_wait] = input.bits("no-local")?;
        let arguments = input.field("arguments")?;
        Ok(Self {
            reserved_1,
            queue,
            consumer_tag,
            no_local,
            no_ack,
            exclusive,
            no_wait,
            arguments,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("queue", &self.queue);
        visitor.field("consumer-tag", &self.consumer_tag);
        visitor
            .bits([
                ("no-local", self.no_local),
                ("no-ack", self.no_ack),
                ("exclusive", self.exclusive),
                ("no-wait", self.no_wait),
            ]);
        visitor.field("arguments", &self.arguments);
    }
}

/// `basic.consume-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConsumeOk {
    /// The `consumer-tag` field.
    pub consumer_tag: ShortStr,
}

impl Arguments for ConsumeOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.consume-ok",
        class_id: 60,
        method_id: 21,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let consumer_tag = input.field("consumer-tag")?;
        Ok(Self { consumer_tag })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("consumer-tag", &self.consumer_tag);
    }
}

/// `basic.cancel`, sent by either side.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cancel {
    /// The `consumer-tag` field.
    pub consumer_tag: ShortStr,
    /// The `no-wait` field.
    pub no_wait: bool,
}

impl Arguments for Cancel {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.cancel",
        class_id: 60,
        method_id: 30,
        has_content: false,
        sent_by_client: true,
        sent_by_server: true,
        replies: &[31],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let consumer_tag = input.field("consumer-tag")?;
        let [no_wait] = input.bits("no-wait")?;
        Ok(Self { consumer_tag, no_wait })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("consumer-tag", &self.consumer_tag);
        visitor.bits([("no-wait", self.no_wait)]);
    }
}

/// `basic.cancel-ok`, sent by either side.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CancelOk {
    /// The `consumer-tag` field.
    pub consumer_tag: ShortStr,
}

impl Arguments for CancelOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.cancel-ok",
        class_id: 60,
        method_id: 31,
        has_content: false,
        sent_by_client: true,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let consumer_tag = input.field("consumer-tag")?;
        Ok(Self { consumer_tag })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("consumer-tag", &self.consumer_tag);
    }
}

/// `basic.publish`, sent by the client. A message follows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Publish {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `exchange` field.
    pub exchange: ShortStr,
    /// The `routing-key` field.
    pub routing_key: ShortStr,
    /// The `mandatory` field.
    pub mandatory: bool,
    /// The `immediate` field.
    pub immediate: bool,
}

impl Arguments for Publish {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.publish",
        class_id: 60,
        method_id: 40,
        has_content: true,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let exchange = input.field("exchange")?;
        let routing_key = input.field("routing-key")?;
        let [mandatory, immediate] = input.bits("mandatory")?;
        Ok(Self {
            reserved_1,
            exchange,
            routing_key,
            mandatory,
            immediate,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("exchange", &self.exchange);
        visitor.field("routing-key", &self.routing_key);
        visitor.bits([("mandatory", self.mandatory), ("immediate", self.immediate)]);
    }
}

/// `basic.return`, sent by the server. A message follows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Return {
    /// The `reply-code` field.
    pub reply_code: ReplyCode,
    /// The `reply-text` field.
    pub reply_text: ShortStr,
    /// The `exchange` field.
    pub exchange: ShortStr,
    /// The `routing-key` field.
    pub routing_key: ShortStr,
}

impl Arguments for Return {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.return",
        class_id: 60,
        method_id: 50,
        has_content: true,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reply_code = input.field("reply-code")?;
        let reply_text = input.field("reply-text")?;
        let exchange = input.field("exchange")?;
        let routing_key = input.field("routing-key")?;
        Ok(Self {
            reply_code,
            reply_text,
            exchange,
            routing_key,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reply-code", &self.reply_code);
        visitor.field("reply-text", &self.reply_text);
        visitor.field("exchange", &self.exchange);
        visitor.field("routing-key", &self.routing_key);
    }
}

/// `basic.deliver`, sent by the server. A message follows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deliver {
    /// The `consumer-tag` field.
    pub consumer_tag: ShortStr,
    /// The `delivery-tag` field.
    pub delivery_tag: u64,
    /// The `redelivered` field.
    pub redelivered: bool,
    /// The `exchange` field.
    pub exchange: ShortStr,
    /// The `routing-key` field.
    pub routing_key: ShortStr,
}

impl Arguments for Deliver {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.deliver",
        class_id: 60,
        method_id: 60,
        has_content: true,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let consumer_tag = input.field("consumer-tag")?;
        let delivery_tag = input.field("delivery-tag")?;
        let [redelivered] = input.bits("redelivered")?;
        let exchange = input.field("exchange")?;
        let routing_key = input.field("routing-key")?;
        Ok(Self {
            consumer_tag,
            delivery_tag,
            redelivered,
            exchange,
            routing_key,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("consumer-tag", &self.consumer_tag);
        visitor.field("delivery-tag", &self.delivery_tag);
        visitor.bits([("redelivered", self.redelivered)]);
        visitor.field("exchange", &self.exchange);
        visitor.field("routing-key", &self.routing_key);
    }
}

/// `basic.get`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Get {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `queue` field.
    pub queue: ShortStr,
    /// The `no-ack` field.
    pub no_ack: bool,
}

impl Arguments for Get {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.get",
        class_id: 60,
        method_id: 70,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[71, 72],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let queue = input.field("queue")?;
        let [no_ack] = input.bits("no-ack")?;
        Ok(Self { reserved_1, queue, no_ack })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("queue", &self.queue);
        visitor.bits([("no-ack", self.no_ack)]);
    }
}

/// `basic.get-ok`, sent by the server. A message follows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GetOk {
    /// The `delivery-tag` field.
    pub delivery_tag: u64,
    /// The `redelivered` field.
    pub redelivered: bool,
    /// The `exchange` field.
    pub exchange: ShortStr,
    /// The `routing-key` field.
    pub routing_key: ShortStr,
    /// The `message-count` field.
    pub message_count: u32,
}

impl Arguments for GetOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.get-ok",
        class_id: 60,
        method_id: 71,
        has_content: true,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let delivery_tag = input.field("delivery-tag")?;
        let [redelivered] = input.bits("redelivered")?;
        let exchange = input.field("exchange")?;
        let routing_key = input.field("routing-key")?;
        let message_count = input.field("message-count")?;
        Ok(Self {
            delivery_tag,
            redelivered,
            exchange,
            routing_key,
            message_count,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("delivery-tag", &self.delivery_tag);
        visitor.bits([("redelivered", self.redelivered)]);
        visitor.field("exchange", &self.exchange);
        visitor.field("routing-key", &self.routing_key);
        visitor.field("message-count", &self.message_count);
    }
}

/// `basic.get-empty`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GetEmpty {
    /// Reserved: leave it at its default.
    pub reserved_1: ShortStr,
}

impl Arguments for GetEmpty {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.get-empty",
        class_id: 60,
        method_id: 72,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        Ok(Self { reserved_1 })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
    }
}

/// `basic.ack`, sent by either side.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ack {
    /// The `delivery-tag` field.
    pub delivery_tag: u64,
    /// The `multiple` field.
    pub multiple: bool,
}

impl Arguments for Ack {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.ack",
        class_id: 60,
        method_id: 80,
        has_content: false,
        sent_by_client: true,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let delivery_tag = input.field("delivery-tag")?;
        let [multiple] = input.bits("multiple")?;
        Ok(Self { delivery_tag, multiple })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("delivery-tag", &self.delivery_tag);
        visitor.bits([("multiple", self.multiple)]);
    }
}

/// `basic.reject`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reject {
    /// The `delivery-tag` field.
    pub delivery_tag: u64,
    /// The `requeue` field.
    pub requeue: bool,
}

impl Arguments for Reject {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.reject",
        class_id: 60,
        method_id: 90,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let delivery_tag = input.field("delivery-tag")?;
        let [requeue] = input.bits("requeue")?;
        Ok(Self { delivery_tag, requeue })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("delivery-tag", &self.delivery_tag);
        visitor.bits([("requeue", self.requeue)]);
    }
}

/// `basic.recover-async`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecoverAsync {
    /// The `requeue` field.
    pub requeue: bool,
}

impl Arguments for RecoverAsync {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.recover-async",
        class_id: 60,
        method_id: 100,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let [requeue] = input.bits("requeue")?;
        Ok(Self { requeue })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.bits([("requeue", self.requeue)]);
    }
}

/// `basic.recover`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recover {
    /// The `requeue` field.
    pub requeue: bool,
}

impl Arguments for Recover {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.recover",
        class_id: 60,
        method_id: 110,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[111],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let [requeue] = input.bits("requeue")?;
        Ok(Self { requeue })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.bits([("requeue", self.requeue)]);
    }
}

/// `basic.recover-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecoverOk;

impl Arguments for RecoverOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.recover-ok",
        class_id: 60,
        method_id: 111,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}

/// `basic.nack`, sent by either side.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nack {
    /// The `delivery-tag` field.
    pub delivery_tag: u64,
    /// The `multiple` field.
    pub multiple: bool,
    /// The `requeue` field.
    pub requeue: bool,
}

impl Arguments for Nack {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "basic.nack",
        class_id: 60,
        method_id: 120,
        has_content: false,
        sent_by_client: true,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let delivery_tag = input.field("delivery-tag")?;
        let [multiple, requeue] = input.bits("multiple")?;
        Ok(Self {
            delivery_tag,
            multiple,
            requeue,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("delivery-tag", &self.delivery_tag);
        visitor.bits([("multiple", self.multiple), ("requeue", self.requeue)]);
    }
}
