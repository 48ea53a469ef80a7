use std::collections::HashMap;

use leveret_benches::driver::{Measurement, median};

use crate::case::{Case, Variant};
use crate::section::{Metric, Row};

/// Every run, with its count of messages.
#[derive(Default)]
pub(crate) struct Results(HashMap<Case, Vec<(usize, Measurement)>>);

/// The runs of one case, summed up.
#[derive(Clone, Copy)]
pub(crate) struct Figure {
    pub(crate) median: f64,
    /// The median distance from the median.
    pub(crate) deviation: f64,
    pub(crate) variant: Variant,
}

impl Results {
    pub(crate) fn add(&mut self, case: Case, count: usize, measurement: Measurement) {
        self.0.entry(case).or_default().push((count, measurement));
    }

    /// The figure of the row's best variant, if it was run.
    pub(crate) fn figure(&self, row: Row, size: usize, metric: Metric) -> Option<Figure> {
        let figures = row.cases(size).filter_map(|case| self.sum_up(case, metric));
        metric.best(figures, |figure| figure.median)
    }

    fn sum_up(&self, case: Case, metric: Metric) -> Option<Figure> {
        let runs = self.0.get(&case)?.iter();
        let values: Vec<_> = runs.filter_map(|(count, run)| metric.of(run, *count)).collect();
        let middle = median(values.clone())?;
        let deviation = median(values.iter().map(|value| (value - middle).abs()).collect())?;
        Some(Figure { median: middle, deviation, variant: case.variant })
    }
}
