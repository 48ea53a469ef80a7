//! Jobs that move messages from one broker to another: the shovel, and federation.

mod buffer;
mod federation;
mod shovel;
mod site;
mod trail;

use leveret_conn::{ConnectionBuilder, ShortStr};
use sha2::{Digest, Sha256};

use self::buffer::Buffer;
pub use self::federation::{ExchangeFederation, QueueFederation};
pub use self::shovel::{DeleteAfter, Shovel};
use crate::RabbitSink;

/// A sink that changes nothing that it need not, and outwaits any outage.
fn forwarding_sink(broker: ConnectionBuilder) -> RabbitSink {
    RabbitSink::new(broker).keep_properties().confirm_timeout(None)
}

/// `leveret.<purpose>.<label>`, with a hash in place of whatever would not fit a queue's name.
fn own_queue_name(purpose: &str, label: &str) -> String {
    let name = format!("leveret.{purpose}.{label}");
    if name.len() <= ShortStr::MAX_LEN {
        return name;
    }
    let hash = hex::encode(&Sha256::digest(&name)[..16]);
    format!("{}.{hash}", &name[..name.floor_char_boundary(ShortStr::MAX_LEN - hash.len() - 1)])
}
