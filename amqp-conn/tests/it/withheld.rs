//! A broker that withholds one answer for good, and gives all the others.

use std::time::Duration;

use leveret_codec::{Method, basic, channel, connection};
use leveret_conn::PublishError::InDoubt;
use leveret_conn::{Error, Event, Message, Publisher, Status};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Agrees to all that the client says for this long, and gives that.
async fn hear_for(peer: &mut Peer, time: Duration) -> Vec<Method> {
    peer.heard.clear();
    peer.serve(sleep(time)).await;
    std::mem::take(&mut peer.heard)
}

/// Checks that a message is confirmed as the first of this channel.
async fn starts_anew(peer: &mut Peer, publisher: &Publisher, channel: u16) {
    let confirm = peer.serve(publisher.publish(&jobs(), message("next"))).await.unwrap();
    assert_eq!(peer.expect("basic.publish").await.0, channel);
    peer.confirm(channel, 1).await;
    confirm.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_withheld_reply_costs_one_call_and_not_the_later_ones() {
    for name in ["channel.open", "queue.declare"] {
        let (connection, mut peer) = Peer::connected().await;
        let (lost, _) = tokio::join!(connection.inspect_queue("first"), peer.serve_until(name));
        assert_is!(lost, Err(Error::Timeout { .. }));
        let found = peer.serve(connection.inspect_queue("second")).await.unwrap();
        assert_eq!(text(found.name()), "second");
        assert_is!(connection.status(), Status::Ready);
        peer.serve(connection.close()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_withheld_confirm_is_in_doubt_and_its_publisher_recovers() {
    let (connection, mut peer) = Peer::connected().await;
    let publisher = peer.serve(connection.publisher().max_unconfirmed(2).open()).await.unwrap();
    let (start, mut events) = (Instant::now(), connection.events());
    publisher.publish(&jobs(), message("withheld")).await.unwrap();
    let second = publisher.publish(&jobs(), message("confirmed")).await.unwrap();
    peer.confirm(1, 2).await;
    second.await.unwrap();

    peer.serve_until("channel.close").await;
    assert!((TIMEOUT..=TIMEOUT * 3 / 2).contains(&start.elapsed()));
    assert_is!(connection.status(), Status::Recovering(Error::Timeout { .. }));
    peer.send(1, channel::CloseOk).await;
    assert_is!(undelivered(publisher.flush().await), (1, InDoubt(Error::Timeout { .. })));
    starts_anew(&mut peer, &publisher, 1).await;
    publisher.flush().await.unwrap();
    assert_is!(
        drain(&mut events).await[..],
        [Event::ChannelLost { .. }, Event::ChannelRecovered { .. }]
    );
}

#[tokio::test(start_paused = true)]
async fn a_dropped_publisher_frees_its_channel_though_a_confirm_never_comes() {
    let (connection, mut peer) = Peer::connected().await;
    let publisher = peer.serve(connection.publisher().timeout(Duration::MAX).open()).await.unwrap();
    publisher.publish(&jobs(), message("withheld")).await.unwrap();
    assert_is!(hear_for(&mut peer, 10 * TIMEOUT).await[..], [Method::BasicPublish(_)]);
    drop(publisher);
    assert_is!(hear_for(&mut peer, TIMEOUT).await[..], [Method::ChannelClose(_)]);

    let start = Instant::now();
    assert_is!(undelivered(peer.serve(connection.close()).await), (1, InDoubt(_)));
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_channel_that_will_not_close_keeps_its_number_and_holds_nothing_up() {
    for answers_in_the_end in [false, true] {
        let (connection, mut peer) = Peer::connected().await;
        let publisher = peer.serve(publisher(&connection)).await;
        let withheld = publisher.publish(&jobs(), message("withheld")).await.unwrap();
        peer.serve_until("channel.close").await;
        peer.serve(recovered(&mut connection.events())).await;
        peer.confirm(1, 1).await;
        starts_anew(&mut peer, &publisher, 2).await;
        assert_is!(withheld.await, Err(InDoubt(Error::Timeout { waiting_for: "a confirm", .. })));

        if answers_in_the_end {
            peer.send(1, channel::CloseOk).await;
            quiesce().await;
        }
        let another = peer.serve(connection.publisher().open()).await.unwrap();
        starts_anew(&mut peer, &another, if answers_in_the_end { 1 } else { 3 }).await;
        peer.serve(connection.close()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_blocked_connection_keeps_its_channel_and_then_gets_a_whole_timeout() {
    for blocked_for in [seconds(1), 10 * TIMEOUT] {
        let (connection, mut peer) = Peer::connected().await;
        let publisher = peer.serve(publisher(&connection)).await;
        let confirm = publisher.publish(&jobs(), message("late")).await.unwrap();
        hear_for(&mut peer, TIMEOUT + seconds(1)).await;
        peer.send(0, connection::Blocked::default()).await;
        assert_is!(hear_for(&mut peer, blocked_for).await[..], []);
        peer.send(0, connection::Unblocked).await;
        assert_is!(hear_for(&mut peer, TIMEOUT).await[..], []);
        peer.confirm(1, 1).await;
        quiesce().await;
        confirm.await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_is_slow_but_steady_keeps_its_channel() {
    let (connection, mut peer) = Peer::connected().await;
    let publisher = peer.serve(connection.publisher().timeout(seconds(1)).open()).await.unwrap();
    publisher.publish_batch(&jobs(), &numbered(10)).await.unwrap();
    peer.catch_up().await;
    for delivery_tag in 1..=10 {
        assert_is!(hear_for(&mut peer, TIMEOUT).await[..], []);
        peer.send(1, basic::Ack { delivery_tag, multiple: true }).await;
    }
    publisher.flush().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn nothing_is_owed_for_a_message_that_the_link_has_not_taken() {
    let rig = Rig::new();
    let connection = connect(rig.builder().heartbeat(Duration::ZERO)).await;
    let (publisher, mut events) = (publisher(&connection).await, connection.events());
    let large = Message::new(vec![7; 4 << 20]);
    rig.go_silent(true);
    publisher.publish(&jobs(), &large).await.unwrap();
    sleep(10 * TIMEOUT).await;
    rig.go_silent(false);
    publisher.flush().await.unwrap();
    assert!(rig.messages(JOBS) == [large]);
    assert_is!(drain(&mut events).await[..], []);
}
