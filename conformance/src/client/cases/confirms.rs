use leveret_codec::basic::{Ack, Nack};

use super::prelude::*;

pub(super) const CASES: Cases = &[
    extension(ASSUMED, "out-of-order", &["confirm/time guarantees", "basic.nack/04"])
        .says("Acks and nacks may come in any order, and each settles its own publish")
        .check(|t| {
            let confirms = [ack(3).into(), nack(1).into(), ack(4).into(), nack(2).into()];
            settles(t, confirms, &["nacked 1", "nacked 2", "confirmed 3", "confirmed 4"])
        }),
    extension(ASSUMED, "multiple", &["basic.ack"])
        .says("An ack with multiple settles everything up to its tag, and nothing after")
        .check(|t| {
            let confirms = [Ack { multiple: true, ..ack(2) }.into(), nack(3).into()];
            settles(t, confirms, &["confirmed 1", "confirmed 2", "nacked 3"])
        }),
    extension(ASSUMED, "multiple-over-nack", &["basic.ack"])
        .says("An ack with multiple does not undo an earlier nack in its range")
        .check(|t| {
            let confirms = [nack(2).into(), Ack { multiple: true, ..ack(3) }.into()];
            settles(t, confirms, &["confirmed 1", "nacked 2", "confirmed 3"])
        }),
    extension(ASSUMED, "nack-multiple", &["basic.nack/04"])
        .says("A nack with multiple fails what is outstanding up to its tag")
        .check(|t| {
            let confirms =
                [ack(2).into(), Nack { multiple: true, requeue: true, ..nack(3) }.into()];
            settles(t, confirms, &["nacked 1", "confirmed 2", "nacked 3"])
        }),
    extension(ASSUMED, "returned", &["confirm/unroutable messages"])
        .says("A message that is returned and then acknowledged does not count as delivered")
        .check(|t| returns(t, 10, 2, &["confirmed 1", "returned 2", "confirmed 3"])),
    extension(ASSUMED, "returned-in-frames", &["basic.return"])
        .says("A returned message may take several frames")
        .check(|t| returns(t, 20_000, 1, &["returned 1", "confirmed 2"])),
    extension(ASSUMED, "connection-lost", &["connection.close-ok/reporting"])
        .says("A publish that is unconfirmed when the connection is lost is not a success")
        .check(|t| {
            let mut client = t.published(2, 10)?;
            client.tell(ack(1));
            client.transport.disconnect();
            client.says("confirmed 1")?;
            client.fails()
        }),
    extension(ASSUMED, "channel-closed", &["channel.close"])
        .says("A publish that closes its channel is an error with the broker's code")
        .check(|t| {
            let mut client = t.published(1, 10)?;
            client.tell(channel_error(404));
            client.expect::<channel::CloseOk>()?;
            client.fails_with(404)
        }),
];

fn settles<const N: usize>(t: &ClientTester, confirms: [Method; N], outcomes: &[&str]) -> Check {
    let mut client = t.published(outcomes.len(), 10)?;
    confirms.into_iter().for_each(|confirm| client.tell(confirm));
    client.says_all(outcomes)?;
    client.finishes()
}

/// Returns one of the messages, and then acknowledges them all.
fn returns(t: &ClientTester, size: usize, number: usize, outcomes: &[&str]) -> Check {
    let mut client = t.published(outcomes.len(), size)?;
    client.give_back(number);
    client.tell(Ack { multiple: true, ..ack(outcomes.len() as u64) });
    client.says_all(outcomes)?;
    client.finishes()
}
