//! Runs one driver, and checks with the broker that it did all of its job.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use leveret_benches::driver::{Job, Measurement, Scenario};
use leveret_benches::{BrokerProcess, Count, Pace, Supply, sibling};
use tokio::process::Command;
use tokio::time::timeout;

use crate::case::{Case, Client, Variant, Venue};
use crate::rabbitmq::RabbitMq;

const RUN_TIMEOUT: Duration = Duration::from_secs(600);
/// Enough to fill the window twice.
const LEAST_COUNT: usize = 2000;
/// Enough that a run is not mostly the start and the end of its tasks.
const LEAST_COUNT_A_TASK: usize = 20;
/// Enough that the allocations of starting up, which are counted too, vanish among the messages.
const ALLOCATIONS_BYTES: usize = 500 << 20;
/// What RabbitMQ is given for each second that a run on the counting broker takes.
const RABBITMQ_BYTES_A_SECOND: f64 = 187.5e6;

pub(crate) struct Runner {
    /// The counting brokers that have been needed, by their pace and whether they speak TLS.
    counting: HashMap<(Pace, bool), BrokerProcess>,
    rabbitmq: Option<RabbitMq>,
    runs: u64,
    verbose: bool,
}

impl Runner {
    pub(crate) async fn start(url: Option<&str>, verbose: bool) -> Result<Self> {
        let rabbitmq = match url {
            Some(url) => Some(RabbitMq::connect(url).await.context("cannot reach RabbitMQ")?),
            None => None,
        };
        Ok(Self { counting: HashMap::new(), rabbitmq, runs: 0, verbose })
    }

    /// How many messages make a run of about `seconds` of CPU, which leaves out a pipeline's wait
    /// as it stops. RabbitMQ's rate depends on the length of the queue, so there every client gets
    /// the same count.
    pub(crate) async fn count_for(&mut self, case: Case, seconds: f64) -> Result<usize> {
        let weight = case.size.max(1 << 10);
        let least = LEAST_COUNT.max(case.tasks * LEAST_COUNT_A_TASK);
        match case.venue {
            Venue::Allocations => Ok(least.max(ALLOCATIONS_BYTES / weight)),
            Venue::RabbitMq => Ok(((seconds * RABBITMQ_BYTES_A_SECOND) as usize).div_ceil(weight)),
            Venue::Counting | Venue::Tls => {
                let mut count = least;
                loop {
                    let took = self.run(case, count).await?.cpu_seconds;
                    if took >= seconds / 8.0 {
                        return Ok(least.max((count as f64 * seconds / took) as usize));
                    }
                    count *= 4;
                }
            }
        }
    }

    pub(crate) async fn run(&mut self, case: Case, count: usize) -> Result<Measurement> {
        self.runs += 1;
        let outcome = match &self.rabbitmq {
            Some(rabbitmq) if case.needs_rabbitmq() => {
                self.on_rabbitmq(rabbitmq, case, count).await
            }
            _ => self.on_counting_broker(case, count).await,
        };
        outcome.with_context(|| format!("{case:?} failed with {count} messages"))
    }

    async fn on_counting_broker(&mut self, case: Case, count: usize) -> Result<Measurement> {
        let queue = Supply::queue_name(&self.runs.to_string(), case.size, count);
        let (pace, tls) = (case.scenario.pace(), case.venue == Venue::Tls);
        let broker = match self.counting.entry((pace, tls)) {
            Entry::Occupied(broker) => broker.into_mut(),
            Entry::Vacant(place) => place.insert(
                BrokerProcess::beside(pace, tls).context("cannot start the counting broker")?,
            ),
        };
        let before = broker.tally()?;
        let measurement = drive(case, count, broker.url(), &queue, self.verbose).await?;
        let after = broker.tally()?;
        for (what, expected, before, after) in [
            ("published", case.publishes(), before.published, after.published),
            ("acked", case.consumes(), before.acked, after.acked),
        ] {
            let messages = if expected { count as u64 } else { 0 };
            let expected = Count { messages, bytes: messages * case.size as u64 };
            let counted = Count {
                messages: after.messages - before.messages,
                bytes: after.bytes - before.bytes,
            };
            ensure!(counted == expected, "the broker saw {counted:?} {what}, not {expected:?}");
        }
        Ok(measurement)
    }

    async fn on_rabbitmq(
        &self,
        broker: &RabbitMq,
        case: Case,
        count: usize,
    ) -> Result<Measurement> {
        let queue = broker.declare().await?;
        let run = async {
            if case.consumes() {
                let (client, scenario) = (Client::Bare, Scenario::Publish);
                let fill = Case { client, scenario, variant: Variant::Plain, ..case };
                drive(fill, count, broker.url(), &queue, false).await?;
            }
            let measurement = drive(case, count, broker.url(), &queue, self.verbose).await?;
            let (held, expected) =
                (broker.length(&queue).await?, if case.consumes() { 0 } else { count });
            ensure!(held == expected, "the queue holds {held} messages, not {expected}");
            Ok(measurement)
        };
        let outcome = run.await;
        let deleted = broker.delete(&queue).await;
        outcome.and_then(|measurement| deleted.map(|()| measurement))
    }
}

async fn drive(
    case: Case,
    count: usize,
    url: &str,
    queue: &str,
    verbose: bool,
) -> Result<Measurement> {
    let flag = case.variant.flag().unwrap_or_default();
    let mut job = format!("{} --size {} --count {count} {flag}", case.scenario, case.size);
    if case.window != Job::WINDOW {
        job += &format!(" --window {}", case.window);
    }
    if case.tasks != case.scenario.tasks() {
        job += &format!(" --tasks {}", case.tasks);
    }
    let mut command = Command::from(sibling(case.program())?);
    command.args(job.split_whitespace()).args(["--url", url, "--queue", queue]);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = timeout(RUN_TIMEOUT, output).await.context("the driver has hung")?;
    let output = output.with_context(|| format!("cannot run {}", case.program()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    if verbose {
        eprint!("{} {job}\n    {}", case.program(), String::from_utf8_lossy(&output.stdout));
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}
