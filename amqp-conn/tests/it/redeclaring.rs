//! Steps of recovery that the broker refuses.

use leveret_conn::{
    Binding, Connection, Consumer, Error, Event, Exchange, Queue, Recovery, ReplyCode, Route,
    Status,
};
use tokio::time::sleep;

use crate::support::*;

const DENIED: &str = "read access to queue 'jobs' in vhost '/' refused for user 'guest'";

/// Two consumers on one channel. While the connection was lost, the queue of one was made
/// again with other arguments.
async fn in_conflict(rig: &Rig, recovery: Recovery) -> (Connection, Consumer, Consumer) {
    let connection = connect(rig.builder().recovery(recovery)).await;
    connection.declare_queue(Queue::new("changed")).await.unwrap();
    let channel = connection.channel().await.unwrap();
    let dependent = channel.consumer("changed").open().await.unwrap();
    let bystander = channel.consumer(JOBS).open().await.unwrap();
    rig.drop_connections();
    let operator = rig.builder().connect().await.unwrap();
    operator.delete_queue("changed").await.unwrap();
    operator.declare_queue(Queue::new("changed").max_length(5)).await.unwrap();
    (connection, bystander, dependent)
}

fn consumers(rig: &Rig) -> usize {
    rig.queue("changed").unwrap().consumers()
}

#[tokio::test(start_paused = true)]
async fn a_failing_declaration_holds_up_only_its_own_consumers_until_it_succeeds() {
    let rig = Rig::new();
    let (connection, mut bystander, _dependent) = in_conflict(&rig, Recovery::new()).await;
    fill(&connection, 1).await;
    receive(&mut bystander).await.ack();
    sleep(seconds(60)).await;
    let differs = Some(ReplyCode::PRECONDITION_FAILED);
    assert_is!(connection.status(), Status::Recovering(cause) if cause.code() == differs);
    assert_eq!(consumers(&rig), 0);

    rig.connect().await.delete_queue("changed").await.unwrap();
    recovered(&mut connection.events()).await;
    assert_eq!(consumers(&rig), 1);
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_waits_for_a_declaration_can_be_closed_or_go_on_without_it() {
    let rig = Rig::new();
    let (_connection, _bystander, dependent) = in_conflict(&rig, Recovery::new()).await;
    sleep(seconds(60)).await;
    dependent.close().await.unwrap();

    let rig = Rig::new();
    let (connection, _bystander, _dependent) = in_conflict(&rig, Recovery::new()).await;
    sleep(seconds(60)).await;
    connection.forget_queue("changed").unwrap();
    recovered(&mut connection.events()).await;
    assert_eq!(consumers(&rig), 1);
}

#[tokio::test(start_paused = true)]
async fn giving_up_on_a_declaration_ends_only_its_own_consumers() {
    let rig = Rig::new();
    let impatient = Recovery::new().give_up_after(seconds(20));
    let (connection, mut bystander, mut dependent) = in_conflict(&rig, impatient).await;
    let cause = soon(dependent.recv()).await.unwrap_err();
    assert_eq!(cause.code(), Some(ReplyCode::PRECONDITION_FAILED));
    fill(&connection, 1).await;
    receive(&mut bystander).await.ack();
    assert_is!(connection.status(), Status::Ready);
}

#[tokio::test(start_paused = true)]
async fn publishes_that_would_miss_a_queue_wait_for_its_binding() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    connection.declare_queue(Queue::new("changed")).await.unwrap();
    for queue in ["changed", JOBS] {
        connection.bind(Binding::new("amq.fanout", queue)).await.unwrap();
    }
    connection.bind(Binding::between_exchanges("amq.direct", "amq.fanout")).await.unwrap();
    let hasty = publisher(&connection).await;
    let patient = connection.publisher().outage_timeout(seconds(600)).open().await.unwrap();
    rig.drop_connections();
    let operator = rig.builder().connect().await.unwrap();
    operator.delete_queue("changed").await.unwrap();
    operator.declare_queue(Queue::new("changed").max_length(5)).await.unwrap();

    let [fanout, upstream] = ["amq.fanout", "amq.direct"].map(|it| Route::new(it, "").unwrap());
    for route in [&fanout, &upstream] {
        let held = soon(hasty.publish(route, message("lost"))).await.map(drop);
        let differs = Some(ReplyCode::PRECONDITION_FAILED);
        assert_is!(held, Err(Error::Timeout { obstacle: Some(cause), .. }) if cause.code() == differs);
    }
    let batch = [(jobs(), message("free")), (fanout, message("held"))];
    let repair = async {
        sleep(2 * TIMEOUT).await;
        assert_eq!(rig.bodies(JOBS).await, ["free"]);
        operator.delete_queue("changed").await.unwrap();
    };
    tokio::join!(soon(patient.publish_each(&batch)), repair).0.unwrap();
    patient.flush().await.unwrap();
    assert_eq!(rig.bodies("changed").await, ["held"]);
}

