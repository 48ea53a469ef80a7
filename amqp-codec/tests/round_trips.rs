//! Properties of the codec over generated values and arbitrary bytes.

mod support;

use bytes::{Buf, Bytes};
use leveret_codec::{
    Argument, Assembler, Command, Decimal, FieldArray, FieldTable, FieldValue, Frame, Message,
    Properties, PropertiesBuilder, WriteQueue, basic,
};
use proptest::collection::vec;
use proptest::num::{f32, f64};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::{decode, decode_in_pieces, encode, frame};

/// Each method's fields, written apart from the generator as a check on it: a digit is that many
/// bytes, `a` to `e` are one to five bits, `s` and `S` are strings, and `F` is a table.
#[rustfmt::skip]
const LAYOUTS: [(u16, u16, &str); 64] = [
    (10, 10, "11FSS"), (10, 11, "FsSs"), (10, 20, "S"), (10, 21, "S"), (10, 30, "242"),
    (10, 31, "242"), (10, 40, "ssa"), (10, 41, "s"), (10, 50, "2s22"), (10, 51, ""),
    (10, 60, "s"), (10, 61, ""), (10, 70, "Ss"), (10, 71, ""),
    (20, 10, "s"), (20, 11, "S"), (20, 20, "a"), (20, 21, "a"), (20, 40, "2s22"), (20, 41, ""),
    (40, 10, "2sseF"), (40, 11, ""), (40, 20, "2sb"), (40, 21, ""), (40, 30, "2sssaF"),
    (40, 31, ""), (40, 40, "2sssaF"), (40, 51, ""),
    (50, 10, "2seF"), (50, 11, "s44"), (50, 20, "2sssaF"), (50, 21, ""), (50, 30, "2sa"),
    (50, 31, "4"), (50, 40, "2sc"), (50, 41, "4"), (50, 50, "2sssF"), (50, 51, ""),
    (60, 10, "42a"), (60, 11, ""), (60, 20, "2ssdF"), (60, 21, "s"), (60, 30, "sa"),
    (60, 31, "s"), (60, 40, "2ssb"), (60, 50, "2sss"), (60, 60, "s8ass"), (60, 70, "2sa"),
    (60, 71, "8ass4"), (60, 72, "s"), (60, 80, "8a"), (60, 90, "8a"), (60, 100, "a"),
    (60, 110, "a"), (60, 111, ""), (60, 120, "8b"),
    (85, 10, "a"), (85, 11, ""),
    (90, 10, ""), (90, 11, ""), (90, 20, ""), (90, 21, ""), (90, 30, ""), (90, 31, ""),
];

fn bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..=most)
}

fn value() -> impl Strategy<Value = FieldValue> {
    let plain = prop_oneof![
        any::<bool>().prop_map_into(),
        any::<i8>().prop_map_into(),
        any::<u8>().prop_map_into(),
        any::<i16>().prop_map_into(),
        any::<u16>().prop_map_into(),
        any::<i32>().prop_map_into(),
        any::<u32>().prop_map_into(),
        any::<i64>().prop_map_into(),
        (f32::NORMAL | f32::NEGATIVE | f32::POSITIVE).prop_map_into(),
        (f64::NORMAL | f64::NEGATIVE | f64::POSITIVE).prop_map_into(),
        any::<(u8, i32)>().prop_map(|(scale, digits)| Decimal { scale, digits }.into()),
        bytes(12).prop_map(|text| FieldValue::String(text.into())),
        bytes(12).prop_map(|data| FieldValue::Bytes(data.into())),
        any::<u64>().prop_map(FieldValue::Timestamp),
        Just(FieldValue::Void),
    ];
    plain.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(|values| FieldArray::new(values).unwrap().into()),
            vec((bytes(6), inner), 0..3).prop_map(|entries| table(&entries).into()),
        ]
    })
}

fn entries() -> impl Strategy<Value = Vec<(Vec<u8>, FieldValue)>> {
    vec((bytes(6), value()), 0..5)
}

fn table(entries: &[(Vec<u8>, FieldValue)]) -> FieldTable {
    let add = |table: leveret_codec::FieldTableBuilder, (key, value): &(_, FieldValue)| {
        table.entry(key, value.clone())
    };
    entries.iter().fold(FieldTable::builder(), add).build().unwrap()
}

fn field(shape: char) -> BoxedStrategy<Vec<u8>> {
    let long = |data: &[u8]| [&(data.len() as u32).to_be_bytes(), data].concat();
    match shape {
        's' => bytes(255).prop_map(|text| [&[text.len() as u8], &text[..]].concat()).boxed(),
        'S' => bytes(300).prop_map(move |text| long(&text)).boxed(),
        'F' => entries().prop_map(move |entries| long(table(&entries).encoded_entries())).boxed(),
        'a'..='e' => (0..2u8 << (shape as u8 - b'a')).prop_map(|bits| vec![bits]).boxed(),
        _ => vec(any::<u8>(), shape.to_digit(10).unwrap() as usize).boxed(),
    }
}

