//! A lane is a channel as its handles see it: it lasts through any number of real ones.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};

use leveret_codec::{Method, basic, channel, confirm, tx};

use super::calls::Call;
use super::deadline::{Awaited, Deadline};
use super::failures::Failures;
use super::publishing::Overdue;
use super::restore::Outage;
use super::warnings::Throttle;
use super::{Phase, State, now};
use crate::machine::{CallId, ChannelId, ConsumerId, deadline};
use crate::{Error, Event, Result};

/// Shared by all connections, so that a receipt given to the wrong one settles nothing.
static GENERATIONS: AtomicU64 = AtomicU64::new(0);

/// Never reused within a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::client) struct LaneId(pub(super) usize);

impl LaneId {
    /// For the connection's own calls. It opens on demand, with or without recovery.
    pub(in crate::client) const ADMIN: Self = Self(0);
    /// For declaring the topology again. It is down unless there is something to declare.
    pub(super) const REPLAY: Self = Self(1);
    pub(super) const LAST_RESERVED: usize = Self::REPLAY.0;

    pub(super) fn is_users(self) -> bool {
        self.0 > Self::LAST_RESERVED
    }

    pub(super) fn call(self) -> CallId {
        CallId(self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::client) enum Mode {
    Plain,
    Confirms,
    Transactions,
}

#[derive(Debug)]
pub(super) struct Lane {
    pub(super) link: Link,
    pub(super) mode: Mode,
    pub(super) shared_prefetch: Option<basic::Qos>,
    /// Stopped ones too, while they have a handle.
    pub(super) inboxes: BTreeSet<ConsumerId>,
    pub(super) call: Option<Call>,

    pub(super) failures: Failures,
    /// Deliveries that were dropped unsettled.
    pub(super) dropped: Throttle,
    /// Messages sent outside confirm mode, and not yet committed.
    pub(super) unvouched: u64,
    /// The loss that cut the current transaction short.
    pub(super) broken_transaction: Option<Error>,
    pub(super) overdue: Option<Overdue>,
    /// The longest timeout that one of its publishers has had.
    pub(super) confirm_timeout: Duration,
    /// The smallest window that one of its publishers has had.
    pub(super) least_window: usize,
    /// How much output the driver had taken when a publish last found the rest too full.
    pub(super) refused_at: Option<u64>,

    pub(super) outage: Option<Outage>,
    /// When it is to be reopened if it is down, when its consumer is to probe if it is up, and
    /// otherwise when `reopening` is to be checked.
    pub(super) due: Option<Instant>,
    reopening: Option<Deadline>,
    has_been_up: bool,
    has_handles: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Link {
    Down,
    /// The channel's mode, prefetch and consumers are being set up.
    Opening(ChannelId),
    Up(ChannelId),
    /// The channel has been given up for this reason, and is closing to make way for another.
    Failing(ChannelId, Error),
    Closing(ChannelId),
    Closed(Error),
}

impl Lane {
    pub(super) fn new(mode: Mode) -> Self {
        Self {
            link: Link::Down,
            mode,
            shared_prefetch: None,
            inboxes: BTreeSet::new(),
            call: None,
            failures: Failures::default(),
            dropped: Throttle::default(),
            unvouched: 0,
            broken_transaction: None,
            overdue: None,
            confirm_timeout: Duration::ZERO,
            least_window: usize::MAX,
            refused_at: None,
            outage: None,
            due: None,
            reopening: None,
            has_been_up: false,
            has_handles: true,
        }
    }

    pub(super) fn channel(&self) -> Option<ChannelId> {
        match self.link {
            Link::Opening(channel)
            | Link::Up(channel)
            | Link::Failing(channel, _)
            | Link::Closing(channel) => Some(channel),
            Link::Down | Link::Closed(_) => None,
        }
    }

    pub(super) fn is_coming_up(&self) -> bool {
        matches!(self.link, Link::Down | Link::Opening(_) | Link::Failing(..))
    }

    /// The latest failure, while it is being brought back.
    pub(super) fn trouble(&self) -> Option<&Error> {
        match &self.link {
            Link::Failing(_, cause) => Some(cause),
            _ => self.outage.as_ref().map(|outage| &outage.cause),
        }
    }
}

impl State {
    pub(in crate::client) fn add_lane(&mut self, mode: Mode) -> Result<LaneId> {
        match &self.phase {
            Phase::Connected | Phase::Disconnected => {}
            Phase::Closing => return Err(Error::Closed),
            Phase::Ended(cause) => return Err(cause.clone()),
        }
        let id = LaneId(self.next_id());
        self.lanes.insert(id, Lane::new(mode));
        self.open_lane(id);
        Ok(id)
    }

    /// The lane's channel, once it can be used.
    #[inline]
    pub(in crate::client) fn poll_channel(&mut self, id: LaneId) -> Poll<Result<ChannelId>> {
        match &self.lane(id).link {
            Link::Up(channel) => Poll::Ready(Ok(*channel)),
            Link::Closing(_) => Poll::Ready(Err(Error::Closed)),
            Link::Closed(cause) => Poll::Ready(Err(cause.clone())),
            Link::Opening(_) | Link::Failing(..) => Poll::Pending,
            Link::Down => {
                if id == LaneId::ADMIN && self.may_open(id) {
                    self.start_opening(id)?;
                }
                Poll::Pending
            }
        }
    }

    pub(in crate::client) fn close_lane(&mut self, id: LaneId) {
        let lane = self.lane(id);
        match lane.link {
            Link::Opening(channel) | Link::Up(channel) | Link::Failing(channel, _) => {
                (lane.link, lane.due, lane.outage) = (Link::Closing(channel), None, None);
                // What comes after our close is discarded, so a round trip lets returns come first.
                if lane.mode == Mode::Plain && lane.unvouched > 0 {
                    self.send_setup(channel, channel::Flow { active: true }.into());
                }
                self.machine.close_channel(channel);
                self.changed = true;
                self.announce_if_recovered();
            }
            Link::Down => {
                let outage = lane.outage.take().or_else(|| self.outage.clone());
                self.end_lane(id, outage.map_or(Error::Closed, |outage| outage.cause));
            }
            Link::Closing(_) | Link::Closed(_) => {}
        }
    }

    pub(in crate::client) fn poll_lane_closed(&mut self, id: LaneId) -> Poll<Error> {
        match &self.lane(id).link {
            Link::Closed(cause) => Poll::Ready(cause.clone()),
            _ => Poll::Pending,
        }
    }

    /// Takes note that the last handle is gone.
    pub(in crate::client) fn release_lane(&mut self, id: LaneId) {
        self.close_lane(id);
        let lane = self.lane(id);
        (lane.has_handles, lane.confirm_timeout) = (false, Duration::ZERO);
        self.remove_lane_if_done(id);
    }

    #[inline]
    pub(super) fn lane(&mut self, id: LaneId) -> &mut Lane {
        self.lanes.get_mut(&id).expect("a lane outlives its handles and its channel")
    }

    pub(super) fn lanes_where(&self, wanted: impl Fn(LaneId, &Lane) -> bool) -> Vec<LaneId> {
        self.lanes.iter().filter(|(id, lane)| wanted(**id, lane)).map(|(id, _)| *id).collect()
    }

    pub(super) fn close_all_lanes(&mut self) {
        self.lanes_where(|_, _| true).into_iter().for_each(|id| self.close_lane(id));
    }

    pub(super) fn end_lanes_that_are_down(&mut self, cause: &Error) {
        for id in self.lanes_where(|_, lane| matches!(lane.link, Link::Down)) {
            self.end_lane(id, cause.clone());
        }
    }

    /// Opens a lane, if it is down and the connection is ready for it.
    pub(super) fn open_lane(&mut self, id: LaneId) {
        if self.may_open(id)
            && let Err(cause) = self.start_opening(id)
        {
            self.lose_lane(id, cause);
        }
    }

    pub(super) fn handle_idle(&mut self, channel: ChannelId) {
        let Some(&id) = self.lane_of.get(&channel) else { return };
        let lane = self.lane(id);
        if !matches!(lane.link, Link::Opening(_)) {
            return;
        }
        (lane.link, lane.has_been_up) = (Link::Up(channel), true);
        if id == LaneId::REPLAY {
            return self.replay_next();
        }
        lane.due = None;
        if lane.outage.take().is_some() && self.outage.is_none() {
            self.announcer.announce(Event::ChannelRecovered);
        }
        self.announce_if_recovered();
    }

    pub(super) fn handle_channel_closed(&mut self, channel: ChannelId, cause: Error) {
        if let Some(id) = self.lane_of.remove(&channel) {
            self.lose_lane(id, cause);
        }
    }

    pub(super) fn handle_due_lanes(&mut self, now: Instant) {
        let due: Vec<_> =
            self.schedule.extract_if(..=(now, LaneId(usize::MAX)), |_| true).collect();
        for (at, id) in due {
            let Some(lane) = self.lanes.get_mut(&id) else { continue };
            match (lane.due.take_if(|due| *due == at), &lane.link) {
                (None, _) => {}
                (_, Link::Down) => self.open_lane(id),
                (_, &Link::Up(channel)) if id.is_users() => self.probe(id, channel),
                // A blocked connection is not read, and a new one would fare no better.
                _ if self.machine.blocked().is_some() => self.limit_reopening(id, now),
                _ => self.check_reopening(id, now),
            }
        }
    }

    pub(super) fn limit_reopening(&mut self, id: LaneId, now: Instant) {
        let deadline = Deadline::new(Awaited::Reply(id), self.timeout.into(), now);
        self.schedule(id, deadline.next_check(now) - now, now);
        self.lane(id).reopening = Some(deadline);
    }

    /// Gives up the connection if a step of the lane's recovery has gone unanswered.
    fn check_reopening(&mut self, id: LaneId, now: Instant) {
        let Some(mut deadline) = self.lane(id).reopening.take() else { return };
        if self.has_passed(&mut deadline, now) {
            let cause = Error::timeout("the broker's reply in recovery", self.timeout, None);
            return self.handle_disconnect(cause);
        }
        self.schedule(id, deadline.next_check(now) - now, now);
        self.lane(id).reopening = Some(deadline);
    }

    pub(super) fn schedule(&mut self, id: LaneId, delay: Duration, now: Instant) {
        let due = deadline(now, delay);
        self.lane(id).due = Some(due);
        self.schedule.insert((due, id));
        if self.schedule.first() == Some(&(due, id)) {
            self.wake_driver();
        }
    }

    fn may_open(&self, id: LaneId) -> bool {
        let its_turn = match id {
            LaneId::REPLAY => self.topology.has_steps(),
            // The user may need it to remove whatever keeps failing.
            LaneId::ADMIN if self.lanes[&LaneId::REPLAY].outage.is_some() => true,
            _ => !self.topology.is_replaying(),
        };
        its_turn && self.is_connected() && matches!(self.lanes[&id].link, Link::Down)
    }

    /// Whether the machine lives. It may know of its death before the event is dispatched.
    pub(super) fn is_connected(&self) -> bool {
        matches!(self.phase, Phase::Connected) && self.machine.cause_of_death().is_none()
    }

    fn start_opening(&mut self, id: LaneId) -> Result<()> {
        let channel = self.machine.open_channel(GENERATIONS.fetch_add(1, Ordering::Relaxed))?;
        self.lane_of.insert(channel, id);
        let lane = self.lane(id);
        lane.link = Link::Opening(channel);
        let select = match lane.mode {
            Mode::Plain => None,
            Mode::Confirms => Some(confirm::Select::default().into()),
            Mode::Transactions => Some(tx::Select.into()),
        };
        let shared_prefetch = lane.shared_prefetch.clone().map(Method::from);
        let is_recovering = lane.has_been_up || id == LaneId::REPLAY || self.outage.is_some();
        if is_recovering && id != LaneId::ADMIN {
            self.limit_reopening(id, now());
        }
        for method in select.into_iter().chain(shared_prefetch) {
            self.send_setup(channel, method);
        }
        self.consumers(id).into_iter().for_each(|consumer| self.subscribe(consumer, channel));
        Ok(())
    }

    /// Sends a call whose failure would show as the end of the channel.
    pub(super) fn send_setup(&mut self, channel: ChannelId, method: Method) {
        let _ = self.machine.call(channel, method, None);
    }

    /// Deals with the end of a lane's channel, or with the failure to get one.
    fn lose_lane(&mut self, id: LaneId, cause: Error) {
        let connected = matches!(self.phase, Phase::Connected);
        let may_reopen = connected || matches!(self.phase, Phase::Disconnected);
        let lane = self.lane(id);
        let was = std::mem::replace(&mut lane.link, Link::Down);
        lane.due = None;
        lane.note_loss(&cause);
        let worth_retrying = lane.has_been_up || cause.is_transient() || id == LaneId::REPLAY;
        let was_in_use =
            connected && id.is_users() && matches!(was, Link::Up(_) | Link::Failing(..));

        match (id, &was) {
            _ if !may_reopen => return self.end_lane(id, cause),
            (LaneId::REPLAY, Link::Closing(_)) => return self.open_lane(id),
            (LaneId::REPLAY, Link::Up(_)) if connected => return self.handle_replay_refused(cause),
            (_, Link::Closing(_)) => return self.end_lane(id, cause),
            (LaneId::ADMIN, _) => return,
            _ => {}
        }
        if connected && id.is_users() && !was_in_use && cause.is_missing() {
            self.declare_what_is_missing(id);
        }
        if cause.is_denied() {
            self.handle_denied(id, !was_in_use, &cause);
        }
        let owner_has_stopped = self.interrupt_inboxes(id, &cause);
        if was_in_use && !owner_has_stopped {
            self.announcer.announce(Event::ChannelLost { cause: cause.clone() });
        }
        match self.recovery.filter(|_| worth_retrying && !owner_has_stopped) {
            None => self.end_lane(id, cause),
            Some(recovery) if connected => self.retry_lane(id, cause, &recovery, was_in_use),
            Some(_) => {}
        }
    }

    pub(super) fn end_lane(&mut self, id: LaneId, cause: Error) {
        self.end_inboxes(id, &cause);
        let lane = self.lane(id);
        lane.note_end();
        (lane.link, lane.due, lane.outage) = (Link::Closed(cause), None, None);
        self.changed = true;
        self.remove_lane_if_done(id);
        self.announce_if_recovered();
    }

    fn remove_lane_if_done(&mut self, id: LaneId) {
        let lane = self.lane(id);
        if !lane.has_handles && matches!(lane.link, Link::Closed(_)) {
            let unheard = lane.failures.take_unheard();
            self.lanes.remove(&id);
            self.troubled.remove(&id);
            if let Some(failure) = unheard {
                self.add_failures(id, failure);
            }
        }
    }
}
