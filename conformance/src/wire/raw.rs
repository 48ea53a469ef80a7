//! Frames as bytes, for cases that split them or send what the codec refuses to write.

use bytes::BufMut;
use leveret_codec::{Frame, Message, Method, WriteQueue};

pub(crate) const METHOD: u8 = 1;
const HEADER: u8 = 2;
pub(crate) const HEARTBEAT: u8 = 8;
/// What a frame takes beside its payload.
pub(crate) const OVERHEAD: usize = 8;

pub(crate) fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    let size = payload.len() as u32;
    [&[kind][..], &channel.to_be_bytes(), &size.to_be_bytes(), payload, &[0xCE]].concat()
}

/// The payload of a method's frame.
pub(crate) fn payload(method: impl Into<Method>) -> Vec<u8> {
    let frame = encode(&[Frame::Method { channel: 0, method: method.into() }]);
    frame[OVERHEAD - 1..frame.len() - 1].to_vec()
}

/// A content header. `properties` starts with the flags.
pub(crate) fn header(channel: u16, class: u16, body_size: u64, properties: &[u8]) -> Vec<u8> {
    let payload = [&class.to_be_bytes()[..], &[0, 0], &body_size.to_be_bytes(), properties];
    frame(HEADER, channel, &payload.concat())
}

/// A method, a header, and the body in pieces of `chunk` bytes.
pub(crate) fn content(
    channel: u16,
    method: impl Into<Method>,
    message: &Message,
    chunk: usize,
) -> Vec<Frame> {
    let (body, properties) = (message.body(), message.properties().clone());
    let start = [
        Frame::Method { channel, method: method.into() },
        Frame::Header { channel, body_size: body.len() as u64, properties },
    ];
    let pieces =
        body.chunks(chunk).map(|piece| Frame::Body { channel, chunk: body.slice_ref(piece) });
    start.into_iter().chain(pieces).collect()
}

/// The frames end to end, whatever their size.
pub(crate) fn encode(frames: &[Frame]) -> Vec<u8> {
    let (mut queue, mut bytes) = (WriteQueue::new(), Vec::new());
    for frame in frames {
        queue.push_frame(frame, u32::MAX).expect("no frame of a case nears 4 GiB");
    }
    bytes.put(&mut queue);
    bytes
}
