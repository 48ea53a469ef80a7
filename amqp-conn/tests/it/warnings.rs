use leveret_codec::basic;
use leveret_conn::{FieldTable, Properties, Queue};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn dropped_deliveries_are_warned_of_once_a_minute_and_not_after_a_close() {
    let (logs, rig) = (Logs::capture(), Rig::new());
    let connection = rig.connect().await;
    fill(&connection, 3).await;
    let channel = connection.channel().await.unwrap();
    for builder in [connection.consumer(JOBS), channel.consumer(JOBS)] {
        let mut consumer = builder.open().await.unwrap();
        receive(&mut consumer).await.requeue();
        let _held = receive(&mut consumer).await;
        consumer.close().await.unwrap();
    }
    assert!(!logs.text().contains("WARN"), "{}", logs.text());

    let mut consumer = consumer(&connection).await;
    for _ in 0..100 {
        drop(receive(&mut consumer).await);
        sleep(seconds(1)).await;
    }
    let warning = r#"WARN a delivery from queue "jobs" was dropped unsettled"#;
    assert_eq!(logs.text().matches(warning).count(), 2, "{}", logs.text());
    assert!(logs.text().contains("(61 so far)"), "{}", logs.text());
}

#[tokio::test(start_paused = true)]
async fn a_message_near_its_delivery_limit_is_warned_of_once() {
    let limited = |limit: i32| Queue::quorum(JOBS).argument("x-delivery-limit", limit);
    let (counted, assumed) = ("x-delivery-count", Some("15 times before; if its limit is 20,"));
    for (version, queue, header, expected) in [
        ("4.0.0-rc.1", Queue::quorum(JOBS), counted, assumed),
        ("4.3.5", Queue::quorum(JOBS), "x-acquired-count", None),
        ("3.13.7", Queue::quorum(JOBS), counted, None),
        ("3.13.7", limited(4), counted, Some("3 times before; with a delivery limit of 4,")),
        ("4.3.5", limited(-1), counted, None),
    ] {
        let logs = Logs::capture();
        let (connection, mut peer) = Peer::posing_as_rabbitmq(version).await;
        peer.serve(connection.declare_queue(queue)).await.unwrap();
        let mut consumer = peer.serve(consumer(&connection)).await;
        for delivery_tag in 1..=20 {
            let headers = FieldTable::builder().entry(header, delivery_tag as i64).build().unwrap();
            let properties = Properties::builder().headers(headers).build().unwrap();
            let consumer_tag = consumer.tag();
            let deliver = basic::Deliver {
                consumer_tag,
                delivery_tag,
                redelivered: true,
                ..Default::default()
            };
            peer.write(Peer::frames(2, &deliver, &message("job").with_properties(properties)))
                .await;
            receive(&mut consumer).await.requeue();
        }
        let said = logs.text();
        assert_eq!(said.matches("WARN").count(), usize::from(expected.is_some()), "{said}");
        assert!(expected.is_none_or(|words| said.contains(words)), "{said}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quorum_queue_that_names_no_limit_is_warned_of_before_it_drops_a_message() {
    let (logs, rig) = (Logs::capture(), Rig::new());
    let connection = rig.builder().connect().await.unwrap();
    connection.declare_queue(Queue::quorum(JOBS)).await.unwrap();
    fill(&connection, 1).await;
    let mut consumer = consumer(&connection).await;
    for _ in 0..=20 {
        receive(&mut consumer).await.requeue();
    }
    assert_eq!(rig.counts().await, (0, 0, 1));
    assert!(logs.text().contains("15 times before; if its limit is 20,"), "{}", logs.text());
}

#[tokio::test(start_paused = true)]
async fn a_flush_or_close_that_timed_out_is_not_said_to_be_missing() {
    for (closes, publishes_more) in [(false, false), (true, false), (false, true)] {
        let logs = Logs::capture();
        let (connection, mut peer) = Peer::connected().await;
        let publisher = peer.serve(publisher(&connection)).await;
        publisher.publish(&jobs(), message("withheld")).await.unwrap();
        if closes { publisher.close().await } else { publisher.flush().await }.unwrap_err();
        if publishes_more {
            publisher.publish(&jobs(), message("never flushed")).await.unwrap();
        }
        drop(publisher);
        peer.serve(connection.close()).await.unwrap_err();
        assert_eq!(logs.text().contains("without a flush"), publishes_more, "{}", logs.text());
    }
}
