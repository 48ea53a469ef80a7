//! Reads a recording a block at a time.

use std::io::{ErrorKind, Read};

use anyhow::{Result, anyhow};
use leveret_codec::{DecodeError, Frame, FrameDecoder, Properties, ReadBuffer};

use super::line::Line;

/// One direction need not show what `frame_max` was agreed, so this is far above any in use.
const FRAME_BYTES: u32 = 16 << 20;
const READ_BYTES: usize = 64 << 10;

pub(super) struct Recording<R> {
    input: R,
    block: Vec<u8>,
    buffer: ReadBuffer,
    decoder: FrameDecoder,
}

impl<R: Read> Recording<R> {
    pub(super) fn new(input: R) -> Self {
        let mut decoder = FrameDecoder::new();
        decoder.set_max_frame_bytes(FRAME_BYTES);
        Self { input, block: vec![0; READ_BYTES], buffer: ReadBuffer::new(), decoder }
    }

    /// Reads once. Returns false at the end, or an error if that is inside a frame.
    pub(super) fn read_more(&mut self) -> Result<bool> {
        let count = loop {
            match self.input.read(&mut self.block) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        if count == 0 {
            self.decoder.finish(self.buffer.unread())?;
        }
        self.buffer.with_room().extend_from_slice(&self.block[..count]);
        Ok(count > 0)
    }

    /// The next frame among the bytes read so far.
    pub(super) fn next_line(&mut self) -> Result<Option<Line>> {
        let Some(frame) = self.decoder.decode(self.buffer.unread())? else { return Ok(None) };
        Line::new(&frame).map(Some).map_err(|error| match &frame {
            Frame::Header { properties, .. } => self.locate(&error, properties),
            _ => error.into(),
        })
    }

    /// Restates an error in the last frame's `properties`, which counts from their first byte.
    fn locate(&self, error: &DecodeError, properties: &Properties) -> anyhow::Error {
        // A stray byte would be reported where the next frame starts.
        let next_frame = self.decoder.finish(&[0]).expect_err("a byte is not a frame").offset();
        let offset = next_frame - 1 - properties.encoded_len() as u64 + error.offset();
        anyhow!("at byte {offset}, in {}: {}", error.field(), error.kind())
    }
}
