//! One connection. The frames that come with every message are skimmed; the rest are decoded.

use std::collections::BTreeMap;
use std::ops::Bound;

use bytes::{Buf, Bytes, BytesMut};
use leveret_codec::limits::{DEFAULT_FRAME_BYTES, MIN_FRAME_BYTES};
use leveret_codec::{
    EncodeError, FieldTable, Frame, FrameDecoder, Method, PROTOCOL_HEADER, channel, connection,
};

use super::channel::Channel;
use super::refusal::Refusal;
use super::replies::Replies;
use super::store::Store;

const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;
const FRAME_END: u8 = 0xCE;
const BASIC: u8 = 60;
const PUBLISH: u8 = 40;
const ACK: u8 = 80;

/// A client that leaves this much unread is not read either.
const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) struct Session {
    phase: Phase,
    heartbeats: bool,
    channels: BTreeMap<u16, Channel>,
    /// The channel that delivered last, so that they take turns.
    last_served: u16,
    replies: Replies,
}

#[derive(PartialEq)]
enum Phase {
    AwaitingHeader,
    Handshake,
    Open,
    Closed,
}

impl Session {
    pub(super) fn new() -> Self {
        Self {
            phase: Phase::AwaitingHeader,
            heartbeats: false,
            channels: BTreeMap::new(),
            last_served: 0,
            replies: Replies::new(),
        }
    }

    /// Takes the whole frames from `input`, and confirms their messages with one ack a channel.
    /// Returns how many messages that was.
    pub(super) fn handle_input(&mut self, input: &mut BytesMut, store: &mut Store) -> u64 {
        let before = store.tally.published.messages;
        let mut rest = &input[..];
        let outcome = self.skim(&mut rest, store);
        input.advance(input.len() - rest.len());
        match outcome {
            Ok(()) => self.confirm(),
            Err(refusal) => self.close_with(refusal.to_close().into()),
        }
        store.tally.published.messages - before
    }

    /// What to send next, or nothing.
    pub(super) fn poll_output(&mut self, store: &mut Store) -> Bytes {
        let replies = &mut self.replies.queue;
        if !replies.is_empty() {
            return replies.copy_to_bytes(replies.len());
        }
        let last = self.last_served;
        [(Bound::Excluded(last), Bound::Unbounded), (Bound::Unbounded, Bound::Included(last))]
            .into_iter()
            .find_map(|turn| {
                self.channels.range_mut(turn).find_map(|(&id, channel)| {
                    channel.deliver(store).inspect(|_| self.last_served = id)
                })
            })
            .unwrap_or_default()
    }

    pub(super) fn send_heartbeat(&mut self) {
        self.replies.queue.push_heartbeat();
    }

    /// Some clients refuse a heartbeat during the handshake.
    pub(super) fn wants_heartbeats(&self) -> bool {
        self.heartbeats && self.phase == Phase::Open
    }

    pub(super) fn wants_input(&self) -> bool {
        self.replies.queue.len() < MAX_REPLY_BYTES
    }

    pub(super) fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    fn skim(&mut self, input: &mut &[u8], store: &mut Store) -> Result<(), Refusal> {
        if self.phase == Phase::AwaitingHeader {
            let Some(header) = input.split_off(..PROTOCOL_HEADER.len()) else { return Ok(()) };
            self.greet(header);
        }
        while !self.is_closed() {
            let Some(&[_, _, _, size @ ..]) = input.first_chunk::<7>() else { return Ok(()) };
            let size = u32::from_be_bytes(size);
            if size > self.replies.frame_max {
                return Err(Refusal::Framing);
            }
            let Some(frame) = input.split_off(..size as usize + 8) else { return Ok(()) };
            self.handle_frame(frame, store)?;
        }
        *input = &[];
        Ok(())
    }

