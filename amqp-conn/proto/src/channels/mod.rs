//! A connection's channels, and the state of each.

mod call;
mod channel;

use std::collections::BTreeSet;
use std::mem;
use std::ops::{Index, IndexMut};
use std::task::Poll;
use std::time::Instant;

use leveret_codec::{Method, confirm, tx};
use tracing::Level;

pub(crate) use self::call::Transaction;
pub use self::channel::Mode;
pub(crate) use self::channel::{ChannelState, LogicalChannel, Role};
use crate::context::Context;
use crate::deadline::Deadline;
use crate::machine::WireChannel;
use crate::map::Map;
use crate::{ChannelId, Error, Result};

#[derive(Debug)]
pub(crate) struct Channels {
    by_id: Map<ChannelId, LogicalChannel>,
    by_wire: Map<WireChannel, ChannelId>,
    coming_up: BTreeSet<ChannelId>,
    /// When each channel's state is due for attention.
    schedule: BTreeSet<(Instant, ChannelId)>,
    last_id: u64,
    admin: ChannelId,
    replay: ChannelId,
}

impl Channels {
    pub(crate) fn new() -> Self {
        let mut channels = Self {
            by_id: Map::default(),
            by_wire: Map::default(),
            coming_up: BTreeSet::new(),
            schedule: BTreeSet::new(),
            last_id: 0,
            admin: ChannelId(0),
            replay: ChannelId(0),
        };
        channels.admin = channels.add(Role::Admin, Mode::Plain);
        channels.replay = channels.add(Role::Replay, Mode::Plain);
        channels
    }

    pub(crate) fn admin(&self) -> ChannelId {
        self.admin
    }

    pub(crate) fn replay(&self) -> ChannelId {
        self.replay
    }

    /// Adds a channel, which is down.
    pub(crate) fn add(&mut self, role: Role, mode: Mode) -> ChannelId {
        self.last_id += 1;
        let id = ChannelId(self.last_id);
        self.by_id.insert(id, LogicalChannel::new(role, mode));
        self.coming_up.insert(id);
        id
    }

    /// Removes a channel if it is closed and released, and says whether it was.
    pub(crate) fn remove_if_done(&mut self, id: ChannelId) -> bool {
        let is_done = self[id].is_released && matches!(self[id].state, ChannelState::Closed(_));
        is_done && self.by_id.remove(&id).is_some()
    }

    #[inline]
    pub(crate) fn get(&self, id: ChannelId) -> Option<&LogicalChannel> {
        self.by_id.get(&id)
    }

    pub(crate) fn get_mut(&mut self, id: ChannelId) -> Option<&mut LogicalChannel> {
        self.by_id.get_mut(&id)
    }

    /// The channel that a user has named, who may have released it since.
    #[inline]
    pub(crate) fn named(&self, id: ChannelId) -> Result<&LogicalChannel> {
        self.get(id).ok_or_else(|| Error::Closed)
    }

    /// Makes an attempt on the channel that a user has [named](Self::named).
    #[inline]
    pub(crate) fn poll_named<T>(
        &self,
        id: ChannelId,
        attempt: impl FnOnce(&LogicalChannel) -> Poll<Result<T>>,
    ) -> Poll<Result<T>> {
        attempt(self.named(id)?)
    }

    #[inline]
    pub(crate) fn on_wire(&self, wire: WireChannel) -> Option<ChannelId> {
        self.by_wire.get(&wire).copied()
    }

    /// In the order of their creation.
    pub(crate) fn ids_where(&self, wanted: impl Fn(&LogicalChannel) -> bool) -> Vec<ChannelId> {
        let found = self.by_id.iter().filter(|(_, channel)| wanted(channel));
        let mut ids: Vec<_> = found.map(|(id, _)| *id).collect();
        ids.sort_unstable();
        ids
    }

    pub(crate) fn wires(&self) -> impl Iterator<Item = WireChannel> {
        self.by_wire.keys().copied()
    }

    pub(crate) fn coming_up(&self) -> impl Iterator<Item = &LogicalChannel> {
        self.coming_up.iter().map(|id| &self[*id])
    }

    /// Opens a channel on the wire for one that is down, and sets up its mode and prefetch.
    pub(crate) fn start_opening(
        &mut self,
        id: ChannelId,
        deadline: Option<Box<Deadline>>,
        cx: &mut Context,
    ) -> Result<WireChannel> {
        let wire = cx.machine.open_channel()?;
        self.set_state(id, ChannelState::Opening { wire, deadline }, cx);
        let select = match self[id].mode {
            Mode::Plain => None,
            Mode::Confirms => Some(confirm::Select::default().into()),
            Mode::Transactions => Some(tx::Select.into()),
        };
        for method in select.into_iter().chain(self[id].shared_prefetch.clone().map(Method::from)) {
            send_setup(wire, method, cx);
        }
        Ok(wire)
    }

