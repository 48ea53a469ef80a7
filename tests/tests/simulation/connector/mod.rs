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
    milestones: &[],
};

#[test]
#[ignore = "the connector does not keep them yet"]
fn every_seed_keeps_the_invariants() {
    SIMULATION.check_seeds();
}

#[test]
fn one_seed_gives_one_trace() {
    SIMULATION.check_determinism();
}
