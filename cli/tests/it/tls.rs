use leveret_tests::{Authority, Identity, TlsNode};

use crate::command::{Finished, Running};
use crate::scene::Scene;

#[test]
fn each_flag_does_its_part_against_a_private_ca() {
    let Some(node) = TlsNode::start("tlsv1.3", true) else { return };
    let scene = Scene::at(&node.url());
    let guest = node.authority().issue(&["guest"]);
    let stranger = Authority::new("Another CA");
    for (name, file) in [
        ("ca", &node.authority().certificate_file),
        ("other-ca", &stranger.certificate_file),
        ("cert", &guest.certificate_file),
        ("key", &guest.key_file),
        ("locked", &guest.encrypted_key_file),
    ] {
        std::fs::copy(file, scene.path(name)).unwrap();
    }
    scene.write("both", scene.read("cert") + &scene.read("key"));

    let flags = "--tls-ca ca --tls-cert cert --tls-key key";
    scene.ok(&format!("publish -q q --declare -b one {flags}"));
    assert_eq!(scene.drain(&format!("q {flags}")), "one\n");
    scene.feed(&format!("roundtrip {flags}"), "one").exited(0);

    let locked = "--tls-ca ca --tls-cert cert --tls-key locked";
    let wrong_login = node.url().replace("guest:guest", "nobody:wrong");
    for flags in [
        "--tls-ca ca --tls-cert both --tls-server-name broker.test",
        "--tls-insecure --tls-cert both",
        &format!("{locked} --tls-key-password {}", Identity::KEY_PASSWORD),
        &format!("{flags} --auth-mechanism external -u {wrong_login}"),
    ] {
        scene.ok(&format!("queue info q {flags}"));
    }
    let mut command = scene.command(&format!("queue info q {locked}"));
    Running::start(command.env("AMQP_TLS_KEY_PASSWORD", Identity::KEY_PASSWORD)).wait().exited(0);

    for (flags, cause) in [
        ("--tls-cert both", "--tls-ca"),
        ("--tls-cert both --tls-ca other-ca", "--tls-ca"),
        ("--tls-cert both --tls-ca missing", "missing"),
        ("--tls-cert both --tls-ca ca --tls-server-name other.test", "other.test"),
        (locked, "password"),
        (&format!("{locked} --tls-key-password s3cret"), "password"),
    ] {
        let failed = scene.run(&format!("queue info q {flags}")).exited(1);
        failed.said("TLS failed").said(cause).never_said("s3cret");
    }
    scene.run("queue info q --tls-ca ca").exited(1);
}

#[test]
fn tls_and_a_plain_port_do_not_go_together() {
    let scene = Scene::embedded();
    scene.run("queue declare q --tls-ca ca").exited(2).said("amqps://");
    let secure = scene.url.replace("amqp:", "amqps:");
    let failed = scene.run(&format!("queue declare q -u {secure} --tls-insecure")).exited(1);
    failed.said("use amqp://").never_said("hint:");
    assert!(scene.broker().queue("q").is_none());
}

/// What a command says of its CA file, which it reads before the handshake fails on a plain port.
fn with_ca_file(contents: impl Fn(String) -> String, query: &str) -> Finished {
    let (scene, authority) = (Scene::embedded(), Authority::new("A CA"));
    scene.write("ca", contents(std::fs::read_to_string(&authority.certificate_file).unwrap()));
    let url = format!("amqps://{}?{query}", scene.broker().address());
    scene.run(&format!("queue info q --tls-ca ca -u {url}")).exited(1)
}

#[test]
fn a_name_that_is_not_checked_is_warned_of() {
    let (query, warning) = ("server_name_indication=disable", "name is not checked");
    with_ca_file(|pem| pem, query).said(warning);
    with_ca_file(|pem| pem, &format!("{query}&verify=verify_peer")).never_said(warning);
}

#[test]
fn a_trusted_certificate_beside_an_ordinary_one_is_not_skipped() {
    let both = |pem: String| pem.replace(" CERTIFICATE", " TRUSTED CERTIFICATE") + &pem;
    with_ca_file(both, "verify=verify_peer").said("TRUSTED CERTIFICATE").said("openssl x509");
}
