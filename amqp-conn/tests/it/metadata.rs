//! What travels beside the messages: the client's properties, delivery tags and envelopes.

use leveret_codec::Method;
use leveret_conn::{Envelope, FieldValue};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn client_properties_reach_the_broker_at_each_login_and_may_replace_the_product() {
    let (mut script, builder) = Script::new();
    let builder = builder.client_property("product", "Billing").client_property("shard", 7);
    let (_connection, first) = script.connect(builder.name("billing")).await;
    let first_login = { first }.heard.remove(0);
    for login in [first_login, script.accept().await.heard.remove(0)] {
        let Method::ConnectionStartOk(login) = login else { panic!("{login:?}") };
        let properties = login.client_properties;
        let products = properties.iter().filter(|(key, _)| *key == "product");
        assert_eq!(products.map(|(_, value)| value).collect::<Vec<_>>(), ["Billing".into()]);
        assert_eq!(properties.get("shard"), Some(7.into()));
        assert_eq!(properties.get("platform"), Some("Rust".into()));
        assert_eq!(properties.get("connection_name"), Some("billing".into()));
        assert_is!(properties.get("capabilities"), Some(FieldValue::Table(_)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_capabilities_cannot_be_replaced() {
    let builder = Rig::new().builder().client_property("capabilities", "none");
    let refusal = soon(builder.wait_for_broker(seconds(7200)).connect()).await.unwrap_err();
    assert!(refusal.to_string().contains("\"capabilities\" cannot be set"), "{refusal}");
    assert!(!refusal.is_transient());
}

#[tokio::test(start_paused = true)]
async fn a_delivery_tag_is_the_brokers_and_starts_anew_after_a_loss() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    fill(&connection, 2).await;
    let mut consumer = consumer(&connection).await;
    let held = [receive(&mut consumer).await, receive(&mut consumer).await];
    rig.bounce(&connection).await;
    assert_eq!(held.each_ref().map(|delivery| delivery.delivery_tag()), [Some(1), Some(2)]);
    assert_eq!(receive(&mut consumer).await.delivery_tag(), Some(1));
    consumer.close().await.unwrap();

    let mut no_ack = connection.consumer(JOBS).no_ack(true).open().await.unwrap();
    assert_eq!(receive(&mut no_ack).await.delivery_tag(), None);
}

#[tokio::test(start_paused = true)]
async fn an_envelope_that_a_test_makes_equals_one_that_is_delivered() {
    let connection = Rig::new().connect().await;
    let sent = message("order").with_header("tenant", "acme").unwrap();
    publisher(&connection).await.publish(&jobs(), &sent).await.unwrap().await.unwrap();
    let (made, mut consumer) = (Envelope::new(jobs(), sent), consumer(&connection).await);

    let first = receive(&mut consumer).await;
    assert_eq!(*first, made);
    first.requeue();
    assert_eq!(*receive(&mut consumer).await, made.with_redelivered(true));
}
