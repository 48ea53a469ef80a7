//! What Leveret must achieve, and whether it has.

use crate::plan::SIZES;
use crate::section::{Metric, Row};
use crate::tables::number;

pub(crate) struct Target {
    pub(crate) claim: &'static str,
    pub(crate) row: Row,
    pub(crate) baseline: Baseline,
    /// One for each of the first [`SIZES`]. At any other size the ratio is only shown.
    pub(crate) bounds: Vec<Bound>,
}

pub(crate) enum Baseline {
    None,
    BestOf(Vec<Row>),
    SumOf(Vec<Row>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Bound {
    /// The baseline is at least this many times the row.
    TimesLess(f64),
    /// The row is at most this many times the baseline.
    AtMost(f64),
    /// The row is at least this many times the baseline.
    AtLeast(f64),
    /// The row itself is below this.
    Under(f64),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Verdict {
    pub(crate) text: String,
    /// `None` where there is no bound.
    pub(crate) met: Option<bool>,
}

impl Target {
    /// The verdict at one size, unless a row that it needs has no `value`.
    pub(crate) fn judge(
        &self,
        metric: Metric,
        size: usize,
        value: impl Fn(Row) -> Option<f64>,
    ) -> Option<Verdict> {
        let values = |rows: &[Row]| rows.iter().map(|&row| value(row)).collect::<Option<Vec<_>>>();
        let ratio = value(self.row)?
            / match &self.baseline {
                Baseline::None => 1.0,
                Baseline::BestOf(rows) => metric.best(values(rows)?, |&value| value)?,
                Baseline::SumOf(rows) => values(rows)?.iter().sum(),
            };
        let bound = SIZES.iter().zip(&self.bounds).find(|&(&at, _)| at == size);
        Some(match (bound, &self.baseline) {
            (Some((_, bound)), _) => bound.judge(ratio),
            (None, Baseline::None) => Verdict { text: number(ratio), met: None },
            (None, _) => Verdict { text: format!("{}x", number(ratio)), met: None },
        })
    }
}

impl Bound {
    fn judge(self, ratio: f64) -> Verdict {
        let (shown, inverse) = (number(ratio), number(ratio.recip()));
        let (met, text) = match self {
            Self::TimesLess(times) if ratio > 1.0 => {
                (false, format!("{shown}x more, for {times}x less"))
            }
            Self::TimesLess(times) => {
                (ratio * times <= 1.0, format!("{inverse}x less, for {times}x"))
            }
            Self::AtMost(times) => (ratio <= times, format!("{shown}x, for at most {times}x")),
            Self::AtLeast(times) => (ratio >= times, format!("{shown}x, for at least {times}x")),
            Self::Under(limit) => (ratio < limit, format!("{shown}, for under {limit}")),
        };
        Verdict {
            text: format!("{}: {text}", if met { "met" } else { "**missed**" }),
            met: Some(met),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::Client;
    use crate::plan::{self, Topic};

    /// The first target of `topic`, if Leveret's rows have one value and the peers' these.
    fn judge(topic: Topic, size: usize, ours: f64, peers: [Option<f64>; 3]) -> Option<Verdict> {
        let section = plan::sections().into_iter().find(|section| section.topic == topic).unwrap();
        section.targets[0].judge(section.metric, size, |row| match row.client {
            Client::Lapin => peers[0],
            Client::Amqprs => peers[1],
            Client::Librabbitmq => peers[2],
            Client::Leveret | Client::Bare => Some(ours),
        })
    }

    #[test]
    fn a_cost_is_held_against_the_cheapest_peer_by_the_bound_of_its_size() {
        let text = |size, ours| {
            judge(Topic::Publish, size, ours, [12.0, 9.0, 20.0].map(Some)).unwrap().text
        };
        assert_eq!(text(100, 1.0), "**missed**: 9.00x less, for 10x");
        assert_eq!(text(1024, 1.0), "met: 9.00x less, for 8x");
        assert_eq!(text(65536, 18.0), "**missed**: 2.00x more, for 1x less");
        assert_eq!(text(500, 18.0), "2.00x");
    }

    #[test]
    fn a_rate_is_held_against_the_fastest_peer() {
        let met = |ours| judge(Topic::Rabbitmq, 1024, ours, [50.0, 100.0, 70.0].map(Some))?.met;
        assert_eq!([met(95.0), met(80.0)], [Some(true), Some(false)]);
    }

    #[test]
    fn the_runner_is_held_against_the_sum_of_its_halves() {
        let verdict = judge(Topic::Pipeline, 100, 3.0, [None; 3]).unwrap();
        assert_eq!(verdict.text, "met: 0.500x, for at most 2x");
    }

    #[test]
    fn a_service_is_held_against_lapin_alone() {
        let verdict = judge(Topic::Service, 1024, 5.0, [Some(25.0), Some(6.0), None]).unwrap();
        assert_eq!(verdict.text, "met: 5.00x less, for 4x");
    }

    #[test]
    fn a_target_needs_only_rows_that_its_section_runs() {
        for section in plan::sections() {
            let (size, cases) = (section.sizes[0], Vec::from_iter(section.cases()));
            let value = |row: Row| row.cases(size).all(|case| cases.contains(&case)).then_some(1.0);
            for target in &section.targets {
                assert!(target.judge(section.metric, size, value).is_some(), "{}", target.claim);
            }
        }
    }

    #[test]
    fn a_missing_peer_leaves_the_target_unjudged() {
        assert_eq!(judge(Topic::Publish, 100, 0.1, [Some(9.0), None, Some(9.0)]), None);
    }
}
