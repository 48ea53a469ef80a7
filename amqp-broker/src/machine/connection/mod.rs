//! One client's connection: its bytes, its phases and its end.

mod channels;
mod handshake;
mod login;
mod timers;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use bytes::BytesMut;
use leveret_codec::{Frame, FrameDecoder, Malformed, Method, ShortStr, WriteQueue, connection};

use self::handshake::{Capabilities, MIN_FRAME_BYTES, Step};
use self::timers::Timers;
pub(crate) use self::view::ConnectionView;
use super::SocketState;
use super::channel::Channel;
use super::outbox::{FRAMING_BYTES, Outbox};
use crate::model::refusal::{self, FailedMethod};
use crate::model::{Caller, ConnectionId, ConsumerKey, Event, Refusal};
use crate::store::Store;

#[derive(Debug)]
pub(super) struct Connection {
    id: ConnectionId,
    phase: Phase,
    input: BytesMut,
    decoder: FrameDecoder,
    outbox: Outbox,
    timers: Timers,
    capabilities: Capabilities,
    pub(super) introduction: view::Introduction,
    /// Who logged in, until the connection opens.
    user: Vec<u8>,
    caller: Option<Arc<Caller>>,
    /// The last method read, which a refusal of it or of its content names.
    failed_method: FailedMethod,
    channel_max: u16,
    channels: BTreeMap<u16, Channel>,
    /// Channels that the broker has closed, until the client agrees.
    closing_channels: BTreeSet<u16>,
    /// Channels that owe confirms.
    confirming: BTreeSet<u16>,
    /// The channel whose commit is under way.
    committing: Option<u16>,
    /// Consumers that wait for room in the outbox, longest first.
    stalled: Vec<ConsumerKey>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Opening(Step),
    Open,
    /// Open, but it began to publish during an alarm and is not being read.
    Blocked,
    /// A close has been sent or answered. Only close and close-ok matter now.
    Closing,
    /// There is no more to say, or the input can no longer be decoded.
    Finished,
}

impl Connection {
    pub(super) fn new(id: ConnectionId, now: Instant) -> Self {
        let mut decoder = FrameDecoder::new();
        // A header from a client gets no more room than its other frames.
        decoder.set_max_header_bytes(0);
        decoder.set_max_frame_bytes(MIN_FRAME_BYTES + FRAMING_BYTES);
        Self {
            id,
            phase: Phase::Opening(Step::Header),
            input: BytesMut::new(),
            decoder,
            outbox: Outbox::new(),
            timers: Timers::new(now),
            capabilities: Capabilities::default(),
            introduction: view::Introduction::default(),
            user: Vec::new(),
            caller: None,
            failed_method: None,
            channel_max: 0,
            channels: BTreeMap::new(),
            closing_channels: BTreeSet::new(),
            confirming: BTreeSet::new(),
            committing: None,
            stalled: Vec::new(),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Blocked)
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.phase == Phase::Blocked
    }

    pub(super) fn socket_state(&self) -> SocketState {
        match self.phase {
            Phase::Finished => SocketState::Finishing,
            Phase::Blocked => SocketState::Paused,
            _ if self.outbox.has_room_for_replies() => SocketState::Open,
            _ => SocketState::Paused,
        }
    }

    pub(super) fn receive(&mut self, bytes: &[u8], now: Instant) {
        if self.phase != Phase::Finished {
            self.input.extend_from_slice(bytes);
            self.timers.heard(now);
        }
    }

    /// Handles frames until there are none that it may, or until the store has work to hand out,
    /// after which it should continue.
    pub(super) fn read(&mut self, store: &mut Store, now: Instant) -> ControlFlow<()> {
        while self.socket_state() == SocketState::Open || self.committing.is_some() {
            if store.has_work() {
                return ControlFlow::Continue(());
            }
            if let Some(number) = self.committing {
                if let Err(refusal) = self.continue_commit(number, store) {
                    self.close(&refusal, self.failed_method, store, now);
                }
                continue;
            }
            let handled = match self.decoder.decode(&mut self.input) {
                Ok(None) => break,
                Ok(Some(frame)) => self.handle_frame(frame, store, now),
                Err(_) if self.phase == Phase::Opening(Step::Header) => self.greet(None, store),
                Err(error) => {
                    let is_its_header = matches!(error.kind(), Malformed::HeaderClass(..));
                    let failed_method = self.failed_method.filter(|_| is_its_header);
                    self.close(&Refusal::Undecodable(error), failed_method, store, now);
                    self.phase = Phase::Finished;
                    break;
                }
            };
            if let Err(refusal) = handled {
                self.close(&refusal, self.failed_method, store, now);
            }
        }
        self.send_confirms(store);
        ControlFlow::Break(())
    }

    pub(super) fn transmit(&mut self, store: &mut Store, now: Instant) -> Option<WriteQueue> {
        if self.outbox.is_empty() {
            return None;
        }
        if !self.outbox.has_room_for_replies() {
            // Its heartbeats were not being read, but it has shown life by reading.
            self.timers.heard(now);
        }
        self.timers.sent(now);
        self.resume_consumers(store);
        Some(self.outbox.take())
    }