    /// Takes note that the channel's setup is done, and says whether it was opening.
    pub(crate) fn finish_opening(&mut self, id: ChannelId, cx: &mut Context) -> bool {
        let ChannelState::Opening { wire, .. } = self[id].state else { return false };
        self[id].has_been_up = true;
        let is_replay = self[id].role == Role::Replay;
        self.change_state(id, cx, |opening| match opening {
            ChannelState::Opening { deadline: Some(deadline), .. } if is_replay => {
                ChannelState::Declaring { wire, deadline }
            }
            _ => ChannelState::Up(wire),
        });
        true
    }

    pub(crate) fn set_state(&mut self, id: ChannelId, state: ChannelState, cx: &mut Context) {
        self.change_state(id, cx, |_| state);
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.schedule.first().map(|(due, _)| *due)
    }

    /// A channel that is to be opened again now, or whose deadline is to be checked.
    pub(crate) fn pop_due(&mut self, now: Instant) -> Option<ChannelId> {
        self.next_due().filter(|due| *due <= now)?;
        self.schedule.pop_first().map(|(_, id)| id)
    }

    /// Checks the deadline of a channel that was due, and says whether it has passed.
    pub(crate) fn check_deadline(
        &mut self,
        id: ChannelId,
        has_passed: impl FnOnce(&mut Box<Deadline>) -> bool,
    ) -> bool {
        let Some(deadline) = self[id].state.deadline() else { return false };
        let (has_passed, next_check) = (has_passed(deadline), deadline.next_check());
        self.schedule.extend((!has_passed).then_some((next_check, id)));
        has_passed
    }

    /// Every change of state goes through here, to keep the indices right and to wake the waiters.
    fn change_state(
        &mut self,
        id: ChannelId,
        cx: &mut Context,
        change: impl FnOnce(ChannelState) -> ChannelState,
    ) {
        let channel = self.by_id.get_mut(&id).expect("only a closed channel is removed");
        let mut before = mem::replace(&mut channel.state, ChannelState::DOWN);
        if let Some(due) = before.due() {
            self.schedule.remove(&(due, id));
        }
        if let Some(wire) = before.wire() {
            self.by_wire.remove(&wire);
        }
        let was = before.name();
        channel.state = change(before);
        self.schedule.extend(channel.state.due().map(|due| (due, id)));
        self.by_wire.extend(channel.state.wire().map(|wire| (wire, id)));
        match channel.state.is_coming_up() {
            true => self.coming_up.insert(id),
            false => self.coming_up.remove(&id),
        };

        if channel.poll_wire().is_ready() {
            channel.watchers.wake_all(&mut cx.waits);
            match channel.state.is_up() {
                true => channel.calls.wake_next(&mut cx.waits),
                false => channel.calls.callers.wake_all(&mut cx.waits),
            }
        }
        if channel.state.name() != was {
            log_state(id, channel, cx);
        }
    }
}

impl Index<ChannelId> for Channels {
    type Output = LogicalChannel;

    fn index(&self, id: ChannelId) -> &LogicalChannel {
        self.get(id).expect("only a closed channel is removed")
    }
}

impl IndexMut<ChannelId> for Channels {
    fn index_mut(&mut self, id: ChannelId) -> &mut LogicalChannel {
        self.get_mut(id).expect("only a closed channel is removed")
    }
}

/// Sends a call whose failure would show as the end of the channel.
pub(crate) fn send_setup(wire: WireChannel, method: impl Into<Method>, cx: &mut Context) {
    let _ = cx.machine.call(wire, method.into(), None);
}

fn log_state(id: ChannelId, channel: &LogicalChannel, cx: &mut Context) {
    let name = channel.state.name();
    match &channel.state {
        ChannelState::Opening { wire, .. } => {
            cx.log.debug(id, format_args!("the channel is {name} as number {}", wire.number()));
        }
        ChannelState::Failing(_, cause) => {
            // The event waits for the channel's end, which a frozen broker puts off.
            cx.log.with_cause(Level::WARN, id, format_args!("giving up on the channel: "), cause);
        }
        // The connection's own channels come and go as they are needed.
        ChannelState::Down { .. } | ChannelState::Closed(_) if channel.role != Role::User => {}
        ChannelState::Closed(cause) => cx.log.ended(id, "the channel", Some(cause)),
        _ => cx.log.debug(id, format_args!("the channel is {name}")),
    }
}
