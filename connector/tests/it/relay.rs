//! The relay does what the other tests rely on it for.

use leveret_codec::{Method, ReplyCode};
use leveret_connector::conn::{Message, Route, Status};
use tokio::time::{Instant, sleep, timeout};

use crate::support::{Direction, JOBS, OUT, Relay, Rig, seconds};

#[tokio::test(start_paused = true)]
async fn bytes_arrive_at_the_rate_and_not_during_a_pause() {
    let relay = Relay::to(&Rig::new().await);
    let connection = relay.builder().connect().await.unwrap();
    let (publisher, route) =
        (connection.publisher().open().await.unwrap(), Route::queue(OUT).unwrap());
    relay.limit_rate(Direction::ToBroker, 1000);
    let began = Instant::now();
    publisher.publish(&route, Message::new(vec![0; 5000])).await.unwrap().await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 5);

    relay.pause(true);
    let mut confirm = publisher.publish(&route, Message::new("")).await.unwrap();
    assert!(timeout(seconds(5), &mut confirm).await.is_err());
    relay.pause(false);
    confirm.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_cut_of_the_clients_side_leaves_its_messages_with_the_broker() {
    let rig = Rig::holding(3).await;
    let relay = Relay::to(&rig);
    let connection = relay.builder().connect().await.unwrap();
    let _consumer = connection.consumer(JOBS).open().await.unwrap();
    relay.refuse_connections(true);
    relay.cut_client_side();
    sleep(seconds(5)).await;
    assert!(matches!(connection.status(), Status::Recovering(_)));
    assert_eq!(rig.counts().await, (0, 3));
    relay.cut();
    assert_eq!(rig.counts().await, (3, 0));
}

#[tokio::test(start_paused = true)]
async fn filters_rewrite_and_refuse() {
    let relay = Relay::to(&Rig::new().await);
    relay.pose_as("Other");
    relay.refuse(ReplyCode::ACCESS_REFUSED, "no", |method| {
        matches!(method, Method::QueueDeclare(_))
    });
    let connection = relay.builder().connect().await.unwrap();
    assert_eq!(connection.queue_type(JOBS).await.unwrap(), None);
    let refusal = connection.inspect_queue(JOBS).await.unwrap_err();
    assert_eq!(refusal.code(), Some(ReplyCode::ACCESS_REFUSED));
    relay.clear_filters();
    connection.inspect_queue(JOBS).await.unwrap();
}
