use super::prelude::*;

const ALL_ACKED: &[&str] = &["confirm/all messages acknowledged"];

pub(super) const CASES: Cases = &[
    extension(CONFIRMS, "each-once", ALL_ACKED)
        .says("Publishes are numbered from 1, and each is confirmed once")
        .check(|t| {
            let (ch, q) = confirming(t)?;
            for number in 0..20 {
                let properties = Properties::builder().persistent(number % 3 == 0);
                ch.send_message(to("", &q), &message("a", properties));
            }
            same("the acks", ch.confirms(1..=20)?, [true; 20])?;
            ch.is_quiet()
        }),
    extension(CONFIRMS, "from-select", ALL_ACKED)
        .says("What was published before confirm.select is not counted")
        .check(|t| {
            let (ch, q) = t.queue(&["before"])?;
            ch.call(confirm::Select::default())?;
            acks(&ch, &q, 1)?;
            ch.is_quiet()
        }),
    extension(CONFIRMS, "select-twice", &["confirm.select"])
        .says("A second confirm.select does not restart the numbers")
        .check(|t| {
            let (ch, q) = confirming(t)?;
            acks(&ch, &q, 1)?;
            ch.call(confirm::Select::default())?;
            acks(&ch, &q, 2)
        }),
    extension(CONFIRMS, "no-wait", &["confirm.select"])
        .says("confirm.select with no-wait takes effect, and gets no reply")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.send(confirm::Select { no_wait: true });
            acks(&ch, &q, 1)
        }),
    extension(CONFIRMS, "per-channel", &["confirm.select"])
        .says("Each channel has numbers of its own")
        .check(|t| {
            let (ch, q) = confirming(t)?;
            acks(&ch, &q, 1)?;
            let other = ch.conn.open()?;
            other.call(confirm::Select::default())?;
            acks(&other, &q, 1)
        }),
    extension(CONFIRMS, "in-every-queue", &["confirm/all queues"])
        .says("A confirmed message is already in every queue that it was routed to")
        .check(|t| {
            let ((ch, _), reader) = (confirming(t)?, t.channel()?);
            let x = ch.exchange("fanout")?;
            let queues = [ch.bound_queue(&x, "")?, ch.bound_queue(&x, "")?];
            ch.send_message(to(&x, ""), &message("a", Properties::builder().persistent(true)));
            same("the acks", ch.confirms([1])?, [true])?;
            queues.iter().try_for_each(|q| same("the queue's contents", reader.drain(q, 0)?, ["a"]))
        }),
    extension(CONFIRMS, "unroutable", ALL_ACKED)
        .says("An unroutable message is acknowledged")
        .check(|t| acks(&confirming(t)?.0, &t.name(), 1)),
    extension(CONFIRMS, "return-first", &["confirm/unroutable messages"])
        .says("A mandatory message is returned before it is acknowledged")
        .check(|t| {
            let (ch, _) = confirming(t)?;
            ch.send_message(mandatory("", &t.name()), &Message::new("a"));
            ch.expect::<basic::Return>()?;
            same("the acks", ch.confirms([1])?, [true])
        }),
    extension(CONFIRMS, "refused", &["confirm.select"])
        .says("A publish that closes the channel is not acknowledged")
        .check(|t| {
            let (ch, _) = confirming(t)?;
            ch.publish(&t.name(), "key", "a");
            same("the code", ch.expect::<channel::Close>()?.reply_code, ReplyCode::NOT_FOUND)
        }),
    extension(CONFIRMS, "after-tx", &["confirm.select"])
        .says("confirm.select on a transactional channel is channel error 406")
        .check(|t| {
            let ch = t.channel()?;
            ch.call(tx::Select)?;
            ch.refuses(confirm::Select::default(), ChannelError(406))
        }),
    extension(CONFIRMS, "before-tx", &["confirm.select"])
        .says("tx.select on a confirming channel is channel error 406")
        .check(|t| confirming(t)?.0.refuses(tx::Select, ChannelError(406))),
];

fn confirming(t: &BrokerTester) -> Check<(Channel, String)> {
    let (ch, q) = t.queue(&[])?;
    ch.call(confirm::Select::default())?;
    Ok((ch, q))
}

/// Publishes a message, and requires its ack to have this number.
fn acks(ch: &Channel, key: &str, number: u64) -> Check {
    ch.publish("", key, "a");
    same("the acks", ch.confirms([number])?, [true])
}
