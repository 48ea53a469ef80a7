//! Mandatory messages that a broker returns although it delivers them.

use std::fmt;

use leveret_codec::{Message, Route};

/// Why a message that was returned may have been delivered all the same. Publish such messages
/// without the `mandatory` flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FalseReturn {
    /// It is for a direct reply-to address. RabbitMQ 3 returns all of those.
    DirectReply,
    /// It has an `x-delay` header. A delayed-message exchange returns it, and routes it later.
    Delayed,
}

impl FalseReturn {
    /// The reason to doubt a return of this message, if there is one.
    pub fn of(route: &Route, message: &Message) -> Option<Self> {
        if route.exchange().is_empty() {
            let is_reply = route.routing_key().as_bytes().starts_with(b"amq.rabbitmq.reply-to.");
            return is_reply.then_some(Self::DirectReply);
        }
        // The exchange negates the header once the delay is over, and takes a number as text too.
        let delay = message.properties().headers().ok()??.get("x-delay")?;
        delay.as_i64().is_none_or(|millis| millis > 0).then_some(Self::Delayed)
    }
}

impl fmt::Display for FalseReturn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DirectReply => "RabbitMQ 3 returns a direct reply even when it delivers it",
            Self::Delayed => "a delayed-message exchange returns what it will deliver later",
        })
    }
}
