//! What a job does about a connection that it has lost, and that the broker still has.

use leveret_broker::{Broker, BrokerBuilder};
use leveret_codec::{Frame, Method, ReplyCode};
use leveret_connector::conn::Queue;
use leveret_connector::{Pipeline, RabbitSource, Reader};
use tokio::time::{sleep, timeout};

use crate::ends::{MBIT, lose_an_ack, move_queue_length, run, source};
use crate::support::*;

async fn auto_delete(broker: BrokerBuilder, messages: usize) -> Rig {
    let rig = Rig::bare(broker);
    rig.declare(Queue::new(JOBS).auto_delete(true)).await;
    rig.fill(JOBS, 0..messages).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn until_empty_waits_for_what_its_own_lost_connection_holds() {
    let (rig, logs) = (Rig::holding(3000).await, Logs::capture());
    let relay = Relay::to(&rig);
    lose_an_ack(&relay, 3, Relay::cut_client_side);
    assert_eq!(distinct(run(source(&relay).until_empty(true)).await.unwrap()), numbers(0..3000));
    assert_eq!(rig.counts().await, (0, 0));
    assert!(logs.text().contains("for the broker to drop it"), "{}", logs.text());
}

/// Cuts the client's side when the broker first sends this, which the client never gets.
fn cut_at(relay: &Relay, is_trigger: fn(&Method) -> bool) {
    let mut cutter = Some(relay.clone());
    relay.filter(move |_, frame, _| {
        let is_due = matches!(&frame, Frame::Method { method, .. } if is_trigger(method));
        let Some(relay) = cutter.take_if(|_| is_due) else { return Some(frame) };
        tokio::spawn(async move { relay.cut_client_side() });
        None
    });
}

#[tokio::test(start_paused = true)]
async fn a_limit_is_not_filled_with_later_messages_after_a_cut_of_its_first_consumer() {
    let rig = Rig::holding(20).await;
    let relay = Relay::to(&rig);
    relay.limit_rate(Direction::ToClient, 1000);
    cut_at(&relay, |method| matches!(method, Method::BasicConsumeOk(_)));
    assert_eq!(run(source(&relay).limit(10)).await.unwrap(), numbers(0..10));
}

#[tokio::test(start_paused = true)]
async fn until_empty_waits_for_a_lost_connection_whose_consumer_was_cancelled() {
    let rig = Rig::holding(1).await;
    let relay = Relay::to(&rig);
    relay.limit_rate(Direction::ToBroker, 100);
    let (is_cancelling, mut cancel) = tokio::sync::watch::channel(false);
    relay.filter(move |_, frame, _| {
        if matches!(frame, Frame::Method { method: Method::BasicCancel(_), .. }) {
            is_cancelling.send_replace(true);
        }
        Some(frame)
    });
    // A message overtakes the cancel, and neither it nor the reply gets to the client.
    let overtake = async {
        cancel.changed().await.unwrap();
        relay.limit_rate(Direction::ToClient, 10);
        rig.fill(JOBS, 1..2).await;
        until(|| rig.queue(JOBS).unwrap().consumers() == 0).await;
        relay.cut_client_side();
        relay.limit_rate(Direction::ToClient, MBIT);
    };
    let taken = tokio::join!(run(source(&relay).until_empty(true)), overtake).0;
    assert_eq!(taken.unwrap(), numbers(0..2));
}

#[tokio::test(start_paused = true)]
async fn until_empty_fails_if_the_broker_never_drops_its_lost_connection() {
    let relay = Relay::to(&Rig::holding(3000).await);
    lose_an_ack(&relay, 3, Relay::cut_client_side);
    let source = RabbitSource::new(relay.builder().heartbeat(seconds(0)), JOBS);
    assert_fails(run(source.until_empty(true)).await, "may still hold some of its messages");
}

#[tokio::test(start_paused = true)]
async fn it_is_not_taken_for_another_consumer_that_has_left() {
    for may_declare in [true, false] {
        let rig = Rig::holding(3000).await;
        let (relay, other) = (Relay::to(&rig), reader(rig.source().prefetch(1)).await);
        relay.limit_rate(Direction::ToClient, 20_000);
        relay.refuse(ReplyCode::ACCESS_REFUSED, "ACCESS_REFUSED - configure", move |method| {
            !may_declare && matches!(method, Method::QueueDeclare(declare) if !declare.passive)
        });
        let leave = async {
            sleep(seconds(1)).await;
            other.close().await.unwrap();
            sleep(seconds(1)).await;
            relay.cut_client_side();
        };
        let taken = tokio::join!(run(source(&relay).until_empty(true)), leave).0;
        assert_eq!(distinct(taken.unwrap()), numbers(0..3000));
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_waits_for_what_it_held_between_its_cancel_and_its_ack() {
    let (rig, shelf) = (Rig::holding(30).await, Shelf::default());
    let relay = Relay::to(&rig);
    shelf.hold_flushes_from(1);
    let cut = async {
        sleep(seconds(2)).await;
        relay.cut_client_side();
        sleep(seconds(2)).await;
        shelf.hold_flushes_from(u64::MAX);
    };
    tokio::join!(Pipeline::new(source(&relay).limit(10), shelf.clone()).run(), cut).0.unwrap();
    assert_eq!(
        (distinct(shelf.bodies()), rig.bodies(JOBS).await),
        (numbers(0..10), numbers(10..30))
    );
}

#[tokio::test(start_paused = true)]
async fn an_auto_delete_queue_is_not_left_to_go_with_it() {
    for job in 0..3 {
        let rig = auto_delete(Broker::builder(), 1000).await;
        rig.declare(Queue::new(OUT)).await;
        let relay = Relay::to(&rig);
        lose_an_ack(&relay, 1, Relay::cut_client_side);
        let taken = match job {
            0 => run(source(&relay).until_empty(true)).await.unwrap(),
            1 => run(source(&relay).limit(1000)).await.unwrap(),
            _ => move_queue_length(relay.builder(), &rig).await,
        };
        assert_eq!(distinct(taken), numbers(0..1000));
    }
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_was_deleted_with_its_messages_has_not_been_emptied() {
    let rig = auto_delete(Broker::builder().consumer_timeout(seconds(3)), 1000).await;
    let job = Pipeline::new(rig.source().until_empty(true), Slow(Shelf::default(), millis(50)));
    assert_fails(
        timeout(seconds(900), job.run()).await.unwrap(),
        "deleted while it was being read",
    );
}

#[tokio::test(start_paused = true)]
async fn a_limit_declares_its_queue_again_if_that_went_during_the_outage() {
    let rig = Rig::holding(3).await;
    let outage = async {
        sleep(seconds(1)).await;
        rig.drop_connections();
        rig.connect().await.delete_queue(JOBS).await.unwrap();
        until(|| rig.queue(JOBS).is_some()).await;
        rig.fill(JOBS, 3..6).await;
    };
    let source = rig.source().prefetch(1).limit(6);
    assert_eq!(tokio::join!(run(source), outage).0.unwrap(), numbers(0..6));
}
