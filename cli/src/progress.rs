//! A job's live line on the terminal.

use std::convert::Infallible;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use leveret_codec::Escaped;
use leveret_connector::{Condition, Count, Meter};
use tokio::time::{Instant, sleep};

use crate::stderr::BARS;

const REDRAW: Duration = Duration::from_millis(200);

/// What a full bar stands for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Goal {
    Unknown,
    Messages(u64),
    /// The size of a file of lines.
    Bytes(u64),
}

/// Draws until it is dropped, and then clears its line.
pub(crate) async fn show(verb: &'static str, meter: &Meter, goal: Goal) -> Infallible {
    let (total, template) = match goal {
        Goal::Unknown => (0, "{prefix:>10} {spinner} {wide_msg}"),
        Goal::Messages(total) | Goal::Bytes(total) => {
            (total, "{prefix:>10} [{bar:20}] {percent:>3}% {wide_msg}")
        }
    };
    let style = ProgressStyle::with_template(template)
        .expect("the template is valid")
        .progress_chars("=> ");
    let bar =
        BARS.add(ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear));
    let (mut before, mut since) = (0, Instant::now());
    loop {
        sleep(REDRAW).await;
        let (done, bytes) = (meter.get(Count::RecordsOut), meter.get(Count::BytesOut));
        let rate = (done - before) as f64 / since.elapsed().as_secs_f64();
        (before, since) = (done, Instant::now());
        let state = match meter.condition() {
            Condition::Flowing => format!("flowing, {}/s", HumanCount(rate as u64)),
            trouble => Escaped::new(&trouble.to_string()).to_string(),
        };
        bar.set_prefix(verb);
        bar.set_position(if let Goal::Bytes(_) = goal { bytes + done } else { done });
        bar.set_message(format!("{} messages, {}, {state}", HumanCount(done), HumanBytes(bytes)));
    }
}
