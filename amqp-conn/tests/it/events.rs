//! Events name the channel that they are about, and a status reads as a phrase.

use leveret_conn::{Event, Queue, ReplyCode, Route, Status};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_lost_channel_is_named_with_its_queues_and_keeps_its_id() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    connection.declare_queue(Queue::new("mail")).await.unwrap();
    let (bystander, channel) = (consumer(&connection).await, connection.channel().await.unwrap());
    let first = channel.consumer(JOBS).open().await.unwrap();
    let _second = channel.consumer("mail").open().await.unwrap();
    let id = channel.id();
    assert!(first.channel_id() == id && bystander.channel_id() != id);

    let mut events = connection.events();
    channel.publish_unconfirmed(&Route::new("missing", "").unwrap(), message("")).await.unwrap();
    sleep(seconds(10)).await;
    let seen = drain(&mut events).await;
    let [Event::ChannelLost { channel: lost, queues, cause, .. }, back] = &seen[..] else {
        panic!("{seen:?}")
    };
    let mut queues: Vec<_> = queues.iter().map(text).collect();
    queues.sort();
    assert_eq!((*lost, cause.code()), (id, Some(ReplyCode::NOT_FOUND)));
    assert_eq!(queues, [JOBS, "mail"]);
    assert_is!(*back, Event::ChannelRecovered { channel, .. } if *channel == id);

    rig.bounce(&connection).await;
    assert_eq!((channel.id(), first.channel_id()), (id, id));
}

#[tokio::test(start_paused = true)]
async fn a_publishers_channel_is_lost_with_no_queues() {
    let connection = Rig::new().connect().await;
    let (publisher, mut events) = (publisher(&connection).await, connection.events());
    let missing = Route::new("missing", "").unwrap();
    publisher.publish(&missing, message("")).await.unwrap().await.unwrap_err();
    assert_is!(
        events.recv().await.unwrap(),
        Event::ChannelLost { channel, queues, .. }
            if *channel == publisher.channel().id() && queues.is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_consumer_is_named_by_channel_queue_and_tag() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    connection.declare_queue(Queue::new("mail")).await.unwrap();
    let _bystander = connection.consumer("mail").open().await.unwrap();
    let (consumer, mut events) = (consumer(&connection).await, connection.events());
    let expected = (consumer.channel_id(), JOBS.to_owned(), consumer.tag());
    rig.cancel_consumers(JOBS);
    assert_is!(
        drain(&mut events).await[..],
        [Event::ConsumerCancelled { channel, queue, tag, .. }]
            if (*channel, text(queue), tag.clone()) == expected
    );
}

#[tokio::test(start_paused = true)]
async fn a_status_shows_its_cause() {
    let rig = Rig::new();
    let (connection, fragile) = (rig.connect().await, connect(rig.builder().recovery(None)).await);
    assert_eq!(connection.status().to_string(), "ready");

    let publisher = publisher(&connection).await;
    rig.block("low on disk");
    let confirm = publisher.publish(&jobs(), message("held")).await.unwrap();
    quiesce().await;
    assert_eq!(connection.status().to_string(), "blocked by the broker: low on disk");
    rig.unblock();
    confirm.await.unwrap();

    let mut events = connection.events();
    rig.go_down().await;
    let (recovering, ended) = (connection.status(), fragile.status());
    assert_is!(recovering, Status::Recovering(why) if recovering.to_string() == format!("recovering: {why}"));
    assert_is!(ended, Status::Closed(why) if ended.to_string() == format!("closed: {why}"));
    rig.come_back();
    recovered(&mut events).await;
    connection.close().await.unwrap();
    assert_eq!(connection.status().to_string(), "closed");
}
