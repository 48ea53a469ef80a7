use super::prelude::*;

const REPLY_TO: &str = "amq.rabbitmq.reply-to";

pub(super) const CASES: Cases = &[
    must("order", &["basic/08", "basic.publish.exchange/default-exchange"])
        .says("Messages keep their order, whether persistent or not")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            let bodies: Vec<_> = (0..20).map(|number| number.to_string()).collect();
            for (number, body) in bodies.iter().enumerate() {
                let properties = Properties::builder().persistent(number % 2 == 0);
                ch.send_message(to("", &q), &message(body, properties));
            }
            same("the queue's contents", ch.drain(&q, bodies.len())?, bodies)
        }),
    must("two-priorities", &["basic/06"]).says("Priority 9 overtakes priority 0").check(|t| {
        same("the order", by_priority(t, table([]), &[0, 9])?, ["9", "0"])
            .or_known(["0", "9"], "RabbitMQ's classic queues need x-max-priority for that")
    }),
    extension(RABBITMQ, "priority-levels", &["basic/07", "x-max-priority"])
        .says("x-max-priority orders a queue by priority, and higher ones count as the maximum")
        .check(|t| {
            let order = by_priority(t, entry("x-max-priority", 5), &[1, 5, 0, 9, 3])?;
            same("the order", order, ["5", "9", "3", "1", "0"])
        }),
    must("missing-exchange", &["basic.publish.exchange/must-exist"])
        .says("Publishing to a missing exchange is channel error 404")
        .check(|t| {
            let ch = t.channel()?;
            ch.publish(&t.name(), "key", "a");
            ch.reacts(ChannelError(404))
        }),
    must("internal-exchange", &["basic.publish.exchange/02"])
        .says("Publishing to an internal exchange is channel error 403")
        .check(|t| {
            let (ch, x) = (t.channel()?, t.name());
            ch.call(exchange::Declare { internal: true, ..declare_exchange(&x, "fanout") })?;
            ch.publish(&x, "key", "a");
            ch.reacts(ChannelError(403))
        }),
    must("unroutable", &["basic.publish"])
        .says("An unroutable message that is not mandatory is dropped without a word")
        .check(|t| {
            let ch = t.channel()?;
            ch.publish("", &t.name(), "a");
            ch.is_usable()?;
            ch.is_quiet()
        }),
    should("returned", &["basic.publish.mandatory/01", "no-route"])
        .says("An unroutable mandatory message is returned with code 312 and its address")
        .check(|t| {
            let ch = t.channel()?;
            let x = ch.exchange("direct")?;
            ch.send_message(mandatory(&x, "key"), &Message::new("a"));
            let back: basic::Return = ch.expect()?;
            same("the reply code", back.reply_code, ReplyCode::NO_ROUTE)?;
            same("the address", (back.exchange, back.routing_key), (short(&x), short("key")))
        }),
    should("returned-whole", &["basic.return"])
        .says("A returned message has its properties and all of its body")
        .check(|t| {
            let ch = t.channel()?;
            let properties = Properties::builder().message_id("id").build()?;
            let sent = Message::new(pattern(0, 200_000)).with_properties(properties);
            ch.send_message(mandatory("", &t.name()), &sent);
            let (_, back) = ch.expect_message::<basic::Return>()?;
            same("the properties", back.properties(), sent.properties())?;
            same_bytes(back.body(), sent.body())
        }),
    should("not-returned", &["basic.publish.mandatory/01"])
        .says("A mandatory message that reaches a queue is not returned")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.send_message(mandatory("", &q), &Message::new("a"));
            ch.holds(&q, &["a"])?;
            ch.is_quiet()
        }),
    should("immediate", &["basic.publish.immediate/01", "no-consumers"])
        .says("An immediate message that finds no consumer is returned with code 313")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.send_message(basic::Publish { immediate: true, ..to("", &q) }, &Message::new("a"));
            ch.accepts(passive(&q)).or_known(ConnectionError(540), "RabbitMQ has no immediate")?;
            same(
                "the reply code",
                ch.expect::<basic::Return>()?.reply_code,
                ReplyCode::NO_CONSUMERS,
            )
        }),
    extension(RABBITMQ, "forged-user", &["user-id"])
        .says("A user-id other than the login is channel error 406")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.send_message(to("", &q), &message("a", Properties::builder().user_id(t.name())));
            ch.reacts(ChannelError(406))
        }),
    extension(DIRECT_REPLY_TO, "direct-reply", &["direct_reply_to"])
        .says("A reply reaches the requester's channel without a queue")
        .check(|t| {
            let (requester, q) = t.queue(&[])?;
            requester.call(basic::Consume { no_ack: true, ..consume(REPLY_TO) })?;
            requester.send_message(to("", &q), &request());
            let responder = t.channel()?;
            let address = responder.take(&q)?.1.properties().reply_to().unwrap_or_default();
            responder.publish("", &address.to_string(), "answer");
            requester.receives("answer").map(drop)
        }),
    extension(DIRECT_REPLY_TO, "direct-reply-unheard", &["direct_reply_to"])
        .says("Asking for a direct reply without consuming it is channel error 406")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.send_message(to("", &q), &request());
            ch.reacts(ChannelError(406))
        }),
];

/// Queues a message of each priority, and returns the priorities as they come out.
fn by_priority(t: &BrokerTester, arguments: FieldTable, priorities: &[u8]) -> Check<Vec<String>> {
    let ch = t.channel()?;
    let q = ch.queue_with(arguments)?;
    for &priority in priorities {
        let properties = Properties::builder().priority(priority);
        ch.send_message(to("", &q), &message(&priority.to_string(), properties));
    }
    ch.has_ready(&q, priorities.len() as u32)?;
    ch.drain(&q, priorities.len())
}

fn request() -> Message {
    message("question", Properties::builder().reply_to(REPLY_TO))
}
