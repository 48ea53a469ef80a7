use leveret_codec::queue::{Declare, Delete, DeleteOk, Purge, PurgeOk};

use super::bindings::is_unbound;
use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("purge", &["queue.purge"]).says("A purge empties the queue, and counts what went").check(
        |t| {
            let (ch, q) = t.queue(&["a", "b", "c"])?;
            same("message-count", ch.ask::<PurgeOk>(purge(&q))?.message_count, 3)?;
            ch.holds(&q, &[])
        },
    ),
    must("purge-spares-unacked", &["queue.purge/02"])
        .says("A purge leaves messages that are delivered and not acknowledged")
        .check(|t| {
            let (ch, q) = t.queue(&["held", "ready"])?;
            ch.take(&q)?;
            same("message-count", ch.ask::<PurgeOk>(purge(&q))?.message_count, 1)?;
            ch.close()?;
            ch.conn.open()?.holds(&q, &["held"])
        }),
    must("purge-missing", &["queue.purge.queue/must-exist"])
        .says("Purging a missing queue is channel error 404")
        .check(|t| t.channel()?.refuses(purge(&t.name()), ChannelError(404))),
    must("purge-unnamed", &["queue.purge.queue/queue-known"])
        .says("Purging with no name, before any declare, is channel error 404")
        .check(|t| t.channel()?.refuses(purge(""), ChannelError(404))),
    must("delete", &["queue.delete"])
        .says("A delete removes the queue, and counts the messages that went with it")
        .check(|t| {
            let (ch, q) = t.queue(&["a", "b"])?;
            same("message-count", ch.ask::<DeleteOk>(delete(&q))?.message_count, 2)?;
            ch.refuses(passive(&q), ChannelError(404))
        }),
    must("delete-unbinds", &["queue.delete"])
        .says("A deleted queue's bindings do not pass to a new queue of its name")
        .check(|t| {
            let ch = t.channel()?;
            let x = ch.exchange("fanout")?;
            let q = ch.bound_queue(&x, "")?;
            ch.call(delete(&q))?;
            ch.call(declare(&q))?;
            is_unbound(&ch, &q, &x)
        }),
    must("delete-missing", &["queue.delete.queue/must-exist"])
        .says("Deleting a missing queue is channel error 404")
        .check(|t| {
            t.channel()?
                .refuses(delete(&t.name()), ChannelError(404))
                .or_known(Accepted, IDEMPOTENT)
        }),
    must("delete-unnamed", &["queue.delete.queue/queue-known"])
        .says("Deleting with no name, before any declare, is channel error 404")
        .check(|t| t.channel()?.refuses(delete(""), ChannelError(404))),
    must("delete-in-use", &["queue.delete.if-unused/in-use"])
        .says("if-unused keeps a queue that has a consumer, with channel error 406")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.subscribe(&q)?;
            ch.conn.open()?.refuses(Delete { if_unused: true, ..delete(&q) }, ChannelError(406))?;
            ch.accepts(passive(&q))
        }),
    must("delete-not-empty", &["queue.delete.if-empty/not-empty"])
        .says("if-empty keeps a queue that has a message, with channel error 406")
        .check(|t| {
            let (ch, q) = t.queue(&["a"])?;
            ch.conn.open()?.refuses(Delete { if_empty: true, ..delete(&q) }, ChannelError(406))?;
            ch.holds(&q, &["a"])
        }),
    must("delete-idle", &["queue.delete"])
        .says("if-empty and if-unused delete a queue that is both")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.call(Delete { if_empty: true, if_unused: true, ..delete(&q) })?;
            ch.refuses(passive(&q), ChannelError(404))
        }),
    must("no-wait", &["queue.purge", "queue.delete"])
        .says("Purging and deleting with no-wait take effect, and get no reply")
        .check(|t| {
            let (ch, q) = t.queue(&["a"])?;
            ch.send(Purge { no_wait: true, ..purge(&q) });
            ch.holds(&q, &[])?;
            ch.send(Delete { no_wait: true, ..delete(&q) });
            ch.refuses(passive(&q), ChannelError(404))
        }),
    must("auto-delete", &["queue.declare"])
        .says("An auto-delete queue lasts until its last consumer is cancelled")
        .check(|t| {
            let (ch, q) = (t.channel()?, t.name());
            ch.call(Declare { auto_delete: true, ..declare(&q) })?;
            let (first, second) = (ch.subscribe(&q)?, ch.subscribe(&q)?);
            ch.call(cancel(&first))?;
            ch.accepts(passive(&q))?;
            ch.call(cancel(&second))?;
            ch.vanishes(passive(&q))
        }),
    must("auto-delete-unused", &["queue.declare"])
        .says("An auto-delete queue that never had a consumer outlasts its connection")
        .check(|t| {
            let (ch, q) = (t.channel()?, t.name());
            ch.call(Declare { auto_delete: true, ..declare(&q) })?;
            ch.conn.channel(0).call(close_connection())?;
            t.channel()?.accepts(passive(&q))
        }),
    must("exclusive", &["queue.declare"])
        .says("An exclusive queue goes when its connection closes")
        .check(|t| {
            let (ch, q) = (t.channel()?, t.name());
            ch.call(exclusive(&q))?;
            ch.conn.channel(0).call(close_connection())?;
            t.channel()?.vanishes(passive(&q))
        }),
];
