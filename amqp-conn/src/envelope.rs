use bytes::Bytes;
use leveret_codec::{Message, Properties, Route};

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
