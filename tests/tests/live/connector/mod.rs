//! The connector against real brokers: what the embedded one lacks, or could only be assumed to do.

mod checkpoints;
mod dump;
mod faults;
mod jobs;
mod peek;
mod stopping;
mod streams;
