//! Giving up on a channel whose reply or confirm does not come.
//!
//! A waiter's timeout frees only the waiter: the channel's one call stays in flight, or its window
//! stays full. So now and then a round looks at what the broker owes, at no cost per message.

use std::collections::HashMap;
use std::mem;
use std::time::{Duration, Instant};

use super::State;
use super::deadline::CHECKS_PER_TIMEOUT;
use super::lanes::{LaneId, Link};
use super::traffic::Stopwatch;
use crate::Error;
use crate::machine::{ChannelId, Debt, Owed, deadline};

const SHORTEST_ROUND: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Watchdog {
    pub(super) next_round: Instant,
    interval: Duration,
    /// How often the driver has come for output with nothing left to write.
    pub(super) pickups: u64,
    watches: HashMap<(ChannelId, Debt), Watch>,
}

#[derive(Debug)]
struct Watch {
    /// One pickup takes the request, and the next shows that it has been written.
    written_by: u64,
    /// Since it was known to be written. Counted in rounds, so a stall of this process adds little.
    waited: Option<Duration>,
    stopwatch: Stopwatch,
}

impl Watchdog {
    pub(super) fn new(timeout: Duration, now: Instant) -> Self {
        let interval = (timeout / CHECKS_PER_TIMEOUT).max(SHORTEST_ROUND);
        Self { next_round: deadline(now, interval), interval, pickups: 0, watches: HashMap::new() }
    }

    /// Starts every wait anew.
    pub(super) fn reset(&mut self) {
        self.watches.clear();
    }
}

impl State {
    pub(super) fn watch_debts(&mut self, now: Instant) {
        let Watchdog { interval, pickups, .. } = self.watchdog;
        self.watchdog.next_round = deadline(now, interval);
        let mut earlier = mem::take(&mut self.watchdog.watches);
        // A broker that blocks the connection will answer once it reads again.
        if !self.is_connected() || self.machine.blocked().is_some() {
            return;
        }
        self.update_traffic(now);
        for (id, channel) in self.watched_channels() {
            for Owed { debt, request, .. } in self.machine.debts(channel) {
                let mut watch = earlier.remove(&(channel, debt)).unwrap_or(Watch {
                    written_by: pickups + 2,
                    waited: None,
                    stopwatch: Stopwatch::new(now),
                });
                watch.stopwatch.allow_for(&self.traffic, request, now);
                let waited = watch.waited.map_or(Duration::ZERO, |so_far| so_far + interval);
                watch.waited = (pickups >= watch.written_by)
                    .then(|| waited.min(now - watch.stopwatch.since()));
                let (waiting_for, limit) = self.allowance(id, debt);
                if watch.waited >= Some(limit) {
                    self.give_up_on(id, channel, Error::timeout(waiting_for, limit, None));
                    break;
                }
                self.watchdog.watches.insert((channel, debt), watch);
            }
        }
    }

    /// Leaves out those that are being set up, for which recovery or the opener has a deadline.
    fn watched_channels(&self) -> Vec<(LaneId, ChannelId)> {
        let watched = self.lanes.iter().filter(|&(&id, lane)| match lane.link {
            Link::Opening(_) => id == LaneId::ADMIN,
            Link::Up(_) => id != LaneId::REPLAY,
            _ => true,
        });
        watched.filter_map(|(&id, lane)| Some((id, lane.channel()?))).collect()
    }

    fn allowance(&self, id: LaneId, debt: Debt) -> (&'static str, Duration) {
        match debt {
            Debt::Reply(_) => ("the broker's reply", self.timeout),
            Debt::Confirm(_) => ("a confirm", self.timeout.max(self.lanes[&id].confirm_timeout)),
            Debt::CloseOk => ("the channel to close", self.timeout),
        }
    }

    fn give_up_on(&mut self, id: LaneId, channel: ChannelId, cause: Error) {
        let lane = self.lane(id);
        if let Link::Opening(_) | Link::Up(_) = lane.link {
            (lane.link, lane.due) = (Link::Failing(channel, cause.clone()), None);
            self.troubled.insert(id);
        }
        self.machine.give_up_on(channel, cause);
    }
}
