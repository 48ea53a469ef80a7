//! The client through its public API, on tokio's paused clock and over streams in memory.

mod api;
mod channels;
mod closing;
mod confirms;
mod connecting;
mod consuming;
mod credentials;
mod liveness;
mod progress;
mod recovery;
mod redeclaring;
mod reentry;
mod refusals;
mod settling;
mod streams;
mod support;
mod timeouts;
mod topology;
mod transactions;
mod warnings;
mod withheld;
