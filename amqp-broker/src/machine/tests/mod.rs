//! The machine as a client sees it: raw frames in and out, in simulated time.

mod arbitrary;
mod channels;
mod connections;
mod consuming;
mod pressure;
mod publishing;
mod queues;
mod rig;
