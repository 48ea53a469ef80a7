//! Odd and invalid input, and the limits.

mod support;

use bytes::{Bytes, BytesMut};
use leveret_codec::limits::MAX_NESTING;
use leveret_codec::{
    Assembler, Command, Decimal, EncodeError, Escaped, FieldTable, FieldValue, Frame, FrameDecoder,
    Malformed, Message, OutOfSequence, Properties, Secret, ShortStr, WriteQueue, basic, connection,
};
use support::{decode, encode, frame};

fn long(data: &[u8]) -> Vec<u8> {
    [&(data.len() as u32).to_be_bytes(), data].concat()
}

fn header_frame(table_entries: &[u8]) -> Vec<u8> {
    frame(2, 1, &[&[0, 60, 0, 0][..], &[0; 8], &[0x30, 0], &long(table_entries), &[2]].concat())
}

fn properties_of(wire: &[u8]) -> Properties {
    match decode(wire).unwrap().pop() {
        Some(Frame::Header { properties, .. }) => properties,
        other => panic!("not a header: {other:?}"),
    }
}

#[test]
fn tags_mean_what_rabbitmq_means_and_are_forwarded_unchanged() {
    let cases: [(&[u8], FieldValue); 9] = [
        (b"s\xff\xfe", FieldValue::I16(-2)),
        (b"l\xff\xff\xff\xff\xff\xff\xff\xfe", FieldValue::I64(-2)),
        (b"L\xff\xff\xff\xff\xff\xff\xff\xfe", FieldValue::I64(-2)),
        (b"b\xfe", FieldValue::I8(-2)),
        (b"B\xfe", FieldValue::U8(254)),
        (b"u\xff\xfe", FieldValue::U16(65534)),
        (b"i\xff\xff\xff\xfe", FieldValue::U32(u32::MAX - 1)),
        (b"T\xff\xff\xff\xff\xff\xff\xff\xff", FieldValue::Timestamp(u64::MAX)),
        (b"S\0\0\0\x02\xff\xfe", FieldValue::String(Bytes::from_static(b"\xff\xfe"))),
    ];
    for (encoded, value) in cases {
        let entry = [b"\x01k", encoded].concat();
        let wire = header_frame(&entry);
        let headers = properties_of(&wire).headers().unwrap().unwrap();
        assert_eq!(headers.get("k"), Some(value));
        assert_eq!(encode(&decode(&wire).unwrap()), wire);

        let edited = headers.to_builder().entry("gone", 1).remove("gone").build().unwrap();
        assert_eq!(edited.encoded_entries(), &entry);
    }
}

#[test]
fn an_odd_header_fails_its_accessor_alone() {
    let properties = properties_of(&header_frame(b"\x01kU\0\0"));
    assert_eq!(properties.delivery_mode(), Some(2));
    let error = properties.headers().unwrap_err();
    assert_eq!(error.to_string(), "at byte 8, in headers: 'U' is not a field type");
}

#[test]
fn malformed_headers_are_passed_on_or_replaced_but_never_edited() {
    let entries = b"\x01aI\0\0\0\x07\x01nF\0\0\0\x01!\x01kU\0\0\x01zI\0\0\0\x08";
    let properties = properties_of(&header_frame(entries));
    assert_eq!(properties.header_i64("a"), Some(7));
    assert_eq!(["n", "k", "z"].map(|key| properties.header(key)), [None, None, None]);

    let builder = || properties.to_builder();
    assert_eq!(builder().app_id("x").without_app_id().build().as_ref(), Ok(&properties));
    assert_eq!(builder().header("a", 1).priority(1).build(), Err(EncodeError::MalformedHeaders));
    let fresh = Properties::builder().persistent(true).header("a", 1).build();
    assert_eq!(builder().without_headers().header("a", 1).build(), fresh);
    assert_eq!(builder().headers(FieldTable::default()).header("a", 1).build(), fresh);
}

#[test]
fn a_received_nan_is_passed_on_but_must_go_when_headers_are_edited() {
    let properties = properties_of(&header_frame(b"\x01kf\x7f\xc0\0\0"));
    assert!(properties.to_builder().priority(1).build().is_ok());
    assert_eq!(properties.to_builder().header("a", 1).build(), Err(EncodeError::NotFinite));
    assert!(properties.to_builder().header("a", 1).header("k", 0.5).build().is_ok());

    let table = properties.headers().unwrap().unwrap();
    assert_eq!(table.to_builder().build(), Err(EncodeError::NotFinite));
    assert_eq!(Properties::builder().headers(table).build(), Err(EncodeError::NotFinite));
}

