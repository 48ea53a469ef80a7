use std::fmt;

use bytes::Bytes;
use leveret_codec::{Message, Properties, ShortStr};

use crate::Result;

/// Where a message is published: an exchange and a routing key. Cloning is cheap.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    pub(crate) exchange: ShortStr,
    pub(crate) routing_key: ShortStr,
}

impl Route {
    /// Through `exchange` with `routing_key`. Each may take up to 255 bytes.
    pub fn new(exchange: impl AsRef<[u8]>, routing_key: impl AsRef<[u8]>) -> Result<Self> {
        Ok(Self {
            exchange: ShortStr::new("the exchange name", exchange)?,
            routing_key: ShortStr::new("the routing key", routing_key)?,
        })
    }

    /// Straight to a queue, through the default exchange.
    pub fn queue(name: impl AsRef<[u8]>) -> Result<Self> {
        Self::new("", name)
    }

    /// The exchange; the default one has an empty name.
    pub fn exchange(&self) -> &ShortStr {
        &self.exchange
    }

    /// The routing key.
    pub fn routing_key(&self) -> &ShortStr {
        &self.routing_key
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { exchange, routing_key } = self;
        if exchange.is_empty() {
            return write!(f, "queue \"{routing_key}\"");
        }
        write!(f, "exchange \"{exchange}\" with routing key \"{routing_key}\"")
    }
}

/// A received message, and how it came.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub(crate) route: Route,
    pub(crate) message: Message,
    pub(crate) redelivered: bool,
}

impl Envelope {
    /// The message's body: a slice of the read buffer, unless it spanned frames.
    pub fn body(&self) -> &Bytes {
        self.message.body()
    }

    /// The message's properties.
    pub fn properties(&self) -> &Properties {
        self.message.properties()
    }

    /// The body and the properties together.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Where the message was published.
    pub fn route(&self) -> &Route {
        &self.route
    }

    /// Whether the broker may have delivered it before. That does not mean that it was handled.
    pub fn redelivered(&self) -> bool {
        self.redelivered
    }

    /// Takes the route and the message.
    pub fn into_parts(self) -> (Route, Message) {
        (self.route, self.message)
    }
}
