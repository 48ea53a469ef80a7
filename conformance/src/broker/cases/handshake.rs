use leveret_codec::Secret;
use leveret_codec::connection::{Open, StartOk};

use super::prelude::*;
use crate::broker::tester::accept;

pub(super) const CASES: Cases = &[
    must("version", &["connection.start/server-support"])
        .says("The 0-9-1 header is answered by connection.start for version 0-9")
        .check(|t| {
            let (_, start) = t.greeted()?;
            same("the version", (start.version_major, start.version_minor), (0, 9))
        }),
    must("unknown-version", &["connection.start/protocol-name"])
        .says("A header of an unknown version gets the broker's own header, then a disconnect")
        .check(|t| refuses_header(t, b"AMQP\x00\x00\x09\x02")),
    must("other-protocol", &["connection.start/protocol-name"])
        .says("Bytes of another protocol get the broker's own header, then a disconnect")
        .check(|t| refuses_header(t, b"GET / HT")),
    must("split-header", &["connection.start"])
        .says("The protocol header may arrive a byte at a time")
        .check(|t| {
            let conn = t.socket()?;
            conn.transport().trickle(&[Frame::ProtocolHeader(leveret_codec::PROTOCOL_HEADER)]);
            conn.channel(0).expect::<connection::Start>().map(drop)
        }),
    extension(RABBITMQ, "older-header", &["connection.start"])
        .says("The header of version 0-9 is accepted too")
        .check(|t| {
            let conn = t.socket()?;
            conn.send(&[Frame::ProtocolHeader(*b"AMQP\x01\x01\x00\x09")]);
            conn.channel(0).expect::<connection::Start>().map(drop)
        }),
    should("server-properties", &["connection.start.server-properties/required-fields"])
        .says("The broker names its product, version, platform and host")
        .check(|t| {
            let properties = t.greeted()?.1.server_properties;
            let mut missing = vec!["product", "version", "platform", "host"];
            missing.retain(|key| properties.get(key).is_none());
            satisfies("the properties missing", &missing, missing.is_empty(), "none")
                .or_known(["host"], "RabbitMQ gives a cluster name in place of a host")
        }),
    must("locale", &["connection.start.locales/required-support"])
        .says("en_US is among the locales offered")
        .check(|t| {
            let locales = t.greeted()?.1.locales;
            let is_offered = locales.split(|&byte| byte == b' ').any(|name| name == b"en_US");
            satisfies("the locales", &locales, is_offered, "a list with en_US")
        }),
    must("no-client-properties", &["connection.start-ok"])
        .says("A client that says nothing about itself is let in")
        .check(|t| logs_in(t, StartOk { client_properties: table([]), ..t.start_ok() })),
    extension(RABBITMQ, "amqplain", &["AMQPLAIN"])
        .says("AMQPLAIN, where offered, logs in with a table of LOGIN and PASSWORD")
        .check(|t| {
            let mechanisms = t.greeted()?.1.mechanisms;
            if !mechanisms.split(|&byte| byte == b' ').any(|name| name == b"AMQPLAIN") {
                return Err(Finding::Skipped("AMQPLAIN is not offered".into()));
            }
            let password = FieldValue::String(t.target.password.expose().to_vec().into());
            let login = table([("LOGIN", t.target.user.as_str().into()), ("PASSWORD", password)]);
            let response = Secret::new(login.encoded_entries().clone());
            logs_in(t, StartOk { mechanism: short("AMQPLAIN"), response, ..t.start_ok() })
        }),
    must("unknown-mechanism", &["connection.start-ok.mechanism/validity"])
        .says("A mechanism that was not offered gets a disconnect, and nothing before it")
        .check(|t| {
            let login = StartOk { mechanism: short("NO-SUCH-MECHANISM"), ..t.start_ok() };
            t.greeted()?.0.channel(0).refuses(login, Disconnect)
        }),
    must("wrong-password", &["connection.start-ok"])
        .says("A wrong password ends the connection before tuning")
        .check(|t| {
            let control = t.greeted()?.0.channel(0);
            control.send(StartOk { client_properties: table([]), ..wrong_password(t) });
            control.reacts_with_any(&[Disconnect, ConnectionError(403), ConnectionError(530)])
        }),
    extension(LOGIN_FAILURE_CLOSE, "wrong-password-code", &["authentication_failure_close"])
        .says("A client that asks to be told gets connection error 403 for a wrong password")
        .check(|t| t.greeted()?.0.channel(0).refuses(wrong_password(t), ConnectionError(403))),
    must("unknown-vhost", &["invalid-path"])
        .says("An unknown virtual host is connection error 402")
        .check(|t| {
            let (conn, offer) = t.logged_in()?;
            conn.tune(accept(&offer));
            let open = Open { virtual_host: short(&t.name()), ..t.open_request() };
            conn.channel(0).refuses(open, ConnectionError(402)).or_known(
                ConnectionError(530),
                "RabbitMQ answers 530 for any virtual host it refuses",
            )
        }),
    must("login-skipped", &["connection.open"])
        .says("connection.open before a login ends the connection")
        .check(|t| {
            let control = t.greeted()?.0.channel(0);
            control.send(t.open_request());
            control.reacts_with_any(&[Disconnect, ConnectionError(503)])
        }),
    must("channel-too-early", &["connection.open"])
        .says("channel.open before connection.open ends the connection")
        .check(|t| {
            let (conn, offer) = t.logged_in()?;
            conn.tune(accept(&offer));
            let ch = conn.unopened();
            ch.send(channel::Open::default());
            let [invalid, not_open, unexpected] = [503, 504, 505].map(ConnectionError);
            ch.reacts_with_any(&[invalid, not_open, unexpected, Disconnect])
        }),
];

fn refuses_header(t: &BrokerTester, header: &[u8]) -> Check {
    let conn = t.socket()?;
    conn.transport().send_bytes(header);
    let answer = conn.transport().frame()?;
    let is_header = matches!(answer, Some(Frame::ProtocolHeader(_)));
    satisfies("the answer", answer, is_header, "a protocol header")?;
    conn.channel(0).reacts(Disconnect)
}

fn logs_in(t: &BrokerTester, login: StartOk) -> Check {
    let (conn, _) = t.greeted()?;
    t.open(&conn, login, |tuning| tuning)?;
    conn.open()?.is_usable()
}

fn wrong_password(t: &BrokerTester) -> StartOk {
    StartOk { response: Secret::new(format!("\0{}\0{}", t.target.user, t.name())), ..t.start_ok() }
}