#[test]
fn setting_a_header_leaves_the_bytes_of_the_others() {
    let others: &[u8] = b"\x01lL\0\0\0\0\0\0\0\x01\x01tt\x09\x01tV";
    let message = Message::from_parts(
        properties_of(&header_frame(&[b"\x01kV", others, b"\x01kV"].concat())),
        "",
    );
    let expected = properties_of(&header_frame(&[others, b"\x01kB\x05"].concat()));
    assert_eq!(message.with_header("k", 5u8).unwrap().properties(), &expected);
}

#[test]
fn nesting_is_limited_in_both_directions() {
    let nested =
        |depth| (1..depth).fold(Vec::new(), |inner, _| [b"\x01kF", &long(&inner)[..]].concat());
    let deepest = FieldTable::from_encoded_entries(nested(MAX_NESTING).into()).unwrap();
    let as_header = Properties::builder().header("k", deepest.clone()).build();
    assert_eq!(as_header, Err(EncodeError::TooDeep));
    assert_eq!(FieldTable::builder().entry("k", deepest).build(), Err(EncodeError::TooDeep));
    for depth in [MAX_NESTING + 1, 10_000] {
        let error = properties_of(&header_frame(&nested(depth))).headers().unwrap_err();
        assert_eq!(error.kind(), &Malformed::TooDeep);
    }
}

#[test]
fn errors_give_the_offset_and_the_field() {
    let heartbeat = frame(8, 0, b"");
    let cases = [
        (
            frame(1, 1, b"\0\x3c\0\x28\0\0\0\x05abc"),
            "at byte 22, in routing-key of basic.publish: the data ends too soon",
        ),
        (
            frame(1, 1, b"\0\x5a\0\x0a!!"),
            "at byte 19, in the fields of tx.select: 2 bytes follow the last field",
        ),
        (
            frame(1, 1, b"\0\x3c\0\x63"),
            "at byte 15, in method-id: there is no method 99 in class 60",
        ),
        (frame(8, 3, b""), "at byte 9, in channel: a heartbeat is on channel 3"),
        (
            b"\x08\0\0\0\0\0\0\x00".to_vec(),
            "at byte 15, in frame-end: the frame ends in 0x00, not 0xce",
        ),
        (b"HTTP".to_vec(), "at byte 8, in frame-type: 0x48 is not a frame type"),
        (b"\x01\0".to_vec(), "at byte 8, in the last frame: the data ends too soon"),
        (
            frame(2, 1, b"\0\x3c\0\0\0\0\0\0\0\0\0\0\0\x01"),
            "at byte 27, in property-flags: the flags 0x0001 name an unknown property",
        ),
    ];
    for (wire, expected) in cases {
        assert_eq!(decode(&[&heartbeat[..], &wire].concat()).unwrap_err().to_string(), expected);
    }
}

#[test]
fn a_frame_over_its_limit_is_refused_from_its_prefix() {
    let decode_prefix = |kind, size: u32| {
        let mut decoder = FrameDecoder::new();
        decoder.set_max_frame_bytes(4096);
        decoder.set_max_header_bytes(10_000);
        decoder.decode(&mut BytesMut::from(&[&[kind, 0, 1][..], &size.to_be_bytes()].concat()[..]))
    };
    for (kind, largest) in [(1, 4088), (3, 4088), (2, 9992)] {
        assert_eq!(decode_prefix(kind, largest), Ok(None));
        for size in [largest + 1, u32::MAX] {
            assert!(matches!(
                decode_prefix(kind, size).unwrap_err().kind(),
                Malformed::FrameTooLarge { .. }
            ));
        }
    }
}

fn deliver() -> Frame {
    Frame::Method { channel: 1, method: basic::Deliver::default().into() }
}

fn header(body_size: u64) -> Frame {
    Frame::Header { channel: 1, body_size, properties: Properties::default() }
}

fn body(chunk: &'static str) -> Frame {
    Frame::Body { channel: 1, chunk: chunk.into() }
}

fn assemble(frames: Vec<Frame>) -> Result<Vec<Command>, OutOfSequence> {
    let mut assembler = Assembler::new(4);
    frames.into_iter().filter_map(|frame| assembler.push(frame).transpose()).collect()
}

#[test]
fn an_oversized_message_is_passed_over_and_the_next_arrives() {
    let frames = vec![
        deliver(),
        header(5),
        body("abc"),
        body("de"),
        deliver(),
        header(4),
        body("ab"),
        body(""),
        body("cd"),
    ];
    let method = || basic::Deliver::default().into();
    let expected =
        [Command::Oversized(method(), 5), Command::Message(method(), Message::new("abcd"))];
    assert_eq!(assemble(frames).unwrap(), expected);
}

