use bytes::{Bytes, BytesMut};

use crate::frame::{
    BODY, CONTENT_CLASS, END, HEADER, HEARTBEAT, METHOD, OVERHEAD_BYTES, PREFIX_BYTES,
};
use crate::limits::{DEFAULT_FRAME_BYTES, DEFAULT_HEADER_BYTES};
use crate::wire::Reader;
use crate::{DecodeError, Frame, Malformed, Method, PROTOCOL_HEADER, Properties, WholeDelivery};

/// Turns one direction of a connection into frames, however its bytes are split.
#[derive(Debug)]
pub struct FrameDecoder {
    frame_max: u32,
    header_max: u32,
    /// Whole frames, taken from the input in one piece so that they share one allocation.
    block: Bytes,
    /// How much of `block` has been decoded.
    cursor: usize,
    /// Where `block` starts in the stream.
    block_offset: u64,
}

impl FrameDecoder {
    /// A decoder at the start of a stream, with the default [`limits`](crate::limits).
    pub fn new() -> Self {
        Self {
            frame_max: DEFAULT_FRAME_BYTES,
            header_max: DEFAULT_HEADER_BYTES,
            block: Bytes::new(),
            cursor: 0,
            block_offset: 0,
        }
    }

    /// Sets the largest frame accepted, framing included.
    pub fn set_max_frame_bytes(&mut self, bytes: u32) {
        self.frame_max = bytes;
    }

    /// Sets the largest header frame accepted where that is more than `frame_max`.
    pub fn set_max_header_bytes(&mut self, bytes: u32) {
        self.header_max = bytes;
    }

    /// Takes the next frame, or returns `None` if `input` needs more bytes first.
    ///
    /// It may take several frames from `input` at once, so call it until it returns `None`.
    /// After an error the stream cannot be read further.
    #[inline]
    pub fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Frame>, DecodeError> {
        if !self.has_frames(input) {
            if self.is_at_protocol_header(input) {
                return Ok(self.take_protocol_header(input));
            }
            self.check_prefix(input).map_err(|error| error.offset_by(self.block_offset))?;
            return Ok(None);
        }
        self.next_in_block().map(Some).map_err(|error| error.offset_by(self.block_offset))
    }

    /// The delivery that comes next, if its frames are all there, side by side, with the body in one.
    ///
    /// It is only a faster way to read what [`decode`](Self::decode) would give. After `None`, call
    /// `decode`, which reads every other input and reports errors. [`WholeDelivery`] has an example.
    #[inline(always)]
    pub fn whole_delivery(&mut self, input: &mut BytesMut) -> Option<WholeDelivery<'_>> {
        self.has_frames(input).then_some(())?;
        WholeDelivery::find(&self.block, &mut self.cursor, self.frame_max)
    }

    /// Checks, once the stream has ended and `decode` has returned `None`, that it did not end
    /// inside a frame.
    pub fn finish(&self, input: &[u8]) -> Result<(), DecodeError> {
        if input.is_empty() {
            return Ok(());
        }
        Err(DecodeError::new(self.cursor, "the last frame", Malformed::Truncated)
            .offset_by(self.block_offset))
    }

    #[inline]
    fn has_frames(&mut self, input: &mut BytesMut) -> bool {
        self.cursor < self.block.len() || self.take_block(input)
    }

    fn take_block(&mut self, input: &mut BytesMut) -> bool {
        self.block_offset += std::mem::take(&mut self.cursor) as u64;
        let whole = if self.is_at_protocol_header(input) { 0 } else { whole_frames(input) };
        self.block = if whole == 0 { Bytes::new() } else { input.split_to(whole).freeze() };
        whole > 0
    }

    fn is_at_protocol_header(&self, input: &[u8]) -> bool {
        self.block_offset == 0 && PROTOCOL_HEADER[..4].starts_with(&input[..input.len().min(4)])
    }

    fn take_protocol_header(&mut self, input: &mut BytesMut) -> Option<Frame> {
        let header = *input.first_chunk()?;
        bytes::Buf::advance(input, PROTOCOL_HEADER.len());
        self.block_offset = PROTOCOL_HEADER.len() as u64;
        Some(Frame::ProtocolHeader(header))
    }

    /// Refuses a frame as soon as its first bytes show that it is wrong.
    #[inline]
    fn check_prefix(&self, frame: &[u8]) -> Result<(), DecodeError> {
        let limit = match frame.first() {
            None | Some(&(METHOD | BODY | HEARTBEAT)) => self.frame_max,
            Some(&HEADER) => self.frame_max.max(self.header_max),
            Some(&other) => {
                return Err(DecodeError::new(
                    self.cursor,
                    "frame-type",
                    Malformed::FrameType(other),
                ));
            }
        };
        match frame_size(frame) {
            Some(size) if size > u64::from(limit) => Err(DecodeError::new(
                self.cursor + 3,
                "frame-size",
                Malformed::FrameTooLarge { size, limit },
            )),
            _ => Ok(()),
        }
    }

    #[inline]
    fn next_in_block(&mut self) -> Result<Frame, DecodeError> {
        let rest = &self.block[self.cursor..];
        self.check_prefix(rest)?;
        let size = frame_size(rest).expect("the block holds whole frames") as usize;
        let (frame, end) = (&rest[..size - 1], rest[size - 1]);
        if end != END {
            return Err(DecodeError::new(
                self.cursor + size - 1,
                "frame-end",
                Malformed::FrameEnd(end),
            ));
        }
        let channel = u16::from_be_bytes([frame[1], frame[2]]);
        let payload = &mut Reader::new(&self.block, &frame[PREFIX_BYTES..]);
        let frame = match frame[0] {
            METHOD => Frame::Method { channel, method: Method::read(payload)? },
            HEADER => read_header(channel, payload)?,
            BODY => Frame::Body { channel, chunk: payload.keep(payload.rest()) },
            _ if channel == 0 => payload.finish("a heartbeat").map(|()| Frame::Heartbeat)?,
            _ => {
                return Err(DecodeError::new(
                    self.cursor + 1,
                    "channel",
                    Malformed::HeartbeatChannel(channel),
                ));
            }
        };
        self.cursor += size;
        Ok(frame)
    }
}

impl Default for FrameDecoder {
    fn default() -> Self {
        Self::new()
    }
}

#[inline]
fn read_header(channel: u16, input: &mut Reader<'_>) -> Result<Frame, DecodeError> {
    let start = input.within(input.rest());
    let (class, weight) = (input.field("class-id")?, input.field("weight")?);
    if (class, weight) != (CONTENT_CLASS, 0) {
        return Err(start.error("class-id", Malformed::HeaderClass(class, weight)));
    }
    Ok(Frame::Header {
        channel,
        body_size: input.field("body-size")?,
        properties: Properties::read(input)?,
    })
}

/// The size of the frame that starts `input`, framing included, once its prefix is there.
#[inline]
fn frame_size(input: &[u8]) -> Option<u64> {
    let [_, _, _, size @ ..] = *input.first_chunk::<PREFIX_BYTES>()?;
    Some(u64::from(u32::from_be_bytes(size)) + OVERHEAD_BYTES as u64)
}

/// How many bytes at the start of `input` are whole frames.
fn whole_frames(input: &[u8]) -> usize {
    let mut rest = input;
    while let Some(after) =
        frame_size(rest).and_then(|size| rest.get(usize::try_from(size).ok()?..))
    {
        rest = after;
    }
    input.len() - rest.len()
}
