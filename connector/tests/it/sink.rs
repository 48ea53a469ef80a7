//! The exchange sink's options, and what its flush promises.

use leveret_broker::Broker;
use leveret_connector::conn::{Binding, FieldArray, FieldValue, Properties, Queue, Route};
use leveret_connector::{Context, Count, RabbitSink, Record, Sink, Writer};
use tokio::time::{sleep, timeout};

use crate::support::*;

fn routed(body: &str, exchange: &str, key: &str) -> Record {
    record(body).with_route(Route::new(exchange, key).unwrap())
}

async fn published(sink: impl FnOnce(&Rig) -> RabbitSink, record: Record) -> Properties {
    let rig = Rig::new().await;
    deliver(sink(&rig), vec![record]).await.unwrap();
    rig.messages(OUT)[0].properties().clone()
}

#[tokio::test(start_paused = true)]
async fn the_sink_fills_in_the_delivery_mode_and_content_type_that_a_record_lacks() {
    let typed = |mode, kind| Properties::builder().delivery_mode(mode).content_type(kind);
    type Setup = fn(&Rig) -> RabbitSink;
    let cases: [(Setup, _, _); 5] = [
        (Rig::sink, Properties::builder(), typed(2, "application/json")),
        (Rig::sink, typed(1, "text/csv"), typed(1, "text/csv")),
        (
            |rig| rig.sink().persistent(false).content_type("a/b"),
            Properties::builder(),
            typed(1, "a/b"),
        ),
        (
            |rig| rig.sink().content_type(""),
            Properties::builder(),
            Properties::builder().persistent(true),
        ),
        (|rig| rig.sink().keep_properties(), Properties::builder(), Properties::builder()),
    ];
    for (sink, own, expected) in cases {
        assert_eq!(published(sink, record_with("", own)).await, expected.build().unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_header_of_the_sink_replaces_that_of_each_record() {
    let rig = Rig::new().await;
    let records = vec![
        record_with("", with_header("k", 1)),
        record_with("", with_header("j", 1)),
        record(""),
    ];
    deliver(rig.sink().header("k", "v"), records).await.unwrap();
    let found = rig.messages(OUT).into_iter().map(|got| (header(&got, "k"), header(&got, "j")));
    let ours = || Some(FieldValue::from("v"));
    assert_eq!(
        found.collect::<Vec<_>>(),
        [(ours(), None), (ours(), Some(1.into())), (ours(), None)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_record_gives_whatever_part_of_the_route_the_sink_lacks() {
    let rig = Rig::new().await;
    let connection = rig.connect().await;
    connection.bind(Binding::new("amq.direct", OUT).routing_key("k")).await.unwrap();
    connection.bind(Binding::new("amq.fanout", OUT)).await.unwrap();
    let sink = || RabbitSink::new(rig.builder());
    let cases = [
        (sink(), routed("own", "amq.direct", "k")),
        (sink().exchange("amq.direct"), routed("own key", "other", "k")),
        (sink().exchange(""), routed("own queue", "other", OUT)),
        (sink().exchange("amq.fanout"), record("no key")),
        (sink().exchange("amq.direct").routing_key("k"), routed("fixed", "other", "j")),
        (sink().routing_key(OUT), routed("default exchange", "other", "j")),
    ];
    for (sink, record) in cases {
        deliver(sink, vec![record.clone()]).await.unwrap();
        assert_eq!(rig.bodies(OUT).await.last(), bodies(&[record]).last());
    }
    for sink in [sink(), sink().exchange("")] {
        assert_fails(deliver(sink, vec![record("")]).await, "it has no routing key");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_for_a_named_queue_goes_only_there_whatever_its_cc() {
    for (name, renamed) in [("CC", "x-leveret-cc"), ("BCC", "x-leveret-bcc")] {
        let (rig, copies) = (Rig::new().await, FieldArray::new([JOBS]).unwrap());
        deliver(rig.sink(), vec![record_with("", with_header(name, copies.clone()))])
            .await
            .unwrap();
        assert_eq!(rig.counts().await, (0, 0));
        let got = &rig.messages(OUT)[0];
        assert_eq!((header(got, name), header(got, renamed)), (None, Some(copies.into())));
    }
}

#[tokio::test(start_paused = true)]
async fn another_users_id_is_cleared_unless_it_is_to_be_kept() {
    let from = |user| record_with("", Properties::builder().user_id(user));
    assert_eq!(published(Rig::sink, from("ann")).await.user_id(), None);
    assert!(published(Rig::sink, from("guest")).await.user_id().is_some());
    let keeping = Rig::new().await.sink().keep_user_id(true);
    assert_fails(deliver(keeping, vec![from("ann")]).await, "406");
}

#[tokio::test(start_paused = true)]
async fn a_flush_succeeds_once_all_before_it_is_confirmed_and_writing_goes_on_meanwhile() {
    let rig = Rig::new().await;
    let (mut writer, meter) = writer(rig.sink()).await;
    writer.barrier(1).await.unwrap().await.unwrap();

    rig.go_silent(true);
    writer.write(records(0..300)).await.unwrap();
    let mut flush = writer.barrier(2).await.unwrap();
    writer.write(records(300..600)).await.unwrap();
    timeout(seconds(10), &mut flush).await.unwrap_err();
    assert_eq!((rig.publishes().await, meter.get(Count::RecordsOut)), (600, 0));

    rig.go_silent(false);
    flush.await.unwrap();
    assert!(rig.messages(OUT).len() >= 300);
    writer.close().await.unwrap();
    assert_eq!((rig.bodies(OUT).await, rig.connections()), (numbers(0..600), 0));
}

#[tokio::test(start_paused = true)]
async fn a_return_fails_the_flush_and_every_later_call() {
    let rig = Rig::new().await;
    let (mut writer, meter) = writer(rig.sink_to("ot")).await;
    writer.write(records(0..3)).await.unwrap();
    assert_fails(writer.barrier(1).await.unwrap().await, "\"ot\"");
    assert_fails(writer.write(records(3..4)).await, "NO_ROUTE");
    assert_fails(writer.close().await, "NO_ROUTE");
    assert_eq!(meter.get(Count::RecordsOut), 0);
}

#[tokio::test(start_paused = true)]
async fn a_flush_fails_if_its_writer_is_dropped() {
    let rig = Rig::new().await;
    let (mut writer, _) = writer(rig.sink()).await;
    rig.go_silent(true);
    writer.write(records(0..1)).await.unwrap();
    let flush = writer.barrier(1).await.unwrap();
    drop(writer);
    assert_fails(flush.await, "dropped before it had flushed");
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_queue_or_exchange_is_named_at_the_flush_or_on_opening() {
    let rig = Rig::new().await;
    for sink in [rig.sink_to("misspelt"), rig.sink().exchange("misspelt")] {
        assert_fails(deliver(sink.clone(), records(0..50)).await, "misspelt");
        assert_fails(sink.must_exist(true).open(Context::default()).await, "misspelt");
    }
}

#[tokio::test(start_paused = true)]
async fn it_creates_a_missing_queue_and_leaves_an_existing_one_as_it_is() {
    let rig = Rig::bare(Broker::builder());
    deliver(rig.sink().declare(Queue::new(OUT).max_length(9)), records(0..1)).await.unwrap();
    deliver(rig.sink().declare(Queue::new(OUT)), records(1..2)).await.unwrap();
    assert_eq!(rig.bodies(OUT).await, numbers(0..2));
}

#[tokio::test(start_paused = true)]
async fn the_window_bounds_unconfirmed_records_by_count_and_by_bytes() {
    let rig = Rig::new().await;
    let sink = || rig.sink().keep_properties();
    let cases = [
        (sink(), 1000),
        (sink().max_unconfirmed(1), 1),
        (sink().max_unconfirmed(40), 40),
        // A record weighs its body, and two bytes that say it has no properties.
        (sink().max_unconfirmed_bytes(100 * 20), 100),
        (sink().max_unconfirmed_bytes(1), 1),
    ];
    for (sink, most) in cases {
        let (mut writer, _) = writer(sink).await;
        rig.sent().await;
        rig.go_silent(true);
        writer.write(vec![record([0; 18]); 1500]).await.unwrap();
        sleep(seconds(1)).await;
        assert_eq!(rig.publishes().await, most);
        rig.go_silent(false);
        writer.close().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn writes_wait_while_the_window_is_full() {
    let rig = Rig::new().await;
    let (mut writer, _) = writer(rig.sink().max_unconfirmed(4)).await;
    rig.block("low on memory");
    let mut taken = 0;
    while timeout(seconds(1), writer.write(records(0..1))).await.is_ok() {
        taken += 1;
        assert!(taken < 20, "it takes records without bound");
    }
    rig.unblock();
    writer.close().await.unwrap();
    assert_eq!(rig.messages(OUT).len(), taken);
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_whose_queue_has_to_be_created_gets_a_warning() {
    let (first, second, logs) = (Rig::new().await, Rig::new().await, Logs::capture());
    let sink = |rig: &Rig| rig.sink_to("new").declare(Queue::new("new"));
    let context = |state| leveret_connector::Context::default().durable(state);
    let state = sink(&first).open(context(None)).await.unwrap().close().await.unwrap();
    for (rig, warnings) in [(first, 0), (second, 1)] {
        sink(&rig).open(context(Some(state.clone()))).await.unwrap();
        assert_eq!(logs.text().matches("start with a new checkpoint").count(), warnings);
    }
}
