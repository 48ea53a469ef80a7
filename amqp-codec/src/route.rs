use std::fmt;

use crate::small_bytes::SmallBytes;
use crate::{EncodeError, ShortStr};

/// Where a message is published: an exchange and a routing key. Cloning is cheap.
///
/// That of a received message may be a slice of a read buffer, and hold all of that buffer in memory.
/// To keep one for long, make it anew from its fields.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route {
    /// Two short strings, as they stand side by side in a publish or a delivery.
    pub(crate) encoded: SmallBytes,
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
    #[inline]
    pub fn exchange(&self) -> ShortStr {
        ShortStr(self.encoded.slice(1..self.exchange_end()))
    }

    /// The routing key.
    #[inline]
    pub fn routing_key(&self) -> ShortStr {
        ShortStr(self.encoded.slice(self.exchange_end() + 1..self.encoded.len()))
    }

    fn join(exchange: &[u8], routing_key: &[u8]) -> Self {
        let lengths = [exchange, routing_key].map(|text| [text.len() as u8]);
        Self { encoded: SmallBytes::concat([&lengths[0], exchange, &lengths[1], routing_key]) }
    }

    #[inline]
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
