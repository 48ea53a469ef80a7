use leveret_codec::Method;
use leveret_conn::PublishError::{InDoubt, NotSent, Returned};
use leveret_conn::{Channel, Connection, Error, ReplyCode};

use crate::support::*;

async fn transactional(connection: &Connection) -> Channel {
    let channel = connection.channel().await.unwrap();
    channel.use_transactions().await.unwrap();
    channel
}

async fn add(channel: &Channel, body: &str) {
    channel.publish_unconfirmed(&jobs(), message(body)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn publishes_and_acks_take_effect_at_a_commit_and_not_after_a_rollback() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    fill(&connection, 2).await;
    let channel = transactional(&connection).await;
    channel.get(JOBS).await.unwrap().unwrap().ack();
    add(&channel, "discarded").await;
    channel.rollback().await.unwrap();
    channel.get(JOBS).await.unwrap().unwrap().ack();
    add(&channel, "kept").await;
    assert_eq!(rig.counts().await, (0, 2, 0));

    channel.commit().await.unwrap();
    channel.close().await.unwrap();
    assert_eq!(rig.bodies(JOBS).await, ["0", "kept"]);
}

#[tokio::test(start_paused = true)]
async fn a_commit_reports_a_returned_message() {
    let rig = Rig::new();
    let channel = transactional(&rig.connect().await).await;
    channel.publish_unconfirmed(&nowhere(), message("returned")).await.unwrap();
    add(&channel, "kept").await;
    assert_is!(undelivered(channel.commit().await), (1, Returned { .. }));
    assert_eq!(rig.bodies(JOBS).await, ["kept"]);
    channel.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_transaction_that_spans_a_loss_fails_as_a_whole() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let channel = transactional(&connection).await;
    add(&channel, "before").await;
    rig.bounce(&connection).await;
    add(&channel, "after").await;
    assert_is!(channel.commit().await, Err(Error::Io(_)));

    add(&channel, "next").await;
    assert_eq!(rig.counts().await, (0, 0, 0));
    channel.commit().await.unwrap();
    assert_eq!(rig.bodies(JOBS).await, ["next"]);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_fails_does_not_spoil_the_next_transaction() {
    let rig = Rig::new();
    let channel = transactional(&rig.connect().await).await;
    rig.nack_publishes(true);
    add(&channel, "refused").await;
    assert_eq!(channel.commit().await.unwrap_err().code(), Some(ReplyCode::PRECONDITION_FAILED));
    rig.nack_publishes(false);
    add(&channel, "next").await;
    channel.commit().await.unwrap();
    assert_eq!(rig.bodies(JOBS).await, ["next"]);
}

#[tokio::test(start_paused = true)]
async fn a_close_reports_a_dropped_commit_that_failed() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let channel = transactional(&connection).await;
    add(&channel, "cut off").await;
    abandon(channel.commit());
    rig.bounce(&connection).await;
    assert_is!(undelivered(channel.close().await), (1, InDoubt(Error::Io(_))));
}

#[tokio::test(start_paused = true)]
async fn a_close_reports_only_the_messages_that_were_never_committed() {
    let rig = Rig::new();
    let channel = rig.connect().await.channel().await.unwrap();
    add(&channel, "before transactions").await;
    channel.use_transactions().await.unwrap();
    add(&channel, "never committed").await;
    assert_is!(undelivered(channel.close().await), (1, NotSent(_)));
    assert_eq!(rig.bodies(JOBS).await, ["before transactions"]);
}

#[tokio::test(start_paused = true)]
async fn a_publish_does_not_overtake_an_earlier_rollback() {
    let (connection, mut peer) = Peer::connected().await;
    let channel = peer.serve(transactional(&connection)).await;
    let consumer = peer.serve(channel.consumer(JOBS).open()).await.unwrap();
    abandon(consumer.cancel());
    abandon(channel.rollback());
    peer.heard.clear();
    peer.serve(async {
        add(&channel, "for the next transaction").await;
        channel.commit().await.unwrap();
    })
    .await;

    use Method::{BasicCancel, BasicPublish, TxCommit, TxRollback};
    assert_is!(peer.heard[..], [BasicCancel(_), TxRollback(_), BasicPublish(_), TxCommit(_)]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_commit_that_is_not_polled_excuses_no_later_loss() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let channel = transactional(&connection).await;
    add(&channel, "first").await;
    let mut unpolled = Box::pin(channel.commit());
    abandon(&mut unpolled);
    rig.bounce(&connection).await;
    add(&channel, "second").await;
    rig.bounce(&connection).await;

    assert_is!(unpolled.await, Err(Error::Io(_)));
    assert_is!(channel.commit().await, Err(Error::Io(_)));
}
