use leveret_codec::connection::{Blocked, Unblocked};

use super::prelude::*;

pub(super) const CASES: Cases = &[
    extension(CANCEL_NOTIFY, "cancel", &["consumer_cancel_notify"])
        .says("A consumer that the broker cancels is told, after the messages that came first")
        .check(|t| {
            let mut client = t.consuming(2)?;
            client.deliver(&Message::new("a"));
            let consumer_tag = client.state.consumers[0].tag.clone();
            client.tell(basic::Cancel { consumer_tag, no_wait: true });
            client.got("a")?;
            client.says("cancelled")?;
            client.finishes()
        }),
    extension(BLOCKED, "blocked", &["connection.blocked"])
        .says("A publisher is told when it is blocked and unblocked, and then carries on")
        .check(|t| {
            let mut client = t.published(1, 10)?;
            client.send(0, blocked());
            client.says("blocked")?;
            client.send(0, Unblocked);
            client.says("unblocked")?;
            client.tell(ack(1));
            client.says("confirmed 1")?;
            client.finishes()
        }),
    extension(BLOCKED, "blocked-inside-message", &["connection.blocked"])
        .says("A method on channel 0 may come between the frames of a message")
        .check(|t| {
            let mut client = t.consuming(1)?;
            let frames = client.delivery(0, &Message::new("ab"), 1);
            client.transport.send(&frames[..3]);
            client.send(0, blocked());
            client.says("blocked")?;
            client.send(0, Unblocked);
            client.says("unblocked")?;
            client.transport.send(&frames[3..]);
            client.got("ab")?;
            client.finishes()
        }),
    should("flow", &["channel.flow/bidirectional"])
        .says("channel.flow is answered by flow-ok with the same setting")
        .check(|t| {
            let mut client = t.published(1, 10)?;
            [false, true].into_iter().try_for_each(|active| {
                client.tell(channel::Flow { active });
                same("active", client.expect::<channel::FlowOk>()?.active, active)
            })
        }),
];

fn blocked() -> Blocked {
    Blocked { reason: short("low on memory") }
}
