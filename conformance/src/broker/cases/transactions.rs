use leveret_codec::tx::{Commit, Rollback, Select};

use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("commit-publishes", &["tx.commit"])
        .says("Publishes reach their queue at the commit, and not before")
        .check(|t| {
            let (ch, q) = transactional(t, &[])?;
            ch.publish("", &q, "a");
            ch.publish("", &q, "b");
            ch.holds(&q, &[])?;
            ch.call(Commit)?;
            ch.holds(&q, &["a", "b"])
        }),
    must("rollback-publishes", &["tx.rollback"])
        .says("A rollback drops the publishes, and a new transaction begins")
        .check(|t| {
            let (ch, q) = transactional(t, &[])?;
            ch.publish("", &q, "dropped");
            ch.call(Rollback)?;
            ch.publish("", &q, "kept");
            ch.call(Commit)?;
            ch.holds(&q, &["kept"])
        }),
    must("close-rolls-back", &["tx"])
        .says("After a commit the channel is still transactional, and closing it rolls back")
        .check(|t| {
            let (ch, q) = transactional(t, &[])?;
            ch.publish("", &q, "kept");
            ch.call(Commit)?;
            ch.publish("", &q, "dropped");
            left_after_close(&ch, &q, &["kept"])
        }),
    must("commit-acks", &["tx.commit"])
        .says("Only committed acknowledgements remove messages")
        .check(|t| {
            let (ch, q) = transactional(t, &["a", "b"])?;
            let [a, b] = ch.take_tags(&q)?;
            ch.send(ack(a));
            ch.call(Commit)?;
            ch.send(ack(b));
            left_after_close(&ch, &q, &["b"])
        }),
    must("rollback-acks", &["tx.rollback"])
        .says("A rollback leaves messages unacknowledged, and does not requeue them")
        .check(|t| {
            let (ch, q) = transactional(t, &["a", "b"])?;
            let [a, b] = ch.take_tags(&q)?;
            ch.send(basic::Ack { multiple: true, ..ack(b) });
            ch.call(Rollback)?;
            ch.holds(&q, &[])?;
            ch.send(ack(a));
            ch.call(Commit)?;
            left_after_close(&ch, &q, &["b"])
        }),
    extension(RABBITMQ, "commit-rejects", &["tx.commit"])
        .says("A rejection requeues its message at the commit, and not before")
        .check(|t| {
            let (ch, q) = transactional(t, &["a"])?;
            let [tag] = ch.take_tags(&q)?;
            ch.send(requeue(tag));
            ch.holds(&q, &[])?;
            ch.call(Commit)?;
            ch.holds(&q, &["a"])
        }),
    must("unknown-tag", &["basic.ack.multiple/exists"])
        .says("An unknown delivery tag is channel error 406 at once, not at the commit")
        .check(|t| transactional(t, &[])?.0.refuses(ack(7), ChannelError(406))),
    must("empty", &["tx.select"])
        .says("Selecting again, and committing or rolling back nothing, all succeed")
        .check(|t| {
            let (ch, _) = transactional(t, &[])?;
            ch.call(Select)?;
            ch.call(Commit)?;
            ch.call(Rollback).map(drop)
        }),
    must("commit-unselected", &["tx.commit/transacted"])
        .says("A commit without tx.select is channel error 406")
        .check(|t| t.channel()?.refuses(Commit, ChannelError(406))),
    must("rollback-unselected", &["tx.rollback/transacted"])
        .says("A rollback without tx.select is channel error 406")
        .check(|t| t.channel()?.refuses(Rollback, ChannelError(406))),
];

fn transactional(t: &BrokerTester, bodies: &[&str]) -> Check<(Channel, String)> {
    let (ch, q) = t.queue(bodies)?;
    ch.call(Select)?;
    Ok((ch, q))
}

fn left_after_close(ch: &Channel, q: &str, expected: &[&str]) -> Check {
    ch.close()?;
    ch.conn.open()?.holds(q, expected)
}
