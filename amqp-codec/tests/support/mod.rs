use bytes::BufMut;
use leveret_codec::{DecodeError, Frame, FrameDecoder, ReadBuffer, WriteQueue};

pub(crate) fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    let size = payload.len() as u32;
    [&[kind], &channel.to_be_bytes()[..], &size.to_be_bytes(), payload, &[0xCE]].concat()
}

pub(crate) fn encode(frames: &[Frame]) -> Vec<u8> {
    let (mut queue, mut wire) = (WriteQueue::new(), Vec::new());
    frames.iter().for_each(|frame| queue.push_frame(frame, u32::MAX).unwrap());
    wire.put(queue);
    wire
}

pub(crate) fn decode(wire: &[u8]) -> Result<Vec<Frame>, DecodeError> {
    decode_in_pieces(wire, usize::MAX)
}

pub(crate) fn decode_in_pieces(wire: &[u8], piece: usize) -> Result<Vec<Frame>, DecodeError> {
    let (mut decoder, mut input, mut frames) = (FrameDecoder::new(), ReadBuffer::new(), Vec::new());
    for piece in wire.chunks(piece) {
        input.with_room().extend_from_slice(piece);
        while let Some(frame) = decoder.decode(input.unread())? {
            frames.push(frame);
        }
    }
    decoder.finish(input.unread()).map(|()| frames)
}
