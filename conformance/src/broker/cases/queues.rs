use leveret_codec::queue::{Declare, DeclareOk};

use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("declare", &["queue.declare.durable/types", "queue.declare.exclusive/types"])
        .says("A new durable queue is reported by name, empty and without consumers")
        .check(|t| {
            let name = t.name();
            let expected = DeclareOk { queue: short(&name), message_count: 0, consumer_count: 0 };
            same("the reply", t.channel()?.ask::<DeclareOk>(declare(&name))?, expected)
        }),
    must("transient", &["queue.declare.durable/types"])
        .says("A shared queue may be transient")
        .check(|t| {
            t.channel()?
                .accepts(Declare { durable: false, ..declare(&t.name()) })
                .or_known(ConnectionError(541), NO_TRANSIENT_QUEUES)
        }),
    must("declare-again", &["queue.declare.passive/equivalent"])
        .says("Declaring a queue again alike keeps its messages, and counts them")
        .check(|t| {
            let (ch, q) = t.queue(&["a", "b"])?;
            same("message-count", ch.ask::<DeclareOk>(declare(&q))?.message_count, 2)?;
            ch.holds(&q, &["a", "b"])
        }),
    must("counts", &["queue.declare-ok"])
        .says("The counts take in consumers, and leave out unacknowledged messages")
        .check(|t| {
            let (ch, q) = t.queue(&["a"])?;
            ch.subscribe(&q)?;
            ch.receives("a")?;
            let counts: DeclareOk = ch.ask(passive(&q))?;
            same("messages and consumers", (counts.message_count, counts.consumer_count), (0, 1))
        }),
    must("server-named", &["queue.declare.queue/default-name"])
        .says("An empty name makes a new queue, with a name of its own each time")
        .check(|t| {
            let ch = t.channel()?;
            let name = || Check::Ok(ch.ask::<DeclareOk>(exclusive(""))?.queue.to_string());
            let names @ [first, second] = &[name()?, name()?];
            satisfies("the names", names, !first.is_empty() && first != second, "two names")?;
            ch.fill(first, &["a"])
        }),
    must("last-declared", &["queue-name"])
        .says("In other methods, an empty name means the channel's last declared queue")
        .check(|t| {
            let (ch, _) = t.queue(&["older"])?;
            ch.fill(&ch.queue()?, &["newer"])?;
            ch.holds("", &["newer"])
        }),
    should("many", &["queue.declare/minimum-queues"])
        .says("A virtual host holds at least 256 queues")
        .within_seconds(30)
        .check(|t| {
            let ch = t.channel()?;
            (0..256).try_for_each(|_| ch.accepts(exclusive(&t.name())))
        }),
    must("no-wait", &["queue.declare"])
        .says("Declaring a queue with no-wait takes effect, and gets no reply")
        .check(|t| {
            let (ch, q) = (t.channel()?, t.name());
            ch.send(Declare { no_wait: true, ..declare(&q) });
            ch.publish("", &q, "a");
            ch.holds(&q, &["a"])
        }),
    must("passive-missing", &["queue.declare.passive/passive"])
        .says("A passive declare of a missing queue is channel error 404, and creates nothing")
        .check(|t| {
            let (conn, name) = (t.connect()?, t.name());
            (0..2).try_for_each(|_| conn.open()?.refuses(passive(&name), ChannelError(404)))
        }),
    must("reserved-name", &["queue.declare.queue/reserved"])
        .says("A new queue whose name starts with amq. is channel error 403")
        .check(|t| {
            t.channel()?.refuses(exclusive(&format!("amq.{}", t.name())), ChannelError(403))
        }),
    must("name-characters", &["queue.declare.queue/syntax"])
        .says("A queue name may have 127 letters, digits and the signs - _ . :")
        .check(|t| t.channel()?.accepts(declare(&format!("{:Z<127}", t.name() + "-_.:")))),
    must("bad-name", &["queue.declare.queue/syntax"])
        .says("A queue name with a space and a star is channel error 406")
        .check(|t| {
            t.channel()?
                .refuses(declare(&(t.name() + " *")), ChannelError(406))
                .or_known(Accepted, ANY_NAME)
        }),
    must("other-durability", &["queue.declare.passive/equivalent"])
        .says("Declaring a queue again with another durability is channel error 406")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.refuses(Declare { durable: false, ..declare(&q) }, ChannelError(406))
        }),
    must("other-exclusivity", &["queue.declare.passive/equivalent"])
        .says("Declaring a shared queue again as exclusive is a channel error")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.send(Declare { exclusive: true, ..declare(&q) });
            ch.reacts_with_any(&[405, 406].map(ChannelError))
        }),
    extension(RABBITMQ, "other-arguments", &["queue.declare.passive/equivalent"])
        .says("Declaring a queue again with other arguments is channel error 406")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            let arguments = entry("x-max-length", 1);
            ch.refuses(Declare { arguments, ..declare(&q) }, ChannelError(406))
        }),
    must("other-auto-delete", &["queue.declare.auto-delete/pre-existence"])
        .says("auto-delete is ignored when the queue exists")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.accepts(Declare { auto_delete: true, ..declare(&q) })
                .or_known(ChannelError(406), "RabbitMQ compares auto-delete too")
        }),
    must("exclusive-owner", &["queue.declare.exclusive/types"])
        .says("An exclusive queue serves its whole connection, and anyone may publish to it")
        .check(|t| {
            let (ch, q) = (t.channel()?, t.name());
            ch.call(exclusive(&q))?;
            ch.close()?;
            t.channel()?.publish("", &q, "a");
            ch.conn.open()?.holds(&q, &["a"])
        }),
    must("exclusive-locked", &["queue.declare.exclusive/exclusive"])
        .says("Any use of another connection's exclusive queue is channel error 405")
        .check(|t| {
            let (owner, q) = (t.channel()?, t.name());
            owner.call(exclusive(&q))?;
            let (other, x) = (t.connect()?, owner.exchange("direct")?);
            let uses: [Method; _] = [
                exclusive(&q).into(),
                passive(&q).into(),
                bind(&q, &x, "key").into(),
                consume(&q).into(),
                get(&q).into(),
                purge(&q).into(),
                delete(&q).into(),
            ];
            uses.into_iter()
                .try_for_each(|request| other.open()?.refuses(request, ChannelError(405)))
        }),
];
