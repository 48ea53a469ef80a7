//! All that depends on a broker's product, version or wording. The rest of Leveret sees only the
//! typed results.

mod culprit;
mod headers;
mod probes;
mod reason;
mod returns;

pub use self::reason::Reason;
pub use self::returns::FalseReturn;
use crate::Peer;

/// The delivery limit of a quorum queue that names none, from RabbitMQ 4 on.
pub(crate) const DEFAULT_DELIVERY_LIMIT: u64 = 20;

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
