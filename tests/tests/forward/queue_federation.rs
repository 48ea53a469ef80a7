use leveret_conn::{Consumer, Queue};
use leveret_connector::{Count, QueueFederation};
use tokio::time::sleep;

use crate::rig::{A_WHILE, Running, Site, all, assert_says, eventually, number, pairs, sorted};

const WINDOW: u16 = 10;

fn start(upstream: &Site, downstream: &Site, name: &str) -> Running {
    let federation = QueueFederation::new(downstream.broker(), name).upstream(upstream.broker());
    Running::start(|meter, stop| federation.prefetch(WINDOW).meter(meter).run_until(stop))
}

/// On RabbitMQ, the upstream's is a quorum queue, which would show any needless redelivery.
async fn queues(purpose: &str) -> Vec<(Site, Site, String)> {
    let pairs = pairs(purpose).await;
    for (down, up, name) in &pairs {
        up.declare(if up.embedded.is_some() { Queue::new(name) } else { Queue::quorum(name) })
            .await;
        down.queue(name).await;
    }
    pairs
}

/// A consumer that takes one message and never settles it.
async fn stuck_consumer(site: &Site, name: &str) -> Consumer {
    site.connection.consumer(name).prefetch(1).open().await.unwrap()
}

#[tokio::test]
async fn nothing_moves_without_a_consumer_and_everything_once_with_one() {
    for (down, up, name) in queues("demand").await {
        up.fill(&name, 0..500).await;
        let link = start(&up, &down, &name);
        sleep(A_WHILE).await;
        assert_eq!((link.meter.get(Count::RecordsIn), up.ready(&name).await), (0, 500));

        assert_eq!(down.take(&name, 500).await.iter().map(number).collect::<Vec<_>>(), all(0..500));
        up.has_consumers(&name, 0).await;
        up.fill(&name, 500..510).await;
        sleep(A_WHILE).await;
        let meter = link.stop().await;
        assert_eq!((meter.get(Count::RecordsOut), meter.get(Count::Redelivered)), (500, 0));
        assert_eq!((up.ready(&name).await, down.ready(&name).await), (10, 0));
    }
}

#[tokio::test]
async fn a_backlog_downstream_stops_the_pull_within_two_windows() {
    for (down, up, name) in queues("backlog").await {
        up.fill(&name, 0..500).await;
        let (link, stuck) = (start(&up, &down, &name), stuck_consumer(&down, &name).await);
        link.reaches(Count::RecordsOut, 2).await;
        up.has_consumers(&name, 0).await;
        sleep(A_WHILE).await;
        assert!(down.ready(&name).await <= 2 * u32::from(WINDOW));

        stuck.close().await.unwrap();
        assert_eq!(sorted(down.take(&name, 500).await.iter().map(number).collect()), all(0..500));
        assert_eq!(link.stop().await.get(Count::RecordsOut), 500);
    }
}

#[tokio::test]
async fn the_upstreams_own_consumers_come_first() {
    for (down, up, name) in queues("priority").await {
        let _hungry = down.connection.consumer(&name).open().await.unwrap();
        let mut own = up.connection.consumer(&name).prefetch(1000).open().await.unwrap();
        let link = start(&up, &down, &name);
        up.has_consumers(&name, 2).await;
        for expected in 0..50 {
            up.fill(&name, expected..expected + 1).await;
            let delivery = own.recv().await.unwrap().unwrap();
            assert_eq!(number(&delivery), expected);
            delivery.ack();
        }
        assert_eq!(link.stop().await.get(Count::RecordsIn), 0);
    }
}

#[tokio::test]
async fn facing_links_do_not_take_each_other_for_consumers() {
    for (down, up, name) in queues("facing").await {
        let (there, back) = (start(&up, &down, &name), start(&down, &up, &name));
        up.fill(&name, 0..100).await;
        down.take(&name, 100).await;
        tokio::join!(up.has_consumers(&name, 0), down.has_consumers(&name, 0));
        up.fill(&name, 0..20).await;
        sleep(A_WHILE).await;
        let (there, back) = tokio::join!(there.stop(), back.stop());
        assert_eq!((there.get(Count::RecordsOut), back.get(Count::RecordsOut)), (100, 0));
    }
}

#[tokio::test]
async fn busy_consumers_on_both_sides_do_not_send_a_message_back_and_forth() {
    for (down, up, name) in queues("busy").await {
        tokio::join!(up.fill(&name, 0..1), down.fill(&name, 1..2));
        let (stays, leaves) =
            tokio::join!(stuck_consumer(&up, &name), stuck_consumer(&down, &name));
        let (there, back) = (start(&up, &down, &name), start(&down, &up, &name));
        tokio::join!(up.has_consumers(&name, 2), down.has_consumers(&name, 2));
        up.fill(&name, 2..3).await;
        there.reaches(Count::RecordsOut, 1).await;
        sleep(2 * A_WHILE).await;
        assert_eq!((there.meter.get(Count::RecordsOut), back.meter.get(Count::RecordsOut)), (1, 0));

        // Once its side has no consumer left, it must be let back.
        leaves.close().await.unwrap();
        let is_back = async || back.meter.get(Count::Committed) == 2;
        let taken = tokio::join!(up.take(&name, 2), eventually("both to move", is_back)).0;
        assert_eq!(sorted(taken.iter().map(number).collect()), [1, 2]);
        drop(stays);
        tokio::join!(there.stop(), back.stop());
    }
}

#[tokio::test]
async fn a_missing_queue_is_an_error_at_the_start_or_later() {
    for (down, up, name) in queues("missing").await {
        assert_says(&start(&up, &down, &format!("{name}.typo")).failure().await, "typo");
        let (link, _consumer) = (start(&up, &down, &name), stuck_consumer(&down, &name).await);
        up.has_consumers(&name, 1).await;
        down.connection.delete_queue(&name).await.unwrap();
        assert_says(&link.failure().await, &name);
    }
}
