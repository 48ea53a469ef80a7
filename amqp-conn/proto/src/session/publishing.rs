//! Publishing, and waiting for confirms.

use std::sync::atomic::AtomicU64;
use std::task::{Poll, Waker, ready};
use std::time::Duration;

use leveret_codec::{Message, Route};

use super::Session;
use crate::channels::ChannelState;
use crate::deadline::Timeouts;
use crate::publishes::{Overdue, Publishes};
use crate::waits::{Goal, Wait, WaitId};
use crate::{
    BatchOutcome, ChannelId, Error, PublishHandle, PublishOptions, Publisher, Result, Room,
};

impl Session {
    /// A publisher on a channel that is in [confirm mode](crate::Mode::Confirms). It will not report the
    /// failures that another has reported by now.
    pub fn publisher(&mut self, channel: ChannelId, options: PublishOptions) -> Publisher {
        let normal = options.timeout.unwrap_or(self.timeout);
        let timeouts = Timeouts { normal, in_outage: options.outage_timeout };
        let reported = AtomicU64::new(self.publishes.add_publisher(channel, normal));
        Publisher { channel, options, timeouts, reported }
    }

    /// What the publisher's window has left now.
    pub fn room(&self, publisher: &Publisher) -> Room {
        Publishes::room(publisher, &self.channels, &self.cx)
    }

    /// Sends a message, unless it would have to wait. Then the answer is `None`.
    #[inline]
    pub fn try_publish(
        &mut self,
        publisher: &Publisher,
        route: &Route,
        message: &Message,
    ) -> Result<Option<PublishHandle>> {
        match self.publish(publisher, (route, message), None) {
            Poll::Ready(handle) => handle.map(Some),
            Poll::Pending => Ok(None),
        }
    }

