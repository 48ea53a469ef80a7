//! A broker that only counts and confirms, so that a benchmark measures the client.
//!
//! It accepts any login and any topology, discards what is published, and gives each consumer
//! copies of one message: see [`Supply`]. [`CountingBroker`] runs it on a thread.
//! [`BrokerProcess`] runs it as a child, whose CPU time is then not the benchmark's.
//!
//! It is for measuring CPU, not latency: it holds back the confirm of a lone message by 0.1 ms.

mod broker;
mod process;
mod supply;
mod tally;

pub use broker::CountingBroker;
pub use process::BrokerProcess;
pub use supply::Supply;
pub use tally::{Count, Tally};
