//! The client against real brokers, through its public API alone.

mod connecting;
mod consuming;
mod content;
mod examples;
mod faults;
mod interop;
mod publishing;
mod queues;
mod recovery;
mod rig;
mod routing;
mod streams;
mod tls;
