use std::time::Duration;

use leveret_codec::{Method, connection};
use leveret_conn::{
    Binding, Error, Event, Exchange, PublishError, Queue, Recovery, ReplyCode, Status,
};
use tokio::time::{Instant, sleep};

use crate::support::*;

fn delays(events: &[Event]) -> Vec<Duration> {
    let delay = |event: &Event| match event {
        Event::Retrying { delay, .. } => Some(*delay),
        _ => None,
    };
    events.iter().filter_map(delay).collect()
}

#[tokio::test(start_paused = true)]
async fn a_receipt_from_before_a_reconnect_writes_nothing() {
    let (mut script, connection, mut peer) = Script::connected().await;
    let mut consumer = peer.serve(consumer(&connection)).await;
    for tag in 1..=3 {
        peer.deliver(1, tag, &message("old")).await;
    }
    let held = receive(&mut consumer).await;
    let receipt = receive(&mut consumer).await.split().1.unwrap();

    drop(peer);
    let mut peer = script.accept().await;
    peer.catch_up().await;
    for tag in 1..=3 {
        peer.deliver(1, tag, &message("new")).await;
    }
    let new = receive(&mut consumer).await;
    assert_eq!(new.body(), "new");
    held.ack();
    assert!(!consumer.acker().ack(receipt) && !consumer.acker().ack_through(receipt));
    assert_eq!(peer.catch_up().await, []);
}

#[tokio::test(start_paused = true)]
async fn publishes_pending_at_a_loss_are_in_doubt_and_not_sent_again() {
    let rig = Rig::new();
    let publisher = publisher(&rig.connect().await).await;
    let pending = publisher.publish(&jobs(), message("pending")).await.unwrap();
    rig.drop_connections();
    assert_is!(pending.await, Err(PublishError::InDoubt(Error::Io(_))));
    send(&publisher, "next").await.unwrap();
    assert_eq!(rig.bodies(JOBS).await, ["next"]);
}

#[tokio::test(start_paused = true)]
async fn reconnecting_backs_off_with_jitter_and_starts_afresh_after_success() {
    let rig = Rig::new();
    let recovery = Recovery::new().backoff(seconds(1), seconds(8));
    let connection = connect(rig.builder().recovery(recovery)).await;
    let mut events = connection.events();
    rig.go_down().await;
    sleep(seconds(100)).await;
    assert_is!(connection.status(), Status::Recovering(Error::Connect { .. }));

    let seen = drain(&mut events).await;
    assert_is!(seen[0], Event::Lost { cause: Error::Io(_), .. });
    let delays = delays(&seen);
    for (delay, full) in delays.iter().zip([2, 4].into_iter().chain([8; 50]).map(seconds)) {
        assert!((full / 2..=full).contains(delay), "{delays:?}");
    }
    assert_ne!(delays[5], delays[6]);

    rig.come_back();
    recovered(&mut events).await;
    let start = Instant::now();
    rig.bounce(&connection).await;
    assert!(start.elapsed() <= seconds(1));
}

