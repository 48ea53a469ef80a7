//! Admitting messages, and following each to its outcome.

mod admission;
mod failures;
mod handle;
mod options;
mod outcome;
mod pending;
mod reporting;
mod signal;

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use leveret_codec::{Message, Route};

use self::admission::{Admission, Need, output_is_full, room_in};
pub(crate) use self::failures::Failure;
use self::failures::Failures;
pub use self::handle::PublishHandle;
pub use self::options::{PublishOptions, Publisher, Room};
pub use self::outcome::BatchOutcome;
use self::pending::PendingPublishes;
use crate::channels::{Channels, LogicalChannel, Mode};
use crate::context::Context;
use crate::machine::{Token, WireChannel};
use crate::map::Map;
use crate::waits::{Sweep, WaitId, WaitQueue};
use crate::{ChannelId, Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Publishes {
    pending: PendingPublishes,
    by_channel: Map<ChannelId, OfChannel>,
    /// The channels whose publishers wait for the driver to take the output.
    awaiting_output: BTreeSet<ChannelId>,
    /// Those of channels that are gone.
    stray_failures: Failures,
    /// When the confirms that have not come are taken to be slow.
    sweep: Sweep,
}

#[derive(Debug, Default)]
struct OfChannel {
    admission: Admission,
    /// Each waits for the confirms below its number.
    flushes: WaitQueue<u64>,
    failures: Failures,
    /// Outside confirm mode, and not yet committed.
    sent_without_confirm: u64,
    /// The loss that cut the current transaction short.
    broken_transaction: Option<Error>,
    overdue: Option<Overdue>,
    /// The longest timeout that one of its publishers has had.
    confirm_timeout: Duration,
}

/// A wait for a confirm that has timed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Overdue {
    /// How many messages the connection had published when it began.
    pub(crate) through: u64,
    pub(crate) waited: Duration,
    pub(crate) ended_at: Instant,
}

impl Publishes {
    pub(crate) fn add_channel(&mut self, id: ChannelId) {
        self.by_channel.insert(id, OfChannel::default());
    }

    /// Takes note of a new publisher, and says how many failures it need not report.
    pub(crate) fn add_publisher(&mut self, id: ChannelId, timeout: Duration) -> u64 {
        let Some(of) = self.by_channel.get_mut(&id) else { return 0 };
        of.confirm_timeout = of.confirm_timeout.max(timeout);
        of.failures.reported()
    }

    /// Takes note that nobody is left to be patient for the channel's confirms.
    pub(crate) fn release_channel(&mut self, id: ChannelId) {
        self.of(id).confirm_timeout = Duration::ZERO;
    }

    pub(crate) fn confirm_timeout(&self, id: ChannelId) -> Duration {
        self.by_channel[&id].confirm_timeout
    }

    /// The place in the output that the channel's publishers wait for the driver to reach.
    pub(crate) fn stopped_at(&self, id: ChannelId) -> Option<u64> {
        self.by_channel[&id].admission.stopped_at()
    }

    pub(crate) fn room(publisher: &Publisher, channels: &Channels, cx: &Context) -> Room {
        let window = publisher.options.window();
        let wire = channels.get(publisher.channel).and_then(|channel| channel.state().wire());
        wire.map_or(window, |wire| room_in(window, wire, &cx.machine))
    }

    /// Sends a message if there is room, on a channel that is in confirm mode.
    #[inline]
    pub(crate) fn publish(
        &mut self,
        publisher: &Publisher,
        (route, message): (&Route, &Message),
        wait: Option<WaitId>,
        channel: &LogicalChannel,
        cx: &mut Context,
    ) -> Poll<Result<PublishHandle>> {
        let (wire, _) = ready!(self.poll_room(publisher, route, wait, channel, cx))?;
        send(publisher, wire, route, message, Some(self.pending.next_token()), cx)?;
        cx.waits.is_rescheduled |= self.sweep.include(publisher.timeouts, cx.now);
        let serial = cx.stats.published;
        Poll::Ready(Ok(self.pending.add_sent(publisher.channel, serial, publisher.timeouts)))
    }

