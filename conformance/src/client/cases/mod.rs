//! The client suite's cases, a topic to a file.

mod closing;
mod confirms;
mod framing;
mod handshake;
mod headers;
mod heartbeats;
mod notices;

use super::tester::ClientTester;
use crate::case::Topic;

pub(crate) const TOPICS: &[Topic<ClientTester>] = &[
    Topic { name: "handshake", cases: handshake::CASES },
    Topic { name: "heartbeat", cases: heartbeats::CASES },
    Topic { name: "framing", cases: framing::CASES },
    Topic { name: "headers", cases: headers::CASES },
    Topic { name: "confirm", cases: confirms::CASES },
    Topic { name: "notice", cases: notices::CASES },
    Topic { name: "close", cases: closing::CASES },
];

/// The words that cases are written in.
mod prelude {
    pub(super) use leveret_codec::{
        FieldTable, FieldValue, Frame, Message, Method, Properties, ReplyCode, basic, channel,
        connection,
    };

    pub(super) use crate::broker::requests::{ack, nack};
    pub(super) use crate::case::*;
    pub(super) use crate::client::session::Session;
    pub(super) use crate::client::tester::{ClientTester, OFFER};
    pub(super) use crate::verify::*;
    pub(super) use crate::wire::{Event, entry, message, raw, short, table, with_headers};

    pub(super) type Cases = &'static [Case<ClientTester>];

    pub(super) fn connection_error(code: u16) -> connection::Close {
        let reply_code = ReplyCode(code);
        let reply_text = short(reply_code.name().unwrap_or_default());
        connection::Close { reply_code, reply_text, ..Default::default() }
    }

    pub(super) fn channel_error(code: u16) -> channel::Close {
        let connection::Close { reply_code, reply_text, .. } = connection_error(code);
        channel::Close { reply_code, reply_text, ..Default::default() }
    }
}
