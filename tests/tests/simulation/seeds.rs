//! Runs a simulation once for each seed. A run stays on one thread, and is in simulated time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use futures_util::future::LocalBoxFuture;
use tokio::runtime::Builder;

use crate::journal::{self, Journal};

const SEEDS_VARIABLE: &str = "LEVERET_SEEDS";
/// A run takes milliseconds. One that spins never lets simulated time pass, so this is real time.
const SPIN_LIMIT: Duration = Duration::from_secs(120);
/// How far one thread may get ahead of the slowest.
const RUNS_AHEAD: usize = 64;

type Play = fn() -> LocalBoxFuture<'static, ()>;

pub(crate) struct Simulation {
    /// The module that its tests are in.
    pub(crate) name: &'static str,
    /// One run, which panics if an invariant is broken.
    pub(crate) play: Play,
    /// What is run by default.
    pub(crate) quick_seeds: Range<u64>,
    /// What the quick seeds must each have seen at least once, or they have stopped testing it.
    pub(crate) milestones: &'static [&'static str],
}

impl Simulation {
    pub(crate) fn check_seeds(&self) {
        let seeds = chosen_seeds().unwrap_or(self.quick_seeds.clone());
        let (play, tracing) = (self.play, seeds.end - seeds.start == 1);
        let threads = thread::available_parallelism().map_or(1, usize::from);
        let start_thread = |index| {
            let (sender, journals) = mpsc::sync_channel(RUNS_AHEAD);
            let mut share = seeds.clone().skip(index).step_by(threads);
            thread::spawn(move || share.try_for_each(|seed| sender.send(run(play, seed, tracing))));
            journals
        };
        let journals: Vec<_> = (0..threads).map(start_thread).collect();

        let mut reached = BTreeMap::<_, u64>::new();
        for (seed, journals) in seeds.clone().zip(journals.iter().cycle()) {
            let journal = match journals.recv_timeout(SPIN_LIMIT) {
                Ok(journal) => journal,
                Err(RecvTimeoutError::Timeout) => self.fail(seed, "it spins"),
                Err(RecvTimeoutError::Disconnected) => self.fail(seed, "it panicked"),
            };
            let Journal { trace, milestones, violation, .. } = journal;
            print!("{}", trace.unwrap_or_default());
            if let Some(violation) = violation {
                self.fail(seed, &violation);
            }
            milestones.into_iter().for_each(|name| *reached.entry(name).or_default() += 1);
        }
        if !tracing {
            reached.iter().for_each(|(name, seeds)| println!("{seeds:>7} {}: {name}", self.name));
        }
        if seeds == self.quick_seeds {
            let seen: BTreeSet<_> = reached.into_keys().collect();
            assert_eq!(seen, self.milestones.iter().copied().collect());
        }
    }

    pub(crate) fn check_determinism(&self) {
        let play = self.play;
        let trace = move |seed| run(play, seed, true).trace.unwrap();
        for seed in 0..10 {
            let elsewhere = thread::spawn(move || trace(seed)).join().unwrap();
            assert!(trace(seed) == elsewhere, "seed {seed} gave two traces");
            assert!(trace(seed + 1) != elsewhere, "seed {seed} gave the trace of the next");
        }
    }

    fn fail(&self, seed: u64, why: &str) -> ! {
        let test = format!("cargo test -p leveret-tests --test simulation {}::every", self.name);
        panic!(
            "seed {seed} failed: {why}\nreplay it, with a trace: {SEEDS_VARIABLE}={seed} {test}"
        );
    }
}

fn run(play: Play, seed: u64, tracing: bool) -> Journal {
    // The client's jitter draws on this generator too.
    fastrand::seed(seed);
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    // The journal has the panic.
    let _ = catch_unwind(AssertUnwindSafe(|| {
        runtime.block_on(async {
            journal::open(tracing);
            tokio::select! {
                biased;
                () = journal::violation() => {}
                () = play() => {}
            }
        });
    }));
    drop(runtime);
    journal::close()
}

fn chosen_seeds() -> Option<Range<u64>> {
    let choice = env::var(SEEDS_VARIABLE).ok()?;
    let seeds = || match choice.split_once("..") {
        Some((start, end)) => Some(start.parse().ok()?..end.parse().ok()?),
        None => choice.parse().ok().and_then(|seed: u64| Some(seed..seed.checked_add(1)?)),
    };
    Some(seeds().filter(|seeds| !seeds.is_empty()).unwrap_or_else(|| {
        panic!("{SEEDS_VARIABLE} is {choice:?}, not a seed such as 7 or a range such as 0..1000")
    }))
}
