//! Jobs on one node of a cluster, while the node of their queue fails. `scripts/faults` runs these.

use std::pin::pin;
use std::time::Duration;

use leveret_broker::{Broker, QueueState};
use leveret_conn::{Binding, Connection, Exchange, Properties, Queue, Reason, Route};
use leveret_connector::{
    Count, DeleteAfter, ExchangeFederation, Meter, OnError, RabbitSink, RabbitSource, Shovel,
};
use leveret_tests::{Cluster, Outage};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::connector::jobs::{Seen, assert_each, run};
use crate::rig::{Outcome, Rig, assert_matches, eventually, on_broker, text_with, until};

/// The node that jobs connect to.
const NEAR: u8 = 1;
/// The node that holds or leads their queue.
const HOME: u8 = 2;
/// A node may take two minutes to start.
const PATIENCE: Duration = Duration::from_secs(180);

fn on_the_cluster(test: impl AsyncFnOnce(&Rig, &Cluster) -> Outcome) {
    let Some(cluster) = Cluster::take_turn() else { return };
    on_broker(&cluster.url(NEAR), async |rig| test(rig, &cluster).await);
}

/// A new queue on the node [`HOME`], with this many persistent messages.
async fn at_home(
    (rig, cluster): (&Rig, &Cluster),
    kind: fn(String) -> Queue,
    count: u32,
) -> Outcome<String> {
    let (queue, home) = (rig.name(), Connection::connect(cluster.url(HOME)).await?);
    // A queue lives on the node through which it is declared.
    home.declare_queue(kind(queue.clone())).await?;
    send(&home, &Route::queue(&queue)?, 0..count).await?;
    home.close().await?;
    Ok(queue)
}

async fn send(to: &Connection, route: &Route, numbers: impl Iterator<Item = u32>) -> Outcome {
    let persistent = |number| text_with(number, Properties::builder().persistent(true));
    let messages: Vec<_> = numbers.map(persistent).collect();
    let publisher = to.publisher().open().await?;
    // A stream keeps each batch as a chunk, which a reader gets whole.
    for batch in messages.chunks(50) {
        publisher.publish_batch(route, batch).await?.await.into_result()?;
    }
    Ok(())
}

/// Ends an outage, and lets the test's jobs run meanwhile.
async fn end(outage: Outage) -> Outcome {
    Ok(spawn_blocking(|| drop(outage)).await?)
}

async fn end_after(seconds: u64, outage: Outage) -> Outcome {
    sleep(Duration::from_secs(seconds)).await;
    end(outage).await
}

async fn until_available(rig: &Rig, queue: &str) -> Outcome {
    let inspect = async || Ok(rig.connection.inspect_queue(queue).await.ok().map(drop));
    eventually("the queue to be back", inspect).await
}

/// Reads 5,000 messages until there are no more, with `fault` in mid-flow.
async fn read_through(source: RabbitSource, fault: impl AsyncFnOnce() -> Outcome) -> Outcome {
    let seen = Seen::default();
    let mut job = pin!(seen.job(source.until_empty(true)).max_rate(2000.0).run());
    tokio::select! {
        ended = &mut job => panic!("the job ended before the fault: {ended:?}"),
        _ = until("a flow", || seen.numbers().len() >= 500) => {}
    }
    let (Ok(()), ended) = tokio::join!(biased; fault(), timeout(PATIENCE, job));
    ended??;
    assert_each(seen.numbers(), 5000);
    Ok(())
}

