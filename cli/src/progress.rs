//! A job's live line on the terminal.

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use leveret_codec::Escaped;
use leveret_connector::{Condition, Count, Meter};
use tokio::time::{Instant, sleep};

use crate::stderr::{self, BARS};

const REDRAW: Duration = Duration::from_millis(200);

/// What a full bar stands for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Goal {
    Unknown,
    Messages(u64),
    /// The size of a file of lines.
    Bytes(u64),
    /// There is no bar, since it would draw over messages that are typed or shown.
    Hidden,
}

impl Goal {
    /// For a job that writes its messages to stdout.
    pub(crate) fn beside_stdout(self) -> Self {
        if io::stdout().is_terminal() { Self::Hidden } else { self }
    }

    fn position(self, meter: &Meter) -> u64 {
        let done = meter.get(Count::RecordsOut);
        let Self::Bytes(_) = self else { return done + meter.get(Count::Duplicates) };
        let bytes = meter.get(Count::BytesOut) + done;
        // The lines that an earlier run sent are taken to be as long as this run's.
        bytes + meter.get(Count::Resumed).saturating_mul(bytes / done.max(1))
    }
}

/// Draws until it is dropped, and then clears its line.
pub(crate) async fn show(verb: &'static str, meter: &Meter, goal: Goal) -> Infallible {
    let (total, template) = match goal {
        Goal::Hidden => return pending().await,
        Goal::Unknown => (0, "{prefix:>10} {spinner} {wide_msg}"),
        Goal::Messages(total) | Goal::Bytes(total) => {
            (total, "{prefix:>10} [{bar:20}] {percent:>3}% {wide_msg}")
        }
    };
    let style = ProgressStyle::with_template(template)
        .expect("the template is valid")
        .progress_chars("=> ");
    let bar = ProgressBar::new(total).with_style(style).with_prefix(verb);
    let bar = BARS.add(bar.with_finish(ProgressFinish::AndClear));
    let (mut before, mut since) = (0, Instant::now());
    loop {
        sleep(REDRAW).await;
        let done = meter.get(Count::RecordsOut);
        let rate = (done - before) as f64 / since.elapsed().as_secs_f64();
        (before, since) = (done, Instant::now());
        let state = match meter.condition() {
            Condition::Flowing => format!("{}/s", HumanCount(rate as u64)),
            trouble => Escaped::new(&trouble.to_string()).to_string(),
        };
        bar.set_message(format!("{}, {state}", stderr::messages(done)));
        bar.set_position(goal.position(meter));
    }
}
