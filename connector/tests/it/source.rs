//! The queue source's options, and how it meets a queue that changes.

use leveret_broker::{Broker, Permissions};
use leveret_codec::Method;
use leveret_connector::conn::{Credentials, Queue, Route};
use leveret_connector::{Batch, Context, QueueType, RabbitSink, RabbitSource, Reader, Source};
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_record_has_its_route_and_properties() {
    let (rig, sent) = (Rig::new().await, record_with("a", with_header("k", 7u8).app_id("shop")));
    rig.put(JOBS, vec![sent.clone()]).await;
    let [got] = &drain(&mut reader(rig.source()).await).await[..] else { panic!() };
    assert_eq!((got.message(), got.route()), (sent.message(), Some(&Route::queue(JOBS).unwrap())));
    assert_eq!((got.redelivered(), got.origin().position()), (false, 1));
}

#[tokio::test(start_paused = true)]
async fn prefetch_bounds_what_a_reader_holds() {
    let rig = Rig::holding(1000).await;
    for (source, held) in [(rig.source(), 256), (rig.source().prefetch(7), 7)] {
        let mut reader = reader(source).await;
        assert_eq!(drain(&mut reader).await.len(), held);
        assert_eq!(rig.counts().await, (1000 - held, held));
        reader.close().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn batch_size_bounds_a_poll_which_never_waits_to_fill_it() {
    let rig = Rig::holding(300).await;
    for (source, sizes) in [(rig.source(), [256, 44]), (rig.source().batch_size(200), [200, 100])] {
        let mut reader = reader(source.prefetch(1000)).await;
        let began = Instant::now();
        assert_eq!([poll(&mut reader).await.len(), poll(&mut reader).await.len()], sizes);
        assert_eq!(began.elapsed(), seconds(0));
        reader.close().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_poll_that_finds_nothing_waits_for_its_timeout() {
    let rig = Rig::new().await;
    for (source, wait) in [(rig.source(), 100), (rig.source().poll_timeout(millis(2500)), 2500)] {
        let (mut reader, began) = (reader(source).await, Instant::now());
        assert_eq!((poll(&mut reader).await, began.elapsed()), (vec![], millis(wait)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_poll_loses_nothing() {
    let rig = Rig::new().await;
    let mut reader = reader(rig.source()).await;
    timeout(millis(10), poll(&mut reader)).await.unwrap_err();
    rig.fill(JOBS, 0..3).await;
    assert_eq!(bodies(&drain(&mut reader).await), numbers(0..3));
}

#[tokio::test(start_paused = true)]
async fn the_broker_picks_the_consumer_tag_unless_it_is_given() {
    let rig = Rig::new().await;
    for (source, tag) in [(rig.source(), ""), (rig.source().consumer_tag("mine"), "mine")] {
        let _reader = reader(source).await;
        let tags = rig.sent().await.into_iter().filter_map(|method| match method {
            Method::BasicConsume(consume) => Some(text(consume.consumer_tag.as_bytes())),
            _ => None,
        });
        assert_eq!(tags.collect::<Vec<_>>(), [tag]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_reader_with_the_higher_priority_is_served_first() {
    let rig = Rig::new().await;
    let (mut plain, mut eager) =
        (reader(rig.source()).await, reader(rig.source().priority(1)).await);
    rig.fill(JOBS, 0..4).await;
    assert_eq!((drain(&mut plain).await.len(), drain(&mut eager).await.len()), (0, 4));
}

#[tokio::test(start_paused = true)]
async fn a_missing_queue_is_created_durable_with_its_type_arguments_and_bindings() {
    let rig = Rig::bare(Broker::builder());
    let source = rig.source().queue_type(QueueType::Classic).queue_argument("x-max-length", 5);
    let mut reader = reader(source.bind("amq.topic", "a.*")).await;
    // The broker refuses a declaration that differs.
    rig.declare(Queue::classic(JOBS).durable(true).max_length(5)).await;
    let sink = RabbitSink::new(rig.builder()).exchange("amq.topic").routing_key("a.b");
    deliver(sink, records(0..1)).await.unwrap();
    assert_eq!(drain(&mut reader).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_queue_is_named_and_no_other_is_read() {
    let rig = Rig::holding(1).await;
    let source = rig.source().and_queue("jbos").declare_queue(false);
    assert_fails(source.open(Context::default()).await, "jbos");
    assert!(rig.queue("jbos").is_none());
    assert!(!drain(&mut reader(rig.source()).await).await[0].redelivered());
}

#[tokio::test(start_paused = true)]
async fn an_existing_queue_is_used_as_it_is_by_an_account_that_may_not_declare() {
    let broker = Broker::builder().user("guest", "guest").user("ann", "pw");
    let rig = Rig::bare(broker.permit("ann", "/", Permissions::none().read(JOBS)));
    rig.declare(Queue::new(JOBS).message_ttl(seconds(600))).await;
    rig.fill(JOBS, 0..2).await;
    let as_ann = rig.builder().credentials(Credentials::new("ann", "pw"));
    assert_eq!(drain(&mut reader(RabbitSource::new(as_ann, JOBS)).await).await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_binding_url_declares_and_binds_its_queue() {
    let rig = Rig::new().await;
    for url in ["topic://weather/us?bindingkey='us.*'", "topic://weather/?bindingkey='us.*'"] {
        let mut reader = reader(RabbitSource::new(rig.builder(), url).declare_queue(false)).await;
        let sink = RabbitSink::new(rig.builder()).exchange("weather").routing_key("us.ny");
        deliver(sink, records(0..1)).await.unwrap();
        assert_eq!(drain(&mut reader).await.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn several_queues_are_read_and_acked_together() {
    let rig = Rig::holding(2).await;
    rig.fill(OUT, 2..4).await;
    let mut reader = reader(rig.source().and_queue(OUT).and_queue(JOBS)).await;
    assert_eq!(distinct(bodies(&drain(&mut reader).await)), numbers(0..4));
    assert_eq!(rig.queue(JOBS).unwrap().consumers(), 1);
    reader.barrier(1);
    reader.committer().commit(1);
    reader.close().await.unwrap();
    assert_eq!((rig.bodies(JOBS).await, rig.bodies(OUT).await), (vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_deleted_queue_is_declared_again_even_if_it_went_during_an_outage() {
    for outage in [false, true] {
        let rig = Rig::new().await;
        let mut reader = reader(rig.source()).await;
        if outage {
            rig.drop_connections();
        }
        rig.connect().await.delete_queue(JOBS).await.unwrap();
        until(|| rig.queue(JOBS).is_some_and(|queue| queue.consumers() == 1)).await;
        rig.fill(JOBS, 0..2).await;
        assert_eq!(bodies(&drain(&mut reader).await), numbers(0..2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_queue_fails_a_source_that_may_not_declare_it() {
    let rig = Rig::new().await;
    let mut reader = reader(rig.source().declare_queue(false).poll_timeout(seconds(60))).await;
    rig.connect().await.delete_queue(JOBS).await.unwrap();
    assert_fails(
        reader.poll(&mut Batch::default()).await,
        "queue \"jobs\", which may have been deleted",
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_over_the_limit_fails_the_source_and_stays_in_the_queue() {
    let rig = Rig::new().await;
    rig.put(JOBS, vec![record("a"), record("too long"), record("b")]).await;
    let mut reader = reader(RabbitSource::new(rig.builder().max_message_bytes(4), JOBS)).await;
    assert_eq!(bodies(&poll(&mut reader).await), ["a"]);
    assert_fails(reader.poll(&mut Batch::default()).await, "8 bytes");
    reader.barrier(1);
    reader.committer().commit(1);
    reader.close().await.unwrap();
    assert_eq!(rig.bodies(JOBS).await, ["too long", "b"]);
}

#[tokio::test(start_paused = true)]
async fn it_warns_once_of_messages_that_near_the_ack_timeout() {
    let (rig, logs) = (Rig::holding(1).await, Logs::capture());
    let warnings = || logs.text().matches("the broker takes them back").count();
    let mut reader = reader(rig.source().assumed_consumer_timeout(seconds(30))).await;
    drain(&mut reader).await;
    sleep(seconds(22)).await;
    assert_eq!(warnings(), 0);
    sleep(seconds(7)).await;
    assert_eq!(warnings(), 1);

    reader.barrier(1);
    reader.committer().commit(1);
    sleep(seconds(60)).await;
    assert_eq!(warnings(), 1);
}

#[tokio::test(start_paused = true)]
async fn it_warns_each_time_a_message_comes_nearer_to_the_delivery_limit() {
    let (rig, logs) = (Rig::new().await, Logs::capture());
    let counted =
        [14i64, 15, 15, 17].map(|count| record_with("", with_header("x-delivery-count", count)));
    rig.put(JOBS, counted.into()).await;
    drain(&mut reader(rig.source()).await).await;
    assert!(!logs.text().contains("WARN"), "a first delivery's header is not the queue's own");
    quiesce().await;
    drain(&mut reader(rig.source()).await).await;
    let logs = logs.text();
    let counts = logs
        .lines()
        .filter_map(|line| line.split_once("redelivered ")?.1.split_once(" times; after 20"));
    assert_eq!(counts.map(|(count, _)| count).collect::<Vec<_>>(), ["15", "17"]);
    assert_eq!(logs.matches("WARN").count(), 2, "{logs}");
}