    fn handle_frame(&mut self, frame: &[u8], store: &mut Store) -> Result<(), Refusal> {
        let &[kind, high, low, _, _, _, _, ref payload @ .., FRAME_END] = frame else {
            return Err(Refusal::Framing);
        };
        let id = u16::from_be_bytes([high, low]);
        match (kind, payload) {
            (METHOD, [0, BASIC, 0, PUBLISH, ..]) => self.channel(id)?.begin_message(),
            (HEADER, &[0, BASIC, 0, 0, a, b, c, d, e, f, g, h, ..]) => {
                let size = u64::from_be_bytes([a, b, c, d, e, f, g, h]);
                self.channel(id)?.begin_body(size, &mut store.tally)
            }
            (BODY, chunk) => self.channel(id)?.continue_body(chunk.len(), &mut store.tally),
            (METHOD, &[0, BASIC, 0, ACK, a, b, c, d, e, f, g, h, flags]) => {
                let tag = u64::from_be_bytes([a, b, c, d, e, f, g, h]);
                self.channel(id)?.settle(tag, flags & 1 == 1, &mut store.tally.acked)
            }
            _ => match FrameDecoder::new().decode(&mut frame.into())? {
                Some(Frame::Method { method, .. }) => self.handle_method(id, method, store),
                Some(Frame::Heartbeat) => Ok(()),
                _ => Err(Refusal::OutOfSequence),
            },
        }
    }

    fn handle_method(&mut self, id: u16, method: Method, store: &mut Store) -> Result<(), Refusal> {
        // A reply must not overtake the confirms of earlier messages.
        self.confirm();
        let replies = &mut self.replies;
        match method {
            Method::ConnectionStartOk(_) => {
                let frame_max = DEFAULT_FRAME_BYTES;
                replies.send(0, connection::Tune { channel_max: 2047, frame_max, heartbeat: 0 });
            }
            Method::ConnectionTuneOk(tuned) => {
                self.heartbeats = tuned.heartbeat > 0;
                replies.frame_max = match tuned.frame_max {
                    0 => DEFAULT_FRAME_BYTES,
                    bytes @ MIN_FRAME_BYTES..=DEFAULT_FRAME_BYTES => bytes,
                    bytes => return Err(Refusal::FrameMax(bytes)),
                };
            }
            Method::ConnectionOpen(_) => {
                replies.send(0, connection::OpenOk::default());
                self.phase = Phase::Open;
            }
            Method::ConnectionClose(_) => self.close_with(connection::CloseOk.into()),
            Method::ChannelOpen(_) => {
                self.channels.insert(id, Channel::new(id));
                replies.send(id, channel::OpenOk::default());
            }
            Method::ChannelClose(_) => {
                self.channels.remove(&id);
                replies.send(id, channel::CloseOk);
            }
            method => {
                let channel = self.channels.get_mut(&id).ok_or(Refusal::ChannelNotOpen(id))?;
                channel.handle_method(method, replies, store)?;
            }
        }
        Ok(())
    }

    fn greet(&mut self, header: &[u8]) {
        if header != PROTOCOL_HEADER {
            let ours = Frame::ProtocolHeader(PROTOCOL_HEADER);
            self.replies.queue.push_frame(&ours, MIN_FRAME_BYTES).expect("it has no size limit");
            self.phase = Phase::Closed;
            return;
        }
        let start = connection::Start {
            version_major: 0,
            version_minor: 9,
            server_properties: server_properties().expect("its keys are short"),
            mechanisms: "PLAIN AMQPLAIN".into(),
            locales: "en_US".into(),
        };
        self.replies.send(0, start);
        self.phase = Phase::Handshake;
    }

    fn confirm(&mut self) {
        self.channels.values_mut().for_each(|channel| channel.confirm(&mut self.replies));
    }

    fn close_with(&mut self, last_word: Method) {
        self.replies.send(0, last_word);
        self.channels.clear();
        self.phase = Phase::Closed;
    }

    fn channel(&mut self, id: u16) -> Result<&mut Channel, Refusal> {
        self.channels.get_mut(&id).ok_or(Refusal::ChannelNotOpen(id))
    }
}

fn server_properties() -> Result<FieldTable, EncodeError> {
    let capabilities = ["publisher_confirms", "basic.nack", "consumer_cancel_notify"]
        .into_iter()
        .fold(FieldTable::builder(), |table, capability| table.entry(capability, true));
    FieldTable::builder()
        .entry("product", "Leveret counting broker")
        .entry("version", env!("CARGO_PKG_VERSION"))
        .entry("capabilities", capabilities.build()?)
        .build()
}
