//! All that a connection knows, above and across the [`Machine`]s that it goes through.
//!
//! Nothing here waits. A method that cannot finish yet returns `Pending`, and is tried again after
//! the next change.

mod calls;
mod consuming;
mod deadline;
mod deferred;
mod failures;
mod inbox;
mod lanes;
mod publishing;
mod redeclare;
mod restore;
mod stream;
mod tickets;
mod topology;
mod traffic;
mod warnings;
mod watchdog;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use leveret_codec::WriteQueue;

pub(super) use self::deadline::{Awaited, Deadline, Limits};
pub(super) use self::deferred::Deferred;
use self::failures::Failures;
use self::inbox::Inbox;
pub(super) use self::inbox::Subscription;
use self::lanes::Lane;
pub(super) use self::lanes::{LaneId, Mode};
pub(super) use self::publishing::Terms;
use self::restore::Outage;
pub(super) use self::stream::STREAM_OFFSET;
use self::tickets::Tickets;
pub(super) use self::tickets::{Failed, main_cause};
use self::topology::Topology;
use self::traffic::{Prefetch, Traffic};
pub(super) use self::warnings::DeliveryLimit;
use self::watchdog::Watchdog;
use super::events::Announcer;
use super::now;
use crate::machine::{self, ChannelId, ConsumerId, Machine};
use crate::{Error, Event, Events, Peer, Recovery, Status};

/// Publishers wait while this much is yet to be taken by the driver.
const OUTPUT_HIGH_WATER_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct State {
    machine: Machine,
    peer: Peer,
    phase: Phase,
    recovery: Option<Recovery>,
    timeout: Duration,
    outage: Option<Outage>,
    topology: Topology,
    /// Present while declarations fail, with the time of their next attempt.
    replay_outage: Option<Outage>,
    replay_due: Option<Instant>,
    is_updating_secret: bool,
    close_deadline: Option<Deadline>,

    lanes: BTreeMap<LaneId, Lane>,
    lane_of: HashMap<ChannelId, LaneId>,
    /// Every lane that is being brought back, and some that no longer are.
    troubled: BTreeSet<LaneId>,
    /// The lane that was last seen to hold up the end of an outage.
    straggler: LaneId,
    inboxes: BTreeMap<ConsumerId, Inbox>,
    last_id: usize,
    tickets: Tickets,
    /// Those of lanes that are gone.
    stray_failures: Failures,

    /// Every lane's `due`, and some that have since been changed.
    schedule: BTreeSet<(Instant, LaneId)>,
    watchdog: Watchdog,
    traffic: Traffic,
    /// Present while the driver is not known to have work.
    driver: Option<Waker>,
    /// It has left output behind, and will be back for that when the socket has room.
    driver_is_writing: bool,
    changed: bool,
    wakers: Vec<Waker>,
    announcer: Announcer,
}

#[derive(Debug)]
enum Phase {
    Connected,
    Disconnected,
    Closing,
    Ended(Error),
}

/// What the driver is to do next.
pub(super) enum Turn {
    Continue { deadline: Instant, more_output: bool },
    Ended { link_works: bool },
}

impl State {
    pub(super) fn new(
        machine: Machine,
        peer: Peer,
        recovery: Option<Recovery>,
        timeout: Duration,
    ) -> Self {
        Self {
            machine,
            peer,
            phase: Phase::Connected,
            recovery,
            timeout,
            outage: None,
            topology: Topology::default(),
            replay_outage: None,
            replay_due: None,
            is_updating_secret: false,
            close_deadline: None,
            lanes: [LaneId::ADMIN, LaneId::REPLAY].map(|id| (id, Lane::new(Mode::Plain))).into(),
            lane_of: HashMap::new(),
            troubled: BTreeSet::new(),
            straggler: LaneId::ADMIN,
            inboxes: BTreeMap::new(),
            last_id: LaneId::LAST_RESERVED,
            tickets: Tickets::default(),
            stray_failures: Failures::default(),
            schedule: BTreeSet::new(),
            watchdog: Watchdog::new(timeout, now()),
            traffic: Traffic::new(Prefetch::default(), now()),
            driver: None,
            driver_is_writing: false,
            changed: false,
            wakers: Vec::new(),
            announcer: Announcer::new(recovery.is_some()),
        }
    }

