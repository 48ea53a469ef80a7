use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("reuse", &["channel.close"]).says("A closed channel's number can be opened again").check(
        |t| {
            let ch = t.channel()?;
            ch.close()?;
            ch.call(channel::Open::default())?;
            ch.is_usable()
        },
    ),
    must("many", &["channel.open"])
        .says("Requests on several channels at once are each answered on their own")
        .check(|t| {
            let conn = t.connect()?;
            let channels =
                (0..8).map(|_| Ok((conn.open()?, t.name()))).collect::<Check<Vec<_>>>()?;
            channels.iter().for_each(|(ch, name)| ch.send(exclusive(name)));
            channels.iter().try_for_each(|(ch, name)| {
                same("the queue declared", ch.expect::<queue::DeclareOk>()?.queue, name.as_str())
            })
        }),
    must("opened-twice", &["channel.open/state"])
        .says("Opening an open channel is connection error 504")
        .check(|t| t.channel()?.refuses(channel::Open::default(), ConnectionError(504))),
    must("never-opened", &["channel-error"])
        .says("A method on a channel that was never opened is connection error 504")
        .check(|t| t.connect()?.unopened().refuses(prefetch(1), ConnectionError(504))),
    must("used-after-close", &["channel-error"])
        .says("A method on a closed channel is connection error 504")
        .check(|t| {
            let ch = t.channel()?;
            ch.close()?;
            ch.refuses(prefetch(1), ConnectionError(504))
        }),
    must("error-names-method", &["channel.close"])
        .says("A channel error names the class and method that caused it")
        .check(|t| {
            let ch = t.channel()?;
            ch.send(passive(&t.name()));
            let close: channel::Close = ch.expect()?;
            same("the class and method", (close.class_id, close.method_id), (50, 10))
        }),
    must("error-is-local", &["channel.close"])
        .says("A channel error leaves the connection's other channels working")
        .check(|t| {
            let other = t.channel()?;
            other.conn.open()?.refuses(passive(&t.name()), ChannelError(404))?;
            other.is_usable()
        }),
    must("discards-after-close", &["channel.close/stability"])
        .says("After sending close, the broker ignores methods and content until close-ok")
        .check(|t| {
            let (ch, q) = t.queue(&["kept"])?;
            ch.refuses(passive(&t.name()), ChannelError(404))?;
            ch.send(purge(&q));
            ch.publish("", &q, "ignored");
            ch.reopen()?;
            ch.holds(&q, &["kept"])
        }),
    must("crossed-close", &["channel.close/stability"])
        .says("A close that crosses the broker's own is answered by close-ok")
        .check(|t| {
            let ch = t.channel()?;
            ch.refuses(passive(&t.name()), ChannelError(404))?;
            ch.close()?;
            ch.reopen()
        }),
    must("flow-on", &["channel.flow/initial-state"])
        .says("Asking for the flow that a new channel already has is confirmed")
        .check(|t| {
            let reply: channel::FlowOk = t.channel()?.ask(channel::Flow { active: true })?;
            same("active", reply.active, true)
        }),
    should("flow-off", &["channel.flow/bidirectional"])
        .says("channel.flow pauses deliveries, and resumes them")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.subscribe(&q)?;
            ch.accepts(channel::Flow { active: false })
                .or_known(ConnectionError(540), "RabbitMQ leaves pausing to basic.qos")?;
            ch.publish("", &q, "a");
            ch.is_quiet()?;
            ch.call(channel::Flow { active: true })?;
            ch.receives("a").map(drop)
        }),
];
