//! Any bytes, as one direction of a connection.
#![no_main]

use leveret_codec::{Assembler, Command, Frame};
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
    assemble(frames, bytes.len() as u64 % 32);
});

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
