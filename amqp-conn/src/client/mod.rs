//! The tokio client: handles over one shared [`State`](state::State), and a task that does the I/O.

mod builder;
mod channel;
mod confirm;
mod connection;
mod consumer;
mod consumer_builder;
mod declare;
mod delivery;
mod dial;
mod driver;
mod events;
mod line;
mod peer;
mod publisher;
mod recovery;
mod shared;
mod state;
mod supervisor;
mod timer;
mod wire;

pub use self::builder::ConnectionBuilder;
pub use self::channel::Channel;
pub use self::confirm::{BatchConfirm, BatchOutcome, Confirm};
pub use self::connection::Connection;
pub use self::consumer::Consumer;
pub use self::consumer_builder::ConsumerBuilder;
pub use self::delivery::{Acker, Delivery};
pub use self::events::{Event, Events, Status};
pub use self::peer::Peer;
pub use self::publisher::{Publisher, PublisherBuilder};
pub use self::recovery::Recovery;

/// Tokio's clock, which a test can pause.
fn now() -> std::time::Instant {
    tokio::time::Instant::now().into_std()
}
