use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use leveret_codec::connection::{CloseOk, TuneOk};
use leveret_codec::limits::MIN_FRAME_BYTES;
use leveret_codec::{Frame, Method, channel};

use super::channel::Channel;
use super::requests::close_connection;
use super::scope::Scope;
use crate::verify::Check;
use crate::wire::{Channels, Event, Received, Transport, raw};

/// A client's end of a connection that answers nothing by itself. Clones share it.
#[derive(Clone)]
pub(crate) struct Connection {
    state: Rc<RefCell<State>>,
    pub(super) scope: Rc<Scope>,
}

struct State {
    transport: Transport,
    tuning: TuneOk,
    phase: Phase,
    last_opened: u16,
    channels: Channels,
    /// What has arrived and no case has asked for yet.
    inbox: VecDeque<Received>,
}

/// What a polite end takes.
enum Phase {
    Handshake,
    Open,
    ClosedByBroker,
}

impl Connection {
    pub(super) fn new(transport: Transport, scope: Rc<Scope>) -> Self {
        let state = State {
            transport,
            tuning: TuneOk { frame_max: MIN_FRAME_BYTES, ..TuneOk::default() },
            phase: Phase::Handshake,
            last_opened: 0,
            channels: Channels::default(),
            inbox: VecDeque::new(),
        };
        Self { state: Rc::new(RefCell::new(state)), scope }
    }

    /// Opens the next channel.
    pub(crate) fn open(&self) -> Check<Channel> {
        let ch = self.unopened();
        ch.call(channel::Open::default())?;
        Ok(ch)
    }

    /// The next channel, not opened.
    pub(crate) fn unopened(&self) -> Channel {
        let id = self.state.borrow().last_opened.saturating_add(1);
        self.state.borrow_mut().last_opened = id;
        self.channel(id)
    }

    /// A channel by its number, open or not.
    pub(crate) fn channel(&self, id: u16) -> Channel {
        self.state.borrow_mut().channels.allow_up_to(id);
        Channel { conn: self.clone(), id }
    }

    /// Sends `tune-ok`, and from then on holds the broker to its frame size.
    pub(crate) fn tune(&self, tuning: TuneOk) {
        self.channel(0).send(tuning.clone());
        let frame_max = tuning.frame_max.max(MIN_FRAME_BYTES);
        self.transport().decoder.set_max_frame_bytes(frame_max);
        self.state.borrow_mut().tuning = TuneOk { frame_max, ..tuning };
    }

    pub(crate) fn channel_max(&self) -> u16 {
        self.state.borrow().tuning.channel_max
    }

    /// The most that one frame may carry.
    pub(crate) fn payload_max(&self) -> usize {
        self.state.borrow().tuning.frame_max as usize - raw::OVERHEAD
    }

    pub(super) fn mark_open(&self) {
        self.state.borrow_mut().phase = Phase::Open;
    }

    pub(crate) fn send(&self, frames: &[Frame]) {
        for frame in frames {
            if let Frame::Method { method, .. } = frame {
                self.scope.note(method);
            }
        }
        self.transport().send(frames);
    }

    pub(crate) fn transport(&self) -> RefMut<'_, Transport> {
        RefMut::map(self.state.borrow_mut(), |state| &mut state.transport)
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.state.borrow().transport.deadline
    }

    /// Takes the first command that is `wanted`, or a `connection.close`. Others stay for later.
    pub(super) fn take(&self, until: Instant, wanted: impl Fn(&Received) -> bool) -> Check<Event> {
        let state = &mut *self.state.borrow_mut();
        let ends_wait = |received: &Received| {
            wanted(received) || matches!(received.method, Method::ConnectionClose(_))
        };
        let waiting = state.inbox.iter().position(ends_wait);
        if let Some(received) = waiting.and_then(|index| state.inbox.remove(index)) {
            return Ok(Event::Received(received));
        }
        loop {
            match state.next(until)? {
                Event::Received(received) if !ends_wait(&received) => {
                    state.inbox.push_back(received);
                }
                event => return Ok(event),
            }
        }
    }

    pub(super) fn shut_down(&self, until: Instant) {
        self.transport().deadline = until;
        if matches!(self.state.borrow().phase, Phase::Open) {
            _ = self.channel(0).attempt(close_connection());
        }
        if matches!(self.state.borrow().phase, Phase::ClosedByBroker) {
            self.channel(0).send(CloseOk);
        }
        self.transport().disconnect();
    }
}

impl State {
    fn next(&mut self, until: Instant) -> Check<Event> {
        let event = self.channels.next(&mut self.transport, until)?;
        if matches!(event, Event::Received(Received { method: Method::ConnectionClose(_), .. })) {
            self.phase = Phase::ClosedByBroker;
        }
        Ok(event)
    }
}
