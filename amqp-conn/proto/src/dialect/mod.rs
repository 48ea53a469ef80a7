//! All that depends on a broker's product, version or wording. The rest of Leveret sees only the
//! typed results.

mod culprit;
mod headers;
mod reason;
mod returns;

pub use self::reason::Reason;
pub use self::returns::FalseReturn;
use crate::peer::Peer;

/// The delivery limit of a quorum queue that names none.
pub(crate) fn default_delivery_limit(peer: &Peer) -> Option<u64> {
    let has_default = match peer.product() {
        Product::RabbitMq => peer.version() >= Some((4, 0)),
        Product::Leveret => true,
        Product::Other => false,
    };
    has_default.then_some(20)
}

/// The brokers whose wording and habits Leveret knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Product {
    /// From 3.9 on. The queues of an older one may ignore `x-stream-offset`.
    RabbitMq,
    /// The embedded broker, which follows RabbitMQ's wording.
    Leveret,
    /// Any other, or an older RabbitMQ.
    Other,
}

impl Peer {
    /// Which broker it says that it is.
    pub fn product(&self) -> Product {
        match self.properties().get("product").as_ref().and_then(|product| product.as_str()) {
            Some("RabbitMQ") if self.version() >= Some((3, 9)) => Product::RabbitMq,
            Some("Leveret") => Product::Leveret,
            _ => Product::Other,
        }
    }

    /// The major and minor version that it gives.
    pub fn version(&self) -> Option<(u32, u32)> {
        let version = self.properties().get("version")?;
        let mut numbers = version.as_str()?.split(['.', '-', '+']).map(|part| part.parse().ok());
        Some((numbers.next()??, numbers.next()??))
    }
}
