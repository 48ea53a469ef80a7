//! How a sink shows that it cannot go on.

use bytes::Bytes;
use leveret_broker::Broker;
use leveret_connector::conn::Message;
use leveret_connector::{Condition, Context, Meter, OnError, RabbitSink, Record, Sink, Writer};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_idle_sink_whose_connection_has_ended_shows_it_and_fails_its_next_flush() {
    let rig = Rig::new().await;
    let sink = RabbitSink::new(rig.builder().recovery(None)).queue(OUT);
    let ((mut flushing, meter), (closing, _)) = (writer(sink.clone()).await, writer(sink).await);
    rig.drop_connections();
    sleep(seconds(1)).await;
    let shown = meter.condition().to_string();
    assert_fails(flushing.barrier(1).await.unwrap().await, "the connection was lost");
    assert!(shown.contains("the connection was lost"), "{shown}");
    closing.close().await.expect("it has nothing left to deliver");
}

#[tokio::test(start_paused = true)]
async fn the_broker_of_the_dead_letters_is_part_of_a_jobs_condition() {
    let (rig, other) = (Rig::new().await, Rig::new().await);
    let (_writer, meter) = writer(rig.sink().on_error(OnError::dead_letter(other.sink()))).await;
    other.go_down();
    sleep(seconds(1)).await;
    assert!(matches!(meter.condition(), Condition::Retrying(_)));
    other.come_back();
    sleep(seconds(10)).await;
    assert_eq!(meter.condition(), Condition::Flowing);
}

#[tokio::test(start_paused = true)]
async fn a_sink_shows_trouble_from_before_it_connects_and_only_while_that_lasts() {
    let (rig, meter) = (Rig::with(Broker::builder().max_message_bytes(1)).await, Meter::default());
    let patient = rig.builder().recovery(None).wait_for_broker(seconds(60));
    let sink = RabbitSink::new(patient).queue(OUT).on_error(OnError::Skip);
    rig.go_down();
    let starting = async {
        sleep(seconds(5)).await;
        assert!(matches!(meter.condition(), Condition::Retrying(_)));
        rig.come_back();
    };
    let (writer, ()) =
        tokio::join!(sink.open(Context::default().with_meter(meter.clone())), starting);
    let mut writer = writer.unwrap();
    // The broker closes the channel for the first, and the sink opens another.
    writer.write(vec![record("too large"), record("1")]).await.unwrap();
    writer.barrier(1).await.unwrap().await.unwrap();
    sleep(seconds(2)).await;
    assert_eq!(meter.condition(), Condition::Flowing);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_panics_fails_the_flush_and_says_so() {
    struct PanicsOnDrop;
    impl AsRef<[u8]> for PanicsOnDrop {
        fn as_ref(&self) -> &[u8] {
            b"too large"
        }
    }
    impl Drop for PanicsOnDrop {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }
    let sink = Rig::new().await.sink().max_message_bytes(1).on_error(OnError::Skip);
    let record = Record::new(Message::new(Bytes::from_owner(PanicsOnDrop)));
    assert_fails(deliver(sink, vec![record]).await, "the sink died");
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_the_sink_reports_is_not_logged_as_unheard() {
    for is_dropped in [false, true] {
        let (rig, logs) = (Rig::new().await, Logs::capture());
        let (mut writer, _) = writer(rig.sink()).await;
        rig.block("low on memory");
        writer.write(records(0..1000)).await.unwrap();
        sleep(seconds(1)).await;
        match is_dropped {
            true => drop(writer),
            false => assert_fails(writer.close().await, "low on memory"),
        }
        sleep(seconds(100)).await;
        rig.drop_connections();
        sleep(seconds(1)).await;
        assert!(!logs.text().contains("without a flush"), "{}", logs.text());
    }
}
