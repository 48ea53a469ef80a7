use leveret_codec::connection::{Open, OpenOk, Start, Tune};

use super::prelude::*;
use crate::client::tester::{PASSWORD, USER, VHOST, start};
use crate::wire::every_field_type;

pub(super) const CASES: Cases = &[
    must("login", &["connection.start-ok"])
        .says("The client picks a mechanism and a locale from those offered, and logs in")
        .check(|t| {
            let offer = Start { mechanisms: "UNHEARD-OF PLAIN".into(), ..start() };
            let (_, login) = t.login_after(offer, "connect")?;
            same("the mechanism", login.mechanism, "PLAIN")?;
            same("the locale", login.locale, "en_US")?;
            let expected = format!("\0{USER}\0{PASSWORD}");
            same(
                "the account is right",
                login.response.expose().ends_with(expected.as_bytes()),
                true,
            )
        }),
    should("client-properties", &["connection.start-ok.client-properties/required-fields"])
        .says("The client names its product, version and platform")
        .check(|t| {
            let properties = t.login()?.1.client_properties;
            let mut missing = vec!["product", "version", "platform"];
            missing.retain(|key| properties.get(key).is_none());
            satisfies("the properties missing", &missing, missing.is_empty(), "none")
        }),
    must("odd-server-properties", &["connection.start"])
        .says("The broker's properties may hold every field type")
        .check(|t| {
            let offer = Start { server_properties: every_field_type(), ..start() };
            t.login_after(offer, "connect").map(drop)
        }),
    must("large-start", &["connection.tune-ok.frame-max/minimum"])
        .says("A frame of 4096 bytes is accepted before tuning")
        .check(|t| {
            let offer = |size| Start { server_properties: entry("a", " ".repeat(size)), ..start() };
            let used = raw::payload(offer(0)).len() + raw::OVERHEAD;
            t.login_after(offer(4096 - used), "connect").map(drop)
        }),
    must(
        "within-offer",
        &["connection.tune-ok.channel-max/upper-limit", "connection.tune-ok.frame-max/upper-limit"],
    )
    .says("The client stays within the limits offered")
    .check(|t| {
        let offer = Tune { channel_max: 7, frame_max: 10_000, heartbeat: 60 };
        let (mut client, tuning) = t.opened("connect", offer)?;
        let channels = tuning.channel_max;
        satisfies("channel-max", channels, (1..=7).contains(&channels), "1 to 7")?;
        let size = tuning.frame_max;
        satisfies("frame-max", size, (4096..=10_000).contains(&size), "4096 to 10000")?;
        client.finishes()
    }),
    must("smallest-frame", &["connection.tune.frame-max/minimum"])
        .says("An offer of 4096 bytes a frame is accepted")
        .check(|t| {
            let (_, tuning) = t.opened("connect", Tune { frame_max: 4096, ..OFFER })?;
            same("frame-max", tuning.frame_max, 4096)
        }),
    must("no-limits", &["connection.tune-ok.frame-max/minimum"])
        .says("An offer of no limits gets a usable answer")
        .check(|t| {
            let (mut client, tuning) = t.opened("consume 1 1", Tune::default())?;
            let size = tuning.frame_max;
            satisfies("frame-max", size, size == 0 || size >= 4096, "0, or 4096 and up")?;
            client.await_consumers(1)?;
            client.deliver(&Message::new("a"));
            client.got("a")
        }),
    must("vhost", &["connection.open"]).says("The client opens the virtual host of its URL").check(
        |t| {
            let (mut client, _) = t.login()?;
            client.tune(OFFER)?;
            same("the virtual host", client.expect::<Open>()?.virtual_host, VHOST)?;
            client.send(0, OpenOk::default());
            client.finishes()
        },
    ),
    must("other-version", &["connection.start/client-support"])
        .says("A start for another version gets a disconnect, and nothing before it")
        .check(|t| {
            let mut client = t.connected("connect")?;
            client.send(0, Start { version_major: 0, version_minor: 3, ..start() });
            client.transport.expect(None)?;
            client.fails()
        }),
    must("header-refused", &["connection.start/protocol-name"])
        .says("A broker that answers with a protocol header is an error")
        .check(|t| {
            let mut client = t.connected("connect")?;
            client.transport.send(&[Frame::ProtocolHeader(*b"AMQP\x00\x01\x00\x00")]);
            client.transport.disconnect();
            client.fails()
        }),
    extension(LOGIN_FAILURE_CLOSE, "login-refused", &["authentication_failure_close"])
        .says("A refused login is an error with the broker's code")
        .check(|t| {
            let (mut client, _) = t.login()?;
            client.send(0, connection_error(403));
            client.fails_with(403)
        }),
    must("vhost-refused", &["connection.close"])
        .says("A refused virtual host is an error with the broker's code")
        .check(|t| {
            let (mut client, _) = t.login()?;
            client.tune(OFFER)?;
            client.expect::<Open>()?;
            client.send(0, connection_error(530));
            client.fails_with(530)
        }),
];
