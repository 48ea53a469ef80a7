//! What Leveret's benchmarks share.
//!
//! The counting broker only counts and confirms, so that a benchmark measures the client. It
//! accepts any login and any topology, discards what is published, and gives each consumer copies
//! of one message: see [`Supply`]. [`CountingBroker`] runs it on a thread. [`BrokerProcess`] runs it
//! as a child, whose CPU time is then not the benchmark's.
//!
//! A [`driver`] is a program that does one job with one client, and prints what that cost.

// Without the broker, its arithmetic on supplies and tallies has no user.
#![cfg_attr(not(feature = "broker"), allow(dead_code))]

#[cfg(feature = "broker")]
mod broker;
pub mod driver;
#[cfg(feature = "leveret")]
pub mod leveret;
mod pace;
mod process;
mod supply;
mod tally;

#[cfg(feature = "broker")]
pub use broker::CountingBroker;
pub use pace::Pace;
pub use process::{BrokerProcess, sibling};
pub use supply::Supply;
pub use tally::{Count, Tally};
