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

/// The delivery limit of a quorum queue that names none.
pub(crate) fn default_delivery_limit(peer: &Peer) -> Option<u64> {
    (Product::of(peer) == Product::RabbitMq && version(peer) >= Some((4, 0))).then_some(20)
}

/// The major and minor version that a broker gives.
pub(crate) fn version(peer: &Peer) -> Option<(u32, u32)> {
    let version = peer.properties().get("version")?;
    let mut numbers = version.as_str()?.split(['.', '-', '+']).map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Product {
    /// From 3.9 on. The queues of an older one may ignore `x-stream-offset`.
    RabbitMq,
    /// The embedded broker, which follows RabbitMQ's wording.
    Leveret,
    Other,
}

impl Product {
    fn of(peer: &Peer) -> Self {
        match peer.properties().get("product").as_ref().and_then(|product| product.as_str()) {
            Some("RabbitMQ") if version(peer) >= Some((3, 9)) => Self::RabbitMq,
            Some("Leveret") => Self::Leveret,
            _ => Self::Other,
        }
    }
}
