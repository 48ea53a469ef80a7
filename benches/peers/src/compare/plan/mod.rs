//! Every table, and every target.

mod service;

use leveret_benches::driver::Job;
use leveret_benches::driver::Scenario::{self, *};

use crate::case::Variant::{self, *};
use crate::case::{Client, Venue};
use crate::section::{Metric, Row, Section};
use crate::target::Bound::{AtLeast, AtMost, TimesLess, Under};
use crate::target::{Baseline, Bound, Target};

/// The sizes at which targets are set.
pub(crate) const SIZES: [usize; 3] = [100, 1 << 10, 64 << 10];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Topic {
    Publish,
    Consume,
    Service,
    Tls,
    Pipeline,
    Latency,
    Decode,
    Allocations,
    Memory,
    Rabbitmq,
    Drain,
}

const BATCHES: Row = leveret("Leveret, batches", Publish);
const LOOP: Row = leveret("Leveret, plain loop", PublishLoop);
const TASKS: Row = leveret("Leveret, 16 tasks", PublishTasks);
const RECV_MANY: Row = leveret("Leveret, batches", Consume);
const RECV: Row = leveret("Leveret, one at a time", ConsumeLoop);
const RUNNER: Row = leveret("Leveret, source to sink", Pipeline);

const fn leveret(label: &'static str, scenario: Scenario) -> Row {
    row(label, Client::Leveret, scenario, &[Plain])
}

const fn row(
    label: &'static str,
    client: Client,
    scenario: Scenario,
    variants: &'static [Variant],
) -> Row {
    Row {
        label,
        client,
        scenario,
        variants,
        venue: Venue::Counting,
        tasks: scenario.tasks(),
        window: Job::WINDOW,
    }
}

fn peers(scenario: Scenario) -> [Row; 3] {
    let sockets: &[_] = if scenario == Publish { &[Plain, Nagle] } else { &[Plain] };
    [
        row("lapin", Client::Lapin, scenario, &[Plain, MultiThread]),
        row("amqprs", Client::Amqprs, scenario, &[Plain, MultiThread]),
        row("librabbitmq", Client::Librabbitmq, scenario, sockets),
    ]
}

fn bare(scenario: Scenario) -> Row {
    row("bare socket", Client::Bare, scenario, &[Plain])
}

fn on_rabbitmq(row: Row) -> Row {
    Row { venue: Venue::RabbitMq, ..row }
}

/// Holds `row` to a bound at each of the first [`SIZES`], against the best of `others`.
fn against(claim: &'static str, row: Row, others: &[Row], bounds: &[Bound]) -> Target {
    Target { claim, row, baseline: Baseline::BestOf(others.to_vec()), bounds: bounds.to_vec() }
}

pub(crate) fn sections() -> Vec<Section> {
    let ways = [
        leveret("publish, batches", Publish),
        leveret("publish, plain loop", PublishLoop),
        leveret("publish, 16 tasks", PublishTasks),
        leveret("consume, batches", Consume),
        leveret("consume, one at a time", ConsumeLoop),
        leveret("source to sink", Pipeline),
    ];
    let counted = ways.map(|row| Row { venue: Venue::Allocations, ..row });
    let [tasks, peers_tasks @ ..] = service::rows(ConfirmTasks);
    let mut sections = vec![publish(), consume()];
    sections.extend(service::sections());
    sections.extend([
        tls("Publishing over TLS: client CPU a message, µs", BATCHES, &peers(Publish)),
        tls("Consuming over TLS: client CPU a message, µs", RECV_MANY, &peers(Consume)),
        tls(
            "64 tasks that each await a confirm, over TLS: client CPU a message, µs",
            tasks,
            &peers_tasks,
        ),
        pipeline(),
        latency(),
        decode(),
        cap(Topic::Allocations, "Heap allocations a message", Metric::Allocations, &counted, 0.1),
        cap(Topic::Memory, "Peak resident memory, MB", Metric::ResidentMegabytes, &ways, 20.0),
        rabbitmq("Publishing to RabbitMQ: messages a second", BATCHES),
        rabbitmq("Consuming from RabbitMQ: messages a second", RECV_MANY),
        drain(),
    ]);
    sections
}

fn publish() -> Section {
    let threaded = |label, row| Row { label, variants: &[MultiThread], ..row };
    let one = threaded("Leveret, plain loop, multi-thread", LOOP);
    let many = threaded("Leveret, 16 tasks, multi-thread", TASKS);
    let (peers, twice) = (peers(Publish), [AtMost(2.0); 3]);
    let less = [TimesLess(10.0), TimesLess(8.0), TimesLess(1.0)];
    Section {
        topic: Topic::Publish,
        title: "Publishing: client CPU a message, µs",
        metric: Metric::CpuMicros,
        sizes: SIZES.into(),
        rows: [&[BATCHES, LOOP, TASKS, one, many][..], &peers, &[bare(Publish)]].concat(),
        targets: vec![
            against("batches against the cheapest peer", BATCHES, &peers, &less),
            against("a plain loop against batches", LOOP, &[BATCHES], &twice),
            against("16 tasks against one", TASKS, &[LOOP], &twice),
            against("16 tasks against one, multi-thread", many, &[one], &twice),
        ],
    }
}

