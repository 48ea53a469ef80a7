//! Any bytes, as one direction of a connection.
#![no_main]

use bytes::BytesMut;
use leveret_codec::{Assembler, Command, Frame, FrameDecoder, ShortStr, basic};
use leveret_fuzz::{assert_printable, decode, encode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let whole = decode(bytes, usize::MAX);
    assert_eq!(decode(bytes, 1 + bytes.len() % 23), whole, "the split matters");

    // The unused bits of a flag byte are lost, so the bytes themselves may differ.
    let (frames, error) = whole;
    let encoded = encode(&frames);
    match error {
        None => assert_eq!(encoded.len(), bytes.len()),
        Some(error) => {
            assert!((encoded.len()..bytes.len()).contains(&(error.offset() as usize)), "{error}");
            assert_printable(&error.to_string());
        }
    }
    assert_eq!(decode(&encoded, usize::MAX), (frames.clone(), None));
    assert_printable(&format!("{frames:?}"));
    assert_eq!(decode_with_short_cuts(bytes), frames);
    assemble(frames, bytes.len() as u64 % 32);
});

/// Takes each delivery whole where it can, and gives the frames that it stands for.
fn decode_with_short_cuts(bytes: &[u8]) -> Vec<Frame> {
    let (mut decoder, mut input, mut frames) =
        (FrameDecoder::new(), BytesMut::from(bytes), Vec::new());
    loop {
        while let Some(whole) = decoder.whole_delivery(&mut input) {
            let (channel, body_size) = (whole.channel(), whole.body_size());
            let (delivery_tag, redelivered) = (whole.delivery_tag(), whole.redelivered());
            let consumer_tag = ShortStr::new("the tag", whole.consumer_tag()).unwrap();
            let (route, message) = whole.take();
            let (exchange, routing_key) = (route.exchange(), route.routing_key());
            let deliver =
                basic::Deliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key };
            frames.push(Frame::Method { channel, method: deliver.into() });
            frames.push(Frame::Header {
                channel,
                body_size,
                properties: message.properties().clone(),
            });
            frames.extend(
                (body_size > 0).then(|| Frame::Body { channel, chunk: message.into_body() }),
            );
        }
        let Ok(Some(frame)) = decoder.decode(&mut input) else { return frames };
        frames.push(frame);
    }
}

/// A body is kept if it is within the limit, and is then exactly the chunks since its header.
fn assemble(frames: Vec<Frame>, limit: u64) {
    let (mut assembler, mut announced, mut body) = (Assembler::new(limit), 0, Vec::new());
    for frame in frames {
        match &frame {
            Frame::Header { body_size, properties, .. } => {
                (announced, body) = (*body_size, Vec::new());
                assert_eq!(properties.to_builder().build().as_ref(), Ok(properties));
            }
            Frame::Body { chunk, .. } => body.extend_from_slice(chunk),
            _ => {}
        }
        match assembler.push(frame) {
            Ok(Some(Command::Message(_, message))) => {
                assert!(announced <= limit && announced == body.len() as u64);
                assert_eq!(message.body(), &body);
            }
            Ok(Some(Command::Oversized(_, size))) => {
                assert!(size > limit && size == announced && size == body.len() as u64);
            }
            Ok(_) => {}
            Err(_) => return,
        }
    }
}
