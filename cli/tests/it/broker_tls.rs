//! `leveret broker --tls-cert`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use leveret_tests::Authority;

use crate::scene::Scene;

const BROKER: &str = "broker --listen 127.0.0.1:0";

/// A folder with a CA, a certificate and keys.
fn scene() -> Scene {
    let (scene, authority) = (Scene::at("amqp://unused.invalid"), Authority::new("A CA"));
    let [own, other] = ["127.0.0.1", "other.test"].map(|name| authority.issue(&[name]));
    for (name, file) in [
        ("ca", &authority.certificate_file),
        ("cert", &own.certificate_file),
        ("key", &own.key_file),
        ("locked", &own.encrypted_key_file),
        ("other-key", &other.key_file),
    ] {
        fs::copy(file, scene.path(name)).unwrap();
    }
    scene
}

#[test]
fn stalled_and_garbled_handshakes_harm_no_other_client() {
    let scene = scene();
    let mut broker = scene.start(&format!("{BROKER} --tls-cert cert --tls-key key"));
    let url = broker.line();
    let connect = |opening: &[u8]| {
        let mut stream = TcpStream::connect(url.strip_prefix("amqps://").unwrap()).unwrap();
        stream.write_all(opening).unwrap();
        stream
    };
    let _stalled = [connect(b""), connect(b"\x16\x03\x01\x02\x00\x01")];
    for garbage in [&b"AMQP\0\0\x09\x01"[..], &[0xff; 100]] {
        let (mut answer, alert) = (Vec::new(), 0x15);
        _ = connect(garbage).read_to_end(&mut answer);
        assert_eq!(answer[0], alert);
    }
    // The lines outgrow the socket's buffers, so that TLS has to keep some back.
    let lines = ("x".repeat(1 << 20) + "\n").repeat(4);
    scene.feed(&format!("roundtrip -u {url} --tls-ca ca"), lines).exited(0);
}

#[test]
fn one_file_from_windows_may_hold_both() {
    let scene = scene();
    let text = format!("\u{feff}{}{}", scene.read("key"), scene.read("cert")).replace('\n', "\r\n");
    scene.write("both", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let mut broker = scene.start(&format!("{BROKER} --tls-cert both"));
    scene.ok(&format!("queue declare q --tls-ca ca -u {}", broker.line()));
}

#[test]
fn a_file_that_cannot_be_used_is_named() {
    let scene = scene();
    for (flags, cause) in [
        ("--tls-cert missing", "error: cannot use missing: "),
        ("--tls-cert key", "cannot use key: it holds no valid PEM certificate"),
        ("--tls-cert cert", "cannot use cert: it holds no valid PEM private key"),
        ("--tls-cert cert --tls-key locked", "cannot use locked: its key is encrypted"),
        ("--tls-cert cert --tls-key other-key", "does not belong"),
    ] {
        scene.run(&format!("{BROKER} {flags}")).exited(1).said(cause);
    }
    scene.run(&format!("{BROKER} --tls-key key")).exited(2).said("--tls-cert");
}