#[test]
fn frames_out_of_sequence_are_named() {
    let cases = [
        (vec![body("a")], OutOfSequence::BodyWithoutHeader),
        (vec![deliver(), header(0), body("")], OutOfSequence::BodyWithoutHeader),
        (vec![header(1)], OutOfSequence::HeaderWithoutMethod),
        (vec![deliver(), header(1), header(1)], OutOfSequence::HeaderWithoutMethod),
        (vec![deliver(), header(1), body("ab")], OutOfSequence::BodyTooLong),
        (
            vec![deliver(), header(u64::MAX), deliver()],
            OutOfSequence::MethodInsideMessage("basic.deliver"),
        ),
    ];
    for (frames, expected) in cases {
        assert_eq!(assemble(frames), Err(expected));
    }
}

#[test]
fn what_the_wire_cannot_carry_is_refused_by_name() {
    assert!(ShortStr::new("the routing key", "k".repeat(255)).is_ok());
    let error = ShortStr::new("the routing key", "é".repeat(128)).unwrap_err();
    assert_eq!(error.to_string(), "the routing key takes 256 bytes, over the limit of 255");

    let error = Properties::builder().reply_to([0; 256]).build().unwrap_err();
    assert!(error.to_string().starts_with("reply-to takes 256 bytes"));
    assert!(FieldTable::builder().entry([0; 256], 1).build().is_err());
    assert_eq!(FieldTable::builder().entry("k", f64::NAN).build(), Err(EncodeError::NotFinite));

    let infinite =
        FieldTable::from_encoded_entries(Bytes::from_static(b"\x01kf\x7f\x80\0\0")).unwrap();
    assert_eq!(Properties::builder().headers(infinite).build(), Err(EncodeError::NotFinite));
}

#[test]
fn a_message_whose_headers_do_not_fit_leaves_nothing_queued() {
    let headers = FieldTable::builder().entry("k", "v".repeat(4096)).build().unwrap();
    let message = Message::new("body")
        .with_properties(Properties::builder().headers(headers).build().unwrap());
    let mut queue = WriteQueue::new();
    queue.push_heartbeat();
    assert!(queue.push_message(1, &basic::Publish::default(), &message, 4096).is_err());
    assert_eq!(queue.len(), 8);
}

#[test]
fn text_is_safe_to_show() {
    assert_eq!(
        Escaped::new(b"gr\xc3\xb6\x1b[2J\n\xff\xe2\x80\xae").to_string(),
        r"grö\u{1b}[2J\n\xff\u{202e}"
    );
    assert_eq!(ShortStr::truncated(&"é".repeat(200)).as_bytes().len(), 254);

    let login =
        connection::StartOk { response: Secret::new("\0ann\0hunter2"), ..Default::default() };
    assert!(!format!("{login:?}").contains("hunter2"));
}

#[test]
fn decimals_display_exactly() {
    for (scale, digits, text) in
        [(2, 31415, "314.15"), (0, 7, "7"), (3, -5, "-0.005"), (1, i32::MIN, "-214748364.8")]
    {
        assert_eq!(Decimal { scale, digits }.to_string(), text);
    }
}

#[cfg(feature = "tokio-util")]
#[test]
fn the_tokio_codec_carries_frames_and_notices_a_cut() {
    use tokio_util::codec::{Decoder, Encoder};

    let (mut codec, mut wire) = (leveret_codec::FrameCodec::new(), BytesMut::new());
    codec.encode(deliver(), &mut wire).unwrap();
    codec.encode(header(1), &mut wire).unwrap();
    wire.truncate(wire.len() - 1);
    assert_eq!(codec.decode_eof(&mut wire).unwrap(), Some(deliver()));
    assert!(codec.decode_eof(&mut wire).is_err());
}

#[test]
fn new_properties_leave_a_message_persistent_unless_they_say_otherwise() {
    let named = || Properties::builder().content_type("text/plain").message_id("7");
    let (plain, transient) = (named().build().unwrap(), named().persistent(false).build().unwrap());
    let of = |message: Message, new: &Properties| {
        message.with_properties(new.clone()).properties().clone()
    };
    assert_eq!(of(Message::persistent("a"), &plain), named().persistent(true).build().unwrap());
    assert_eq!(of(Message::persistent("a"), &transient), transient);
    assert_eq!(of(Message::from_parts(transient, "a"), &plain), plain);
    assert_eq!(of(Message::new("a"), &plain), plain);
}

#[test]
fn borrowed_and_shared_text_become_strings() {
    let text = FieldValue::from("a");
    assert_eq!(FieldValue::from(&"a".to_owned()), text);
    assert_eq!(FieldValue::from(bytes::Bytes::from("a")), text);
    assert_eq!((FieldValue::from(true).as_bool(), text.as_bool()), (Some(true), None));
}
