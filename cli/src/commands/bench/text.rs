//! Results as text.

use indicatif::{HumanBytes, HumanCount};
use leveret_codec::Escaped;

use super::audit::Findings;
use super::outcome::{Latency, Outcome, Traffic};
use super::score::Unconfirmed;
use crate::stderr::messages;

const CELL_WIDTH: usize = 9;

/// All about one run.
pub(super) fn summary(outcome: &Outcome) -> String {
    let mut lines = Vec::new();
    for (name, traffic) in [("published", &outcome.published), ("consumed", &outcome.consumed)] {
        lines.extend(traffic.as_ref().map(|traffic| (name, rates(traffic))));
    }
    if let Some(micros) = outcome.cpu_micros_per_message {
        lines.push(("client CPU", format!("{} a message", time(micros))));
    }
    if outcome.unconfirmed.total() > 0 {
        let Unconfirmed { nacked, returned, in_doubt, not_sent, .. } = outcome.unconfirmed;
        let kinds = [
            (nacked, "nacked"),
            (returned, "returned"),
            (in_doubt, "in doubt"),
            (not_sent, "not sent"),
        ];
        lines.push(("unconfirmed", counts(&kinds)));
    }
    if outcome.redelivered > 0 {
        lines.push(("redelivered", messages(outcome.redelivered)));
    }
    match outcome.audit {
        Some(findings) => lines.push(("audit", counts(&named(findings)))),
        None if outcome.settings.is_audited() => lines.push(("audit", "not finished".to_owned())),
        None => {}
    }
    let row = |cells: [String; 8]| cells.map(|cell| format!("{cell:CELL_WIDTH$}")).join(" ");
    if outcome.latencies().next().is_some() {
        lines.push(("latency", row(Latency::NAMES.map(str::to_owned))));
    }
    lines.extend(outcome.latencies().map(|(name, it)| (name, row(it.values().map(time)))));
    lines.iter().map(|(name, text)| format!("{name:12} {}\n", text.trim_end())).collect()
}

/// One run of a sweep over `flag`, as the row of a table. The first has the heading above it.
pub(super) fn row(flag: &str, outcome: &Outcome, is_first: bool) -> String {
    let mut cells = vec![(flag.to_owned(), Escaped::new(&outcome.settings.label).to_string())];
    let mut add = |name: &str, cell: Option<String>| {
        cells.push((name.to_owned(), cell.unwrap_or_else(|| "-".to_owned())));
    };
    let is_audited = outcome.settings.is_audited();
    for (rate, wait, traffic, is_timed) in [
        ("published/s", "confirm", &outcome.published, true),
        ("consumed/s", "end to end", &outcome.consumed, is_audited),
    ] {
        let Some(traffic) = traffic else { continue };
        add(rate, Some(HumanCount(traffic.messages_per_second as u64).to_string()));
        if is_timed {
            add(&format!("{wait} p50"), traffic.latency_micros.map(|it| time(it.p50)));
            add("p99", traffic.latency_micros.map(|it| time(it.p99)));
        }
    }
    add("CPU each", outcome.cpu_micros_per_message.map(time));
    if is_audited {
        for (count, name) in named(outcome.audit.unwrap_or_default()) {
            add(name, outcome.audit.map(|_| HumanCount(count).to_string()));
        }
    }
    let line = |pick: fn(&(String, String)) -> &String| {
        let pad =
            |cell: &(String, String)| format!("{:>1$}", pick(cell), cell.0.len().max(CELL_WIDTH));
        cells.iter().map(pad).collect::<Vec<_>>().join("  ") + "\n"
    };
    let heading = if is_first { line(|(name, _)| name) } else { String::new() };
    heading + &line(|(_, value)| value)
}

/// Microseconds, to three digits and in the unit that suits them.
pub(super) fn time(micros: f64) -> String {
    let (value, unit) = match micros {
        ..999.5 => (micros, "µs"),
        ..999_500.0 => (micros / 1e3, "ms"),
        _ => (micros / 1e6, "s"),
    };
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 2.0) as usize;
    format!("{value:.decimals$} {unit}")
}

fn rates(traffic: &Traffic) -> String {
    let (count, seconds) = (messages(traffic.messages), traffic.seconds);
    let rate = HumanCount(traffic.messages_per_second as u64);
    format!(
        "{count} in {seconds:.2} s: {rate}/s, {}/s",
        HumanBytes(traffic.bytes_per_second as u64)
    )
}

fn named(Findings { lost, duplicated, reordered }: Findings) -> [(u64, &'static str); 3] {
    [(lost, "lost"), (duplicated, "duplicated"), (reordered, "reordered")]
}

fn counts(counts: &[(u64, &str)]) -> String {
    let each = counts.iter().map(|&(count, what)| format!("{} {what}", HumanCount(count)));
    each.collect::<Vec<_>>().join(", ")
}
