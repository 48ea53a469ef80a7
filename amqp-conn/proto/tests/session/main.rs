//! The session's public API, against a scripted broker in simulated time.

mod dialling;
mod misuse;
mod rig;
mod task;
mod timeouts;
mod waking;