/// A frame of each method.
fn method_frames() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let one = |&(class, method, layout): &(u16, u16, &str)| {
        let fields: Vec<_> = layout.chars().map(field).collect();
        (any::<u16>(), fields).prop_map(move |(channel, fields)| {
            frame(
                1,
                channel,
                &[&class.to_be_bytes()[..], &method.to_be_bytes(), &fields.concat()].concat(),
            )
        })
    };
    LAYOUTS.iter().map(one).collect::<Vec<_>>()
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(91),
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn every_method_encodes_to_the_bytes_it_was_decoded_from(frames in method_frames(), piece in 1..600usize) {
        let wire = frames.concat();
        let decoded = decode_in_pieces(&wire, piece).unwrap();
        prop_assert_eq!(decoded.len(), 64);
        prop_assert_eq!(encode(&decoded), wire);
    }

    #[test]
    fn damaged_frames_give_the_same_result_however_they_are_split(
        frames in method_frames(),
        damage in vec((any::<prop::sample::Index>(), any::<u8>()), 64),
        piece in 1..40usize,
    ) {
        for (mut wire, (place, byte)) in frames.into_iter().zip(damage) {
            *place.get_mut(&mut wire) = byte;
            prop_assert_eq!(decode_in_pieces(&wire, piece), decode(&wire));
        }
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_table_gives_back_its_entries(entries in entries()) {
        let received = FieldTable::from_encoded_entries(table(&entries).encoded_entries().clone()).unwrap();
        let read: Vec<_> = received.iter().map(|(key, value)| (key.as_bytes().to_vec(), value)).collect();
        prop_assert_eq!(read, entries);
    }

    #[test]
    fn arbitrary_payloads_are_refused_or_survive_a_round_trip(
        kind in prop::sample::select(vec![1u8, 2, 3, 8]),
        (class, method, _) in prop::sample::select(LAYOUTS.to_vec()),
        tail in vec(prop_oneof![3 => 0..3u8, 1 => any::<u8>()], 0..24),
    ) {
        let id = if kind == 2 { [0, 60, 0, 0] } else { [0, class as u8, 0, method as u8] };
        let wire = frame(kind, 0, &[&id[..], &tail].concat());
        match decode(&wire) {
            Ok(frames) => prop_assert_eq!(decode(&encode(&frames)).unwrap(), frames),
            Err(error) => prop_assert!(error.offset() < wire.len() as u64),
        }
    }

    #[test]
    fn messages_survive_any_frame_size_and_partial_writes(
        sizes in vec(prop_oneof![0..200usize, 4080..4100usize, 8170..8200usize, 0..30_000usize], 1..6),
        frame_max in prop::sample::select(vec![4096u32, 8192, 131_072]),
        written in 1..9000usize,
    ) {
        let body = |size| (0..size).map(|index| (index % 251) as u8).collect::<Bytes>();
        let messages: Vec<_> = sizes.into_iter().map(|size| Message::new(body(size))).collect();
        let (mut queue, mut wire) = (WriteQueue::new(), Vec::new());
        for message in &messages {
            queue.push_message(1, &basic::Publish::default(), message, frame_max).unwrap();
            wire.extend(queue.copy_to_bytes(written.min(queue.len())));
        }
        wire.extend(queue.copy_to_bytes(queue.len()));

        let (mut assembler, mut received) = (Assembler::default(), Vec::new());
        for frame in decode(&wire).unwrap() {
            prop_assert!(encode(std::slice::from_ref(&frame)).len() <= frame_max as usize);
            if let Some(Command::Message(_, message)) = assembler.push(frame).unwrap() {
                received.push(message);
            }
        }
        prop_assert_eq!(received, messages);
    }
}

#[test]
fn every_subset_of_the_properties_survives() {
    let headers = FieldTable::builder().entry("k", 1).build().unwrap();
    let text = |text| Argument::Text(Bytes::from_static(text));
    type Setter<'a> = &'a dyn Fn(PropertiesBuilder) -> PropertiesBuilder;
    let all: [(&str, Argument, Setter); 14] = [
        ("content-type", text(b"a"), &|set| set.content_type("a")),
        ("content-encoding", text(b""), &|set| set.content_encoding("")),
        ("headers", Argument::Table(headers.clone()), &|set| set.headers(headers.clone())),
        ("delivery-mode", Argument::Number(2), &|set| set.delivery_mode(2)),
        ("priority", Argument::Number(9), &|set| set.priority(9)),
        ("correlation-id", text(b"\xff\xfe"), &|set| set.correlation_id(b"\xff\xfe")),
        ("reply-to", text(b"b"), &|set| set.reply_to("b")),
        ("expiration", text(b"60"), &|set| set.expiration("60")),
        ("message-id", text(b"c"), &|set| set.message_id("c")),
        ("timestamp", Argument::Number(u64::MAX), &|set| set.timestamp(u64::MAX)),
        ("type", text(b"d"), &|set| set.kind("d")),
        ("user-id", text(b"e"), &|set| set.user_id("e")),
        ("app-id", text(b"f"), &|set| set.app_id("f")),
        ("reserved", text(b"g"), &|set| set.cluster_id("g")),
    ];
    for subset in 0..1u16 << 14 {
        let chosen =
            || all.iter().enumerate().filter(|(bit, _)| subset >> bit & 1 == 1).map(|(_, one)| one);
        let properties =
            chosen().fold(Properties::builder(), |builder, one| one.2(builder)).build().unwrap();
        let wire = encode(&[Frame::Header { channel: 1, body_size: 0, properties }]);
        let [Frame::Header { properties, .. }] = &decode(&wire).unwrap()[..] else {
            panic!("not a header")
        };

        assert!(properties.iter().eq(chosen().map(|(name, value, _)| (*name, Ok(value.clone())))));
        assert_eq!(properties.message_id().is_some(), subset >> 8 & 1 == 1);
        assert_eq!(&properties.to_builder().build().unwrap(), properties);
    }
}
