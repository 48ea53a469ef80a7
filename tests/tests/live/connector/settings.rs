//! A source on a broker whose operator has set a short ack timeout, or takes a permission away.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use leveret_conn::{Credentials, Queue, ReplyCode};
use leveret_connector::{Error, FileSink, RabbitSource};
use leveret_tests::{Node, Proxy};

use super::jobs::{CLASSIC_AND_QUORUM, Seen, all, assert_each, through};
use crate::rig::{Outcome, Rig, assert_matches, on_broker, soon, until};

#[test]
fn on_a_private_rabbitmq_4() {
    on_a_private_node("4.2");
}

#[test]
fn on_a_private_rabbitmq_3() {
    on_a_private_node("3.10");
}

/// The cases mostly wait, so they run side by side.
fn on_a_private_node(version: &str) {
    let Some(node) = &Node::builder(version).start() else { return };
    // A channel reads these as it opens. It checks for late acks at each tick.
    let settings = "{consumer_timeout, 3000}, {channel_tick_interval, 200}";
    node.ctl(&["eval", &format!("application:set_env([{{rabbit, [{settings}]}}]).")]);
    thread::scope(|scope| {
        for kind in CLASSIC_AND_QUORUM {
            scope.spawn(move || {
                on_broker(node.url(), async |rig| a_slow_sink_gets_to_the_end(rig, kind).await);
            });
        }
        on_broker(node.url(), async |rig| a_revoked_permission_fails_the_job(rig, node).await);
    });
}

/// Takes 20 lines a second.
struct SlowPipe;

impl Write for SlowPipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else {
            return Ok(bytes.len());
        };
        thread::sleep(Duration::from_millis(50));
        Ok(end + 1)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The default window holds the whole queue, which takes the sink longer than the broker waits.
async fn a_slow_sink_gets_to_the_end(rig: &Rig, kind: fn(String) -> Queue) -> Outcome {
    let (queue, seen) = (rig.holding(kind, 100).await?, Seen::default());
    let job =
        seen.job_into(rig.source(&queue).until_empty(true), FileSink::stream("pipe", SlowPipe));
    soon("the slow job to end", job.run()).await?;
    assert_each(seen.numbers(), 100);
    assert_eq!(rig.take_all(&queue).await?, all(0..0), "it has left these in the queue");
    Ok(())
}

async fn a_revoked_permission_fails_the_job(rig: &Rig, node: &Node) -> Outcome {
    node.ctl(&["add_user", "ann", "secret"]);
    node.ctl(&["set_permissions", "ann", ".*", ".*", ".*"]);
    let (queue, proxy) = (rig.holding(Queue::classic, 5).await?, Proxy::start(&rig.url));
    let as_ann = through(&proxy).credentials(Credentials::new("ann", "secret"));
    let seen = Seen::default();
    let revoke = async {
        until("a flow", || seen.numbers().len() == 5).await?;
        node.ctl(&["set_permissions", "ann", ".*", ".*", "^$"]);
        proxy.cut_connections();
        Outcome::Ok(())
    };
    let job = seen.job(RabbitSource::new(as_ann, queue)).run();
    let (Ok(()), ended) = soon("the job to fail", async { tokio::join!(revoke, job) }).await;
    assert_matches!(ended, Err(Error::Broker(e)) if e.code() == Some(ReplyCode::ACCESS_REFUSED));
    Ok(())
}
