//! What recovery declares again, and what it must not.

use std::time::Duration;

use leveret_codec::Method;
use leveret_conn::{
    Binding, Connection, Consumer, Error, Event, Exchange, Queue, ReplyCode, Route, Status,
};
use tokio::time::sleep;

use crate::support::*;

/// A connection whose declarations recovery does not make again.
async fn operator(rig: &Rig) -> Connection {
    rig.builder().recovery(None).connect().await.unwrap()
}

async fn assert_hears(connection: &Connection, exchange: &str, consumer: &mut Consumer) {
    let (publisher, route) = (publisher(connection).await, Route::new(exchange, "").unwrap());
    publisher.publish(&route, message("hello")).await.unwrap().await.unwrap();
    let delivery = receive(consumer).await;
    assert_eq!(delivery.body(), "hello");
    delivery.ack();
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_has_lost_everything_gets_it_back() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    for name in ["outer", "inner"] {
        connection.declare_exchange(Exchange::fanout(name)).await.unwrap();
    }
    connection.bind(Binding::between_exchanges("outer", "inner")).await.unwrap();
    connection.bind(Binding::new("inner", JOBS)).await.unwrap();
    let mut consumer = consumer(&connection).await;

    rig.drop_connections();
    let operator = operator(&rig).await;
    operator.delete_queue(JOBS).await.unwrap();
    operator.delete_exchange("outer").await.unwrap();
    operator.delete_exchange("inner").await.unwrap();
    assert_hears(&connection, "outer", &mut consumer).await;
}

#[tokio::test(start_paused = true)]
async fn what_was_deleted_or_unbound_on_purpose_is_not_revived() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    connection.declare_queue(Queue::new("deleted")).await.unwrap();
    connection.declare_exchange(Exchange::fanout("deleted")).await.unwrap();
    connection.declare_exchange(Exchange::fanout("spent").auto_delete(true)).await.unwrap();
    for (exchange, queue) in [("deleted", JOBS), ("spent", "deleted"), ("amq.fanout", "deleted")] {
        connection.bind(Binding::new(exchange, queue)).await.unwrap();
    }
    let binding = Binding::new("amq.headers", JOBS);
    connection.bind(binding.clone().argument("a", 1).argument("b", 2)).await.unwrap();
    connection.unbind(binding.argument("b", 2).argument("a", 1)).await.unwrap();
    connection.delete_queue("deleted").await.unwrap();
    connection.delete_exchange("deleted").await.unwrap();
    connection.declare_queue(Queue::new("consumed").auto_delete(true)).await.unwrap();
    connection.consumer("consumed").open().await.unwrap().close().await.unwrap();
    // A binding that came back would now fail, and keep the connection from recovering.
    rig.bounce(&connection).await;

    assert!(rig.queue("deleted").is_none() && rig.queue("consumed").is_none());
    connection.inspect_exchange("deleted").await.unwrap_err();
    connection.inspect_exchange("spent").await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn bindings_and_consumers_follow_a_server_named_queue() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let first = connection.declare_queue(Queue::temporary()).await.unwrap();
    connection.bind(Binding::new("amq.fanout", &first)).await.unwrap();
    let mut consumer = connection.consumer(&first).open().await.unwrap();

    let mut previous = first.name().clone();
    for _ in 0..2 {
        let mut events = connection.events();
        rig.bounce(&connection).await;
        let name = connection.queue_name(&first).unwrap();
        assert_is!(
            drain(&mut events).await[1],
            Event::QueueRenamed { original, current, .. } if original == first.name() && *current == name
        );
        assert!(name != previous && rig.queue(&text(&previous)).is_none());
        assert_eq!(connection.inspect_queue(&first).await.unwrap().name(), &name);
        assert_hears(&connection, "amq.fanout", &mut consumer).await;
        previous = name;
    }
    connection.delete_queue(&previous).await.unwrap();
    assert_is!(soon(consumer.recv()).await, Err(Error::Cancelled { .. }));
    let mut events = connection.events();
    rig.bounce(&connection).await;
    assert_is!(drain(&mut events).await[..], [Event::Lost { .. }, Event::Recovered { .. }]);
}

