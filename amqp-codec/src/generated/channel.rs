// Written by leveret-codegen. Do not edit.
// From amqp0-9-1.stripped.extended.xml (BSD licence, see NOTICE), SHA-256
//   1eeea0eb7e4eacb9716b160fc1d09aff2a33021f6f64541cc9215b8fef0b32fa
// and extensions.xml, SHA-256
//   ac713a70cb67258da3af254b15fd4f8d1436a1bc4bbd870b5d6262a7768539a6

use crate::method::prelude::*;

/// `channel.open`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Open {
    /// Reserved: leave it at its default.
    pub reserved_1: ShortStr,
}

impl Arguments for Open {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "channel.open",
        class_id: 20,
        method_id: 10,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[11],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reserved_1 = input.field("reserved-1")?;
        Ok(Self { reserved_1 })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reserved-1", &self.reserved_1);
    }
}

/// `channel.open-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OpenOk {
    /// Reserved: leave it at its default.
    pub reserved_1: Bytes,
}

impl Arguments for OpenOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "channel.open-ok",
        class_id: 20,
        method_id: 11,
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

/// `channel.flow`, sent by either side.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    /// The `active` field.
    pub active: bool,
}

impl Arguments for Flow {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "channel.flow",
        class_id: 20,
        method_id: 20,
        has_content: false,
        sent_by_client: true,
        sent_by_server: true,
        replies: &[21],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let [active] = input.bits("active")?;
        Ok(Self { active })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.bits([("active", self.active)]);
    }
}

/// `channel.flow-ok`, sent by either side.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FlowOk {
    /// The `active` field.
    pub active: bool,
}

impl Arguments for FlowOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "channel.flow-ok",
        class_id: 20,
        method_id: 21,
        has_content: false,
        sent_by_client: true,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let [active] = input.bits("active")?;
        Ok(Self { active })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.bits([("active", self.active)]);
    }
}

/// `channel.close`, sent by either side.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Close {
    /// The `reply-code` field.
    pub reply_code: ReplyCode,
    /// The `reply-text` field.
    pub reply_text: ShortStr,
    /// The `class-id` field.
    pub class_id: u16,
    /// The `method-id` field.
    pub method_id: u16,
}

impl Arguments for Close {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "channel.close",
        class_id: 20,
        method_id: 40,
        has_content: false,
        sent_by_client: true,
        sent_by_server: true,
        replies: &[41],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reply_code = input.field("reply-code")?;
        let reply_text = input.field("reply-text")?;
        let class_id = input.field("class-id")?;
        let method_id = input.field("method-id")?;
        Ok(Self {
            reply_code,
            reply_text,
            class_id,
            method_id,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reply-code", &self.reply_code);
        visitor.field("reply-text", &self.reply_text);
        visitor.field("class-id", &self.class_id);
        visitor.field("method-id", &self.method_id);
    }
}

/// `channel.close-ok`, sent by either side.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CloseOk;

impl Arguments for CloseOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "channel.close-ok",
        class_id: 20,
        method_id: 41,
        has_content: false,
        sent_by_client: true,
        sent_by_server: true,
        replies: &[],
    };
}
