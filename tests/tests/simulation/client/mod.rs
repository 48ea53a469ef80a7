//! The real client against the broker's core.

mod faults;
mod ledger;
mod network;
mod plan;
mod scenario;
mod stream;
mod tap;
mod watch;
mod workload;
mod world;

use crate::seeds::Simulation;

const SIMULATION: Simulation = Simulation {
    name: "client",
    play: || Box::pin(scenario::play()),
    quick_seeds: 0..250,
    milestones: &[
        "ack timeout",
        "ambiguous return",
        "cancel for an ack timeout",
        "channel given up",
        "channel recovered",
        "closed in order",
        "closed under faults",
        "commit failed",
        "committed",
        "confirm timed out",
        "confirmed",
        "connection recovered",
        "consumer cancelled",
        "consumer overflowed",
        "delivery limit",
        "flush failed",
        "future dropped",
        "handed back",
        "in doubt",
        "nacked",
        "near the delivery limit",
        "not sent",
        "queue renamed",
        "restart",
        "retention overtook a reader",
        "returned",
        "stale receipt",
        "step of recovery retried",
        "stream resumed",
        "stream resumed by time",
        "transient message lost",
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
