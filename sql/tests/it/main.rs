//! Jobs, run as their users run them.

mod columns;
mod expressions;
mod files;
mod harness;
mod limits;
mod queues;
mod refusals;
