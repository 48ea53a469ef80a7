use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("close", &["connection.close"])
        .says("connection.close is answered by close-ok, whatever channels are open")
        .check(|t| t.channel()?.conn.channel(0).call(close_connection()).map(drop)),
    must("close-finishes-work", &["connection.close"])
        .says("What was published before an orderly close is kept")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            let sender = t.channel()?;
            sender.publish("", &q, "last words");
            sender.close()?;
            sender.conn.channel(0).call(close_connection())?;
            ch.holds(&q, &["last words"])
        }),
    must("error-names-method", &["connection.close"])
        .says("A connection error names the class and method that caused it")
        .check(|t| {
            let ch = t.channel()?;
            ch.send(channel::Open::default());
            let close: connection::Close = ch.expect()?;
            same("the class and method", (close.class_id, close.method_id), (20, 10))
        }),
    must("crossed-close", &["connection.close/stability"])
        .says("A close that crosses the broker's own is answered by close-ok")
        .check(|t| broken(t)?.conn.channel(0).call(close_connection()).map(drop)),
    must("discards-after-close", &["connection.close/stability"])
        .says("After sending close, the broker ignores other methods")
        .check(|t| {
            let (closing, name) = (broken(t)?, t.name());
            closing.send(declare(&name));
            closing.conn.channel(0).send(connection::CloseOk);
            closing.reacts(Disconnect)?;
            t.channel()?.refuses(passive(&name), ChannelError(404))
        }),
    must("method-on-channel", &["command-invalid"])
        .says("A connection method on another channel than 0 is connection error 503")
        .check(|t| t.channel()?.refuses(t.open_request(), ConnectionError(503))),
    must("channel-method-on-zero", &["channel-error"])
        .says("A channel's method on channel 0 is connection error 504")
        .check(|t| t.connect()?.channel(0).refuses(prefetch(1), ConnectionError(504))),
    must("opened-twice", &["connection.open"])
        .says("A second connection.open is a connection error")
        .check(|t| {
            let control = t.connect()?.channel(0);
            control.send(t.open_request());
            control.reacts_with_any(&[503, 504].map(ConnectionError))
        }),
];

/// An open channel of a connection that the broker has begun to close.
fn broken(t: &BrokerTester) -> Check<Channel> {
    let ch = t.channel()?;
    ch.send(channel::Open::default());
    ch.expect::<connection::Close>()?;
    Ok(ch)
}
