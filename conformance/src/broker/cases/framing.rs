use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("byte-at-a-time", &["frame-method"]).says("Frames may arrive a byte at a time").check(
        |t| {
            let (ch, q) = t.queue(&[])?;
            ch.conn.transport().trickle(&raw::content(ch.id, to("", &q), &Message::new("slow"), 2));
            ch.holds(&q, &["slow"])
        },
    ),
    must("many-in-one-write", &["frame-method"]).says("Many frames may arrive in one write").check(
        |t| {
            let (ch, q) = t.queue(&[])?;
            let frames = |body| raw::content(ch.id, to("", &q), &Message::new(body), 1);
            ch.conn.send(&["one", "two", "three"].map(frames).concat());
            ch.holds(&q, &["one", "two", "three"])
        },
    ),
    must("bad-end", &["frame-end"])
        .says("A frame that does not end in 0xCE ends the connection")
        .check(|t| {
            let mut frame = raw::frame(raw::METHOD, 1, &raw::payload(prefetch(1)));
            frame.pop();
            frame.push(0);
            after(t, &frame)?.reacts_with_any(&[ConnectionError(501), Disconnect])
        }),
    must("unknown-type", &["frame-error"])
        .says("A frame of an unknown type ends the connection")
        .check(|t| {
            after(t, &raw::frame(9, 1, b"what"))?
                .reacts_with_any(&[ConnectionError(501), Disconnect])
        }),
    must("method-cut-short", &["frame-error"])
        .says("A method that lacks its last field is connection error 501")
        .check(|t| {
            let payload = raw::payload(prefetch(1));
            after_method(t, &payload[..payload.len() - 1])?.reacts(ConnectionError(501))
        }),
    must("method-too-long", &["frame-error"])
        .says("A method with bytes after its last field is connection error 501")
        .check(|t| {
            let payload = [raw::payload(prefetch(1)), vec![0; 4]].concat();
            after_method(t, &payload)?.reacts(ConnectionError(501))
        }),
    must("string-past-end", &["frame-error"])
        .says("A string that claims more bytes than its frame holds is connection error 501")
        .check(|t| {
            let payload = raw::payload(get(&t.name()));
            after_method(t, &payload[..payload.len() - 8])?.reacts(ConnectionError(501))
        }),
    must("unknown-class", &["not-implemented"])
        .says("A method of an unknown class is a connection error with a code")
        .check(|t| refuses_unknown(t, [0, 99, 0, 10])),
    must("unknown-method", &["not-implemented"])
        .says("An unknown method of a known class is a connection error with a code")
        .check(|t| refuses_unknown(t, [0, 60, 0, 199])),
    must("server-method", &["command-invalid"])
        .says("A method that only a broker may send is connection error 503")
        .check(|t| t.channel()?.refuses(basic::QosOk, ConnectionError(503))),
    must("reserved-field", &["basic.publish"])
        .says("The value of a reserved field is ignored")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.send_message(basic::Publish { reserved_1: 7, ..to("", &q) }, &Message::new("a"));
            ch.holds(&q, &["a"])
        }),
    must("others-unharmed", &["frame-error"])
        .says("One connection's bad frame leaves other connections working")
        .check(|t| {
            let (ch, q) = t.queue(&["a"])?;
            // Only a pause: what becomes of that connection is another case.
            _ = after(t, &raw::frame(9, 1, b"what"))?.is_quiet();
            ch.holds(&q, &["a"])
        }),
];

/// Channel 1 of a new connection, on which these bytes have been sent.
fn after(t: &BrokerTester, bytes: &[u8]) -> Check<Channel> {
    let ch = t.channel()?;
    ch.conn.transport().send_bytes(bytes);
    Ok(ch)
}

fn after_method(t: &BrokerTester, payload: &[u8]) -> Check<Channel> {
    after(t, &raw::frame(raw::METHOD, 1, payload))
}

fn refuses_unknown(t: &BrokerTester, id: [u8; 4]) -> Check {
    after_method(t, &id)?
        .reacts_with_any(&[501, 503, 540].map(ConnectionError))
        .or_known(Disconnect, JUST_DISCONNECTS)
}
