//! The connector against real brokers: what the embedded one lacks, or could only be assumed to do.

mod bystanders;
mod checkpoints;
mod dump;
mod endings;
mod faults;
pub(crate) mod jobs;
mod peek;
mod replies;
mod settings;
mod slow_links;
mod stopping;
mod streams;
