//! What clients see when users, vhosts and permissions change.

use leveret_broker::{Broker, Permissions};
use leveret_conn::{Connection, Message, Queue, Route};
use serde_json::json;

use crate::client::{connect, start};

/// Why the broker has closed `connection`.
async fn cause(connection: Connection) -> String {
    connection.declare_queue(Queue::new("late")).await.unwrap_err().to_string()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_new_user_has_only_what_they_are_granted_from_then_on() {
    let (broker, api) = start(Broker::builder()).await;
    api.ok(r#"PUT /api/users/app {"password":"pw","tags":""}"#);
    assert!(connect(&broker, "app:pw", "%2F").await.unwrap_err().to_string().contains("refused"));

    api.ok(r#"PUT /api/permissions/%2F/app {"configure":"^a","write":"default","read":""}"#);
    let app = connect(&broker, "app:pw", "%2F").await.unwrap();
    app.declare_queue(Queue::new("a")).await.unwrap();
    assert!(app.declare_queue(Queue::new("b")).await.is_err());

    let (publisher, route) = (app.publisher().open().await.unwrap(), Route::queue("a").unwrap());
    let publish = async || publisher.publish(&route, Message::new("")).await.unwrap().await;
    publish().await.unwrap();
    api.ok(r#"PUT /api/permissions/%2F/app {"configure":"","write":"","read":""}"#);
    assert!(publish().await.is_err());
    assert_eq!(broker.messages("a").len(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn deleting_a_user_a_vhost_or_a_connection_closes_just_those_connections() {
    let builder = Broker::builder().user("guest", "guest").user("app", "pw").vhost("v");
    let (broker, api) = start(builder).await;
    let bystander = connect(&broker, "guest:guest", "%2F").await.unwrap();

    let app = connect(&broker, "app:pw", "%2F").await.unwrap();
    api.ok("DELETE /api/users/app");
    assert!(cause(app).await.contains("user 'app' is deleted"));
    assert!(connect(&broker, "app:pw", "%2F").await.is_err());

    let inside = connect(&broker, "guest:guest", "v").await.unwrap();
    inside.declare_queue(Queue::new("q")).await.unwrap();
    api.ok("DELETE /api/vhosts/v");
    assert!(cause(inside).await.contains("vhost 'v' is deleted"));
    api.ok("PUT /api/vhosts/v");
    assert!(broker.queue_in("v", "q").is_none());

    bystander.declare_queue(Queue::new("q")).await.unwrap();
    let listed = api.ok("GET /api/connections");
    let name = listed[0]["name"].as_str().unwrap().replace(' ', "%20").replace('>', "%3E");
    assert!(name.ends_with(&broker.address().to_string()), "{name}");
    api.ok(&format!("DELETE /api/connections/{name}"));
    assert!(cause(bystander).await.contains("Closed via management plugin"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn deleting_the_last_user_does_not_bring_guest_back() {
    let (broker, api) = start(Broker::builder().user("app", "pw")).await;
    assert_eq!(api.send("GET /api/whoami").status, 401);
    api.with_login(Some("app:pw")).ok("DELETE /api/users/app");
    assert!(connect(&broker, "guest:guest", "%2F").await.is_err());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn prefixes_are_shown_as_patterns() {
    let permissions = Permissions::none().read("a.").read("b").write("");
    let (_broker, api) = start(Broker::builder().permit("guest", "v", permissions)).await;
    let shown =
        json!({"user": "guest", "vhost": "v", "configure": "", "write": ".*", "read": r"^a\.|^b"});
    assert_eq!(api.ok("GET /api/permissions"), json!([shown]));
}
