use bytes::Bytes;
use leveret_codec::{FieldValue, PROTOCOL_HEADER, Secret};

use super::script::*;
use crate::{Credentials, Mechanism};

fn ann() -> Settings {
    Settings { credentials: Credentials::new("ann", "hunter2"), ..Settings::default() }
}

fn login(settings: Settings, offered: &'static str) -> connection::StartOk {
    let mut script = Script::connecting(settings);
    script.send(0, start(offered));
    script.methods().remove(0).try_into().unwrap()
}

fn tuned(settings: Settings, offer: connection::Tune) -> connection::TuneOk {
    let mut script = Script::connecting(settings);
    script.send(0, start("PLAIN"));
    script.send(0, offer);
    script.methods().remove(1).try_into().unwrap()
}

#[test]
fn each_step_waits_for_the_brokers() {
    let mut script = Script::connecting(Settings { vhost: text("prod"), ..ann() });
    assert_eq!(script.frames(), [Frame::ProtocolHeader(PROTOCOL_HEADER)]);
    script.send(0, start("AMQPLAIN PLAIN"));
    assert_eq!(script.written(), ["0 connection.start-ok"]);
    script.send(0, OFFER);
    let open = connection::Open { virtual_host: text("prod"), ..Default::default() };
    let tuning = connection::TuneOk { channel_max: 2047, frame_max: 131_072, heartbeat: 60 };
    assert_eq!(script.methods(), [tuning.into(), open.into()]);
    assert!(matches!(script.open_channel(), Err(Error::Invalid(_))));
    assert_eq!(script.reported(), NOTHING);

    script.send(0, connection::OpenOk::default());
    assert_eq!(script.reported(), ["opened"]);
}

#[test]
fn the_client_lists_the_events_that_it_wants() {
    let properties =
        login(Settings { name: Some("billing".into()), ..ann() }, "PLAIN").client_properties;
    let Some(FieldValue::Table(capabilities)) = properties.get("capabilities") else { panic!() };
    for name in ["consumer_cancel_notify", "connection.blocked", "authentication_failure_close"] {
        assert_eq!(capabilities.get(name), Some(true.into()));
    }
    assert_eq!(properties.get("connection_name"), Some("billing".into()));
}

#[test]
fn the_first_of_our_mechanisms_that_is_offered_is_used() {
    let plain = login(ann(), "AMQPLAIN PLAIN");
    assert_eq!((plain.mechanism, plain.response.expose()), (text("PLAIN"), &b"\0ann\0hunter2"[..]));

    let older = login(ann(), "ANONYMOUS AMQPLAIN");
    let entries = Bytes::copy_from_slice(older.response.expose());
    let expected = FieldTable::builder().entry("LOGIN", "ann").entry("PASSWORD", "hunter2");
    assert_eq!(FieldTable::from_encoded_entries(entries).unwrap(), expected.build().unwrap());

    let external =
        login(Settings { mechanisms: vec![Mechanism::External], ..ann() }, "PLAIN EXTERNAL");
    assert_eq!((external.mechanism, external.response), (text("EXTERNAL"), Secret::default()));
}

#[test]
fn a_login_that_cannot_be_sent_fails_with_the_reason() {
    for (password, offered, reason) in [
        ("pw".to_owned(), "GSSAPI XPLAIN", "it offers GSSAPI XPLAIN"),
        ("p\0w".to_owned(), "PLAIN", "NUL"),
        ("p".repeat(200_000), "PLAIN", "over the limit"),
    ] {
        let mut script = Script::connecting(Settings {
            credentials: Credentials::new("ann", password),
            ..ann()
        });
        script.send(0, start(offered));
        assert!(script.death().to_string().contains(reason), "{}", script.death());
        assert_eq!(script.written(), NOTHING);
    }
}

