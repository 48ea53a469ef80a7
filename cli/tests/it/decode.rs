use std::fs;

use crate::command::{Running, closed_pipe, leveret, run};

const LOGIN: &str = "tests/wire/pyamqp-secure-rmq4.client.bin";
const HEARTBEAT: &[u8] = b"\x08\0\0\0\0\0\0\xce";

#[test]
fn json_matches_the_recording_and_warns_only_of_credentials() {
    let warning = "warning: the output holds credentials; without --json they are hidden\n";
    for (side, stderr) in [("client", warning), ("server", "")] {
        let name = format!("tests/wire/pika-properties-rmq4.{side}");
        let decoded = run(&["decode", &format!("{name}.bin"), "--json"], b"").exited(0);
        assert_eq!(decoded.stdout, fs::read_to_string(format!("{name}.jsonl")).unwrap());
        assert_eq!(decoded.stderr, stderr);
    }
}

#[test]
fn text_hides_credentials() {
    let mut recording = fs::read(LOGIN).unwrap();
    recording.extend(frame(1, b"\0\x0a\0\x46\0\0\0\x05guest\x05renew"));
    let decoded = run(&["decode", "-"], &recording).exited(0);
    assert_eq!(decoded.stdout.matches("=<hidden>").count(), 3);
    assert!(!decoded.stdout.contains("guest"));
    assert_eq!(decoded.stderr, "");
}

#[test]
fn text_is_a_frame_a_line_with_control_characters_escaped() {
    let publish = frame(1, b"\0\x3c\0\x28\0\0\0\x0ca\n\x1b\"\x7f\xc2\x9b\xe2\x80\xae\xc3\xa9\x01");
    let recording = [publish, header(b"\x01\rt\x01"), frame(3, b"hi")].concat();
    let expected = r#"1 basic.publish reserved-1=0 exchange="" routing-key="a\n\u001b\"\u007f\u009b\u202eé" mandatory=true immediate=false
1 header body-size=2 headers={"\r":true}
1 body size=2
"#;
    assert_eq!(run(&["decode", "-"], &recording).exited(0).stdout, expected);
}

#[test]
fn json_keeps_values_that_json_has_no_type_for() {
    let recording = header(b"\x01\xffS\0\0\0\x01\xfe\x01kf\x7f\xc0\0\0\x01kf\x3d\xcc\xcc\xcd");
    let headers = r#"{"\\xff":{"$longstr":"fe"},"k":{"$float":"NaN"},"k":0.10000000149011612}"#;
    let decoded = run(&["decode", "-", "--json"], &recording).exited(0);
    assert!(decoded.stdout.contains(headers), "{}", decoded.stdout);
}

#[test]
fn a_fault_ends_the_output_and_is_named_by_offset_and_field() {
    let faults = [
        (HEARTBEAT[..5].to_vec(), "at byte 8, in the last frame: the data ends too soon"),
        (b"GET / HTTP/1.1".to_vec(), "at byte 8, in frame-type"),
        (b"\x08\0\0\0\0\0\0\0".to_vec(), "at byte 15, in frame-end"),
        (b"\x03\0\x01\xff\xff\xff\xff".to_vec(), "at byte 11, in frame-size"),
        (frame(1, b"\0\x3c\0\x50\0"), "at byte 19, in delivery-tag of basic.ack"),
        (header(b"\x01k?"), "at byte 35, in headers: '?' is not a field type"),
    ];
    for (fault, cause) in faults {
        let decoded = run(&["decode", "-"], &[HEARTBEAT, &fault].concat()).exited(1);
        let decoded = decoded.said(&format!("error: cannot decode stdin: {cause}"));
        assert_eq!(decoded.stdout, "0 heartbeat\n");
    }
}

#[test]
fn frames_may_be_larger_than_rabbitmq_offers() {
    let decoded = run(&["decode", "-"], &frame(3, &vec![0; 2 << 20])).exited(0);
    assert_eq!(decoded.stdout, "1 body size=2097152\n");
}

#[test]
fn frames_are_printed_as_they_arrive() {
    let mut decode = Running::start(&mut leveret(&["decode", "-"]));
    decode.write(HEARTBEAT);
    assert_eq!(decode.line(), "0 heartbeat");
    decode.finish(b"").exited(0);
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    let decode = Running::start(leveret(&["decode", LOGIN]).stdout(closed_pipe()));
    assert_eq!(decode.finish(b"").exited(0).stderr, "");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let full = fs::File::create("/dev/full").unwrap();
    let decode = Running::start(leveret(&["decode", LOGIN]).stdout(full));
    decode.finish(b"").exited(1).said("error: cannot write to stdout: No space left");
}

/// A frame on channel 1.
fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
    [&[kind, 0, 1], &(payload.len() as u32).to_be_bytes()[..], payload, b"\xce"].concat()
}

/// The header frame of a two-byte message whose headers table holds `entries`.
fn header(entries: &[u8]) -> Vec<u8> {
    let length = (entries.len() as u32).to_be_bytes();
    frame(2, &[&b"\0\x3c\0\0"[..], &2u64.to_be_bytes(), b"\x20\0", &length, entries].concat())
}
