use super::rig::*;
use crate::Permissions;

fn rig() -> Rig {
    let mut config = Config::default();
    config.access.add_user("root", "secret");
    config.access.add_user("ann", "hers");
    config.access.add_vhost("test");
    let permissions = Permissions::none().configure("ann.").read("ann.").write("amq.topic");
    config.access.permit("ann", "prod", permissions);
    Rig::with_config(config)
}

fn enter(rig: &mut Rig, response: &[u8], vhost: &str) -> ConnectionId {
    let id = rig.greet();
    rig.send_on(id, 0, login("PLAIN", response));
    rig.send_on(id, 0, tuning());
    rig.send_on(id, 0, connection::Open { virtual_host: name(vhost), ..Default::default() });
    rig.send(id, channel::Open::default());
    id
}

#[test]
fn the_first_user_replaces_guest_and_so_anonymous() {
    Rig::new(Limits::default()).connect_with(login("ANONYMOUS", b""), tuning());
    let mut rig = rig();
    for start in [
        login("PLAIN", b"\0guest\0guest"),
        login("PLAIN", b"\0ann\0secret"),
        login("ANONYMOUS", b""),
    ] {
        let id = rig.greet();
        rig.send_on(id, 0, start);
        rig.assert_closed(id, "connection 403");
    }
}

#[test]
fn a_login_that_cannot_be_read_ends_without_a_word() {
    let mut rig = Rig::new(Limits::default());
    for start in
        [login("PLAIN", b"me\0guest\0guest"), login("AMQPLAIN", b""), login("EXTERNAL", b"")]
    {
        let id = rig.greet();
        rig.send_on(id, 0, start);
        assert_eq!(
            (rig.frames(id), rig.machine.socket_state(id)),
            (vec![], SocketState::Finishing)
        );
    }
}

#[test]
fn vhosts_share_no_names() {
    let mut rig = rig();
    for (vhost, body) in [("/", "a"), ("test", "b")] {
        let id = enter(&mut rig, b"\0root\0secret", vhost);
        rig.send(id, declare("q"));
        rig.send(id, bind("amq.fanout", "", "q"));
        rig.post(id, via("amq.fanout", ""), Message::new(body));
    }
    assert_eq!(rig.ready("q"), "a");
    assert_eq!(rig.machine.messages_in("test", "q"), [Message::new("b")]);
    let id = enter(&mut rig, b"\0root\0secret", "prod");
    rig.send(id, get("q"));
    assert_eq!(rig.closed(id), "channel 404 NOT_FOUND - no queue 'q' in vhost 'prod'");
}

#[test]
fn permits_confine_a_user() {
    let mut rig = rig();
    let id = enter(&mut rig, b"\0ann\0hers", "/");
    rig.assert_closed(
        id,
        "connection 530 NOT_ALLOWED - access to vhost '/' refused for user 'ann'",
    );

    let refused: [(Method, _); 5] = [
        (declare("bob.q").into(), "configure access to queue 'bob.q'"),
        (exchange("x", "topic").into(), "configure access to exchange 'x'"),
        (delete("bob.q").into(), "configure access to queue 'bob.q'"),
        (get("bob.q").into(), "read access to queue 'bob.q'"),
        (bind("amq.topic", "", "ann.q").into(), "write access to queue 'ann.q'"),
    ];
    for (method, expected) in refused {
        let id = enter(&mut rig, b"\0ann\0hers", "prod");
        rig.send(id, method);
        rig.assert_closed(id, &format!("channel 403 ACCESS_REFUSED - {expected} in vhost 'prod'"));
    }

    let id = enter(&mut rig, b"\0ann\0hers", "prod");
    rig.frames(id);
    rig.set_up(id, [Method::from(declare("ann.q")), consume("ann.q").into()]);
    rig.post(id, via("amq.topic", ""), with("a", Properties::builder().user_id("ann")));
    assert_eq!(rig.names(id), ["basic.return"]);
    rig.publish(id, "ann.q", "a");
    rig.assert_closed(id, "channel 403 ACCESS_REFUSED - write access to exchange 'amq.default'");
}
