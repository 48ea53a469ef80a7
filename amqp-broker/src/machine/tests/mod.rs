//! The machine as a client sees it: raw frames in and out, in simulated time.

mod access;
mod arbitrary;
mod channels;
mod connections;
mod consuming;
mod exchanges;
mod pressure;
mod publishing;
mod queues;
mod rig;
mod routing;
mod transactions;
