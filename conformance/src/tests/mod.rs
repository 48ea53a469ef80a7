mod adapters;
mod brokers;
mod clients;
mod differential;
mod docs;
mod faults;
mod notation;
mod proxy;
mod reports;
mod targets;

use leveret_broker::{Broker, BrokerBuilder, Like};
use tokio::runtime::Runtime;

use crate::{Report, Target, Verdict};

/// The embedded broker, on threads of its own because the suite blocks.
struct Embedded {
    broker: Broker,
    _runtime: Runtime,
}

impl Embedded {
    fn start() -> Self {
        Self::start_with(Broker::builder())
    }

    fn like(like: Like) -> Self {
        Self::start_with(Broker::builder().like(like))
    }

    fn start_with(builder: BrokerBuilder) -> Self {
        let runtime = Runtime::new().unwrap();
        Self { broker: runtime.block_on(builder.start()).unwrap(), _runtime: runtime }
    }

    fn target(&self) -> Target {
        self.broker.url().parse().unwrap()
    }
}

fn ids(report: &Report, wanted: Verdict) -> Vec<&str> {
    report.verdicts().filter(|&(_, verdict)| verdict == wanted).map(|(id, _)| id).collect()
}

#[track_caller]
fn assert_failures(report: &Report, expected: &[&str]) {
    assert_eq!(ids(report, Verdict::Failed), expected, "{}{}", report.to_text(), report.summary());
}
