//! What `--plot` shows: one run over time, or a sweep over its values.

mod svg;

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};

use super::args::{Args, Side};
use super::outcome::{Latency, Outcome, Traffic};
use super::timeline::Sample;

/// One chart.
struct Panel {
    title: &'static str,
    x: Axis,
    unit: Unit,
    lines: Vec<Line>,
}

enum Axis {
    Seconds,
    /// What the axis is called, and the names of its positions from 0.
    Steps(String, Vec<String>),
}

#[derive(Clone, Copy)]
enum Unit {
    PerSecond,
    Micros,
}

struct Line {
    name: String,
    points: Vec<(f64, f64)>,
}

/// Fails now, and not after the runs, if the file cannot be written.
pub(super) fn check(path: &Path) -> Result<()> {
    File::options()
        .create(true)
        .append(true)
        .open(path)
        .map(drop)
        .with_context(|| cannot_write(path))
}

pub(super) fn write(path: &Path, args: &Args, outcomes: &[Outcome]) -> Result<()> {
    let mut panels = match (&args.sweep, outcomes) {
        (Some(sweep), _) => over_values(&sweep.flag, outcomes),
        (None, [outcome]) => over_time(outcome),
        (None, _) => Vec::new(),
    };
    panels.iter_mut().for_each(|panel| panel.lines.retain(|line| !line.points.is_empty()));
    panels.retain(|panel| !panel.lines.is_empty());
    fs::write(path, svg::render(&title(args), &panels)?).with_context(|| cannot_write(path))
}

fn title(args: &Args) -> String {
    let side = match args.side {
        Some(Side::Publish) => " publish",
        Some(Side::Consume) => " consume",
        None => "",
    };
    let exchange = args.exchange.iter().map(|exchange| format!(", exchange {exchange}"));
    let queues = args.queue.iter().map(|queue| format!(", queue {queue}"));
    format!("leveret bench{side}{}", exchange.chain(queues).collect::<String>())
}

fn over_time(outcome: &Outcome) -> Vec<Panel> {
    let rate = |name: &str, total: fn(&Sample) -> u64| {
        let starts = [Sample::default()].into_iter().chain(outcome.timeline.iter().copied());
        let points = starts.zip(&outcome.timeline).map(|(start, end)| {
            (end.seconds, (total(end) - total(&start)) as f64 / (end.seconds - start.seconds))
        });
        Line { name: name.to_owned(), points: points.collect() }
    };
    let published = outcome.published.as_ref().map(|_| rate("published", |it| it.published));
    let consumed = outcome.consumed.as_ref().map(|_| rate("consumed", |it| it.consumed));
    let rates = published.into_iter().chain(consumed).collect();

    let latencies = outcome.latencies().map(|(name, it)| Line::steps(name, it.values().map(Some)));
    let percentiles =
        Axis::Steps("percentile".to_owned(), Latency::NAMES.map(str::to_owned).into());
    vec![
        Panel { title: "Messages a second", x: Axis::Seconds, unit: Unit::PerSecond, lines: rates },
        Panel { title: "Latency", x: percentiles, unit: Unit::Micros, lines: latencies.collect() },
    ]
}

fn over_values(flag: &str, outcomes: &[Outcome]) -> Vec<Panel> {
    let line =
        |name, value: fn(&Outcome) -> Option<f64>| Line::steps(name, outcomes.iter().map(value));
    let panel = |title, unit, lines| {
        let labels = outcomes.iter().map(|outcome| outcome.settings.label.clone()).collect();
        Panel { title, x: Axis::Steps(flag.to_owned(), labels), unit, lines }
    };
    let rates = vec![
        line("published", |it| Some(it.published.as_ref()?.messages_per_second)),
        line("consumed", |it| Some(it.consumed.as_ref()?.messages_per_second)),
    ];
    let latencies = vec![
        line("confirm p50", |it| Some(latency(&it.published)?.p50)),
        line("end to end p50", |it| Some(latency(&it.consumed)?.p50)),
        line("confirm p99", |it| Some(latency(&it.published)?.p99)),
        line("end to end p99", |it| Some(latency(&it.consumed)?.p99)),
    ];
    let cpu = vec![line("user and system", |it| it.cpu_micros_per_message)];
    vec![
        panel("Messages a second", Unit::PerSecond, rates),
        panel("Latency", Unit::Micros, latencies),
        panel("Client CPU a message", Unit::Micros, cpu),
    ]
}

impl Line {
    fn steps(name: &str, values: impl IntoIterator<Item = Option<f64>>) -> Self {
        let points = (0..).zip(values).filter_map(|(step, value)| Some((f64::from(step), value?)));
        Self { name: name.to_owned(), points: points.collect() }
    }
}

fn latency(traffic: &Option<Traffic>) -> Option<Latency> {
    traffic.as_ref()?.latency_micros
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the plot to {}", path.display())
}
