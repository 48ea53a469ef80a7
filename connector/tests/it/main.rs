//! The connector against the embedded broker, over in-memory streams and on a paused clock.

mod checkpoints;
mod damage;
mod dedupe;
mod dump;
mod fates;
mod files;
mod fixtures;
mod lines;
mod metrics;
mod parallel;
mod peek;
mod pipeline;
mod policies;
mod progress;
mod refusals;
mod registry;
mod relay;
mod resending;
mod resume;
mod sink;
mod sink_failure;
mod source;
mod stopping;
mod strings;
mod support;
mod unroutable;