#[tokio::test(start_paused = true)]
async fn what_is_forgotten_stays_on_the_broker_and_is_not_declared_again() {
    let (mut script, connection, mut peer) = Script::connected().await;
    let declare = async {
        connection.declare_exchange(Exchange::fanout("news")).await.unwrap();
        connection.declare_queue(Queue::new(JOBS)).await.unwrap();
        for (exchange, queue) in [("news", "theirs"), ("amq.fanout", JOBS), ("amq.topic", "theirs")]
        {
            connection.bind(Binding::new(exchange, queue)).await.unwrap();
        }
    };
    peer.serve(declare).await;
    connection.forget_exchange("news").unwrap();
    connection.forget_queue(JOBS).unwrap();
    connection.forget_binding(Binding::new("amq.topic", "theirs")).unwrap();
    assert_eq!(peer.catch_up().await, []);
    drop(peer);
    assert_eq!(script.accept().await.catch_up().await, []);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_lacks_a_permission_ends_its_consumer_with_that_cause() {
    for step in ["exchange.declare", "queue.declare", "queue.bind", "basic.consume"] {
        let (mut script, connection, mut peer) = Script::connected().await;
        let set_up = async {
            connection.declare_exchange(Exchange::fanout("news")).await.unwrap();
            connection.declare_queue(Queue::new(JOBS)).await.unwrap();
            connection.bind(Binding::new("news", JOBS)).await.unwrap();
            let channel = connection.channel().await.unwrap();
            let refused = channel.consumer(JOBS).open().await.unwrap();
            (refused, channel.consumer("other").tag("other").open().await.unwrap())
        };
        let (mut refused, mut bystander) = peer.serve(set_up).await;
        let mut events = connection.events();
        drop(peer);
        let mut peer = script.accept().await;
        let (channel, _) = peer.serve_until(step).await;
        peer.refuse(channel, ReplyCode::ACCESS_REFUSED, DENIED).await;

        let cause = peer.serve(refused.recv()).await.unwrap_err();
        assert_eq!(cause.code(), Some(ReplyCode::ACCESS_REFUSED), "{step}");
        peer.serve(sleep(seconds(1))).await;
        assert_is!(connection.status(), Status::Ready);
        abandon(bystander.recv());
        let events = drain(&mut events).await;
        let gave_up = events.iter().any(|event| matches!(event, Event::DeclarationFailed { .. }));
        assert_eq!(gave_up, step != "basic.consume");
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_cancel_only_a_refusal_to_consume_shows_that_the_permission_is_gone() {
    let (connection, mut peer) = Peer::connected().await;
    let mut consumer = peer.serve(consumer(&connection)).await;
    peer.cancel(1).await;
    for step in ["queue.declare", "basic.consume"] {
        let (channel, _) = peer.serve_until(step).await;
        peer.refuse(channel, ReplyCode::ACCESS_REFUSED, DENIED).await;
    }
    assert_is!(peer.serve(consumer.recv()).await, Err(Error::ChannelClosed(_)));
}

#[tokio::test(start_paused = true)]
async fn a_queue_in_exclusive_use_is_waited_for() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let _consumer = connection.consumer(JOBS).exclusive(true).open().await.unwrap();
    rig.drop_connections();
    let rival = consumer(&rig.connect().await).await;
    sleep(seconds(60)).await;
    drop(rival);
    recovered(&mut connection.events()).await;
    assert_eq!(rig.counts().await, (0, 0, 1));
}

#[tokio::test(start_paused = true)]
async fn only_the_oldest_of_very_many_expired_queues_are_not_declared_again() {
    let (mut script, connection, mut peer) = Script::connected().await;
    let declare = async |name: &str| {
        connection.declare_queue(Queue::new(name).expires(seconds(10))).await.unwrap();
    };
    let set_up = async {
        connection.declare_exchange(Exchange::fanout("news").auto_delete(true)).await.unwrap();
        for name in ["oldest", "consumed", "inspected"] {
            declare(name).await;
        }
        connection.bind(Binding::new("news", "oldest")).await.unwrap();
        let consumer = connection.consumer("consumed").open().await.unwrap();
        sleep(seconds(60)).await;
        for number in 0..1000 {
            declare(&number.to_string()).await;
        }
        sleep(seconds(60)).await;
        connection.inspect_queue("inspected").await.unwrap();
        consumer
    };
    let _consumer = peer.serve(set_up).await;
    drop(peer);
    use leveret_codec::Method::{ExchangeDeclare, QueueBind, QueueDeclare};
    let heard = script.accept().await.catch_up().await;
    let names = heard.iter().filter_map(|method| match method {
        ExchangeDeclare(declare) => Some(text(&declare.exchange)),
        QueueDeclare(declare) => Some(text(&declare.queue)),
        QueueBind(bind) => Some(text(&bind.queue)),
        _ => None,
    });
    let (numbered, named): (Vec<_>, Vec<_>) = names.partition(|name| name.parse::<u32>().is_ok());
    assert_eq!(named, ["news", "consumed", "inspected"]);
    assert_eq!(numbered.len(), 1000);
}
