use super::rig::*;

#[test]
fn amqplain_logs_in() {
    let mut rig = Rig::new(Limits::default());
    let response = table([("LOGIN", "guest".into()), ("PASSWORD", "guest".into())]);
    rig.connect_with(login("AMQPLAIN", response.encoded_entries()), tuning());
    assert_eq!(rig.machine.connections(), 1);
}

#[test]
fn a_wrong_password_is_explained_only_to_a_client_that_asked() {
    let mut rig = Rig::new(Limits::default());
    let (asked, other, wrong) = (rig.greet(), rig.greet(), login("PLAIN", b"\0guest\0guess"));
    rig.send_on(asked, 0, wrong.clone());
    rig.assert_closed(asked, "connection 403 ACCESS_REFUSED - Login was refused");
    rig.send_on(other, 0, connection::StartOk { client_properties: table([]), ..wrong });
    assert_eq!(
        (rig.frames(other), rig.machine.socket_state(other)),
        (vec![], SocketState::Finishing)
    );
}

#[test]
fn another_vhost_is_refused() {
    let mut rig = Rig::new(Limits::default());
    let id = rig.greet();
    rig.send_on(id, 0, login("PLAIN", b"\0guest\0guest"));
    rig.send_on(id, 0, tuning());
    rig.send_on(id, 0, connection::Open { virtual_host: name("prod"), ..Default::default() });
    assert_eq!(rig.closed(id), "connection 530 NOT_ALLOWED - vhost prod not found");
}

#[test]
fn tuning_outside_the_offer_ends_the_connection() {
    let mut rig = Rig::new(Limits::default());
    for (channel_max, frame_max) in [(0, 8192), (2048, 8192), (1, 0), (1, 8191), (1, 131_073)] {
        let id = rig.greet();
        rig.send_on(id, 0, login("PLAIN", b"\0guest\0guest"));
        rig.send_on(id, 0, connection::TuneOk { channel_max, frame_max, heartbeat: 0 });
        assert_eq!(rig.names(id), ["connection.tune"]);
        assert_eq!(rig.machine.socket_state(id), SocketState::Finishing);
    }
}

#[test]
fn another_protocol_is_told_which_one_to_speak() {
    let mut rig = Rig::new(Limits::default());
    for opening in [&b"AMQP\0\0\x09\x02"[..], b"GET / HTTP/1.1\r\n", &encode(&Frame::Heartbeat)] {
        let id = rig.machine.accept(rig.now);
        rig.send_bytes(id, opening);
        assert_eq!(rig.frames(id), [Frame::ProtocolHeader(PROTOCOL_HEADER)]);
        assert_eq!(rig.machine.socket_state(id), SocketState::Finishing);
    }
}

#[test]
fn a_handshake_has_ten_seconds_whatever_it_sends() {
    let mut rig = Rig::new(Limits::default());
    let id = rig.greet();
    rig.wait(id, 9);
    rig.send_bytes(id, &encode(&Frame::Heartbeat));
    assert_eq!(rig.machine.socket_state(id), SocketState::Open);
    rig.wait(id, 1);
    assert_eq!(rig.machine.socket_state(id), SocketState::Gone);
}

#[test]
fn heartbeats_go_both_ways() {
    let (mut rig, id) = Rig::with_queue();
    rig.machine.record_events();
    assert_eq!(rig.wait(id, 29), vec![Frame::Heartbeat; 5]);
    rig.send_bytes(id, &encode(&Frame::Heartbeat));
    rig.wait(id, 29);
    assert_eq!(rig.machine.connections(), 1);
    rig.wait(id, 1);
    assert_eq!(rig.events(), [Event::TimedOut { connection: id }]);
    assert_eq!(rig.machine.socket_state(id), SocketState::Gone);
}

#[test]
fn a_heartbeat_of_zero_means_no_timers() {
    let mut rig = Rig::new(Limits::default());
    let tuning = connection::TuneOk { heartbeat: 0, ..tuning() };
    let id = rig.connect_with(login("PLAIN", b"\0guest\0guest"), tuning);
    assert_eq!(rig.machine.poll_timeout(id), None);
}

