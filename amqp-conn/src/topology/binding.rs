use leveret_codec::{FieldValue, Method, ShortStr, exchange, queue};

use super::{Arguments, Name, exchange_name, queue_name};
use crate::Result;

/// A path from an exchange to a queue or to another exchange.
///
/// ```
/// # use leveret_conn::{Binding, HeaderMatch};
/// let by_topic = Binding::new("amq.topic", "storms").routing_key("weather.*.storm");
/// let by_header = Binding::new("amq.headers", "reports")
///     .header_match(HeaderMatch::All)
///     .argument("format", "pdf");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Binding {
    source: Name,
    destination: Name,
    to_queue: bool,
    routing_key: Name,
    arguments: Arguments,
}

impl Binding {
    /// From `exchange` to `queue`, with an empty routing key.
    pub fn new(exchange: impl AsRef<[u8]>, queue: impl AsRef<[u8]>) -> Self {
        Self {
            source: Name::new(exchange),
            destination: Name::new(queue),
            to_queue: true,
            routing_key: Name::default(),
            arguments: Arguments::default(),
        }
    }

    /// From the exchange `source` to the exchange `destination`.
    pub fn between_exchanges(source: impl AsRef<[u8]>, destination: impl AsRef<[u8]>) -> Self {
        Self { to_queue: false, ..Self::new(source, destination) }
    }

    /// The key or pattern that a message's routing key must match.
    pub fn routing_key(self, routing_key: impl AsRef<[u8]>) -> Self {
        Self { routing_key: Name::new(routing_key), ..self }
    }

    /// How a headers exchange compares a message's headers with the [`argument`](Self::argument)s.
    pub fn header_match(self, header_match: HeaderMatch) -> Self {
        let name = match header_match {
            HeaderMatch::All => "all",
            HeaderMatch::Any => "any",
            HeaderMatch::AllWithX => "all-with-x",
            HeaderMatch::AnyWithX => "any-with-x",
        };
        self.argument("x-match", name)
    }

    /// Sets any argument. On a headers exchange, that is a header to match.
    pub fn argument(mut self, key: impl AsRef<[u8]>, value: impl Into<FieldValue>) -> Self {
        self.arguments.set(key, value);
        self
    }

    pub(crate) fn to_bind(&self) -> Result<Method> {
        let (source, arguments) = (exchange_name(&self.source)?, self.arguments.build()?);
        let routing_key = ShortStr::new("the routing key", &self.routing_key)?;
        Ok(if self.to_queue {
            let queue = queue_name(&self.destination)?;
            queue::Bind { queue, exchange: source, routing_key, arguments, ..Default::default() }
                .into()
        } else {
            let destination = exchange_name(&self.destination)?;
            exchange::Bind { destination, source, routing_key, arguments, ..Default::default() }
                .into()
        })
    }

    pub(crate) fn to_unbind(&self) -> Result<Method> {
        Ok(match self.to_bind()? {
            Method::QueueBind(queue::Bind { queue, exchange, routing_key, arguments, .. }) => {
                queue::Unbind { queue, exchange, routing_key, arguments, ..Default::default() }
                    .into()
            }
            Method::ExchangeBind(exchange::Bind {
                destination,
                source,
                routing_key,
                arguments,
                ..
            }) => exchange::Unbind {
                destination,
                source,
                routing_key,
                arguments,
                ..Default::default()
            }
            .into(),
            _ => unreachable!("a binding is made by one of two methods"),
        })
    }
}

/// The `x-match` of a binding on a headers exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HeaderMatch {
    /// Every argument must match, leaving out those that start with `x-`.
    All,
    /// One argument must match, leaving out those that start with `x-`.
    Any,
    /// Every argument must match.
    AllWithX,
    /// One argument must match.
    AnyWithX,
}