    /// Follows up whatever was just done. The answer is whether any work has been deferred.
    #[inline]
    pub(super) fn propagate(&mut self) -> bool {
        if self.machine.has_events() {
            self.dispatch_events();
        }
        if self.machine.has_output() && !self.driver_is_writing {
            self.wake_driver();
        }
        self.changed
            || !self.wakers.is_empty()
            || !self.machine.released().is_empty()
            || self.announcer.has_news()
    }

    /// Swaps the deferred work with `done`, whose memory is used again.
    pub(super) fn take_deferred(&mut self, done: &mut Deferred) {
        done.has_changed = mem::take(&mut self.changed) || !self.announcer.unlogged.is_empty();
        done.readers = self.announcer.take_readers();
        mem::swap(&mut done.wakers, &mut self.wakers);
        mem::swap(&mut done.messages, self.machine.released());
        mem::swap(&mut done.notices, &mut self.announcer.unlogged);
    }

    pub(super) fn handle_input(&mut self, input: &mut BytesMut, now: Instant) {
        self.driver = None;
        self.machine.handle_input(input, now);
        self.update_traffic(now);
    }

    /// Takes note of a write, after which the driver still has so many bytes.
    pub(super) fn handle_written(&mut self, unwritten: usize, now: Instant) {
        self.update_traffic(now);
        self.traffic.note_unwritten(unwritten, now);
    }

    pub(super) fn handle_disconnect(&mut self, cause: Error) {
        self.machine.handle_disconnect(cause);
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        if let Some(mut deadline) = self.close_deadline.take() {
            self.has_passed(&mut deadline, now);
            self.machine.put_off_close(deadline.end());
            self.close_deadline = Some(deadline);
        }
        self.machine.handle_timeout(now);
        self.dispatch_events();
        if self.watchdog.next_round <= now {
            self.watch_debts(now);
            self.dispatch_events();
        }
        if self.replay_due.take_if(|due| *due <= now).is_some() {
            self.retry_replay();
        }
        self.handle_due_lanes(now);
    }

    /// Gives the driver its output, and has it woken when there is more.
    pub(super) fn finish_turn(
        &mut self,
        output: &mut WriteQueue,
        waker: &Waker,
        now: Instant,
    ) -> Turn {
        self.dispatch_events();
        if let Some(cause) = self.machine.cause_of_death() {
            let link_works =
                matches!(cause, Error::Closed | Error::ConnectionClosed(_) | Error::Protocol(_));
            return Turn::Ended { link_works };
        }
        self.take_output(output, now);
        let more_output = self.machine.has_output();
        self.driver = Some(waker.clone());
        self.driver_is_writing = more_output;
        let others = [
            self.machine.poll_timeout(),
            self.schedule.first().map(|(due, _)| *due),
            self.replay_due,
            self.close_deadline.as_ref().map(|close| close.next_check(now)),
        ];
        let deadline = others.into_iter().flatten().fold(self.watchdog.next_round, Instant::min);
        Turn::Continue { deadline, more_output }
    }

    pub(super) fn take_output(&mut self, output: &mut WriteQueue, now: Instant) {
        let was_full = self.output_is_full();
        self.watchdog.pickups += u64::from(output.is_empty());
        self.machine.poll_output(output, now);
        self.changed |= was_full && !self.output_is_full();
    }

    /// Starts an orderly close.
    pub(super) fn close(&mut self) {
        match (&self.phase, &self.outage) {
            (Phase::Connected, _) => {
                self.phase = Phase::Closing;
                self.close_all_lanes();
                self.machine.close(self.timeout, now());
                self.close_deadline =
                    Some(Deadline::new(Awaited::ConnectionClose, self.timeout.into(), now()));
                self.wake_driver();
            }
            (Phase::Disconnected, Some(outage)) => self.end(outage.cause.clone()),
            _ => {}
        }
    }

