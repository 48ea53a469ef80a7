//! Making frames beforehand, and skimming those that arrive.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use bytes::BufMut;
use leveret_benches::driver::Job;
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{Message, Method, WriteQueue, basic};

pub(crate) const BLOCK_BYTES: usize = 256 << 10;
const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;

pub(crate) fn method(channel: u16, method: impl Into<Method>) -> Result<Vec<u8>> {
    let (mut frames, mut bytes) = (WriteQueue::new(), Vec::new());
    frames.push_method(channel, &method.into(), DEFAULT_FRAME_BYTES)?;
    bytes.put(frames);
    Ok(bytes)
}

pub(crate) fn publish(job: &Job, channel: u16, message: &Message) -> Result<Vec<u8>> {
    let routing_key = job.queue.as_str().try_into()?;
    let publish = basic::Publish { routing_key, mandatory: true, ..Default::default() };
    let (mut frames, mut bytes) = (WriteQueue::new(), Vec::new());
    frames.push_message(channel, &publish, message, DEFAULT_FRAME_BYTES)?;
    bytes.put(frames);
    Ok(bytes)
}

/// The channel and the number of a confirm.
pub(crate) fn confirm(frame: &[u8]) -> Result<(u16, u64)> {
    let &[METHOD, high, low, _, _, _, _, 0, 60, 0, 80, ref tag @ .., _, _] = frame else {
        bail!("a message was refused");
    };
    Ok((u16::from_be_bytes([high, low]), u64::from_be_bytes(tag.try_into()?)))
}

/// What has arrived of the deliveries.
#[derive(Default)]
pub(crate) struct Received {
    headers: usize,
    bytes: usize,
}

impl Received {
    pub(crate) fn add(&mut self, frame: &[u8]) {
        match frame {
            [HEADER, ..] => self.headers += 1,
            [BODY, ..] => self.bytes += frame.len() - 8,
            _ => {}
        }
    }

    pub(crate) fn has(&self, messages: usize, size: usize) -> bool {
        self.headers >= messages && self.bytes >= messages * size
    }
}

/// The read buffer.
pub(crate) struct Input {
    buffer: Vec<u8>,
    unread: Range<usize>,
}

impl Input {
    pub(crate) fn new() -> Self {
        Self { buffer: vec![0; BLOCK_BYTES], unread: 0..0 }
    }

    /// The length of the next frame with its framing, if it is whole.
    pub(crate) fn next_length(&self) -> Option<usize> {
        let &[_, _, _, size @ ..] = self.buffer[self.unread.clone()].first_chunk::<7>()?;
        Some(u32::from_be_bytes(size) as usize + 8).filter(|&length| length <= self.unread.len())
    }

    pub(crate) fn take(&mut self, length: usize) -> &[u8] {
        self.unread.start += length;
        &self.buffer[self.unread.start - length..self.unread.start]
    }

    pub(crate) fn room(&mut self) -> &mut [u8] {
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        &mut self.buffer[self.unread.end..]
    }

    pub(crate) fn filled(&mut self, read: usize) -> Result<()> {
        ensure!(read > 0, "the broker has closed the connection");
        self.unread.end += read;
        Ok(())
    }
}
