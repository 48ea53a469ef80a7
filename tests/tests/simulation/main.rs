//! The real code against the broker's core, with seeded workloads and faults in simulated time.
//! See `docs/simulation.md`.

mod client;
mod journal;
mod random;
mod seeds;