    /// Sends a message whose failure is left to a flush, a commit or a close, if there is room.
    pub(crate) fn publish_unconfirmed(
        &mut self,
        publisher: &Publisher,
        (route, message): (&Route, &Message),
        wait: Option<WaitId>,
        channel: &LogicalChannel,
        cx: &mut Context,
    ) -> Poll<Result<()>> {
        if channel.mode == Mode::Confirms {
            let handle = self.publish(publisher, (route, message), wait, channel, cx);
            return handle.map_ok(|mut handle| self.abandon(&mut handle, cx));
        }
        let (wire, _) = ready!(self.poll_room(publisher, route, wait, channel, cx))?;
        send(publisher, wire, route, message, None, cx)?;
        self.of(publisher.channel).sent_without_confirm += 1;
        Poll::Ready(Ok(()))
    }

    pub(crate) fn start_batch(&mut self, publisher: &Publisher, len: usize) -> PublishHandle {
        self.pending.add(publisher.channel, len, publisher.timeouts)
    }

    /// Sends as many of a batch's next messages as there is room for, and says how many it took.
    pub(crate) fn publish_some<'a>(
        &mut self,
        publisher: &Publisher,
        batch: &PublishHandle,
        messages: impl Iterator<Item = (&'a Route, &'a Message)>,
        wait: Option<WaitId>,
        channel: &LogicalChannel,
        cx: &mut Context,
    ) -> Poll<Result<usize>> {
        let unsent = self.pending.get(batch).unsent();
        let mut messages = unsent.clone().zip(messages).peekable();
        let Some(&(_, (route, _))) = messages.peek() else {
            return Poll::Ready(Err(Error::invalid("the batch has had all of its messages")));
        };
        let (wire, mut room) = ready!(self.poll_room(publisher, route, wait, channel, cx))?;
        for (index, (route, message)) in messages {
            if cx.topology.is_held(route) {
                break;
            }
            let token = Some(Token { batch: batch.key(), index });
            match send(publisher, wire, route, message, token, cx) {
                Ok(()) => self.pending.get(batch).note_sent(cx.stats.published),
                Err(cause) => self.pending.refuse_next(batch, cause),
            }
            room = room.less(1, message.size());
            if room.is_empty() || output_is_full(&cx.machine) {
                break;
            }
        }
        Poll::Ready(Ok(unsent.len() - self.pending.get(batch).unsent().len()))
    }

    /// Fails the rest of a batch, and says how many that is. If none has been sent, the batch fails
    /// as a whole.
    pub(crate) fn fail_rest(&mut self, batch: &PublishHandle, cause: Error) -> Result<usize> {
        let unsent = self.pending.get(batch).unsent();
        if unsent.start == 0 || unsent.is_empty() {
            return Err(cause);
        }
        unsent.clone().for_each(|_| self.pending.refuse_next(batch, cause.clone()));
        Ok(unsent.len())
    }

    /// Queues a publish that has been refused, behind whatever refused it.
    #[inline]
    pub(crate) fn sleep(
        &mut self,
        publisher: &Publisher,
        (route, message): (&Route, &Message),
        wait: WaitId,
        channels: &Channels,
        cx: &mut Context,
    ) {
        let admission = &mut self.of(publisher.channel).admission;
        let need = Need { window: publisher.options.window(), bytes: message.size() };
        if cx.topology.is_held(route) {
            admission.hold(wait);
        } else if !admission.sleep(wait, need) {
            return;
        }
        self.wake(publisher.channel, channels, cx);
    }

    /// Takes a publish that has been sent out of the queue. While others are on their way, the last
    /// of them will wake the next.
    #[inline]
    pub(crate) fn leave_sent(
        &mut self,
        id: ChannelId,
        wait: WaitId,
        channels: &Channels,
        cx: &mut Context,
    ) {
        let admission = &mut self.of(id).admission;
        admission.leave(wait);
        if !admission.has_woken() {
            self.wake(id, channels, cx);
        }
    }

    /// Takes a wait for room or for a flush out of its queue. Its room may now be another's.
    pub(crate) fn leave(
        &mut self,
        id: ChannelId,
        wait: WaitId,
        channels: &Channels,
        cx: &mut Context,
    ) {
        if let Some(of) = self.by_channel.get_mut(&id) {
            of.admission.leave(wait);
            of.flushes.remove(wait);
            self.wake(id, channels, cx);
        }
    }

    /// Wakes those of a channel's publishers and flushes that can go on.
    #[inline]
    pub(crate) fn wake(&mut self, id: ChannelId, channels: &Channels, cx: &mut Context) {
        let Some(OfChannel { admission, flushes, .. }) = self.by_channel.get_mut(&id) else {
            return;
        };
        if flushes.len() > 0 {
            let oldest = unconfirmed(&channels[id], cx).next().unwrap_or(u64::MAX);
            while flushes.first().is_some_and(|(_, &below)| below <= oldest) {
                flushes.wake_first(&mut cx.waits);
            }
        }
        if !admission.has_sleepers() {
            return;
        }
        match poll_wire(&channels[id]) {
            Poll::Pending => {}
            Poll::Ready(Err(_)) => admission.wake_all(&mut cx.waits),
            Poll::Ready(Ok(wire)) => {
                self.awaiting_output.extend(admission.wake(wire, cx).then_some(id))
            }
        }
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.sweep.due()
    }

    pub(crate) fn handle_timeout(&mut self, cx: &mut Context) {
        if self.sweep.take_due(cx.now) {
            self.pending.refer_all(&mut cx.waits);
        }
    }

    /// Wakes those who wait for a binding, to try again.
    pub(crate) fn wake_held(&mut self, id: ChannelId, cx: &mut Context) {
        self.of(id).admission.wake_held(&mut cx.waits);
    }

    #[inline]
    pub(crate) fn handle_output_taken(&mut self, channels: &Channels, cx: &mut Context) {
        if !self.awaiting_output.is_empty() {
            mem::take(&mut self.awaiting_output)
                .into_iter()
                .for_each(|id| self.wake(id, channels, cx));
        }
    }

    /// Whether a flush is through. It has a `wait` if it has been queued.
    pub(crate) fn is_flushed(
        &self,
        id: ChannelId,
        wait: Option<WaitId>,
        channel: &LogicalChannel,
        cx: &Context,
    ) -> bool {
        match wait {
            None => unconfirmed(channel, cx).is_empty(),
            Some(wait) => !self.by_channel[&id].flushes.contains(wait),
        }
    }

    /// Has a flush woken once all that has been sent so far has an outcome.
    pub(crate) fn queue_flush(
        &mut self,
        id: ChannelId,
        wait: WaitId,
        channel: &LogicalChannel,
        cx: &Context,
    ) {
        self.of(id).flushes.insert(wait, unconfirmed(channel, cx).end);
    }

    #[inline]
    fn of(&mut self, id: ChannelId) -> &mut OfChannel {
        self.by_channel.get_mut(&id).expect("it is removed along with its channel")
    }

    /// The channel on the wire and its room, once a message may go by this route.
    #[inline]
    fn poll_room(
        &mut self,
        publisher: &Publisher,
        route: &Route,
        wait: Option<WaitId>,
        channel: &LogicalChannel,
        cx: &Context,
    ) -> Poll<Result<(WireChannel, Room)>> {
        let wire = ready!(poll_wire(channel))?;
        if cx.topology.is_held(route) {
            return Poll::Pending;
        }
        let admission = &mut self.of(publisher.channel).admission;
        let room = admission.admit(wait, publisher.options.window(), wire, &cx.machine);
        room.map_or(Poll::Pending, |room| Poll::Ready(Ok((wire, room))))
    }
}

fn unconfirmed(channel: &LogicalChannel, cx: &Context) -> Range<u64> {
    channel.state().wire().map_or(0..0, |wire| cx.machine.unconfirmed(wire))
}

/// The channel on the wire, once it takes messages.
#[inline]
fn poll_wire(channel: &LogicalChannel) -> Poll<Result<WireChannel>> {
    let wire = ready!(channel.poll_users_wire())?;
    // Once a channel is in confirm mode, no call can change what a publish means.
    let is_held_up = channel.mode != Mode::Confirms && channel.calls.holds_up_publishing();
    if is_held_up { Poll::Pending } else { Poll::Ready(Ok(wire)) }
}

#[inline]
fn send(
    publisher: &Publisher,
    wire: WireChannel,
    route: &Route,
    message: &Message,
    token: Option<Token>,
    cx: &mut Context,
) -> Result<()> {
    cx.machine.publish(wire, route, message, publisher.options.mandatory, token)?;
    cx.stats.published += 1;
    if cx.log.is_tracing() {
        let size = message.body().len();
        cx.log.trace(publisher.channel, format_args!("published {size} bytes to {route}"));
    }
    Ok(())
}
