// Written by leveret-codegen. Do not edit.
// From amqp0-9-1.stripped.extended.xml (BSD licence, see NOTICE), SHA-256
//   1eeea0eb7e4eacb9716b160fc1d09aff2a33021f6f64541cc9215b8fef0b32fa
// and extensions.xml, SHA-256
//   ac713a70cb67258da3af254b15fd4f8d1436a1bc4bbd870b5d6262a7768539a6

use crate::method::prelude::*;

/// `exchange.declare`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declare {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `exchange` field.
    pub exchange: ShortStr,
    /// The `type` field.
    pub kind: ShortStr,
    /// The `passive` field.
    pub passive: bool,
    /// The `durable` field.
    pub durable: bool,
    /// The `auto-delete` field.
    pub auto_delete: bool,
    /// The `internal` field.
    pub internal: bool,
    /// The `no-wait` field.
    pub no_wait: bool,
    /// The `arguments` field.
    pub arguments: FieldTable,
}

impl Arguments for Declare {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "exchange.declare",
        class_id: 40,
        method_id: 10,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[11],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let exchange = input.field("exchange")?;
        let kind = input.field("type")?;
        let [passive, durable, auto_delete, internal, no_wait] = input.bits("passive")?;
        let arguments = input.field("arguments")?;
        Ok(Self {
            reserved_1,
            exchange,
            kind,
            passive,
            durable,
            auto_delete,
            internal,
            no_wait,
            arguments,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("exchange", &self.exchange);
        visitor.field("type", &self.kind);
        visitor
            .bits([
                ("passive", self.passive),
                ("durable", self.durable),
                ("auto-delete", self.auto_delete),
                ("internal", self.internal),
                ("no-wait", self.no_wait),
            ]);
        visitor.field("arguments", &self.arguments);
    }
}

/// `exchange.declare-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeclareOk;

impl Arguments for DeclareOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "exchange.declare-ok",
        class_id: 40,
        method_id: 11,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}

/// `exchange.delete`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delete {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `exchange` field.
    pub exchange: ShortStr,
    /// The `if-unused` field.
    pub if_unused: bool,
    /// The `no-wait` field.
    pub no_wait: bool,
}

impl Arguments for Delete {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "exchange.delete",
        class_id: 40,
        method_id: 20,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[21],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let exchange = input.field("exchange")?;
        let [if_unused, no_wait] = input.bits("if-unused")?;
        Ok(Self {
            reserved_1,
            exchange,
            if_unused,
            no_wait,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("exchange", &self.exchange);
        visitor.bits([("if-unused", self.if_unused), ("no-wait", self.no_wait)]);
    }
}

/// `exchange.delete-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeleteOk;

impl Arguments for DeleteOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "exchange.delete-ok",
        class_id: 40,
        method_id: 21,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}

/// `exchange.bind`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bind {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `destination` field.
    pub destination: ShortStr,
    /// The `source` field.
    pub source: ShortStr,
    /// The `routing-key` field.
    pub routing_key: ShortStr,
    /// The `no-wait` field.
    pub no_wait: bool,
    /// The `arguments` field.
    pub arguments: FieldTable,
}

impl Arguments for Bind {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "exchange.bind",
        class_id: 40,
        method_id: 30,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[31],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let destination = input.field("destination")?;
        let source = input.field("source")?;
        let routing_key = input.field("routing-key")?;
        let [no_wait] = input.bits("no-wait")?;
        let arguments = input.field("arguments")?;
        Ok(Self {
            reserved_1,
            destination,
            source,
            routing_key,
            no_wait,
            arguments,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("destination", &self.destination);
        visitor.field("source", &self.source);
        visitor.field("routing-key", &self.routing_key);
        visitor.bits([("no-wait", self.no_wait)]);
        visitor.field("arguments", &self.arguments);
    }
}

/// `exchange.bind-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BindOk;

impl Arguments for BindOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "exchange.bind-ok",
        class_id: 40,
        method_id: 31,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}

/// `exchange.unbind`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unbind {
    /// Reserved: leave it at its default.
    pub reserved_1: u16,
    /// The `destination` field.
    pub destination: ShortStr,
    /// The `source` field.
    pub source: ShortStr,
    /// The `routing-key` field.
    pub routing_key: ShortStr,
    /// The `no-wait` field.
    pub no_wait: bool,
    /// The `arguments` field.
    pub arguments: FieldTable,
}

impl Arguments for Unbind {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "exchange.unbind",
        class_id: 40,
        method_id: 40,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[51],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        let destination = input.field("destination")?;
        let source = input.field("source")?;
        let routing_key = input.field("routing-key")?;
        let [no_wait] = input.bits("no-wait")?;
        let arguments = input.field("arguments")?;
        Ok(Self {
            reserved_1,
            destination,
            source,
            routing_key,
            no_wait,
            arguments,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
        visitor.field("destination", &self.destination);
        visitor.field("source", &self.source);
        visitor.field("routing-key", &self.routing_key);
        visitor.bits([("no-wait", self.no_wait)]);
        visitor.field("arguments", &self.arguments);
    }
}

/// `exchange.unbind-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnbindOk;

impl Arguments for UnbindOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "exchange.unbind-ok",
        class_id: 40,
        method_id: 51,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}
