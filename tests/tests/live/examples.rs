//! The client's examples, on real brokers. `scripts/test` also runs them on the embedded one.

#![expect(dead_code, reason = "each example has a main function")]
#![allow(clippy::duplicate_mod, reason = "each example loads the same support")]

#[path = "../../../amqp-conn/examples/batch_confirms.rs"]
mod batch_confirms;
#[path = "../../../amqp-conn/examples/recovery.rs"]
mod recovery;
#[path = "../../../amqp-conn/examples/rpc.rs"]
mod rpc;
#[path = "../../../amqp-conn/examples/topic_routing.rs"]
mod topic_routing;
#[path = "../../../amqp-conn/examples/work_queue.rs"]
mod work_queue;

use crate::rig::{Outcome, Rig, on_each_broker};

#[test]
fn the_examples_work() {
    on_each_broker(run_all);
}

pub(crate) async fn run_all(rig: &Rig) -> Outcome {
    batch_confirms::run(&rig.url).await?;
    recovery::run(&rig.url).await?;
    rpc::run(&rig.url).await?;
    topic_routing::run(&rig.url).await?;
    work_queue::run(&rig.url).await?;
    Ok(())
}
