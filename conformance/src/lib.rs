//! Conformance cases for AMQP 0-9-1 brokers and clients, in raw frames.
//!
//! [`check_broker`] plays the client to any broker, and [`check_client`] plays the broker to any
//! client. Both block, and run their cases on threads of their own.
//!
//! ```no_run
//! use leveret_conformance::{Options, Target, check_broker};
//!
//! let target = Target::new("127.0.0.1", 5672).login("guest", "guest");
//! let report = check_broker(&target, &Options::new().filter("queue."))?;
//! print!("{}", report.to_text());
//! assert!(report.is_success());
//! # Ok::<(), leveret_conformance::Error>(())
//! ```

mod broker;
mod case;
mod client;
mod error;
mod options;
mod report;
mod runner;
mod show;
mod target;
#[cfg(test)]
mod tests;
mod verify;
mod wire;

pub use broker::check_broker;
pub use client::check_client;
pub use error::Error;
pub use options::Options;
pub use report::{Report, Verdict};
pub use target::Target;
