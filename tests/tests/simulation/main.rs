//! The real client against the broker's core, with seeded workloads and faults in simulated time.
//! See `docs/simulation.md`.

mod faults;
mod journal;
mod ledger;
mod network;
mod plan;
mod scenario;
mod tap;
mod watch;
mod workload;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use self::journal::Journal;

const SEEDS_VARIABLE: &str = "LEVERET_SEEDS";
const QUICK_SEEDS: Range<u64> = 0..300;
/// A run takes milliseconds. One that spins never lets simulated time pass, so this is real time.
const SPIN_LIMIT: Duration = Duration::from_secs(120);

/// What the quick seeds must each have seen at least once, or they have stopped testing it.
const MILESTONES: [&str; 21] = [
    "ambiguous return",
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
    "flush failed",
    "future dropped",
    "in doubt",
    "nacked",
    "not sent",
    "queue renamed",
    "returned",
    "stale receipt",
    "step of recovery retried",
];

#[test]
fn every_seed_keeps_the_invariants() {
    let seeds = chosen_seeds();
    let (sender, journals) = mpsc::channel();
    let (to_run, tracing) = (seeds.clone(), seeds.end - seeds.start == 1);
    thread::spawn(move || {
        to_run.into_iter().try_for_each(|seed| sender.send(scenario::run(seed, tracing)))
    });

    let mut seen = BTreeSet::new();
    for seed in seeds.clone() {
        let journal = match journals.recv_timeout(SPIN_LIMIT) {
            Ok(journal) => journal,
            Err(RecvTimeoutError::Timeout) => fail(seed, "it spins"),
            Err(RecvTimeoutError::Disconnected) => fail(seed, "it panicked"),
        };
        let Journal { trace, milestones, violation, .. } = journal;
        print!("{}", trace.unwrap_or_default());
        if let Some(violation) = violation {
            fail(seed, &violation);
        }
        seen.extend(milestones);
    }
    if seeds == QUICK_SEEDS {
        assert_eq!(seen, MILESTONES.into());
    }
}

#[test]
fn one_seed_gives_one_trace() {
    let trace = |seed| scenario::run(seed, true).trace.unwrap();
    for seed in 0..10 {
        let elsewhere = thread::spawn(move || trace(seed)).join().unwrap();
        assert!(trace(seed) == elsewhere, "seed {seed} gave two traces");
        assert!(trace(seed + 1) != elsewhere, "seed {seed} gave the trace of the next");
    }
}

fn chosen_seeds() -> Range<u64> {
    let Ok(choice) = env::var(SEEDS_VARIABLE) else { return QUICK_SEEDS };
    let seeds = || match choice.split_once("..") {
        Some((start, end)) => Some(start.parse().ok()?..end.parse().ok()?),
        None => choice.parse().ok().and_then(|seed: u64| Some(seed..seed.checked_add(1)?)),
    };
    seeds().filter(|seeds| !seeds.is_empty()).unwrap_or_else(|| {
        panic!("{SEEDS_VARIABLE} is {choice:?}, not a seed such as 7 or a range such as 0..1000")
    })
}

fn fail(seed: u64, why: &str) -> ! {
    let replay = "cargo test -p leveret-tests --test simulation every_seed";
    panic!("seed {seed} failed: {why}\nreplay it, with a trace: {SEEDS_VARIABLE}={seed} {replay}");
}
