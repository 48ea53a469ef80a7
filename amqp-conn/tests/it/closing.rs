use leveret_conn::PublishError::{InDoubt, Nacked, Returned};
use leveret_conn::{Error, Status};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_lone_consumer_goes_on_and_the_last_handle_closes_the_connection() {
    let rig = Rig::new();
    let brokers_tasks = tasks();
    let mut consumer =
        rig.connect().await.channel().await.unwrap().consumer(JOBS).open().await.unwrap();
    fill(&rig.connect().await, 2).await;
    let delivery = receive(&mut consumer).await;
    drop(consumer);
    assert_eq!((rig.counts().await, rig.connections()), ((1, 1, 0), 1));

    delivery.ack();
    assert_eq!((rig.counts().await, rig.connections()), ((1, 0, 0), 0));
    assert_eq!(tasks(), brokers_tasks);
}

#[tokio::test(start_paused = true)]
async fn a_close_waits_for_confirms_writes_the_last_acks_and_ends_every_handle() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    fill(&connection, 2).await;
    let (publisher, mut consumer) = (publisher(&connection).await, consumer(&connection).await);
    receive(&mut consumer).await.ack();
    let confirm = publisher.publish(&jobs(), message("last")).await.unwrap();

    connection.close().await.unwrap();
    confirm.await.unwrap();
    assert_eq!(rig.bodies(JOBS).await, ["1", "last"]);
    assert_is!(consumer.recv().await, Ok(None));
    assert_is!(publisher.publish(&jobs(), message("late")).await, Err(Error::Closed));
    assert_is!(connection.channel().await, Err(Error::Closed));
    assert_is!(connection.inspect_queue(JOBS).await, Err(Error::Closed));
    assert_is!(connection.status(), Status::Closed(Error::Closed));
    connection.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_close_that_is_dropped_still_closes() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let consumer = consumer(&connection).await;
    abandon(consumer.cancel());
    assert_eq!(rig.counts().await, (0, 0, 0));
    abandon(connection.close());
    quiesce().await;
    assert_eq!(rig.connections(), 0);
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_close_reports_a_dropped_confirm_that_failed() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    rig.nack_publishes(true);
    let careless = async || {
        let publisher = publisher(&connection).await;
        publisher.publish(&jobs(), message("refused")).await.unwrap();
        publisher
    };
    assert_is!(undelivered(careless().await.close().await), (1, Nacked { .. }));
    assert_is!(undelivered(careless().await.channel().close().await), (1, Nacked { .. }));
    let (_kept, _) = (careless().await, careless().await);
    assert_is!(undelivered(connection.close().await), (2, Nacked { .. }));
}

#[tokio::test(start_paused = true)]
async fn a_confirm_outlives_every_other_handle() {
    let rig = Rig::new();
    let confirm = publisher(&rig.connect().await).await.publish(&jobs(), message("one")).await;
    confirm.unwrap().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_loss_that_no_handle_is_left_to_report_is_logged() {
    let logs = Logs::capture();
    let rig = Rig::new();
    publisher(&rig.connect().await).await.publish(&nowhere(), message("lost")).await.unwrap();
    quiesce().await;
    let expected = "ERROR a publisher was dropped without a flush, and 1 message was not delivered";
    assert!(logs.text().contains(expected), "{}", logs.text());

    let connection = rig.connect().await;
    fill(&connection, 3).await;
    receive(&mut connection.consumer(JOBS).no_ack(true).open().await.unwrap()).await.ack();
    quiesce().await;
    assert!(logs.text().contains("messages lost with it: 2"), "{}", logs.text());
}

#[tokio::test(start_paused = true)]
async fn a_close_reports_unconfirmed_publishes_that_were_returned_or_cut_off() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let channel = connection.channel().await.unwrap();
    channel.publish_unconfirmed(&nowhere(), message("returned")).await.unwrap();
    assert_is!(undelivered(channel.close().await), (1, Returned { .. }));

    let channel = connection.channel().await.unwrap();
    channel.publish_unconfirmed(&jobs(), message("cut off")).await.unwrap();
    rig.bounce(&connection).await;
    assert_is!(undelivered(channel.close().await), (1, InDoubt(Error::Io(_))));

    let channel = connection.channel().await.unwrap();
    channel.publish_unconfirmed(&jobs(), message("fine")).await.unwrap();
    channel.close().await.unwrap();
    assert_eq!(rig.bodies(JOBS).await, ["fine"]);

    let channel = connection.channel().await.unwrap();
    channel.publish_unconfirmed(&nowhere(), message("returned")).await.unwrap();
    assert_is!(undelivered(connection.close().await), (1, Returned { .. }));
}

#[tokio::test(start_paused = true)]
async fn an_unconfirmed_publish_during_the_switch_to_confirms_is_still_followed() {
    let rig = Rig::new();
    let channel = rig.connect().await.channel().await.unwrap();
    rig.nack_publishes(true);
    abandon(channel.publisher().open());
    channel.publish_unconfirmed(&jobs(), message("refused")).await.unwrap();
    assert_is!(undelivered(channel.close().await), (1, Nacked { .. }));
}

#[tokio::test(start_paused = true)]
async fn closing_or_dropping_during_an_outage_ends_the_attempts() {
    let rig = Rig::new();
    let brokers_tasks = tasks();
    let (closed, dropped) = (rig.connect().await, rig.connect().await);
    let mut consumer = consumer(&closed).await;
    rig.go_down().await;
    sleep(seconds(1)).await;

    assert_is!(closed.close().await, Err(Error::Connect { .. }));
    assert_is!(consumer.recv().await, Err(Error::Connect { .. }));
    drop(dropped);
    quiesce().await;
    assert_eq!(tasks(), brokers_tasks);
}
