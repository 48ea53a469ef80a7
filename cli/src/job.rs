//! What every command that moves messages does around its pipeline.

use std::time::Instant;

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};
use leveret_connector::{Count, Ending, Meter};

use crate::progress::{self, Goal};
use crate::report::Report;
use crate::{signals, stderr};

/// The counts that a summary mentions if they are not zero.
const MENTIONS: [(Count, &str); 9] = [
    (Count::Resumed, "done by an earlier run"),
    (Count::Duplicates, "dropped as duplicates"),
    (Count::Filtered, "not passed on"),
    (Count::Unroutable, "matched no queue"),
    (Count::Skipped, "skipped"),
    (Count::DeadLettered, "dead-lettered"),
    (Count::Redelivered, "redelivered"),
    (Count::Resent, "sent again"),
    (Count::Reconnects, "reconnects"),
];

/// A job as its user sees it.
pub(crate) struct Job {
    pub(crate) meter: Meter,
    /// Such as `Published`.
    pub(crate) verb: &'static str,
    pub(crate) goal: Goal,
    /// What has become of the messages that were read and not committed.
    pub(crate) fate_of_the_rest: &'static str,
}

impl Job {
    /// Shows the progress of `run`, which is given the request to stop, and then sums it up.
    pub(crate) async fn watch<F>(
        &self,
        report: &mut Report,
        run: impl FnOnce(signals::Stop) -> F,
    ) -> Result<Ending>
    where
        F: Future<Output = leveret_connector::Result<Ending>>,
    {
        let started = Instant::now();
        let ending = tokio::select! {
            biased;
            ending = run(signals::stop_then_exit()?) => ending.map_err(Into::into),
            quit = signals::quit() => Err(quit),
            never = progress::show(self.verb, &self.meter, self.goal) => match never {},
        };
        for &count in Count::ALL {
            report.set(count.name(), self.meter.get(count));
        }
        if ending.is_ok() || self.meter.get(Count::RecordsIn) > 0 {
            self.sum_up(started, ending.is_ok());
        }
        ending
    }

    fn sum_up(&self, started: Instant, succeeded: bool) {
        let get = |count| self.meter.get(count);
        let (done, bytes) =
            (stderr::messages(get(Count::RecordsOut)), HumanBytes(get(Count::BytesOut)));
        let mention = |&(count, what): &(Count, &str)| {
            (get(count) > 0).then(|| format!("; {what}: {}", HumanCount(get(count))))
        };
        let mentions: String = MENTIONS.iter().filter_map(mention).collect();
        let seconds = started.elapsed().as_secs_f64();
        stderr::print(format_args!("{} {done} ({bytes}) in {seconds:.2} s{mentions}", self.verb));

        if let count @ 1.. = get(Count::NotOneLine) {
            let count = stderr::messages(count);
            stderr::print(format_args!(
                "warning: {count} would not read back the same, for an empty body, several lines or \
                 a last CR; --format dump keeps any message whole"
            ));
        }
        let settled = [
            Count::RecordsOut,
            Count::Duplicates,
            Count::Filtered,
            Count::Skipped,
            Count::DeadLettered,
        ]
        .map(get);
        if !succeeded && let rest @ 1.. = get(Count::RecordsIn).saturating_sub(settled.iter().sum())
        {
            stderr::print(format_args!("{}: {}", self.fate_of_the_rest, stderr::messages(rest)));
        }
    }
}
