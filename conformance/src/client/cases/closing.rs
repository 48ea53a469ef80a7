use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("orderly", &["connection.close"])
        .says("A client that is done sends connection.close")
        .check(|t| t.opened("connect", OFFER)?.0.finishes()),
    must("connection-by-broker", &["connection.close"])
        .says("The broker's connection.close is answered, and is an error with its code")
        .check(|t| {
            let mut client = t.consuming(1)?;
            client.send(0, connection_error(320));
            client.expect::<connection::CloseOk>()?;
            client.fails_with(320)
        }),
    must("channel-by-broker", &["channel.close"])
        .says("The broker's channel.close is answered, and is an error with its code")
        .check(|t| {
            let mut client = t.consuming(1)?;
            client.tell(channel_error(406));
            client.expect::<channel::CloseOk>()?;
            client.fails_with(406)
        }),
    must("in-place-of-reply", &["channel.close"])
        .says("A channel.close in place of a reply ends the request with its code")
        .check(|t| {
            let (mut client, _) = t.opened("consume 1 1", OFFER)?;
            client.expect::<basic::Consume>()?;
            client.tell(channel_error(404));
            client.expect::<channel::CloseOk>()?;
            client.fails_with(404)
        }),
    should("lost", &["connection.close-ok/reporting", "channel.close-ok/reporting"])
        .says("A socket that closes without a word is an error")
        .check(|t| {
            let mut client = t.consuming(1)?;
            client.transport.disconnect();
            client.fails()
        }),
    must("crossed-connection", &["connection.close/stability"])
        .says("A connection.close that crosses the client's own is answered by close-ok")
        .check(|t| {
            let (mut client, _) = t.opened("connect", OFFER)?;
            client.expect::<connection::Close>()?;
            client.send(0, connection_error(320));
            client.expect::<connection::CloseOk>().map(drop)
        }),
    must("crossed-channel", &["channel.close/stability"])
        .says("A channel.close that crosses the client's own is answered by close-ok")
        .check(|t| {
            let mut client = closing_channel(t)?;
            client.tell(channel_error(406));
            client.expect::<channel::CloseOk>()?;
            client.tell(channel::CloseOk);
            let close: connection::Close = client.expect()?;
            satisfies("the client's close", &close, close.reply_code.0 < 500, "no protocol error")
        }),
    must("late-delivery", &["channel.close/stability"])
        .says("A delivery that crosses the client's channel.close is ignored")
        .check(|t| {
            let mut client = closing_channel(t)?;
            client.deliver(&Message::new("late"));
            client.state.unacked.clear();
            client.tell(channel::CloseOk);
            client.finishes()
        }),
];

/// A client that has consumed its message and sent `channel.close`, which is not yet answered.
fn closing_channel(t: &ClientTester) -> Check<Session> {
    let mut client = t.consuming(1)?;
    client.deliver(&Message::new("a"));
    let is_close =
        |method: &_| matches!(method, Method::ChannelClose(_) | Method::ConnectionClose(_));
    match client.serve(client.transport.deadline, is_close)? {
        Event::Received(close) if close.channel != 0 => client.got("a")?,
        Event::Received(_) => return Err(Finding::Skipped("the client closes no channel".into())),
        other => return Err(other.instead_of("channel.close")),
    }
    Ok(client)
}
