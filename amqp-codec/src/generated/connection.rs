// Written by leveret-codegen. Do not edit.
// From amqp0-9-1.stripped.extended.xml (BSD licence, see NOTICE), SHA-256
//   1eeea0eb7e4eacb9716b160fc1d09aff2a33021f6f64541cc9215b8fef0b32fa
// and extensions.xml, SHA-256
//   ac713a70cb67258da3af254b15fd4f8d1436a1bc4bbd870b5d6262a7768539a6

use crate::method::prelude::*;

/// `connection.start`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Start {
    /// The `version-major` field.
    pub version_major: u8,
    /// The `version-minor` field.
    pub version_minor: u8,
    /// The `server-properties` field.
    pub server_properties: FieldTable,
    /// The `mechanisms` field.
    pub mechanisms: Bytes,
    /// The `locales` field.
    pub locales: Bytes,
}

impl Arguments for Start {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.start",
        class_id: 10,
        method_id: 10,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[11],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let version_major = input.field("version-major")?;
        let version_minor = input.field("version-minor")?;
        let server_properties = input.field("server-properties")?;
        let mechanisms = input.field("mechanisms")?;
        let locales = input.field("locales")?;
        Ok(Self {
            version_major,
            version_minor,
            server_properties,
            mechanisms,
            locales,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("version-major", &self.version_major);
        visitor.field("version-minor", &self.version_minor);
        visitor.field("server-properties", &self.server_properties);
        visitor.field("mechanisms", &self.mechanisms);
        visitor.field("locales", &self.locales);
    }
}

/// `connection.start-ok`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StartOk {
    /// The `client-properties` field.
    pub client_properties: FieldTable,
    /// The `mechanism` field.
    pub mechanism: ShortStr,
    /// The `response` field.
    pub response: Secret,
    /// The `locale` field.
    pub locale: ShortStr,
}

impl Arguments for StartOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.start-ok",
        class_id: 10,
        method_id: 11,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let client_properties = input.field("client-properties")?;
        let mechanism = input.field("mechanism")?;
        let response = input.field("response")?;
        let locale = input.field("locale")?;
        Ok(Self {
            client_properties,
            mechanism,
            response,
            locale,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("client-properties", &self.client_properties);
        visitor.field("mechanism", &self.mechanism);
        visitor.field("response", &self.response);
        visitor.field("locale", &self.locale);
    }
}

/// `connection.secure`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Secure {
    /// The `challenge` field.
    pub challenge: Bytes,
}

impl Arguments for Secure {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.secure",
        class_id: 10,
        method_id: 20,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[21],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let challenge = input.field("challenge")?;
        Ok(Self { challenge })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("challenge", &self.challenge);
    }
}

/// `connection.secure-ok`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SecureOk {
    /// The `response` field.
    pub response: Secret,
}

impl Arguments for SecureOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.secure-ok",
        class_id: 10,
        method_id: 21,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let response = input.field("response")?;
        Ok(Self { response })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("response", &self.response);
    }
}

/// `connection.tune`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tune {
    /// The `channel-max` field.
    pub channel_max: u16,
    /// The `frame-max` field.
    pub frame_max: u32,
    /// The `heartbeat` field.
    pub heartbeat: u16,
}

impl Arguments for Tune {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.tune",
        class_id: 10,
        method_id: 30,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[31],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let channel_max = input.field("channel-max")?;
        let frame_max = input.field("frame-max")?;
        let heartbeat = input.field("heartbeat")?;
        Ok(Self {
            channel_max,
            frame_max,
            heartbeat,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("channel-max", &self.channel_max);
        visitor.field("frame-max", &self.frame_max);
        visitor.field("heartbeat", &self.heartbeat);
    }
}

/// `connection.tune-ok`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TuneOk {
    /// The `channel-max` field.
    pub channel_max: u16,
    /// The `frame-max` field.
    pub frame_max: u32,
    /// The `heartbeat` field.
    pub heartbeat: u16,
}

impl Arguments for TuneOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.tune-ok",
        class_id: 10,
        method_id: 31,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let channel_max = input.field("channel-max")?;
        let frame_max = input.field("frame-max")?;
        let heartbeat = input.field("heartbeat")?;
        Ok(Self {
            channel_max,
            frame_max,
            heartbeat,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("channel-max", &self.channel_max);
        visitor.field("frame-max", &self.frame_max);
        visitor.field("heartbeat", &self.heartbeat);
    }
}

/// `connection.open`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Open {
    /// The `virtual-host` field.
    pub virtual_host: ShortStr,
    /// Reserved: leave it at its default.
    pub reserved_1: ShortStr,
    /// Reserved: leave it at its default.
    pub reserved_2: bool,
}

impl Arguments for Open {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.open",
        class_id: 10,
        method_id: 40,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[41],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let virtual_host = input.field("virtual-host")?;
        let reserved_1 = input.field("reserved-1")?;
        let [reserved_2] = input.bits("reserved-2")?;
        Ok(Self {
            virtual_host,
            reserved_1,
            reserved_2,
        })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("virtual-host", &self.virtual_host);
        visitor.field("reserved-1", &self.reserved_1);
        visitor.bits([("reserved-2", self.reserved_2)]);
    }
}

/// `connection.open-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OpenOk {
    /// Reserved: leave it at its default.
    pub reserved_1: ShortStr,
}

impl Arguments for OpenOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.open-ok",
        class_id: 10,
        method_id: 41,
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

/// `connection.close`, sent by either side.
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
        name: "connection.close",
        class_id: 10,
        method_id: 50,
        has_content: false,
        sent_by_client: true,
        sent_by_server: true,
        replies: &[51],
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

/// `connection.close-ok`, sent by either side.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CloseOk;

impl Arguments for CloseOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.close-ok",
        class_id: 10,
        method_id: 51,
        has_content: false,
        sent_by_client: true,
        sent_by_server: true,
        replies: &[],
    };
}

/// `connection.blocked`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blocked {
    /// The `reason` field.
    pub reason: ShortStr,
}

impl Arguments for Blocked {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.blocked",
        class_id: 10,
        method_id: 60,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let reason = input.field("reason")?;
        Ok(Self { reason })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("reason", &self.reason);
    }
}

/// `connection.unblocked`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unblocked;

impl Arguments for Unblocked {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.unblocked",
        class_id: 10,
        method_id: 61,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}

/// `connection.update-secret`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UpdateSecret {
    /// The `new-secret` field.
    pub new_secret: Secret,
    /// The `reason` field.
    pub reason: ShortStr,
}

impl Arguments for UpdateSecret {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.update-secret",
        class_id: 10,
        method_id: 70,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[71],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let new_secret = input.field("new-secret")?;
        let reason = input.field("reason")?;
        Ok(Self { new_secret, reason })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.field("new-secret", &self.new_secret);
        visitor.field("reason", &self.reason);
    }
}

/// `connection.update-secret-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UpdateSecretOk;

impl Arguments for UpdateSecretOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "connection.update-secret-ok",
        class_id: 10,
        method_id: 71,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}
