//! Queueing an operation that cannot finish yet, and judging whether it makes progress.

use std::task::{Poll, Waker};
use std::time::Duration;

use super::Session;
use crate::channels::LogicalChannel;
use crate::deadline::{Progress, Step, Timeouts};
use crate::machine::{Awaited, Outstanding};
use crate::waits::{Goal, Wait, WaitId, WaitQueue};
use crate::{ChannelId, Error, Result};

impl Session {
    /// Gives up an operation that is pending, and does nothing for any other.
    ///
    /// A call that has been sent may still take effect, and a message that it fetches is handed
    /// back. A close or a cancel goes on. A publish that was waiting for room sends nothing.
    #[inline]
    pub fn cancel_wait(&mut self, wait: &mut Wait) {
        let Some(waiter) = wait.id.take() else { return };
        match self.cx.waits.leave(waiter) {
            None | Some(Goal::Confirm(_)) => {}
            Some(Goal::Reply(id)) => self.abandon_call(id, waiter),
            Some(Goal::Room(id) | Goal::Flush(id)) => {
                self.publishes.leave(id, waiter, &self.channels, &mut self.cx);
            }
            Some(goal) => self.watchers_of(goal).into_iter().for_each(|queue| queue.remove(waiter)),
        }
    }

    /// Ends the wait if the attempt has a result or the time is up, and otherwise keeps it waiting.
    /// For a call, for room and for a flush, the caller then puts it in its queue.
    #[inline]
    pub(super) fn conclude<T>(
        &mut self,
        attempt: Poll<Result<T>>,
        goal: Goal,
        timeouts: Timeouts,
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<Result<T>> {
        let outcome = match attempt {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => {
                let waiter = self.cx.waits.enter(wait, goal, timeouts, waker);
                let Some(after) = self.time_is_up(waiter, goal) else {
                    self.watchers_of(goal).into_iter().for_each(|queue| queue.insert(waiter, ()));
                    return Poll::Pending;
                };
                Err(self.timed_out(goal, after))
            }
        };
        self.cancel_wait(wait);
        Poll::Ready(outcome)
    }

    /// The timeout that a wait has reached. There may have been progress since it was woken for that.
    #[inline]
    pub(super) fn time_is_up(&mut self, waiter: WaitId, goal: Goal) -> Option<Duration> {
        if self.cx.waits.is_overdue(waiter) { self.check_wait(waiter, goal) } else { None }
    }

    pub(super) fn wake_overdue(&mut self) {
        while let Some((waiter, goal)) = self.cx.waits.pop_due(self.cx.now) {
            if self.check_wait(waiter, goal).is_some() {
                self.cx.waits.wake(waiter);
            }
        }
    }

    /// The error for a wait that has lasted too long, which says what stood in the way.
    pub(super) fn timed_out(&self, goal: Goal, after: Duration) -> Error {
        let channel = goal.channel().and_then(|id| self.channels.get(id));
        let trouble = self.reconnect.trouble().or_else(|| channel?.trouble());
        let is_the_same = |cause: &&Error| matches!(cause, Error::Timeout { waiting_for, .. } if *waiting_for == goal.description());
        let trouble = trouble.or(self.retries.trouble()).filter(|cause| !is_the_same(cause));
        let blocked = self.cx.machine.blocked().cloned().map(Error::Blocked);
        let obstacle = blocked.or_else(|| trouble.cloned()).map(Box::new);
        Error::Timeout { waiting_for: goal.description(), after, obstacle }
    }

    pub(super) fn progress(&self, goal: Goal) -> Progress {
        let machine = &self.cx.machine;
        let Some(id) = goal.channel() else {
            let requests = self.channels.wires().flat_map(|wire| machine.outstanding(wire));
            let request = requests.map(|outstanding| outstanding.request).max().unwrap_or(0);
            let step = Some(Step { request, began: machine.last_answer() });
            return Progress { step, ..Progress::default() };
        };
        let Some(channel) = self.channels.get(id) else { return Progress::default() };
        let is_recovering = channel.state().is_coming_up()
            && self.reconnect.trouble().or(channel.trouble()).is_some();
        let may_await_binding =
            matches!(goal, Goal::Room(_)) && self.cx.topology.has_held_exchanges();
        Progress {
            step: self.step(goal, id, channel),
            attempt: channel.state().wire().filter(|_| is_recovering),
            is_in_outage: is_recovering || may_await_binding || machine.blocked().is_some(),
        }
    }

    fn check_wait(&mut self, waiter: WaitId, goal: Goal) -> Option<Duration> {
        self.cx.update_traffic();
        let progress = self.progress(goal);
        let cx = &mut self.cx;
        cx.waits.check(waiter, |deadline| deadline.has_passed(progress, &cx.traffic, cx.now))
    }

    /// The latest of the round trips that must end before the goal can be reached.
    fn step(&self, goal: Goal, id: ChannelId, channel: &LogicalChannel) -> Option<Step> {
        let is_set_up = !channel.state().is_coming_up() && channel.state().live_wire().is_some();
        let is_in_the_way = |outstanding: &Outstanding| {
            let is_confirm = matches!(outstanding.awaited, Awaited::Confirm(_));
            match goal {
                Goal::Confirm(_) | Goal::Flush(_) => is_confirm,
                Goal::Room(_) => is_confirm || !is_set_up || channel.calls.holds_up_publishing(),
                Goal::ChannelClose(_) => true,
                _ => !is_confirm || !is_set_up,
            }
        };
        let outstanding = self.cx.machine.outstanding(channel.state().wire()?);
        let awaits_output = is_set_up && matches!(goal, Goal::Room(_));
        let output = self.publishes.stopped_at(id).filter(|_| awaits_output);
        outstanding
            .filter(is_in_the_way)
            .map(|outstanding| Step {
                request: outstanding.request,
                began: outstanding.last_answer,
            })
            .chain(output.map(|request| Step { request, began: None }))
            .reduce(|one, other| Step {
                request: one.request.max(other.request),
                began: one.began.max(other.began),
            })
    }

    /// The queue for a goal that needs only to hear of a change of state.
    #[inline]
    fn watchers_of(&mut self, goal: Goal) -> Option<&mut WaitQueue> {
        match goal {
            Goal::ChannelOpen(id) | Goal::ChannelClose(id) | Goal::ChannelForConsumer(id) => {
                self.channels.get_mut(id).map(|channel| &mut channel.watchers)
            }
            Goal::ConsumerStart(_, id) | Goal::ConsumerStop(_, id) => self.consumers.watchers(id),
            Goal::SecretUpdate | Goal::ConnectionClose => Some(&mut self.watchers),
            Goal::Reply(_) | Goal::Room(_) | Goal::Confirm(_) | Goal::Flush(_) => None,
        }
    }
}
