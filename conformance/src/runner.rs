//! Picks cases and runs them on a few threads.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use leveret_codec::FieldTable;

use crate::case::{Case, Claim, Topic};
use crate::report::{Outcome, peer_name};
use crate::verify::{Check, Finding};
use crate::wire::Transcript;
use crate::{Error, Options, Report};

/// The cases that the options select, each with its id.
pub(crate) struct Selection<'a, T: 'static> {
    cases: Vec<(String, &'static Case<T>)>,
    options: &'a Options,
}

impl<'a, T> Selection<'a, T> {
    pub(crate) fn new(topics: &[Topic<T>], options: &'a Options) -> Result<Self, Error> {
        let mut cases: Vec<_> = identified(topics).collect();
        let mut chosen = BTreeSet::new();
        for filter in &options.filters {
            let ids = cases.iter().map(|(id, _)| id.clone());
            let matching: Vec<_> = ids.filter(|id| id.contains(filter)).collect();
            if matching.is_empty() {
                return Err(Error::NoSuchCase(filter.clone()));
            }
            chosen.extend(if matching.contains(filter) { vec![filter.clone()] } else { matching });
        }
        cases.retain(|(id, _)| chosen.is_empty() || chosen.contains(id));
        Ok(Self { cases, options })
    }

    /// Gives `play` each case that applies to a peer with these properties, and its deadline.
    pub(crate) fn run(
        &self,
        suite: &'static str,
        default_jobs: usize,
        peer: &FieldTable,
        play: impl Fn(&Case<T>, Duration, &Transcript) -> Check + Sync,
    ) -> Report {
        let started = Instant::now();
        let waiting = Mutex::new(self.cases.iter().enumerate());
        let next = || waiting.lock().ok()?.next().filter(|_| !self.options.is_stopped());
        let work = || {
            let outcome = |(index, (id, case)): (usize, &(String, &Case<T>))| {
                let deadline = self.options.deadline.unwrap_or(case.claim.deadline);
                let (started, transcript) = (Instant::now(), Transcript::new());
                let result = match case.claim.level.reason_to_skip(peer) {
                    Some(reason) if !self.options.all_extensions => Err(Finding::Skipped(reason)),
                    _ => play(case, deadline, &transcript),
                };
                let claim = Claim { deadline, ..case.claim };
                (index, Outcome::new(id, claim, result, &transcript, started.elapsed()))
            };
            std::iter::from_fn(next).map(outcome).collect::<Vec<_>>()
        };

        let jobs = self.options.jobs.map_or(default_jobs, usize::from).min(self.cases.len());
        let mut outcomes: Vec<_> = thread::scope(|scope| {
            let workers: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|worker| worker.join().expect("a case panicked")).collect()
        });
        outcomes.sort_by_key(|&(index, _)| index);
        Report {
            suite,
            peer: peer_name(peer),
            strict: self.options.strict,
            not_run: self.cases.len() - outcomes.len(),
            outcomes: outcomes.into_iter().map(|(_, outcome)| outcome).collect(),
            leftovers: Vec::new(),
            elapsed: started.elapsed(),
        }
    }
}

pub(crate) fn identified<T>(
    topics: &[Topic<T>],
) -> impl Iterator<Item = (String, &'static Case<T>)> {
    topics.iter().flat_map(|topic| {
        topic.cases.iter().map(|case| (format!("{}.{}", topic.name, case.claim.name), case))
    })
}