#[tokio::test(start_paused = true)]
async fn an_exclusive_queue_is_waited_for_while_another_connection_holds_it() {
    let rig = Rig::new();
    let (connection, queue) = (rig.connect().await, Queue::new("mine").exclusive(true));
    connection.declare_queue(queue.clone()).await.unwrap();
    rig.drop_connections();
    let squatter = operator(&rig).await;
    squatter.declare_queue(queue).await.unwrap();

    sleep(seconds(60)).await;
    let locked = Some(ReplyCode::RESOURCE_LOCKED);
    assert_is!(connection.status(), Status::Recovering(cause) if cause.code() == locked);
    drop(squatter);
    recovered(&mut connection.events()).await;
    connection.purge_queue("mine").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_step_that_keeps_failing_can_be_taken_back() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    operator(&rig).await.declare_exchange(Exchange::fanout("theirs")).await.unwrap();
    connection.bind(Binding::new("theirs", JOBS)).await.unwrap();
    connection.declare_queue(Queue::temporary()).await.unwrap();
    let mut events = connection.events();
    rig.drop_connections();
    operator(&rig).await.delete_exchange("theirs").await.unwrap();

    sleep(seconds(20)).await;
    let renames = drain(&mut events).await;
    assert_eq!(renames.iter().filter(|seen| matches!(seen, Event::QueueRenamed { .. })).count(), 1);
    assert_is!(connection.status(), Status::Recovering(_));
    connection.unbind(Binding::new("theirs", JOBS)).await.unwrap();
    recovered(&mut events).await;
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_vanishes_during_recovery_is_declared_again_with_every_binding() {
    let (mut script, builder) = Script::new();
    let (connection, mut peer) = script.connect(builder.heartbeat(Duration::ZERO)).await;
    peer.serve(connection.declare_queue(Queue::new(JOBS))).await.unwrap();
    for exchange in ["amq.direct", "amq.topic"] {
        peer.serve(connection.bind(Binding::new(exchange, JOBS))).await.unwrap();
    }
    drop(peer);
    let mut peer = script.accept().await;
    let (channel, first) = peer.serve_until("queue.bind").await;
    peer.agree(channel, first).await;
    peer.expect("queue.bind").await;
    peer.close_channel(channel, ReplyCode::NOT_FOUND).await;

    peer.serve(recovered(&mut connection.events())).await;
    use Method::{QueueBind, QueueDeclare};
    assert_is!(peer.heard[..], [.., QueueDeclare(_), QueueBind(_), QueueBind(_)]);
}

#[tokio::test(start_paused = true)]
async fn a_removal_whose_reply_is_lost_is_not_undone() {
    for removal in ["queue.delete", "exchange.delete", "queue.unbind"] {
        let (mut script, builder) = Script::new();
        let (connection, mut peer) = script.connect(builder.heartbeat(Duration::ZERO)).await;
        let binding = Binding::new("theirs", JOBS);
        peer.serve(connection.bind(binding.clone())).await.unwrap();
        let remove = async {
            match removal {
                "queue.delete" => connection.delete_queue(JOBS).await.map(drop),
                "exchange.delete" => connection.delete_exchange("theirs").await,
                _ => connection.unbind(binding).await,
            }
        };
        let hang_up = async move { drop(peer.expect(removal).await) };
        let mut events = connection.events();
        assert!(tokio::join!(remove, hang_up).0.unwrap_err().is_transient());

        let mut peer = script.accept().await;
        peer.serve(recovered(&mut events)).await;
        assert!(!peer.heard.iter().any(|heard| matches!(heard, Method::QueueBind(_))), "{removal}");
    }
}

#[tokio::test(start_paused = true)]
async fn auto_delete_queues_that_go_with_a_lost_channel_come_back() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let channel = connection.channel().await.unwrap();
    let mut consumers = Vec::new();
    for (exchange, queue) in [("a", Queue::new("named")), ("b", Queue::temporary())] {
        channel.declare_exchange(Exchange::fanout(exchange).auto_delete(true)).await.unwrap();
        let queue = channel.declare_queue(queue.auto_delete(true)).await.unwrap();
        channel.bind(Binding::new(exchange, &queue)).await.unwrap();
        consumers.push((exchange, channel.consumer(&queue).open().await.unwrap()));
    }
    for _ in 0..2 {
        rig.close_channels(ReplyCode::PRECONDITION_FAILED, "timed out");
        recovered(&mut connection.events()).await;
        for (exchange, consumer) in &mut consumers {
            assert_hears(&connection, exchange, consumer).await;
        }
        quiesce().await;
    }
    assert_eq!(rig.dials(), 1);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_queue_ends_a_consumer_whose_channel_is_down() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let mut consumer = consumer(&connection).await;
    rig.drop_connections();
    let _rival = operator(&rig).await.consumer(JOBS).exclusive(true).open().await.unwrap();
    sleep(seconds(10)).await;

    connection.delete_queue(JOBS).await.unwrap();
    assert_is!(soon(consumer.recv()).await, Err(Error::Cancelled { .. }));
    assert_is!(connection.status(), Status::Ready);
}

/// A consumer of a bound queue, whose connection is lost just after the broker has cancelled it.
async fn cancelled_and_cut(rig: &Rig) -> (Connection, Consumer) {
    let connection = rig.connect().await;
    connection.declare_exchange(Exchange::fanout("news")).await.unwrap();
    connection.bind(Binding::new("news", JOBS)).await.unwrap();
    let consumer = consumer(&connection).await;
    rig.cancel_consumers(JOBS);
    quiesce().await;
    rig.drop_connections();
    (connection, consumer)
}

#[tokio::test(start_paused = true)]
async fn a_loss_just_after_the_brokers_cancel_does_not_revive_a_deleted_queue() {
    let rig = Rig::new();
    let (connection, mut consumer) = cancelled_and_cut(&rig).await;
    operator(&rig).await.delete_queue(JOBS).await.unwrap();
    assert_is!(soon(consumer.recv()).await, Err(Error::Cancelled { .. }));
    rig.bounce(&connection).await;
    assert!(rig.queue(JOBS).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_loss_just_after_the_brokers_cancel_restores_the_bindings_of_a_queue_that_remains() {
    let rig = Rig::new();
    let (connection, mut consumer) = cancelled_and_cut(&rig).await;
    operator(&rig).await.delete_exchange("news").await.unwrap();
    recovered(&mut connection.events()).await;
    assert_hears(&connection, "news", &mut consumer).await;
}
