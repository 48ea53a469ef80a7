//! Finds the frames in one direction of a connection.

use bytes::{Buf, BufMut, BytesMut};
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{Frame, FrameDecoder};

pub(crate) struct Frames {
    decoder: FrameDecoder,
    unread: BytesMut,
}

impl Frames {
    pub(crate) fn new() -> Self {
        let mut decoder = FrameDecoder::new();
        decoder.set_max_frame_bytes(DEFAULT_FRAME_BYTES);
        Self { decoder, unread: BytesMut::new() }
    }

    pub(crate) fn put(&mut self, bytes: impl Buf) {
        self.unread.put(bytes);
    }

    pub(crate) fn next(&mut self) -> Option<Frame> {
        self.decoder.decode(&mut self.unread).expect("every frame is whole")
    }
}
