//! How a run went over time, in a bounded number of samples.

use std::time::Duration;

use serde::Serialize;

use super::score::Score;

const MAX_SAMPLES: usize = 200;

/// When it is full, it drops every other sample and takes them half as often.
#[derive(Debug, Default)]
pub(super) struct Timeline {
    samples: Vec<Sample>,
    ticks: u64,
    halvings: u32,
}

/// The totals at one time.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Sample {
    pub(super) seconds: f64,
    pub(super) published: u64,
    pub(super) consumed: u64,
}

impl Timeline {
    pub(super) const TICK: Duration = Duration::from_millis(100);

    pub(super) fn tick(&mut self, score: &Score) {
        self.ticks += 1;
        if self.ticks.trailing_zeros() < self.halvings {
            return;
        }
        self.samples.push(Sample::of(score));
        if self.samples.len() == MAX_SAMPLES {
            self.samples = self.samples.iter().copied().skip(1).step_by(2).collect();
            self.halvings += 1;
        }
    }

    /// The last sample moves to the end of the run, since a sliver of time would give a wild rate.
    pub(super) fn finish(mut self, score: &Score) -> Vec<Sample> {
        self.samples.pop();
        self.samples.push(Sample::of(score));
        self.samples
    }
}

impl Sample {
    fn of(score: &Score) -> Self {
        Self {
            seconds: score.started.elapsed().as_secs_f64(),
            published: score.confirmed.messages(),
            consumed: score.received.messages(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_few_samples_evenly_apart() {
        let (score, mut timeline) = (Score::start(None), Timeline::default());
        for _ in 0..1000 {
            score.confirmed.add(1, 0, 0);
            timeline.tick(&score);
        }
        let totals = timeline.finish(&score).into_iter().map(|sample| sample.published);
        assert!(totals.eq((8..=1000).step_by(8)));
    }
}