#[test]
fn any_tuning_gives_values_that_the_broker_accepts() {
    let pairs = |values: [u32; 4]| values.into_iter().flat_map(move |a| values.map(|b| (a, b)));
    // RabbitMQ reads 0 as more than any limit of its own.
    let within = |value: u32, limit: u32| value != 0 && (limit == 0 || value <= limit);

    for (ours, theirs) in pairs([0, 1, 2047, 65535]) {
        let settings = Settings { channel_max: ours as u16, ..ann() };
        let agreed = tuned(settings, connection::Tune { channel_max: theirs as u16, ..OFFER });
        assert!([ours, theirs].iter().all(|&limit| within(agreed.channel_max.into(), limit)));
    }
    for (ours, theirs) in pairs([0, 4096, 131_072, u32::MAX]).chain([(1, 131_072)]) {
        let settings = Settings { frame_max: ours, ..ann() };
        let agreed = tuned(settings, connection::Tune { frame_max: theirs, ..OFFER }).frame_max;
        assert!(within(agreed, theirs) && (agreed >= 8192 || agreed == theirs));
        assert!(within(agreed, ours) || agreed == 8192);
    }
    for (heartbeat, offered, agreed) in
        [(None, 0, 60), (None, 1, 1), (None, 65535, 60), (Some(0), 60, 0), (Some(65535), 60, 65535)]
    {
        let offer = connection::Tune { heartbeat: offered, ..OFFER };
        assert_eq!(tuned(Settings { heartbeat, ..ann() }, offer).heartbeat, agreed);
    }
}

#[test]
fn an_offer_of_frames_below_the_minimum_is_refused() {
    let mut script = Script::connecting(ann());
    script.send(0, start("PLAIN"));
    script.send(0, connection::Tune { frame_max: 4095, ..OFFER });
    assert!(matches!(script.death(), Error::Protocol(Violation::FrameMaxTooSmall(4095))));
}

#[test]
fn a_wrong_password_has_the_brokers_code_and_text() {
    let mut script = Script::connecting(ann());
    script.send(0, start("PLAIN"));
    script.send(0, close_connection(403));

    assert_eq!(script.death().to_string(), "the broker refused the login: 403 why");
    assert!(!script.death().is_transient());
    assert_eq!(script.written(), ["0 connection.start-ok", "0 connection.close-ok"]);
}

#[test]
fn a_refused_vhost_is_named_and_the_empty_one_gets_a_hint() {
    for (vhost, hinted) in [("prod", false), ("", true)] {
        let mut script = Script::connecting(Settings { vhost: text(vhost), ..ann() });
        script.send(0, start("PLAIN"));
        script.send(0, OFFER);
        script.send(0, close_connection(530));

        let shown = script.death().to_string();
        assert!(shown.contains(&format!("virtual host \"{vhost}\": 530 why")), "{shown}");
        assert_eq!(shown.contains("/%2F"), hinted);
        assert!(!script.death().is_transient());
    }
}

#[test]
fn another_protocol_is_shown_by_its_first_bytes() {
    for (greeting, hint) in [
        (&b"HTTP/1.1 400 Bad Request"[..], "\"HTTP/1.1 400 Bad\"; check the port"),
        (b"AMQP\x03\x01\0\0", "AMQP"),
        (b"\x15\x03\x03\0\x02\x02\x0a", "amqps://"),
        // These start as a frame could.
        (b"\x03\0\0\x13\x0e\xd0\0\0", "check the port"),
        (b"\x01\0\0\0\0\0\0\0", "check the port"),
    ] {
        let mut script = Script::connecting(ann());
        script.send_bytes(greeting);

        let error = script.death();
        assert!(matches!(error, Error::NotAmqp { .. }) && !error.is_transient(), "{error}");
        assert!(error.to_string().contains(hint), "{error}");
        assert_eq!(script.written(), NOTHING);
    }
}

#[test]
fn a_step_out_of_turn_is_named() {
    let mut script = Script::connecting(ann());
    script.send(0, OFFER);
    assert!(matches!(script.death(), Error::Protocol(Violation::Unexpected("connection.tune"))));
}

#[test]
fn no_state_shows_a_password() {
    let as_numbers = format!("{:?}", b"hunter2").replace(['[', ']'], "");
    let check = |script: &Script| {
        let shown = format!("{0:?} {0:#?}", script.machine);
        assert!(!shown.contains("hunter2") && !shown.contains(&as_numbers), "{shown}");
    };
    for mechanism in ["PLAIN", "AMQPLAIN"] {
        let mut script = Script::connecting(ann());
        for step in
            [start(mechanism).into(), OFFER.into(), Method::from(connection::OpenOk::default())]
        {
            check(&script);
            script.send(0, step);
        }
        script.forget();
        for _ in 0..2 {
            script.machine.update_secret(&crate::Credentials::new("", "hunter2")).unwrap();
            check(&script);
        }
        script.send(0, close_connection(403));
        check(&script);
    }
}
