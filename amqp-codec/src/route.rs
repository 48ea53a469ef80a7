use std::fmt;

use bytes::Bytes;

use crate::wire::write_short;
use crate::{EncodeError, ShortStr};

/// Where a message is published: an exchange and a routing key. Cloning is cheap.
///
/// That of a received message is a slice of a read buffer, and holds all of that buffer in memory.
/// To keep one for long, make it anew from its fields.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route {
    /// Two short strings, as they stand side by side in a publish or a delivery.
    pub(crate) encoded: Bytes,
}

impl Route {
    /// Through `exchange` with `routing_key`. Each may take up to 255 bytes.
    pub fn new(
        exchange: impl AsRef<[u8]>,
        routing_key: impl AsRef<[u8]>,
    ) -> Result<Self, EncodeError> {
        let (exchange, routing_key) = (exchange.as_ref(), routing_key.as_ref());
        EncodeError::check_length("the exchange name", exchange.len(), ShortStr::MAX_LEN)?;
        EncodeError::check_length("the routing key", routing_key.len(), ShortStr::MAX_LEN)?;
        Ok(Self::join(exchange, routing_key))
    }

    /// Straight to a queue, through the default exchange.
    pub fn queue(name: impl AsRef<[u8]>) -> Result<Self, EncodeError> {
        Self::new("", name)
    }

    /// From the fields of a method, such as a `basic.return`. It copies them, and cannot fail.
    pub fn from_fields(exchange: &ShortStr, routing_key: &ShortStr) -> Self {
        Self::join(exchange.as_bytes(), routing_key.as_bytes())
    }

    /// The exchange; the default one has an empty name.
    pub fn exchange(&self) -> ShortStr {
        ShortStr(self.encoded.slice(1..self.exchange_end()))
    }

    /// The routing key.
    pub fn routing_key(&self) -> ShortStr {
        ShortStr(self.encoded.slice(self.exchange_end() + 1..))
    }

    fn join(exchange: &[u8], routing_key: &[u8]) -> Self {
        let mut encoded = Vec::with_capacity(2 + exchange.len() + routing_key.len());
        write_short(exchange, &mut encoded);
        write_short(routing_key, &mut encoded);
        Self { encoded: encoded.into() }
    }

    fn exchange_end(&self) -> usize {
        1 + usize::from(self.encoded[0])
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (exchange, routing_key) = (self.exchange(), self.routing_key());
        if exchange.is_empty() {
            return write!(f, "queue \"{routing_key}\"");
        }
        write!(f, "exchange \"{exchange}\" with routing key \"{routing_key}\"")
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut route = f.debug_struct("Route");
        route.field("exchange", &self.exchange()).field("routing_key", &self.routing_key()).finish()
    }
}
