//! The machine as a client sees it: raw frames in and out, in simulated time.

mod access;
mod arbitrary;
mod channels;
mod connections;
mod consuming;
mod dead_letters;
mod exchanges;
mod expiry;
mod later_rabbitmq;
mod policies;
mod pressure;
mod priorities;
mod publishing;
mod queues;
mod quorum;
mod reply_to;
mod restart;
mod rig;
mod routing;
mod special_exchanges;
mod streams;
mod transactions;