fn consume() -> Section {
    let peers = peers(Consume);
    let (rust, c) = peers.split_at(2);
    let (than_rust, than_c) = ([5.0, 5.0, 2.0].map(TimesLess), [1.5, 1.5, 1.0].map(TimesLess));
    Section {
        topic: Topic::Consume,
        title: "Consuming: client CPU a message, µs",
        metric: Metric::CpuMicros,
        sizes: SIZES.into(),
        rows: [&[RECV_MANY, RECV][..], &peers, &[bare(Consume)]].concat(),
        targets: vec![
            against("batches against the cheaper Rust peer", RECV_MANY, rust, &than_rust),
            against("batches against librabbitmq", RECV_MANY, c, &than_c),
            against("one at a time against the cheaper Rust peer", RECV, rust, &than_rust),
            against("one at a time against librabbitmq", RECV, c, &[AtMost(1.0); 3]),
        ],
    }
}

/// Of `others`, only the Rust peers have TLS here.
fn tls(title: &'static str, ours: Row, others: &[Row]) -> Section {
    let over_tls = |row| Row { venue: Venue::Tls, ..row };
    let rust = others.iter().filter(|row| matches!(row.client, Client::Lapin | Client::Amqprs));
    let (ours, peers) = (over_tls(ours), Vec::from_iter(rust.copied().map(over_tls)));
    Section {
        topic: Topic::Tls,
        title,
        metric: Metric::CpuMicros,
        sizes: vec![SIZES[1]],
        rows: [&[ours][..], &peers].concat(),
        targets: vec![against("against the cheaper Rust peer", ours, &peers, &[])],
    }
}

fn pipeline() -> Section {
    let halves = [leveret("Leveret, consume", Consume), leveret("Leveret, publish", Publish)];
    Section {
        topic: Topic::Pipeline,
        title: "Queue to queue through the runner: client CPU a message, µs",
        metric: Metric::CpuMicros,
        sizes: SIZES.into(),
        rows: [&[RUNNER][..], &halves].concat(),
        targets: vec![Target {
            claim: "against a consume plus a publish",
            row: RUNNER,
            baseline: Baseline::SumOf(halves.into()),
            bounds: vec![AtMost(2.0); 3],
        }],
    }
}

fn latency() -> Section {
    let (ours, bare) = (leveret("Leveret", Latency), bare(Latency));
    Section {
        topic: Topic::Latency,
        title: "One message at a time: median wait for the confirm, µs",
        metric: Metric::MedianMicros,
        sizes: SIZES[..1].into(),
        rows: [&[ours][..], &peers(Latency), &[bare]].concat(),
        targets: vec![against("against the bare socket", ours, &[bare], &[AtMost(1.3); 2])],
    }
}

fn decode() -> Section {
    let ours = leveret("Leveret, which leaves properties encoded", Decode);
    let theirs = row("amq-protocol", Client::Lapin, Decode, &[Plain]);
    Section {
        topic: Topic::Decode,
        title: "Decoding a delivery, ns",
        metric: Metric::MedianNanos,
        sizes: SIZES[..2].into(),
        rows: vec![ours, theirs],
        targets: vec![against("against amq-protocol", ours, &[theirs], &[TimesLess(5.0); 2])],
    }
}

/// Holds each row under a `limit`, with small messages.
fn cap(topic: Topic, title: &'static str, metric: Metric, rows: &[Row], limit: f64) -> Section {
    let under = |&row: &Row| Target {
        claim: row.label,
        row,
        baseline: Baseline::None,
        bounds: vec![Under(limit); 2],
    };
    let targets = rows.iter().map(under).collect();
    Section { topic, title, metric, sizes: SIZES[..2].into(), rows: rows.into(), targets }
}

fn rabbitmq(title: &'static str, ours: Row) -> Section {
    let (ours, peers) = (on_rabbitmq(ours), peers(ours.scenario).map(on_rabbitmq));
    let claim = "against the fastest peer, allowing a tenth for noise";
    Section {
        topic: Topic::Rabbitmq,
        title,
        metric: Metric::Rate,
        sizes: vec![SIZES[1]],
        rows: [&[ours][..], &peers, &[on_rabbitmq(bare(ours.scenario))]].concat(),
        targets: vec![against(claim, ours, &peers, &[AtLeast(0.9); 3])],
    }
}

fn drain() -> Section {
    let rows @ [plain, null, file] = [
        leveret("a plain acking consumer", DrainPlain),
        leveret("the runner, to a null stream", DrainNull),
        leveret("the runner, to a file", DrainFile),
    ]
    .map(on_rabbitmq);
    Section {
        topic: Topic::Drain,
        title: "Draining a RabbitMQ queue with default options: messages a second",
        metric: Metric::Rate,
        sizes: vec![SIZES[1]],
        rows: rows.into(),
        targets: vec![
            against("to a null stream against the plain consumer", null, &[plain], &[]),
            against("to a file against the plain consumer", file, &[plain], &[]),
        ],
    }
}
