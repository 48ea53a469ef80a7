use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

use crate::frame::{
    BODY, CONTENT_CLASS, END, HEADER, HEARTBEAT, METHOD, OVERHEAD_BYTES, PREFIX_BYTES,
};
use crate::wire::Arguments;
use crate::{AnyMethod, EncodeError, Frame, Message, Properties, Route, basic};

/// Up to this size, copying a body costs less than another slice in a vectored write.
const COPY_BYTES: usize = 4096;
/// The class, the weight and the body's size, which come before a message's properties.
const HEADER_FIELD_BYTES: usize = 12;

/// Frames on their way to a socket, to be drained as a [`Buf`].
///
/// Small frames lie end to end, and large bodies are held by reference for a vectored write.
/// Each push is all or nothing, and takes the `frame_max` that the connection agreed on.
#[derive(Debug, Default)]
pub struct WriteQueue {
    copied: Vec<u8>,
    /// How much of `copied` has been drained.
    cursor: usize,
    /// Each belongs before the byte of `copied` at its position.
    referenced: VecDeque<(usize, Bytes)>,
    referenced_bytes: usize,
}

impl WriteQueue {
    /// An empty queue.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many bytes are waiting.
    #[inline]
    pub fn len(&self) -> usize {
        self.copied.len() - self.cursor + self.referenced_bytes
    }

    /// Whether nothing is waiting.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Queues one frame.
    pub fn push_frame(&mut self, frame: &Frame, frame_max: u32) -> Result<(), EncodeError> {
        match frame {
            Frame::ProtocolHeader(header) => self.copied.extend_from_slice(header),
            Frame::Method { channel, method } => self.push_method(*channel, method, frame_max)?,
            Frame::Header { channel, body_size, properties } => {
                self.push_header(*channel, *body_size, properties, frame_max)?;
            }
            Frame::Body { channel, chunk } => {
                EncodeError::check_length(
                    "a body frame",
                    chunk.len() + OVERHEAD_BYTES,
                    frame_max as usize,
                )?;
                self.push_chunk(*channel, chunk, chunk);
            }
            Frame::Heartbeat => self.push_heartbeat(),
        }
        Ok(())
    }

    /// Queues a heartbeat.
    pub fn push_heartbeat(&mut self) {
        self.push_prefix(HEARTBEAT, 0, 0);
        self.copied.push(END);
    }

    /// Queues a method frame.
    #[inline]
    pub fn push_method(
        &mut self,
        channel: u16,
        method: &impl AnyMethod,
        frame_max: u32,
    ) -> Result<(), EncodeError> {
        let start = self.copied.len();
        self.push_prefix(METHOD, channel, 0);
        let name = method.write_method(&mut self.copied);
        self.copied.push(END);
        let size = self.copied.len() - start;
        EncodeError::check_length(name, size, frame_max as usize)
            .inspect_err(|_| self.copied.truncate(start))?;
        let payload_size = (size - OVERHEAD_BYTES) as u32;
        self.copied[start + 3..start + PREFIX_BYTES].copy_from_slice(&payload_size.to_be_bytes());
        Ok(())
    }

    /// Queues a method and its message, with the body split to fit `frame_max`.
    #[inline]
    pub fn push_message(
        &mut self,
        channel: u16,
        method: &impl AnyMethod,
        message: &Message,
        frame_max: u32,
    ) -> Result<(), EncodeError> {
        let (start, body) = (self.copied.len(), message.body());
        self.push_method(channel, method, frame_max)?;
        self.push_header(channel, body.len() as u64, message.properties(), frame_max)
            .inspect_err(|_| self.copied.truncate(start))?;
        self.push_body(channel, body, frame_max);
        Ok(())
    }

    /// Queues a `basic.publish` and its message. The bytes are those of
    /// [`push_message`](Self::push_message), without the cost of building a [`basic::Publish`].
    ///
    /// With `mandatory`, the broker returns a message that reaches no queue.
    #[inline]
    pub fn push_publish(
        &mut self,
        channel: u16,
        route: &Route,
        mandatory: bool,
        message: &Message,
        frame_max: u32,
    ) -> Result<(), EncodeError> {
        const RESERVED: [u8; 2] = [0; 2];
        let (route, body) = (&route.encoded[..], message.body());
        let properties = message.properties().encoded();
        let spec = basic::Publish::SPEC;
        let ids = (u32::from(spec.class_id) << 16 | u32::from(spec.method_id)).to_be_bytes();
        let method_size = ids.len() + RESERVED.len() + route.len() + 1;
        EncodeError::check_length(spec.name, method_size + OVERHEAD_BYTES, frame_max as usize)?;
        check_header_fits(properties, frame_max)?;

        // The parts of fixed size go in together, since each addition checks the capacity.
        let method: [u8; PREFIX_BYTES + 6] =
            join([&prefix(METHOD, channel, method_size), &ids, &RESERVED]);
        let header = header_start(channel, body.len() as u64, properties);
        let header: [u8; 2 + PREFIX_BYTES + HEADER_FIELD_BYTES] =
            join([&[mandatory.into(), END], &header]);
        self.copied.extend_from_slice(&method);
        self.copied.extend_from_slice(route);
        self.copied.extend_from_slice(&header);
        self.copied.extend_from_slice(properties);
        self.copied.push(END);
        self.push_body(channel, body, frame_max);
        Ok(())
    }

