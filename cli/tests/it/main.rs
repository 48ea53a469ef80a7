//! The `leveret` command, run as its users run it.

#[cfg(unix)]
mod broker;
mod command;
mod decode;
mod usage;
