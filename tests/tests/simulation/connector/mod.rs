//! The connector's jobs between two brokers' cores.

mod audit;
mod counts;
mod ends;
mod faults;
mod host;
mod jobs;
mod network;
mod operator;
mod plan;
mod scenario;
mod tap;
mod world;

use crate::seeds::Simulation;

const SIMULATION: Simulation = Simulation {
    name: "connector",
    play: || Box::pin(scenario::play()),
    quick_seeds: 0..200,
    milestones: &[
        "ack timeout",
        "cancel for an ack timeout",
        "checkpoint aborted",
        "crashed",
        "dead letter",
        "disk is low",
        "drain",
        "emptied under faults",
        "exchange federation",
        "failed",
        "false count",
        "false return",
        "finished",
        "finished over a slow link",
        "host engine",
        "in_doubt",
        "limit reached under faults",
        "nack before its return",
        "passive declare denied",
        "queue federation",
        "queue is down",
        "queue's length moved under faults",
        "reconnects",
        "redelivered",
        "relay",
        "resent",
        "shovel",
        "skipped",
        "state restored",
        "stopped",
        "wrapped reader",
    ],
};

#[test]
fn every_seed_keeps_the_invariants() {
    SIMULATION.check_seeds();
}

#[test]
fn one_seed_gives_one_trace() {
    SIMULATION.check_determinism();
}
