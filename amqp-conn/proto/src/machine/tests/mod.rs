//! The machine against a scripted broker, in simulated time.

mod acks;
mod calls;
mod closing;
mod confirms;
mod consuming;
mod exchange;
mod handshake;
mod heartbeats;
mod hostile;
mod publishing;
mod script;
