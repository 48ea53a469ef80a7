//! What is printed of a frame.

use std::io::{self, Write};

use leveret_codec::{Argument, DecodeError, Frame};

use super::json::{self, Json};

/// A method's fields or a message's properties, by name.
pub(super) type Fields = Vec<(&'static str, Argument)>;

/// A frame with all of its fields parsed, so that a line is printed whole or not at all.
#[derive(Debug, PartialEq)]
pub(super) struct Line {
    pub(super) channel: u16,
    pub(super) content: Content,
}

#[derive(Debug, PartialEq)]
pub(super) enum Content {
    ProtocolHeader { version: [u8; 3] },
    Method { name: &'static str, fields: Fields },
    Header { body_size: u64, properties: Fields },
    Body { size: usize },
    Heartbeat,
}

impl Line {
    /// Fails only for a message whose headers are malformed.
    pub(super) fn new(frame: &Frame) -> Result<Self, DecodeError> {
        let content = match frame {
            &Frame::ProtocolHeader([.., major, minor, revision]) => {
                Content::ProtocolHeader { version: [major, minor, revision] }
            }
            Frame::Method { method, .. } => {
                Content::Method { name: method.spec().name(), fields: method.arguments() }
            }
            Frame::Header { body_size, properties, .. } => {
                let properties = properties.iter().map(|(name, value)| Ok((name, value?)));
                let properties = properties.collect::<Result<_, DecodeError>>()?;
                Content::Header { body_size: *body_size, properties }
            }
            Frame::Body { chunk, .. } => Content::Body { size: chunk.len() },
            Frame::Heartbeat => Content::Heartbeat,
        };
        Ok(Self { channel: frame.channel(), content })
    }

    pub(super) fn frame_type(&self) -> &'static str {
        match self.content {
            Content::ProtocolHeader { .. } => "protocol-header",
            Content::Method { .. } => "method",
            Content::Header { .. } => "header",
            Content::Body { .. } => "body",
            Content::Heartbeat => "heartbeat",
        }
    }

    pub(super) fn holds_credentials(&self) -> bool {
        self.fields().iter().any(|(_, value)| match value {
            Argument::Secret(secret) => !secret.expose().is_empty(),
            _ => false,
        })
    }

    pub(super) fn write_text(&self, output: &mut impl Write) -> io::Result<()> {
        let (channel, kind) = (self.channel, self.frame_type());
        match self.content {
            Content::ProtocolHeader { version: [major, minor, revision] } => {
                write!(output, "{channel} {kind} version=[{major},{minor},{revision}]")
            }
            Content::Method { name, .. } => write!(output, "{channel} {name}"),
            Content::Header { body_size, .. } => {
                write!(output, "{channel} {kind} body-size={body_size}")
            }
            Content::Body { size } => write!(output, "{channel} {kind} size={size}"),
            Content::Heartbeat => write!(output, "{channel} {kind}"),
        }?;
        for (name, value) in self.fields() {
            write!(output, " {name}=")?;
            match value {
                Argument::Secret(_) => write!(output, "<hidden>")?,
                _ => json::write(output, &Json(value))?,
            }
        }
        Ok(())
    }

    fn fields(&self) -> &[(&'static str, Argument)] {
        match &self.content {
            Content::Method { fields, .. } | Content::Header { properties: fields, .. } => fields,
            _ => &[],
        }
    }
}
