//! Giving up on a channel whose reply or confirm does not come.
//!
//! A waiter's timeout frees only the waiter: the channel's one call stays in flight, or its window
//! stays full. So now and then a round looks at what is unanswered, at no cost per message.

use std::mem;
use std::time::{Duration, Instant};

use crate::channels::{ChannelState, Channels, LogicalChannel, Role};
use crate::context::Context;
use crate::deadline::CHECKS_PER_TIMEOUT;
use crate::machine::{Awaited, Outstanding, WireChannel};
use crate::map::Map;
use crate::time::deadline;
use crate::traffic::Stopwatch;
use crate::{ChannelId, Error};

const SHORTEST_ROUND: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Watchdog {
    timeout: Duration,
    interval: Duration,
    next_round: Instant,
    /// How often the driver has come for output with nothing left to write.
    pickups: u64,
    watches: Map<(WireChannel, Awaited), Watch>,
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
    pub(crate) fn new(timeout: Duration, now: Instant) -> Self {
        let interval = (timeout / CHECKS_PER_TIMEOUT).max(SHORTEST_ROUND);
        let next_round = deadline(now, interval);
        Self { timeout, interval, next_round, pickups: 0, watches: Map::default() }
    }

    pub(crate) fn next_round(&self) -> Instant {
        self.next_round
    }

    #[inline]
    pub(crate) fn note_pickup(&mut self) {
        self.pickups += 1;
    }

    /// Starts every wait anew.
    pub(crate) fn reset(&mut self) {
        self.watches.clear();
    }

    /// Lets a round go by, in which the broker cannot be expected to answer.
    pub(crate) fn skip_round(&mut self, now: Instant) {
        self.next_round = deadline(now, self.interval);
        self.reset();
    }

    /// Gives the channels that have waited too long, each with its error.
    pub(crate) fn make_round(
        &mut self,
        channels: &Channels,
        confirm_timeout: impl Fn(ChannelId) -> Duration,
        cx: &Context,
    ) -> Vec<(ChannelId, Error)> {
        let (mut earlier, mut overdue) = (mem::take(&mut self.watches), Vec::new());
        self.next_round = deadline(cx.now, self.interval);
        for id in channels.ids_where(is_watched) {
            let Some(wire) = channels[id].state().wire() else { continue };
            for Outstanding { awaited, request, .. } in cx.machine.outstanding(wire) {
                let watch = self.renew(earlier.remove(&(wire, awaited)), request, cx);
                let (waiting_for, limit) = match awaited {
                    Awaited::Reply(_) => ("the broker's reply", self.timeout),
                    Awaited::Confirm(_) => ("a confirm", self.timeout.max(confirm_timeout(id))),
                    Awaited::CloseOk => ("the channel to close", self.timeout),
                };
                if watch.waited >= Some(limit) {
                    overdue.push((id, Error::timeout(waiting_for, limit)));
                    break;
                }
                self.watches.insert((wire, awaited), watch);
            }
        }
        overdue
    }

    fn renew(&self, watch: Option<Watch>, request: u64, cx: &Context) -> Watch {
        let mut watch = watch.unwrap_or(Watch {
            written_by: self.pickups + 2,
            waited: None,
            stopwatch: Stopwatch::new(cx.now),
        });
        watch.stopwatch.allow_for(&cx.traffic, request, cx.now);
        let waited = watch.waited.map_or(Duration::ZERO, |so_far| so_far + self.interval);
        watch.waited = (self.pickups >= watch.written_by)
            .then(|| waited.min(cx.now - watch.stopwatch.since()));
        watch
    }
}

/// Leaves out those that are being set up, for which recovery or the opener has a deadline.
fn is_watched(channel: &LogicalChannel) -> bool {
    match channel.state() {
        ChannelState::Opening { .. } => channel.role == Role::Admin,
        ChannelState::Declaring { .. } => false,
        _ => true,
    }
}