    /// Ends the connection for good, unless it has ended already.
    pub(super) fn end(&mut self, cause: Error) {
        if matches!(self.phase, Phase::Ended(_)) {
            return;
        }
        self.phase = Phase::Ended(cause.clone());
        self.machine.handle_disconnect(cause.clone());
        self.end_lanes_that_are_down(&cause);
        self.announcer.close();
        self.changed = true;
        self.wake_driver();
    }

    pub(super) fn poll_ended(&mut self) -> Poll<Error> {
        match &self.phase {
            Phase::Ended(cause) => Poll::Ready(cause.clone()),
            _ => Poll::Pending,
        }
    }

    pub(super) fn status(&mut self) -> Status {
        if let Phase::Ended(cause) = &self.phase {
            return Status::Closed(cause.clone());
        }
        if let Some(reason) = self.machine.blocked() {
            return Status::Blocked(reason.clone());
        }
        if let Some(outage) = self.outage.as_ref().or(self.replay_outage.as_ref()) {
            return Status::Recovering(outage.cause.clone());
        }
        while let Some(id) = self.troubled.first() {
            match self.lanes.get(id).and_then(Lane::trouble) {
                Some(cause) => return Status::Recovering(cause.clone()),
                None => self.troubled.pop_first(),
            };
        }
        Status::Ready
    }

    /// The error for a wait on `lane` that has lasted too long.
    pub(super) fn timed_out(
        &self,
        lane: LaneId,
        waiting_for: &'static str,
        after: Duration,
    ) -> Error {
        let outage = self.outage.as_ref().map(|outage| &outage.cause);
        let trouble = outage.or_else(|| self.lanes.get(&lane)?.trouble());
        let trouble = trouble.or(self.replay_outage.as_ref().map(|outage| &outage.cause));
        let blocked = self.machine.blocked().cloned().map(Error::Blocked);
        let obstacle = blocked.or_else(|| trouble.cloned()).map(Box::new);
        Error::Timeout { waiting_for, after, obstacle }
    }

    pub(super) fn events(&self) -> Events {
        self.announcer.subscribe()
    }

    pub(super) fn recovery(&self) -> Option<Recovery> {
        self.recovery
    }

    pub(super) fn peer(&self) -> &Peer {
        &self.peer
    }

    #[inline]
    pub(super) fn machine(&mut self) -> &mut Machine {
        &mut self.machine
    }

    fn dispatch_events(&mut self) {
        while let Some(event) = self.machine.poll_event() {
            match event {
                machine::Event::Delivered(consumer, envelope, receipt) => {
                    self.handle_delivery(consumer, envelope, receipt);
                }
                machine::Event::Resolved(token, outcome) => self.handle_resolved(token, outcome),
                other => self.dispatch_change(other),
            }
        }
    }

    fn dispatch_change(&mut self, event: machine::Event) {
        use machine::Event::*;
        self.changed = true;
        match event {
            Answered(call, answer) => self.handle_answer(call, answer),
            Idle(channel) => self.handle_idle(channel),
            Subscribed(consumer, tag) => self.handle_subscribed(consumer, tag),
            Unsubscribed(consumer) => self.handle_unsubscribed(consumer),
            Undeliverable(consumer, cause, receipt) => {
                self.handle_undeliverable(consumer, cause, receipt);
            }
            Returned(channel, returned) => self.handle_returned(channel, returned),
            Blocked(reason) => self.announcer.announce(Event::Blocked { reason }),
            Unblocked => {
                self.watchdog.reset();
                self.announcer.announce(Event::Unblocked);
            }
            ChannelClosed(channel, cause) => self.handle_channel_closed(channel, cause),
            Closed(cause) => self.handle_connection_closed(cause),
            Opened | Writable | Delivered(..) | Resolved(..) => {}
        }
    }

    #[inline]
    fn update_traffic(&mut self, now: Instant) {
        self.traffic.update(self.machine.totals(), self.machine.blocked().is_some(), now);
    }

    #[inline]
    fn output_is_full(&self) -> bool {
        self.machine.output_len() >= OUTPUT_HIGH_WATER_BYTES
    }

    #[inline]
    fn wake_driver(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }

    fn next_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }
}
