//! The machine as a client sees it: raw frames in and out, in simulated time.

mod access;
mod arbitrary;
mod channels;
mod connections;
mod consuming;
mod dead_letters;
mod exchanges;
mod expiry;
mod pressure;
mod priorities;
mod publishing;
mod queues;
mod reply_to;
mod rig;
mod routing;
mod transactions;