#[tokio::test(start_paused = true)]
async fn each_step_that_fails_is_retried_and_ready_means_all_is_back() {
    const STEPS: [&str; 7] = [
        "channel.open",
        "exchange.declare",
        "queue.declare",
        "queue.bind",
        "confirm.select",
        "basic.qos",
        "basic.consume",
    ];
    let faults = [Some(ReplyCode::NOT_FOUND), Some(ReplyCode::RESOURCE_LOCKED), None];
    for (step, fault) in STEPS.into_iter().flat_map(|step| faults.map(|fault| (step, fault))) {
        let (mut script, connection, mut peer) = Script::connected().await;
        let set_up = async {
            connection.declare_exchange(Exchange::fanout("news")).await.unwrap();
            connection.declare_queue(Queue::new(JOBS)).await.unwrap();
            connection.bind(Binding::new("news", JOBS)).await.unwrap();
            let publisher = publisher(&connection).await;
            publisher.channel().consumer(JOBS).prefetch(7).open().await.unwrap()
        };
        let _consumer = peer.serve(set_up).await;
        let mut events = connection.events();

        drop(peer);
        let mut peer = script.accept().await;
        let (channel, _) = peer.serve_until(step).await;
        match fault {
            Some(code) => peer.close_channel(channel, code).await,
            None => {
                drop(peer);
                peer = script.accept().await;
            }
        }
        let failed_at = Instant::now();
        let (channel, consume) = peer.serve_until("basic.consume").await;
        assert!(fault.is_none() || failed_at.elapsed() >= Duration::from_millis(50));
        assert_is!(connection.status(), Status::Recovering(_));
        peer.agree(channel, consume).await;
        peer.serve(recovered(&mut events)).await;

        assert_is!(connection.status(), Status::Ready);
        let names: Vec<_> = peer.heard.iter().map(|method| method.spec().name()).collect();
        assert!(STEPS.iter().all(|step| names.contains(step)), "{step}, {fault:?}: {names:?}");
        assert_is!(peer.heard[..], [.., Method::BasicQos(qos), _] if qos.prefetch_count == 7);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_is_never_answered_costs_that_connection() {
    let (mut script, connection, mut peer) = Script::connected().await;
    let _consumer = peer.serve(consumer(&connection)).await;
    peer.close_channel(1, ReplyCode::PRECONDITION_FAILED).await;
    peer.serve_until("basic.consume").await;

    let start = Instant::now();
    assert_eq!(soon(peer.next()).await, None);
    assert_eq!(start.elapsed(), TIMEOUT);
    script.accept().await.serve(recovered(&mut connection.events())).await;
}

#[tokio::test(start_paused = true)]
async fn a_channel_with_many_consumers_recovers_over_a_slow_link() {
    let (mut script, connection, mut peer) = Script::connected().await;
    let channel = peer.serve(connection.channel()).await.unwrap();
    let mut consumers = Vec::new();
    for number in 0..50 {
        consumers.push(peer.serve(channel.consumer(JOBS).tag([number]).open()).await.unwrap());
    }
    drop(peer);
    let mut peer = script.accept().await;
    for _ in &consumers {
        let (number, consume) = peer.serve_until("basic.consume").await;
        sleep(seconds(1)).await;
        peer.agree(number, consume).await;
    }
    quiesce().await;
    assert_is!(connection.status(), Status::Ready);
}

#[tokio::test(start_paused = true)]
async fn a_shared_prefetch_comes_back_after_each_consumers_own() {
    let (mut script, connection, mut peer) = Script::connected().await;
    let channel = peer.serve(connection.channel()).await.unwrap();
    peer.serve(channel.set_shared_prefetch(9)).await.unwrap();
    let _consumer = peer.serve(channel.consumer(JOBS).open()).await.unwrap();
    drop(peer);
    assert_is!(
        script.accept().await.catch_up().await[..],
        [.., Method::BasicQos(qos), Method::BasicConsume(_)] if qos.global && qos.prefetch_count == 9
    );
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_closes_the_connection_is_answered_and_dialled_again() {
    let (mut script, connection, mut peer) = Script::connected().await;
    let mut events = connection.events();
    let close =
        connection::Close { reply_code: ReplyCode::CONNECTION_FORCED, ..Default::default() };
    peer.send(0, close).await;
    peer.expect("connection.close-ok").await;
    let _peer = script.accept().await;
    assert_is!(
        drain(&mut events).await[..],
        [Event::Lost { cause: cause @ Error::ConnectionClosed(_), .. }, Event::Recovered { .. }]
            if cause.is_transient()
    );
}

#[tokio::test(start_paused = true)]
async fn what_is_asked_during_an_outage_is_done_after_it() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    rig.go_down().await;
    let later = async {
        sleep(seconds(3)).await;
        rig.come_back();
    };
    let (mut consumer, (), purged, ()) = tokio::join!(
        consumer(&connection),
        fill(&connection, 1),
        connection.purge_queue(JOBS),
        later
    );
    assert_eq!(purged.unwrap(), 0);
    assert_eq!(receive(&mut consumer).await.body(), "0");
}

#[tokio::test(start_paused = true)]
async fn giving_up_on_a_connection_ends_every_handle_with_the_last_failure() {
    let rig = Rig::new();
    let recovery = Recovery::new().give_up_after(seconds(20));
    let connection = connect(rig.builder().recovery(recovery)).await;
    let (publisher, mut consumer) = (publisher(&connection).await, consumer(&connection).await);
    let start = Instant::now();
    rig.go_down().await;

    assert_is!(soon(consumer.recv()).await, Err(Error::Connect { .. }));
    assert!((seconds(20)..seconds(26)).contains(&start.elapsed()));
    assert_is!(publisher.publish(&jobs(), message("late")).await, Err(Error::Connect { .. }));
    assert_is!(connection.status(), Status::Closed(Error::Connect { .. }));
}

#[tokio::test(start_paused = true)]
async fn giving_up_on_a_channel_spares_the_others() {
    let rig = Rig::new();
    let recovery = Recovery::new().give_up_after(seconds(20)).restore_topology(false);
    let connection = connect(rig.builder().recovery(recovery)).await;
    let (publisher, mut consumer) = (publisher(&connection).await, consumer(&connection).await);
    rig.drop_connections();
    rig.connect().await.delete_queue(JOBS).await.unwrap();

    assert_eq!(soon(consumer.recv()).await.unwrap_err().code(), Some(ReplyCode::NOT_FOUND));
    assert_is!(connection.status(), Status::Ready);
    assert_is!(send(&publisher, "no queue").await, Err(PublishError::Returned { .. }));
}

#[tokio::test(start_paused = true)]
async fn without_recovery_a_loss_is_final_and_announced_but_not_logged() {
    let logs = Logs::capture();
    let rig = Rig::new();
    let connection = connect(rig.builder().recovery(None)).await;
    let (mut consumer, mut events) = (consumer(&connection).await, connection.events());
    rig.close_channels(ReplyCode::PRECONDITION_FAILED, "timed out");
    assert_is!(consumer.recv().await, Err(Error::ChannelClosed(_)));
    rig.drop_connections();
    sleep(seconds(60)).await;
    assert_is!(drain(&mut events).await[..], [Event::ChannelLost { .. }, Event::Lost { .. }]);
    assert_is!(events.recv().await, None);
    assert_eq!(rig.dials(), 1);
    assert!(!logs.text().contains("WARN"), "{}", logs.text());
}