    #[inline]
    fn push_header(
        &mut self,
        channel: u16,
        body_size: u64,
        properties: &Properties,
        frame_max: u32,
    ) -> Result<(), EncodeError> {
        let properties = properties.encoded();
        check_header_fits(properties, frame_max)?;
        self.copied.extend_from_slice(&header_start(channel, body_size, properties));
        self.copied.extend_from_slice(properties);
        self.copied.push(END);
        Ok(())
    }

    #[inline]
    fn push_body(&mut self, channel: u16, body: &Bytes, frame_max: u32) {
        for chunk in body.chunks(frame_max as usize - OVERHEAD_BYTES) {
            self.push_chunk(channel, body, chunk);
        }
    }

    #[inline]
    fn push_chunk(&mut self, channel: u16, body: &Bytes, chunk: &[u8]) {
        self.push_prefix(BODY, channel, chunk.len());
        if chunk.len() <= COPY_BYTES {
            self.copied.extend_from_slice(chunk);
        } else {
            self.referenced.push_back((self.copied.len(), body.slice_ref(chunk)));
            self.referenced_bytes += chunk.len();
        }
        self.copied.push(END);
    }

    #[inline]
    fn push_prefix(&mut self, kind: u8, channel: u16, size: usize) {
        self.copied.extend_from_slice(&prefix(kind, channel, size));
    }

    /// The waiting bytes, in order.
    fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = self.cursor;
        let referenced = self.referenced.iter().map(|(position, body)| (*position, &body[..]));
        referenced
            .chain([(self.copied.len(), &[][..])])
            .flat_map(move |(position, body)| {
                [&self.copied[std::mem::replace(&mut start, position)..position], body]
            })
            .filter(|slice| !slice.is_empty())
    }

    /// Frees the drained bytes once they outweigh the rest, so that moving the rest is amortised.
    fn compact(&mut self) {
        if self.cursor >= self.copied.len() - self.cursor {
            self.copied.drain(..self.cursor);
            self.referenced.iter_mut().for_each(|(position, _)| *position -= self.cursor);
            self.cursor = 0;
        }
    }
}

#[inline]
fn prefix(kind: u8, channel: u16, size: usize) -> [u8; PREFIX_BYTES] {
    let [prefix @ .., _] =
        (u64::from(kind) << 56 | u64::from(channel) << 40 | (size as u64) << 8).to_be_bytes();
    prefix
}

/// A header frame, up to its properties.
#[inline]
fn header_start(
    channel: u16,
    body_size: u64,
    properties: &[u8],
) -> [u8; PREFIX_BYTES + HEADER_FIELD_BYTES] {
    let prefix = prefix(HEADER, channel, HEADER_FIELD_BYTES + properties.len());
    join([&prefix, &(u32::from(CONTENT_CLASS) << 16).to_be_bytes(), &body_size.to_be_bytes()])
}

#[inline]
fn check_header_fits(properties: &[u8], frame_max: u32) -> Result<(), EncodeError> {
    let size = HEADER_FIELD_BYTES + properties.len() + OVERHEAD_BYTES;
    EncodeError::check_length("the frame of headers and properties", size, frame_max as usize)
}

#[inline(always)]
fn join<const LEN: usize, const PARTS: usize>(parts: [&[u8]; PARTS]) -> [u8; LEN] {
    let (mut joined, mut start) = ([0; LEN], 0);
    for part in parts {
        joined[start..start + part.len()].copy_from_slice(part);
        start += part.len();
    }
    joined
}

impl Buf for WriteQueue {
    fn remaining(&self) -> usize {
        self.len()
    }

    fn chunk(&self) -> &[u8] {
        self.slices().next().unwrap_or_default()
    }

    fn chunks_vectored<'a>(&'a self, slots: &mut [IoSlice<'a>]) -> usize {
        slots.iter_mut().zip(self.slices()).map(|(slot, slice)| *slot = IoSlice::new(slice)).count()
    }

    fn advance(&mut self, mut count: usize) {
        assert!(count <= self.len(), "cannot advance past the end of the queue");
        while let Some((position, body)) = self.referenced.front_mut()
            && count > *position - self.cursor
        {
            count -= *position - self.cursor;
            self.cursor = *position;
            let taken = count.min(body.len());
            body.advance(taken);
            self.referenced_bytes -= taken;
            count -= taken;
            if body.is_empty() {
                self.referenced.pop_front();
            }
        }
        self.cursor += count;
        self.compact();
    }
}