#[test]
#[ignore = "needs a cluster"]
fn a_stream_is_read_to_its_end_though_its_leader_is_killed() {
    on_the_cluster(async |rig, cluster| {
        let leader = || Connection::builder(cluster.url(HOME));
        for broker in [rig.broker(), leader().fallback(cluster.url(NEAR)), leader()] {
            let stream = at_home((rig, cluster), Queue::stream, 5000).await?;
            let source = RabbitSource::new(broker, stream);
            read_through(source, async || end_after(2, cluster.kill(HOME)).await).await?;
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs a cluster"]
fn a_stream_is_read_to_its_end_by_a_job_that_starts_as_its_leader_fails() {
    on_the_cluster(async |rig, cluster| {
        for fault in [Cluster::kill, Cluster::freeze] {
            let stream = at_home((rig, cluster), Queue::stream, 5000).await?;
            let (seen, outage) = (Seen::default(), fault(cluster, HOME));
            let job = seen.job(rig.source(&stream).until_empty(true)).run();
            let (Ok(()), ended) = tokio::join!(end_after(10, outage), timeout(PATIENCE, job));
            ended??;
            assert_each(seen.numbers(), 5000);
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs a cluster"]
fn a_quorum_queue_is_read_to_its_end_though_its_leader_is_frozen() {
    on_the_cluster(async |rig, cluster| {
        let queue = at_home((rig, cluster), Queue::quorum, 5000).await?;
        read_through(rig.source(&queue), async || end_after(15, cluster.freeze(HOME)).await).await
    });
}

#[test]
#[ignore = "needs a cluster"]
fn a_shovel_moves_all_of_a_quorum_queue_whose_leader_is_frozen_at_its_start() {
    on_the_cluster(async |rig, cluster| {
        let queue = at_home((rig, cluster), Queue::quorum, 500).await?;
        let embedded = Broker::start().await?;
        let dest = || Connection::builder(embedded.url());
        let shovel = Shovel::from_queue(rig.broker(), &queue, dest()).dest_queue("moved");
        let shovel = shovel.declare(Queue::new("moved")).delete_after(DeleteAfter::QueueLength);

        let frozen = cluster.freeze(HOME);
        let (Ok(()), ended) = tokio::join!(end_after(10, frozen), timeout(PATIENCE, shovel.run()));
        ended??;
        assert_each(run(RabbitSource::new(dest(), "moved").until_empty(true)).await?, 500);
        Ok(())
    });
}

#[test]
#[ignore = "needs a cluster"]
fn a_classic_queue_is_read_to_its_end_though_its_node_restarts() {
    on_the_cluster(async |rig, cluster| {
        for may_declare in [true, false] {
            let queue = at_home((rig, cluster), Queue::classic, 5000).await?;
            let source = rig.source(&queue).declare_queue(may_declare);
            read_through(source, async || end_after(2, cluster.stop(HOME)).await).await?;
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs a cluster"]
fn an_idle_source_outlasts_a_restart_of_its_queues_node_whose_404_is_transient() {
    on_the_cluster(async |rig, cluster| {
        let (queue, seen) = (at_home((rig, cluster), Queue::classic, 1).await?, Seen::default());
        let restart = async {
            until("a flow", || seen.numbers() == [0]).await?;
            let stopped = cluster.stop(HOME);
            assert_matches!(
                rig.connection.inspect_queue(&queue).await,
                Err(error) if error.reason() == Some(Reason::QueueUnavailable) && error.is_transient()
            );
            end_after(2, stopped).await?;
            until_available(rig, &queue).await?;
            rig.fill(&queue, [1]).await?;
            until("the next message", || seen.numbers().contains(&1)).await
        };
        seen.job(rig.source(&queue)).run_until(async { _ = restart.await }).await?;
        assert_each(seen.numbers(), 2);
        Ok(())
    });
}

#[test]
#[ignore = "needs a cluster"]
fn federation_can_hold_messages_while_the_node_of_the_bound_queue_is_down() {
    on_the_cluster(async |rig, cluster| {
        let queue = federate_through_a_restart((rig, cluster), OnError::Hold).await?;
        rig.assert_holds_each(&queue, 200).await
    });
}

#[test]
#[ignore = "needs a cluster"]
fn federation_can_dead_letter_messages_while_the_node_of_the_bound_queue_is_down() {
    on_the_cluster(async |rig, cluster| {
        let dead = rig.queue(Queue::classic).await?;
        let aside = OnError::dead_letter(RabbitSink::new(rig.broker()).queue(&dead));
        let queue = federate_through_a_restart((rig, cluster), aside).await?;
        // RabbitMQ 3 returns such messages. RabbitMQ 4 nacks them, so they are sent again.
        assert_each([rig.take_all(&queue).await?, rig.take_all(&dead).await?].concat(), 200);
        Ok(())
    });
}

/// Federates 200 messages to a new queue, half of them while its node is down.
async fn federate_through_a_restart(
    (rig, cluster): (&Rig, &Cluster),
    on_unroutable: OnError,
) -> Outcome<String> {
    let queue = at_home((rig, cluster), Queue::classic, 0).await?;
    let exchange = rig.exchange(Exchange::fanout).await?;
    rig.connection.bind(Binding::new(&exchange, &queue)).await?;
    let (embedded, meter) = (Broker::start().await?, Meter::default());
    let upstream = Connection::connect(embedded.url()).await?;
    upstream.declare_exchange(Exchange::fanout(&exchange)).await?;

    let route = Route::new(&exchange, "")?;
    let reaches = async |count, least| until("a count", || meter.get(count) >= least).await;
    let outage = async {
        let is_read = |buffer: QueueState| buffer.consumers() > 0;
        until("the link", || embedded.queue("leveret.federation.link").is_some_and(is_read))
            .await?;
        send(&upstream, &route, 0..100).await?;
        reaches(Count::Committed, 100).await?;
        let stopped = cluster.stop(HOME);
        send(&upstream, &route, 100..200).await?;
        reaches(Count::RecordsIn, 200).await?;
        end_after(2, stopped).await?;
        reaches(Count::Committed, 200).await
    };
    let federation = ExchangeFederation::new(rig.broker(), &exchange).name("link");
    let federation =
        federation.upstream(Connection::builder(embedded.url())).on_unroutable(on_unroutable);
    federation.meter(meter.clone()).run_until(async { _ = outage.await }).await?;
    until_available(rig, &queue).await?;
    Ok(queue)
}
