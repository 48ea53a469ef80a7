//! All that depends on a broker's product, version or wording. The rest of Leveret sees only the
//! typed results.

mod headers;
mod probes;
mod reason;
mod returns;

pub use self::reason::Reason;
pub use self::returns::FalseReturn;
use crate::Peer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Product {
    RabbitMq,
    /// The embedded broker, which follows RabbitMQ's wording.
    Leveret,
    Other,
}

impl Product {
    fn of(peer: &Peer) -> Self {
        match peer.properties().get("product").as_ref().and_then(|product| product.as_str()) {
            Some("RabbitMQ") => Self::RabbitMq,
            Some("Leveret") => Self::Leveret,
            _ => Self::Other,
        }
    }
}