    fn handle_frame(
        &mut self,
        frame: Frame,
        store: &mut Store,
        now: Instant,
    ) -> Result<(), Refusal> {
        self.failed_method = match &frame {
            Frame::Method { method, .. } => Some(method.spec()),
            _ => None,
        };
        match (self.phase, frame) {
            (_, Frame::ProtocolHeader(header)) => self.greet(Some(header), store),
            (Phase::Opening(Step::Header), _) => self.greet(None, store),
            (_, Frame::Heartbeat) => Ok(()),
            (_, Frame::Method { channel: 0, method }) => self.handle_method(method, store, now),
            (Phase::Closing, _) => Ok(()),
            (Phase::Open, frame) if frame.channel() != 0 => self.handle_channel_frame(frame, store),
            _ => {
                self.failed_method = None;
                Err(Refusal::StrayFrame)
            }
        }
    }

    fn handle_method(
        &mut self,
        method: Method,
        store: &mut Store,
        now: Instant,
    ) -> Result<(), Refusal> {
        match (self.phase, method) {
            // After closes that crossed, the client's close-ok is still to come.
            (Phase::Closing, Method::ConnectionClose(_)) => {
                self.outbox.method(0, &connection::CloseOk);
            }
            (Phase::Closing, Method::ConnectionCloseOk(_)) => self.phase = Phase::Finished,
            (Phase::Closing, _) => {}
            (_, Method::ConnectionClose(_)) => {
                self.begin_closing(store, now);
                self.outbox.method(0, &connection::CloseOk);
            }
            (Phase::Opening(step), method) => self.shake_hands(step, method, store, now)?,
            (_, Method::ConnectionUpdateSecret(_)) => {
                self.outbox.method(0, &connection::UpdateSecretOk);
            }
            (_, method) => return Err(Refusal::UnexpectedOnZero(method.spec().name())),
        }
        Ok(())
    }
}

/// Blocking.
impl Connection {
    fn block(&mut self, reason: &ShortStr) {
        self.phase = Phase::Blocked;
        if self.capabilities.blocked {
            self.outbox.method(0, &connection::Blocked { reason: reason.clone() });
        }
    }

    pub(super) fn unblock(&mut self, now: Instant) {
        if !self.is_blocked() {
            return;
        }
        self.phase = Phase::Open;
        self.timers.heard(now);
        if self.capabilities.blocked {
            self.outbox.method(0, &connection::Unblocked);
        }
    }
}

/// Time.
impl Connection {
    pub(super) fn next_timeout(&self) -> Option<Instant> {
        self.expiry().into_iter().chain(self.next_heartbeat()).min()
    }

    pub(super) fn has_expired(&self, now: Instant) -> bool {
        self.expiry().is_some_and(|expiry| expiry <= now)
    }

    pub(super) fn beat(&mut self, now: Instant) {
        if self.next_heartbeat().is_some_and(|due| due <= now) {
            self.outbox.heartbeat();
        }
    }

    pub(super) fn restart_timeout(&mut self, now: Instant) {
        self.timers.restart(now);
    }

    fn expiry(&self) -> Option<Instant> {
        self.timers.expiry().filter(|_| !self.is_blocked())
    }

    fn next_heartbeat(&self) -> Option<Instant> {
        self.timers.next_heartbeat().filter(|_| self.outbox.is_empty())
    }
}

/// Closing.
impl Connection {
    pub(super) fn close(
        &mut self,
        refusal: &Refusal,
        failed_method: FailedMethod,
        store: &mut Store,
        now: Instant,
    ) {
        if matches!(self.phase, Phase::Closing | Phase::Finished) {
            return;
        }
        let (connection, code, text) = (self.id, refusal.code(), refusal.text());
        tracing::debug!(?connection, %text, "closing a connection");
        store.events.record(|| Event::ConnectionError { connection, code, text: text.clone() });
        let may_explain = self.may_explain(refusal);
        self.begin_closing(store, now);
        if may_explain {
            let (class_id, method_id) =
                refusal::ids(failed_method.filter(|_| !matches!(refusal, Refusal::Crash)));
            let close =
                connection::Close { reply_code: code, reply_text: text, class_id, method_id };
            self.outbox.method(0, &close);
        } else {
            self.phase = Phase::Finished;
        }
    }

    /// Gives back all that the connection holds.
    pub(super) fn release(&mut self, store: &mut Store) {
        mem::take(&mut self.channels).into_values().for_each(|channel| channel.release(store));
        store.delete_exclusive_queues(self.id);
    }

    fn begin_closing(&mut self, store: &mut Store, now: Instant) {
        self.send_confirms(store);
        self.release(store);
        self.phase = Phase::Closing;
        self.timers.closing(now);
    }

    /// The protocol has a broker hang up without a word on some failures of the handshake.
    fn may_explain(&self, refusal: &Refusal) -> bool {
        match (self.phase, refusal) {
            (_, Refusal::Login(_)) => self.capabilities.login_failure,
            (Phase::Opening(Step::Header), _) => false,
            (_, Refusal::Shutdown) => true,
            (Phase::Opening(Step::StartOk | Step::TuneOk), _) => false,
            _ => !refusal.is_silent(),
        }
    }
}
