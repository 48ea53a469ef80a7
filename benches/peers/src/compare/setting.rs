//! Where and how the figures were taken.

use std::{fs, thread};

use leveret_benches::driver::Job;
use leveret_benches::sibling;

use crate::Args;
use crate::case::Case;

pub(crate) fn describe(args: &Args, cases: &[Case]) -> String {
    let Args { rounds, millis, broker_name, .. } = args;
    let known = |fact: Option<String>| fact.unwrap_or_else(|| "unknown".to_owned());
    let processor = known(field("/proc/cpuinfo", "model name"));
    let cores = known(thread::available_parallelism().ok().map(|cores| cores.to_string()));
    let memory = known(gibibytes().map(|gibibytes| format!("{gibibytes:.0}")));
    let kernel = known(first_word("/proc/sys/kernel/osrelease"));
    let load = known(first_word("/proc/loadavg"));
    let [lapin, amqprs, codec] = ["lapin", "amqprs", "amq-protocol"].map(locked).map(known);
    let (librabbitmq, window) = (known(librabbitmq()), Job::WINDOW);
    let real = match cases.iter().any(|case| case.needs_rabbitmq()) {
        true => format!("; {broker_name}, with one durable classic queue"),
        false => String::new(),
    };
    format!(
        "### Setting

- Machine: {processor}, {cores} cores, {memory} GiB, Linux {kernel}, load {load} at the start.
- Peers: lapin {lapin}, amqprs {amqprs}, amq-protocol {codec}, librabbitmq {librabbitmq}.
- Brokers: the counting broker, in its own process on loopback{real}.
- Messages are persistent, mandatory and confirmed or acked, with a window of {window}.
- A figure is the median of {rounds} interleaved runs, ± their median deviation. Each run is a \
process of its own, with about {millis} ms of CPU on the counting broker, and checked against its broker.
- A client runs on one thread with `TCP_NODELAY`. A peer is also run on tokio's multi-thread \
runtime, or with Nagle's algorithm, and the better figure stands.
- With tasks that each await a confirm, or a task for each delivery, all run on the multi-thread \
runtime. Those that publish are confirmed at once, and only Leveret and the floor hold them to the window.
- Over TLS, every client uses rustls with graviola.
"
    )
}

fn first_word(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.split_whitespace().next()?.to_owned())
}

/// The value in a file of `name: value` lines.
fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let (_, value) = text.lines().find(|line| line.starts_with(name))?.split_once(':')?;
    Some(value.trim().to_owned())
}

fn gibibytes() -> Option<f64> {
    let kibibytes: f64 = field("/proc/meminfo", "MemTotal")?.strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes / f64::from(1 << 20))
}

/// The version of a crate that this program was built with.
fn locked(name: &str) -> Option<String> {
    let entry = format!("name = \"{name}\"\nversion = \"");
    let (_, rest) = include_str!("../../Cargo.lock").split_once(&entry)?;
    Some(rest.split_once('"')?.0.to_owned())
}

fn librabbitmq() -> Option<String> {
    let output = sibling("librabbitmq-driver").ok()?.arg("--version").output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}
