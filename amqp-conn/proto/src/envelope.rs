use bytes::Bytes;
use leveret_codec::limits::READ_BLOCK_BYTES;
use leveret_codec::{Message, Properties, Route};

/// A received message, and how it came.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub(crate) route: Route,
    pub(crate) message: Message,
    pub(crate) redelivered: bool,
}

impl Envelope {
    /// A first delivery of this message, for the test of a handler.
    ///
    /// ```
    /// # use leveret_proto::{Envelope, Message, Route};
    /// let again = Envelope::new(Route::queue("orders")?, Message::new("{}")).with_redelivered(true);
    /// assert!(again.redelivered());
    /// # Ok::<(), leveret_proto::Error>(())
    /// ```
    pub fn new(route: Route, message: Message) -> Self {
        Self { route, message, redelivered: false }
    }

    /// Sets what [`redelivered`](Self::redelivered) says.
    #[must_use]
    pub fn with_redelivered(self, redelivered: bool) -> Self {
        Self { redelivered, ..self }
    }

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

    /// Lets go of the read block, unless the body is too large for that to save much.
    pub(crate) fn detach(&mut self) {
        self.route = Route::from_fields(&self.route.exchange(), &self.route.routing_key());
        self.message = match self.body().len() {
            ..READ_BLOCK_BYTES => self.message.detached(),
            _ => Message::from_parts(self.properties().detached(), self.body().clone()),
        };
    }
}