#[test]
fn a_client_that_closes_has_thirty_seconds_to_hang_up() {
    let (mut rig, id) = Rig::with_queue();
    rig.send_on(id, 0, connection::Close::default());
    assert_eq!(rig.names(id), ["connection.close-ok"]);
    assert_eq!(rig.machine.connections(), 0);
    assert_eq!(rig.wait(id, 30), []);
    assert_eq!(rig.machine.socket_state(id), SocketState::Gone);
}

#[test]
fn closes_may_cross() {
    let (mut rig, id) = Rig::with_queue();
    rig.machine.shut_down(rig.now);
    rig.assert_closed(id, "connection 320 CONNECTION_FORCED");
    rig.publish(id, "q", "a");
    rig.send_on(id, 0, connection::Close::default());
    assert_eq!(rig.names(id), ["connection.close-ok"]);
    rig.send_on(id, 0, connection::CloseOk);
    assert_eq!(
        (rig.machine.socket_state(id), rig.ready("q")),
        (SocketState::Finishing, String::new())
    );
}

#[test]
fn bad_framing_closes_the_connection() {
    let mut rig = Rig::new(Limits::default());
    let body = encode(&Frame::Body { channel: 1, chunk: "x".into() });
    let cases: [(&[u8], _); 5] = [
        (b"\x08\0\0\0\0\0\0\xff", "connection 501"),
        (b"\x03\0\x01\xff\xff\xff\xff", "connection 501"),
        (b"\x08\0\x01\0\0\0\0\xce", "connection 505"),
        (&body, "connection 505"),
        (&encode(&Frame::Body { channel: 2, chunk: "x".into() }), "connection 505"),
    ];
    for (bytes, expected) in cases {
        let id = rig.connect();
        rig.send_bytes(id, bytes);
        rig.assert_closed(id, expected);
    }
}

#[test]
fn a_silent_broker_does_nothing_until_it_wakes() {
    let (mut rig, id) = Rig::with_queue();
    rig.machine.go_silent(true, rig.now);
    rig.send(id, declare("later"));
    assert_eq!(rig.wait(id, 100), []);
    assert_eq!(
        (rig.machine.socket_state(id), rig.machine.queue("later")),
        (SocketState::Silent, None)
    );
    rig.machine.go_silent(false, rig.now);
    assert_eq!(rig.names(id), ["queue.declare-ok"]);
    rig.wait(id, 29);
    assert_eq!(rig.machine.socket_state(id), SocketState::Open);
}

#[test]
fn the_header_of_amqp_0_9_is_accepted() {
    let mut rig = Rig::new(Limits::default());
    let id = rig.machine.accept(rig.now);
    rig.send_bytes(id, b"AMQP\x01\x01\x00\x09");
    assert_eq!(rig.names(id), ["connection.start"]);
}

#[test]
fn a_method_that_cannot_be_parsed_ends_the_connection_without_a_word() {
    let mut rig = Rig::new(Limits::default());
    let method = declare_with("q", [("a", f32::from_be_bytes(*b"@@@@").into())]).into();
    let declared = encode(&Frame::Method { channel: 1, method });
    let cases = [
        b"\x01\0\x01\0\0\0\x04\0\x3c\0\xff\xce".to_vec(),
        patched(declared.clone(), b"f@", b"Z@"),
        patched(declared, b"f@@", b"f\x7f\xc0"),
    ];
    for bytes in cases {
        let id = rig.connect();
        rig.send_bytes(id, &bytes);
        assert_eq!(
            (rig.frames(id), rig.machine.socket_state(id)),
            (vec![], SocketState::Finishing)
        );
    }
}

#[test]
fn a_login_out_of_turn_or_over_the_smallest_frame_ends_without_a_word() {
    let mut rig = Rig::new(Limits::default());
    let client_properties = table([("padding", "p".repeat(8192).into())]);
    let long = connection::StartOk { client_properties, ..login("ANONYMOUS", b"") };
    for method in [Method::from(tuning()), long.into()] {
        let id = rig.greet();
        rig.send_on(id, 0, method);
        assert_eq!(
            (rig.frames(id), rig.machine.socket_state(id)),
            (vec![], SocketState::Finishing)
        );
    }
}

#[test]
fn any_new_secret_is_accepted() {
    let (mut rig, id) = Rig::with_queue();
    rig.send_on(id, 0, connection::UpdateSecret::default());
    assert_eq!(rig.names(id), ["connection.update-secret-ok"]);
}
