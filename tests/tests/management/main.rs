//! The embedded broker's HTTP API and definitions files.

mod access;
mod bad_clients;
mod client;
mod definitions;
mod faults;
mod side_by_side;
