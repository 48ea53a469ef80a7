//! Memory, by counting allocations. The counts are the whole process's, so this is a binary of its
//! own, with one test.

use std::alloc::System;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use leveret_broker::Broker;
use leveret_conn::{Binding, Connection, Error, Message, Queue, Route};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tokio::task::coop::unconstrained;
use tokio::time::sleep;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Room for buffers that settle at another size. A few bytes leaked in each round would exceed it.
const SLACK_BYTES: isize = 32 << 10;

#[tokio::test(start_paused = true)]
async fn memory_stays_flat() {
    let broker = Arc::new(Broker::builder().start_in_memory());
    let network = Arc::clone(&broker);
    let builder = Connection::builder("amqp://broker.invalid");
    let builder = builder.transport(move |_, _| ready(Ok(network.connect_in_memory())));
    let connection = builder.connect().await.unwrap();
    connection.declare_queue(Queue::new("jobs")).await.unwrap();

    dropped_confirms_leave_nothing(&broker, &connection).await;
    handles_that_come_and_go_leave_nothing(&connection).await;
    recovery_leaves_nothing(&broker, &connection).await;
    publishing_and_consuming_allocate_nothing(&connection).await;
    queues_that_expire_leave_nothing(&connection).await;
    an_unread_consumer_holds_no_more_than_its_cap(&connection).await;
}

async fn dropped_confirms_leave_nothing(broker: &Broker, connection: &Connection) {
    let publisher = connection.publisher().mandatory(false).open().await.unwrap();
    let (route, message) = (Route::queue("nowhere").unwrap(), Message::new("x"));
    for refused in [false, true] {
        broker.nack_publishes(refused);
        assert_flat("dropped confirms", 100_000, async || {
            publisher.publish(&route, &message).await.unwrap();
        })
        .await;
        match publisher.flush().await {
            Err(Error::Undelivered { count, .. }) => assert!(refused && count == 110_000),
            flushed => assert!(!refused && flushed.is_ok()),
        }
    }
    broker.nack_publishes(false);
}

async fn handles_that_come_and_go_leave_nothing(connection: &Connection) {
    let shared = connection.channel().await.unwrap();
    assert_flat("handles", 2000, async || {
        let queue = connection.declare_queue(Queue::temporary().auto_delete(true)).await.unwrap();
        let binding = Binding::new("amq.fanout", &queue);
        connection.bind(binding).await.unwrap();
        shared.consumer(&queue).open().await.unwrap();
        connection.consumer("missing").open().await.unwrap_err();
        connection.publisher().open().await.unwrap();
    })
    .await;
}

async fn recovery_leaves_nothing(broker: &Broker, connection: &Connection) {
    let queue = connection.declare_queue(Queue::temporary()).await.unwrap();
    let _consumer = connection.consumer(&queue).open().await.unwrap();
    let _unread = connection.events();
    assert_flat("recovery", 1000, async || {
        broker.drop_connections();
        sleep(Duration::from_secs(1)).await;
    })
    .await;
}

async fn publishing_and_consuming_allocate_nothing(connection: &Connection) {
    const BURST: usize = 500;
    let publisher = connection.publisher().open().await.unwrap();
    let mut consumer = connection.consumer("jobs").prefetch(1000).open().await.unwrap();
    let (route, message) = (Route::queue("jobs").unwrap(), Message::new("x"));
    let mut confirms = Vec::with_capacity(BURST);
    let mut counts = [0; 2];
    // The earlier rounds grow the buffers.
    for _ in 0..5 {
        counts[0] = allocations(async {
            for _ in 0..BURST {
                confirms.push(publisher.publish(&route, &message).await.unwrap());
            }
        })
        .await;
        sleep(Duration::from_millis(1)).await;
        counts[1] = allocations(async {
            for confirm in confirms.drain(..) {
                confirm.await.unwrap();
                consumer.recv().await.unwrap().unwrap().ack();
            }
        })
        .await;
    }
    assert!(counts.iter().all(|&count| count < BURST / 50), "{counts:?} for {BURST} messages");
}

async fn queues_that_expire_leave_nothing(connection: &Connection) {
    let mut names = (0..).map(|number: u32| format!("session-{number}"));
    let mut declare = async || {
        let queue = Queue::new(names.next().unwrap()).expires(Duration::from_secs(1));
        let queue = connection.declare_queue(queue).await.unwrap();
        connection.bind(Binding::new("amq.fanout", &queue)).await.unwrap();
        sleep(Duration::from_secs(1)).await;
    };
    // So many are remembered.
    for _ in 0..1000 {
        declare().await;
    }
    assert_flat("expired queues", 2000, declare).await;
}

async fn an_unread_consumer_holds_no_more_than_its_cap(connection: &Connection) {
    const CAP: usize = 1 << 20;
    connection.declare_queue(Queue::new("rare")).await.unwrap();
    let publisher = connection.publisher().open().await.unwrap();
    let mut busy = connection.consumer("jobs").open().await.unwrap();
    let (rare, jobs) = (Route::queue("rare").unwrap(), Route::queue("jobs").unwrap());
    let large = Message::new(vec![0; 100_000]);
    let mut exchange = async |rounds: u64| {
        for number in 0..rounds {
            publisher.publish(&rare, Message::new(format!("{number:016}"))).await.unwrap();
            publisher.publish(&jobs, &large).await.unwrap();
            busy.recv().await.unwrap().unwrap().ack();
        }
    };
    exchange(50).await;
    connection.purge_queue("rare").await.unwrap();
    let unread = connection.consumer("rare").no_ack(true).max_buffered_bytes(CAP);
    let (mut unread, before) = (unread.open().await.unwrap(), live_bytes());
    exchange(500).await;
    let growth = live_bytes() - before;
    assert!(growth < CAP as isize, "{growth} bytes are held");
    for number in 0..500 {
        assert_eq!(unread.recv().await.unwrap().unwrap().body(), &format!("{number:016}"));
    }
}

/// Runs `step` until it has warmed up, and then `rounds` more times.
async fn assert_flat(what: &str, rounds: usize, mut step: impl AsyncFnMut()) {
    for _ in 0..rounds / 10 {
        step().await;
    }
    let before = live_bytes();
    for _ in 0..rounds {
        step().await;
    }
    let growth = live_bytes() - before;
    assert!(growth < SLACK_BYTES, "{what}: {growth} bytes more after {rounds} rounds");
}

/// What `work` allocates, without letting the broker run.
async fn allocations(work: impl Future<Output = ()>) -> usize {
    let region = Region::new(ALLOCATOR);
    unconstrained(work).await;
    region.change().allocations + region.change().reallocations
}

fn live_bytes() -> isize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated as isize - stats.bytes_deallocated as isize
}