    /// Sends a message, as soon as there is room. If this fails, nothing is sent.
    pub fn poll_publish(
        &mut self,
        publisher: &Publisher,
        route: &Route,
        message: &Message,
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<Result<PublishHandle>> {
        let attempt = self.publish(publisher, (route, message), wait.id);
        self.conclude_publish(attempt, publisher, (route, message), wait, waker)
    }

    /// Sends a mandatory message whose confirm nobody will await, on a channel in any mode. If it is
    /// returned or the channel is lost, the next commit or close says so.
    pub fn poll_publish_unconfirmed(
        &mut self,
        channel: ChannelId,
        route: &Route,
        message: &Message,
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        // The window matters only in confirm mode, where it bounds the memory.
        let options = PublishOptions { max_unconfirmed: u16::MAX.into(), ..Default::default() };
        let publisher = self.publisher(channel, options);
        let (message, cx) = ((route, message), &mut self.cx);
        let attempt = self.channels.poll_named(channel, |channel| {
            self.publishes.publish_unconfirmed(&publisher, message, wait.id, channel, cx)
        });
        self.conclude_publish(attempt, &publisher, message, wait, waker)
    }

    /// Starts a batch of so many messages, which share one outcome.
    pub fn start_batch(&mut self, publisher: &Publisher, len: usize) -> PublishHandle {
        self.publishes.start_batch(publisher, len)
    }

    /// Sends some of a batch's `next` messages as soon as there is room, and says how many it has
    /// dealt with. Call it again, with a new [`Wait`], until none is left.
    ///
    /// It fails only if none of the batch has been sent, or all of it. Otherwise a message that cannot be sent
    /// fails in the batch's outcome.
    pub fn poll_publish_batch<'a>(
        &mut self,
        publisher: &Publisher,
        batch: &PublishHandle,
        next: impl Iterator<Item = (&'a Route, &'a Message)>,
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<Result<usize>> {
        let mut next = next.peekable();
        let Some(&first) = next.peek() else { return Poll::Ready(Ok(0)) };
        let attempt = self.channels.poll_named(publisher.channel, |channel| {
            self.publishes.publish_some(publisher, batch, next, wait.id, channel, &mut self.cx)
        });
        let sent = ready!(self.conclude_publish(attempt, publisher, first, wait, waker));
        Poll::Ready(sent.or_else(|cause| self.publishes.fail_rest(batch, cause)))
    }

    /// Waits until each of the handle's messages has an outcome. A timeout leaves the rest in doubt.
    #[inline]
    pub fn poll_confirm(
        &mut self,
        handle: &mut PublishHandle,
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<BatchOutcome> {
        let outcome = match self.publishes.try_outcome(handle, &mut self.cx) {
            Ok(outcome) => outcome,
            Err(channel) => {
                let goal = Goal::Confirm(channel);
                let waiter = self.cx.waits.enter(wait, goal, handle.timeouts, waker);
                let Some(after) = self.confirm_is_overdue(handle, channel, waiter) else {
                    return Poll::Pending;
                };
                self.give_up(handle, self.timed_out(goal, after))
            }
        };
        wait.id = None;
        Poll::Ready(outcome)
    }

    /// The outcome so far, in which the messages that have none are in doubt with this `cause`. What
    /// becomes of them is not reported anywhere.
    pub fn give_up(&mut self, handle: &mut PublishHandle, cause: Error) -> BatchOutcome {
        self.publishes.give_up(handle, cause, &mut self.cx)
    }

    /// Leaves it to a flush or a close to report the handle's failures. It ends any wait for them, and
    /// does nothing if the handle is finished.
    #[inline]
    pub fn abandon(&mut self, handle: &mut PublishHandle) {
        if !handle.is_finished() {
            self.publishes.abandon(handle, &mut self.cx);
        }
    }

    /// Waits until every message sent on the channel so far has an outcome. It fails if any has
    /// failed since this publisher last flushed, leaving out those whose outcome has been taken.
    pub fn poll_flush(
        &mut self,
        publisher: &Publisher,
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        let id = publisher.channel;
        let attempt = self.channels.poll_named(id, |channel| {
            let is_flushed = self.publishes.is_flushed(id, wait.id, channel, &self.cx);
            if is_flushed { Poll::Ready(Ok(())) } else { Poll::Pending }
        });
        let is_new = !wait.is_pending();
        let flushed = self.conclude(attempt, Goal::Flush(id), publisher.timeouts, wait, waker);
        if let Some(waiter) = wait.id.filter(|_| is_new) {
            self.publishes.queue_flush(id, waiter, &self.channels[id], &self.cx);
        }
        ready!(flushed).inspect_err(|_| self.note_overdue_flush(id))?;
        Poll::Ready(self.publishes.report(id, Some(&publisher.reported), &mut self.cx))
    }

    /// Closes the publisher's channel, and reports failures as a [flush](Self::poll_flush) does.
    pub fn poll_close_publisher(
        &mut self,
        publisher: &Publisher,
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        let Publisher { channel, timeouts, reported, .. } = publisher;
        self.poll_closed(*channel, *timeouts, Some(reported), wait, waker)
    }

    pub(super) fn note_overdue_flush(&mut self, id: ChannelId) {
        if let Some(channel) = self.channels.get(id) {
            let is_closing = matches!(channel.state(), ChannelState::Closing(_));
            self.publishes.note_overdue_flush(id, is_closing);
        }
    }

    #[inline]
    fn publish(
        &mut self,
        publisher: &Publisher,
        message: (&Route, &Message),
        wait: Option<WaitId>,
    ) -> Poll<Result<PublishHandle>> {
        let channel = self.channels.named(publisher.channel)?;
        self.publishes.publish(publisher, message, wait, channel, &mut self.cx)
    }

    #[inline]
    fn conclude_publish<T>(
        &mut self,
        attempt: Poll<Result<T>>,
        publisher: &Publisher,
        message: (&Route, &Message),
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<Result<T>> {
        let id = publisher.channel;
        if let Some(waiter) = wait.id.take_if(|_| matches!(attempt, Poll::Ready(Ok(_)))) {
            self.cx.waits.leave(waiter);
            self.publishes.leave_sent(id, waiter, &self.channels, &mut self.cx);
            return attempt;
        }
        let sent = self.conclude(attempt, Goal::Room(id), publisher.timeouts, wait, waker);
        if let Some(waiter) = wait.id {
            self.publishes.sleep(publisher, message, waiter, &self.channels, &mut self.cx);
        }
        sent
    }

    /// Has the waiter woken at the outcome. If it has waited long enough, gives the timeout.
    #[inline]
    fn confirm_is_overdue(
        &mut self,
        handle: &PublishHandle,
        id: ChannelId,
        waiter: WaitId,
    ) -> Option<Duration> {
        let through = self.publishes.await_outcome(handle, waiter, &self.cx);
        if let Some(waited) = self.time_is_up(waiter, Goal::Confirm(id)) {
            self.publishes
                .note_overdue_confirm(id, Overdue { through, waited, ended_at: self.cx.now });
            return Some(waited);
        }
        // Otherwise a silent broker would cost each of a thousand confirms its own timeout.
        let Overdue { waited, ended_at, .. } = self.publishes.overdue(handle)?;
        let progress = self.progress(Goal::Confirm(id));
        let is_silent_since = progress.step.and_then(|step| step.began) <= Some(ended_at);
        let Timeouts { normal, in_outage } = handle.timeouts;
        let timeout = in_outage.filter(|_| progress.is_in_outage).unwrap_or(normal);
        (is_silent_since && timeout <= waited).then_some(timeout)
    }
}
