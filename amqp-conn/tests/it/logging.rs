//! What the client tells a `tracing` subscriber.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::FutureExt;
use leveret_broker::Broker;
use leveret_conn::{Connection, Message, ReplyCode};
use tokio::runtime::Builder;
use tokio::time::sleep;

use crate::support::*;

const CONNECTION: &str = "connection{address=broker.invalid:5672 vhost=shop name=billing}";
const PASSWORD: &str = "open-sesame";
const BODY: &str = "card 4111";
const LATE_ACK: &str = "an ack or reject could not be sent";

async fn connect_as_billing() -> (Rig, Connection) {
    let rig = Rig::with(Broker::builder().user("ali", PASSWORD).vhost("shop"));
    let builder = rig.builder_for(&format!("amqp://ali:{PASSWORD}@broker.invalid/shop"));
    let connection = connect(builder.name("billing")).await;
    (rig, connection)
}

/// Gives cause for lines of each kind.
async fn live_through_troubles(rig: &Rig, connection: &Connection) {
    let (publisher, mut consumer) = (publisher(connection).await, consumer(connection).await);
    let secret = Message::new(BODY).with_header("card", BODY).unwrap();
    publisher.publish(&nowhere(), &secret).await.unwrap().await.unwrap_err();
    publisher.publish(&jobs(), &secret).await.unwrap().await.unwrap();
    drop(receive(&mut consumer).await);
    let held = receive(&mut consumer).await;
    rig.go_down().await;
    sleep(seconds(1)).await;
    held.ack();
    rig.come_back();
    receive(&mut consumer).await.ack();
    quiesce().await;
    rig.close_channels(ReplyCode::PRECONDITION_FAILED, "for a test");
    sleep(seconds(10)).await;
    consumer.close().await.unwrap();
    connection.close().await.unwrap();
}

#[track_caller]
fn assert_has(lines: &[String], start: &str) {
    assert!(lines.iter().any(|line| line.starts_with(start)), "no {start}\nin {lines:#?}");
}

#[tokio::test(start_paused = true)]
async fn a_line_lies_in_spans_that_name_its_connection_channel_and_queue() {
    let logs = Logs::capture();
    let (_rig, connection) = connect_as_billing().await;
    let (publisher, mut consumer) = (publisher(&connection).await, consumer(&connection).await);
    send(&publisher, "four").await.unwrap();
    drop(receive(&mut consumer).await);

    let publishing = format!("{CONNECTION}:channel{{id={}}}", publisher.channel().id());
    let consuming =
        format!("{CONNECTION}:channel{{id={}}}:queue{{name=jobs}}", consumer.channel_id());
    let lines = logs.take_with_spans();
    assert_has(&lines, &format!("DEBUG {CONNECTION}: the connection is open"));
    assert_has(&lines, &format!("DEBUG {publishing}: the channel is open"));
    assert_has(&lines, &format!("DEBUG {consuming}: the consumer is active"));
    assert_has(&lines, &format!("TRACE {publishing}: published 4 bytes to "));
    assert_has(&lines, &format!("TRACE {consuming}: received 4 bytes sent to "));
    assert_has(&lines, &format!("WARN {consuming}: a delivery from queue"));
}

#[tokio::test(start_paused = true)]
async fn each_change_of_state_is_logged_in_its_connection_and_no_secret_is() {
    let logs = Logs::capture();
    let (rig, connection) = connect_as_billing().await;
    live_through_troubles(&rig, &connection).await;

    let lines = logs.take_with_spans();
    for state in [
        "the connection is open again",
        "the connection is closing",
        "the channel is down",
        "the channel is closed",
        "the consumer is stopping",
    ] {
        let says = |line: &String| line.starts_with("DEBUG") && line.contains(state);
        assert!(lines.iter().any(says), "no {state}\nin {lines:#?}");
    }
    assert_has(&lines, &format!("INFO {CONNECTION}: the connection has recovered"));
    let spelt_in_numbers =
        |secret: &str| format!("{:?}", secret.as_bytes()).replace(['[', ']'], "");
    for line in &lines {
        for secret in [PASSWORD, BODY] {
            assert!(!line.contains(secret) && !line.contains(&spelt_in_numbers(secret)), "{line}");
        }
        assert!(line.contains(CONNECTION), "{line}");
    }
}

#[test]
fn a_subscriber_may_use_the_connection() {
    let test = async || {
        let logs = Logs::capture();
        let (rig, connection) = connect_as_billing().await;
        let (inner, forwarder) = (connection.clone(), publisher(&connection).await);
        let calls = Rc::new(Cell::new(0));
        let counted = Rc::clone(&calls);
        let _hook = logs.at_each_line(Box::new(move || {
            counted.set(counted.get() + 1);
            let _ = (inner.status(), inner.stats(), inner.events(), forwarder.room());
            // Each publish is cause for more lines, so it is not done at every one.
            if counted.get() % 8 == 0
                && let Some(Ok(batch)) =
                    forwarder.publish_batch(&nowhere(), &numbered(1)).now_or_never()
            {
                let _ = batch.give_up(leveret_conn::Error::Closed);
            }
        }));
        live_through_troubles(&rig, &connection).await;
        assert!(calls.get() > 20, "{}", calls.get());
    };
    assert_ends(move || {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(test());
    });
}

#[tokio::test(start_paused = true)]
async fn an_ack_that_cannot_be_sent_is_warned_of_once_a_minute() {
    let (logs, rig) = (Logs::capture(), Rig::new());
    let connection = rig.connect().await;
    fill(&connection, 101).await;
    let (mut consumer, mut held) = (consumer(&connection).await, Vec::new());
    while held.len() < 101 {
        held.push(receive(&mut consumer).await);
    }
    rig.bounce(&connection).await;
    held.pop().unwrap().requeue();
    assert!(!logs.text().contains(LATE_ACK), "a late requeue has had its effect");

    for delivery in held {
        delivery.ack();
        sleep(seconds(1)).await;
    }
    receive(&mut consumer).await.ack();
    let mut lines = logs.take_with_spans();
    lines.retain(|line| line.contains(LATE_ACK));
    assert_eq!(lines.len(), 2, "{lines:#?}");
    for (line, count) in lines.iter().zip([1, 61]) {
        let words = format!("queue{{name=jobs}}: {LATE_ACK} ({count} so far)");
        assert!(line.starts_with("WARN") && line.contains(&words), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_ack_after_a_close_is_warned_of() {
    for closes_connection in [false, true] {
        let (logs, rig) = (Logs::capture(), Rig::new());
        let connection = rig.connect().await;
        fill(&connection, 1).await;
        let mut consumer = consumer(&connection).await;
        let delivery = receive(&mut consumer).await;
        if closes_connection { connection.close().await } else { consumer.close().await }.unwrap();
        delivery.ack();
        assert!(logs.text().contains(LATE_ACK), "{}", logs.text());
    }
}
