//! The short cuts for deliveries and publishes give what the long way gives.

use std::hash::{BuildHasher, RandomState};

use bytes::{BufMut, Bytes, BytesMut};
use leveret_codec::{
    Assembler, Command, FieldTable, FieldValue, FrameDecoder, Message, Method, Properties, Route,
    ShortStr, WriteQueue, basic,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const FRAME_MAX: u32 = 200;

#[derive(Debug, PartialEq)]
enum Seen {
    Delivery(u16, Vec<u8>, u64, bool, Route, Message),
    Other(Command),
    Error(String),
}

/// What a peer makes of `wire`, and how many deliveries took the short cut.
fn read(wire: &[u8], piece: usize, takes_short_cut: bool) -> (Vec<Seen>, usize) {
    let (mut decoder, mut assembler) = (FrameDecoder::new(), Assembler::new(250));
    decoder.set_max_frame_bytes(FRAME_MAX);
    let (mut input, mut seen, mut short_cuts) = (BytesMut::new(), Vec::new(), 0);
    for piece in wire.chunks(piece) {
        input.extend_from_slice(piece);
        loop {
            if takes_short_cut
                && let Some(whole) = decoder.whole_delivery(&mut input)
                && assembler.may_be_bypassed(whole.body_size())
            {
                let (channel, consumer) = (whole.channel(), whole.consumer_tag().to_vec());
                let (tag, redelivered) = (whole.delivery_tag(), whole.redelivered());
                let (route, message) = whole.take();
                seen.push(Seen::Delivery(channel, consumer, tag, redelivered, route, message));
                short_cuts += 1;
                continue;
            }
            let next = match decoder.decode(&mut input) {
                Ok(None) => break,
                Ok(Some(frame)) => {
                    let channel = frame.channel();
                    let command = assembler.push(frame).map_err(|error| error.to_string());
                    command.map(|command| command.map(|command| describe(channel, command)))
                }
                Err(error) => Err(error.to_string()),
            };
            match next {
                Ok(next) => seen.extend(next),
                Err(error) => {
                    seen.push(Seen::Error(error));
                    return (seen, short_cuts);
                }
            }
        }
    }
    (seen, short_cuts)
}

fn describe(channel: u16, command: Command) -> Seen {
    let Command::Message(Method::BasicDeliver(deliver), message) = command else {
        return Seen::Other(command);
    };
    let (consumer, route) = (
        deliver.consumer_tag.as_bytes().to_vec(),
        Route::from_fields(&deliver.exchange, &deliver.routing_key),
    );
    Seen::Delivery(channel, consumer, deliver.delivery_tag, deliver.redelivered, route, message)
}

fn route() -> impl Strategy<Value = Route> {
    (vec(any::<u8>(), 0..9), vec(any::<u8>(), 0..9))
        .prop_map(|(exchange, key)| Route::new(exchange, key).unwrap())
}

fn message(longest: usize) -> impl Strategy<Value = Message> {
    let full = Properties::builder()
        .persistent(true)
        .headers(FieldTable::builder().entry("a", 1).build().unwrap());
    let properties = prop_oneof![Just(Properties::default()), Just(full.build().unwrap())];
    let body = prop_oneof![Just(Vec::new()), vec(any::<u8>(), 1..8), vec(any::<u8>(), 1..longest)];
    (body, properties).prop_map(|(body, properties)| Message::new(body).with_properties(properties))
}

fn deliveries(longest: usize) -> impl Strategy<Value = (Vec<u8>, usize)> {
    vec((any::<u16>(), any::<u64>(), any::<bool>(), route(), message(longest)), 1..5).prop_map(
        |deliveries| {
            let mut output = WriteQueue::new();
            for &(channel, delivery_tag, redelivered, ref route, ref message) in &deliveries {
                let (exchange, routing_key) = (route.exchange(), route.routing_key());
                let consumer_tag = "me".try_into().unwrap();
                let deliver = basic::Deliver {
                    consumer_tag,
                    delivery_tag,
                    redelivered,
                    exchange,
                    routing_key,
                };
                output.push_message(channel, &deliver, message, FRAME_MAX).unwrap();
            }
            (drain(output), deliveries.len())
        },
    )
}

fn drain(output: WriteQueue) -> Vec<u8> {
    let mut wire = Vec::new();
    wire.put(output);
    wire
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_delivery_that_fits_a_frame_is_taken_whole((wire, count) in deliveries(190)) {
        prop_assert_eq!(read(&wire, usize::MAX, true), (read(&wire, usize::MAX, false).0, count));
    }

    #[test]
    fn split_or_damaged_deliveries_read_the_same_either_way(
        (mut wire, _) in deliveries(300),
        damage in vec((any::<Index>(), prop_oneof![0..4u8, any::<u8>()]), 0..3),
        piece in 1..600usize,
    ) {
        for (place, byte) in damage {
            *place.get_mut(&mut wire) = byte;
        }
        prop_assert_eq!(read(&wire, piece, true).0, read(&wire, piece, false).0);
    }

    #[test]
    fn a_publish_has_the_same_bytes_either_way(route in route(), mandatory: bool, message in message(300)) {
        let (exchange, routing_key) = (route.exchange(), route.routing_key());
        let publish = basic::Publish { exchange, routing_key, mandatory, ..Default::default() };
        let (mut long, mut short) = (WriteQueue::new(), WriteQueue::new());
        long.push_message(7, &publish, &message, FRAME_MAX).unwrap();
        short.push_publish(7, &route, mandatory, &message, FRAME_MAX).unwrap();
        prop_assert_eq!(drain(short), drain(long));
    }
}

/// Short routes and strings are held in place and long ones are shared, which must not show.
#[test]
fn routes_and_strings_act_alike_at_every_length() {
    let hasher = RandomState::new();
    let text = "abcdefghijklmnopqrstuvwxyz0123456789";
    for (split, end) in (0..text.len()).flat_map(|end| (0..=end).map(move |split| (split, end))) {
        let (exchange, key) = (&text[..split], &text[split..end]);
        let deliver = basic::Deliver {
            exchange: ShortStr::from_static(exchange),
            routing_key: ShortStr::from_static(key),
            ..Default::default()
        };
        let (mut queue, mut input) = (WriteQueue::new(), BytesMut::new());
        queue.push_message(1, &deliver, &Message::persistent(""), 4096).unwrap();
        input.put(queue);
        let (route, message) = FrameDecoder::new().whole_delivery(&mut input).unwrap().take();
        assert_eq!(message, Message::persistent(""));

        let made = Route::new(exchange, key).unwrap();
        assert_eq!((&route, hasher.hash_one(&route)), (&made, hasher.hash_one(&made)));
        assert_eq!(
            (route.exchange(), route.routing_key()),
            (deliver.exchange, deliver.routing_key)
        );
        assert_eq!(hasher.hash_one(route.routing_key()), hasher.hash_one(key.as_bytes()));
        assert_eq!(route.exchange().cmp(&ShortStr::from_static(key)), exchange.cmp(key));
        assert_eq!(Bytes::from(route.routing_key()), key);
        assert_eq!(FieldValue::from(route.routing_key()), key.into());
    }
}
