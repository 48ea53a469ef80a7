//! The routes under `/broker`.

use std::time::Duration;

use leveret_broker::Broker;
use leveret_conn::{Message, Queue, Route};
use serde_json::json;
use tokio::time::timeout;

use crate::client::{connect, start};

/// Long enough for a reply that is going to come.
const A_WHILE: Duration = Duration::from_millis(200);
const PUBLISH: &str = r#"POST /api/exchanges/%2F/amq.default/publish {"routing_key":"q","payload":"a","payload_encoding":"string","properties":{}}"#;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn publishes_are_shown_nacked_and_blocked() {
    let (broker, api) = start(Broker::builder()).await;
    let client = connect(&broker, "guest:guest", "%2F").await.unwrap();
    client.declare_queue(Queue::new("q")).await.unwrap();
    let (publisher, route) = (client.publisher().open().await.unwrap(), Route::queue("q").unwrap());
    let publish = async |body| publisher.publish(&route, Message::persistent(body)).await.unwrap();

    api.ok(r#"POST /broker/nack-publishes {"on":true}"#);
    assert!(publish("lost").await.await.is_err());
    api.send(PUBLISH).refused(400, "rejected");
    api.ok(r#"POST /broker/nack-publishes {"on":false}"#);

    api.ok(r#"POST /broker/block {"reason":"low on disk"}"#);
    let confirm = publish("kept").await;
    tokio::time::sleep(A_WHILE).await;
    api.send("GET /api/health/checks/alarms").refused(503, "alarm");
    api.send(PUBLISH).refused(503, "low on disk");
    assert_eq!(api.ok("GET /broker/messages/%2F/q"), json!([]));
    api.ok("POST /broker/unblock");
    confirm.await.unwrap();

    let shown = api.ok("GET /broker/messages/%2F/q");
    assert_eq!(
        (&shown[0]["payload"], &shown[0]["properties"]),
        (&json!("kept"), &json!({"delivery_mode": 2}))
    );
    let delivery = client.channel().await.unwrap().get("q").await.unwrap().unwrap();
    assert!(!delivery.redelivered());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn consumers_channels_and_connections_are_ended() {
    let (broker, api) = start(Broker::builder()).await;
    let client = connect(&broker, "guest:guest", "%2F").await.unwrap();
    client.declare_queue(Queue::new("q")).await.unwrap();
    let consume = async || client.consumer("q").resume(false).open().await.unwrap();

    let mut consumer = consume().await;
    api.ok(PUBLISH);
    consumer.recv().await.unwrap().unwrap().ack();
    api.ok(r#"POST /broker/cancel-consumers {"queue":"q"}"#);
    assert!(consumer.recv().await.unwrap_err().to_string().contains("cancel"));

    let mut consumer = consume().await;
    api.ok(r#"POST /broker/close-channels {"code":406,"text":"too slow"}"#);
    assert!(consumer.recv().await.unwrap_err().to_string().contains("too slow"));

    api.ok(r#"POST /broker/go-silent {"on":true}"#);
    assert!(timeout(A_WHILE, connect(&broker, "guest:guest", "%2F")).await.is_err());
    api.ok(r#"POST /broker/go-silent {"on":false}"#);

    client.inspect_queue("q").await.unwrap();
    api.ok("POST /broker/drop-connections");
    assert!(client.inspect_queue("q").await.is_err());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_restart_keeps_what_is_durable() {
    let (broker, api) = start(Broker::builder()).await;
    api.ok(r#"PUT /api/queues/%2F/kept {"durable":true}"#);
    api.ok("PUT /api/queues/%2F/lost");
    api.ok("POST /broker/restart");
    assert!(broker.queue("kept").is_some() && broker.queue("lost").is_none());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn they_are_for_administrators() {
    let (_broker, api) = start(Broker::builder()).await;
    api.ok(r#"PUT /api/users/watcher {"password":"pw","tags":"monitoring"}"#);
    for request in ["POST /broker/drop-connections", "GET /broker/messages/%2F/q"] {
        api.with_login(Some("watcher:pw")).send(request).refused(401, "Not administrator");
        assert_eq!(api.with_login(None).send(request).status, 401);
    }
}
