use std::io;

use bytes::{BufMut, BytesMut};
use tokio_util::codec::{Decoder, Encoder};

use crate::limits::DEFAULT_FRAME_BYTES;
use crate::{DecodeError, EncodeError, Frame, FrameDecoder, WriteQueue};

/// Frames in both directions, for tokio-util's `Framed`.
#[derive(Debug)]
pub struct FrameCodec {
    decoder: FrameDecoder,
    scratch: WriteQueue,
    frame_max: u32,
}

impl FrameCodec {
    /// A codec at the start of a connection, with the default [`limits`](crate::limits).
    pub fn new() -> Self {
        Self {
            decoder: FrameDecoder::new(),
            scratch: WriteQueue::new(),
            frame_max: DEFAULT_FRAME_BYTES,
        }
    }

    /// Sets the largest frame in either direction, framing included.
    pub fn set_max_frame_bytes(&mut self, bytes: u32) {
        self.decoder.set_max_frame_bytes(bytes);
        self.frame_max = bytes;
    }
}

impl Default for FrameCodec {
    fn default() -> Self {
        Self::new()
    }
}

impl Decoder for FrameCodec {
    type Item = Frame;
    type Error = FramedError;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Frame>, FramedError> {
        Ok(self.decoder.decode(input)?)
    }

    fn decode_eof(&mut self, input: &mut BytesMut) -> Result<Option<Frame>, FramedError> {
        let frame = self.decoder.decode(input)?;
        if frame.is_none() {
            self.decoder.finish(input)?;
        }
        Ok(frame)
    }
}

impl Encoder<Frame> for FrameCodec {
    type Error = FramedError;

    fn encode(&mut self, frame: Frame, output: &mut BytesMut) -> Result<(), FramedError> {
        self.scratch.push_frame(&frame, self.frame_max)?;
        output.put(&mut self.scratch);
        Ok(())
    }
}

/// Why a [`FrameCodec`] failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FramedError {
    /// The stream failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The peer's bytes are not AMQP.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// A frame does not fit.
    #[error(transparent)]
    Encode(#[from] EncodeError),
}
