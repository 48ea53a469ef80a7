//! A connection's consumers: starting and stopping them, and handing over their deliveries.

mod inbox;
mod options;
mod restart;
mod stream;
mod warnings;

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::task::{Poll, Waker};
use std::time::Instant;

use leveret_codec::{ShortStr, basic, queue};

use self::inbox::{Inbox, Stage};
pub use self::options::{ConsumeOptions, DeliveryLimit};
use crate::channels::{Channels, send_setup};
use crate::context::Context;
use crate::log::Throttle;
use crate::machine::{ConsumerId, Disposition};
use crate::map::Map;
use crate::waits::WaitQueue;
use crate::{ChannelId, Envelope, Error, Receipt, Result};

#[derive(Debug, Default)]
pub(crate) struct Consumers {
    /// Each stays until it has both stopped and been released.
    inboxes: Map<ConsumerId, Inbox>,
    by_channel: Map<ChannelId, OfChannel>,
    /// When each suspended consumer is to try again, in order. Some may have moved on since.
    suspended: VecDeque<(Instant, ConsumerId)>,
    last_id: u64,
}

#[derive(Debug, Default)]
struct OfChannel {
    /// In the order in which they were opened.
    consumers: BTreeSet<ConsumerId>,
    /// Deliveries that were dropped unsettled.
    dropped: Throttle,
    /// Acks and rejects that came after their channel had gone.
    too_late: Throttle,
}

impl Consumers {
    /// Starts a consumer on a channel that is up.
    pub(crate) fn add(
        &mut self,
        channel: ChannelId,
        mut options: ConsumeOptions,
        channels: &Channels,
        cx: &mut Context,
    ) -> Result<ConsumerId> {
        let consume = &mut options.consume;
        consume.queue = cx.topology.original_name(&consume.queue);
        if cx.topology.is_stream(&consume.queue) {
            stream::name_the_start(consume)?;
        }
        cx.topology.add_consumer(&consume.queue);
        cx.traffic.prefetch.add(options.prefetch_limit());
        self.last_id += 1;
        let id = ConsumerId(self.last_id);
        self.inboxes.insert(id, Inbox::new(channel, options, cx.now));
        self.by_channel.entry(channel).or_default().consumers.insert(id);
        self.subscribe(id, channels, cx);
        Ok(id)
    }

    /// The channel of a consumer that a user has named, who may have released it since.
    pub(crate) fn channel_of(&self, id: ConsumerId) -> Result<ChannelId> {
        self.inboxes.get(&id).map(|inbox| inbox.channel).ok_or(Error::Closed)
    }

    pub(crate) fn tag(&self, id: ConsumerId) -> Option<&ShortStr> {
        self.inboxes.get(&id)?.tag.as_ref()
    }

    pub(crate) fn watchers(&mut self, id: ConsumerId) -> Option<&mut WaitQueue> {
        self.inboxes.get_mut(&id).map(|inbox| &mut inbox.watchers)
    }

    /// The queues of a channel's consumers that have not stopped.
    pub(crate) fn queues(&self, channel: ChannelId) -> Vec<ShortStr> {
        self.running(channel).iter().map(|id| self.inboxes[id].queue().clone()).collect()
    }

    #[inline]
    pub(crate) fn poll_take(
        &mut self,
        id: ConsumerId,
        limit: usize,
        waker: &Waker,
        cx: &mut Context,
        add: impl FnMut(Envelope, Option<Receipt>),
    ) -> Poll<Result<usize>> {
        let Some(inbox) = self.inboxes.get_mut(&id) else { return Poll::Ready(Ok(0)) };
        inbox.poll_take(limit, waker, &mut cx.waits.wakers, add)
    }

    pub(crate) fn poll_started(&self, id: ConsumerId) -> Poll<Result<()>> {
        match &self.inboxes[&id] {
            Inbox { tag: Some(_), .. } => Poll::Ready(Ok(())),
            inbox if inbox.stage() == Stage::Stopped => {
                Poll::Ready(Err(inbox.failure.clone().unwrap_or(Error::Closed)))
            }
            _ => Poll::Pending,
        }
    }

    pub(crate) fn has_stopped(&self, id: ConsumerId) -> bool {
        self.inboxes.get(&id).is_none_or(|inbox| inbox.stage() == Stage::Stopped)
    }

    pub(crate) fn stop(&mut self, id: ConsumerId, channels: &Channels, cx: &mut Context) {
        let Some(inbox) = self.inboxes.get_mut(&id).filter(|inbox| inbox.wants_deliveries()) else {
            return;
        };
        let is_subscribed = !matches!(inbox.stage(), Stage::Suspended { .. }) && !inbox.is_held;
        inbox.set_stage(Stage::Stopping, cx);
        match channels[inbox.channel].state().wire().filter(|_| is_subscribed) {
            // It fails only if the channel is ending, which stops the consumer too.
            Some(wire) => drop(cx.machine.cancel(wire, id)),
            None => self.finish(id, None, channels, cx),
        }
    }

    /// Stops a consumer, and gives up what it has not handed over.
    pub(crate) fn release(&mut self, id: ConsumerId, channels: &Channels, cx: &mut Context) {
        self.stop(id, channels, cx);
        if let Some(inbox) = self.inboxes.get_mut(&id) {
            inbox.release();
            self.clear_up_if_stopped(id, channels, cx);
        }
    }

    pub(crate) fn remove_channel(&mut self, channel: ChannelId) {
        self.by_channel.remove(&channel);
    }

    #[inline]
    pub(crate) fn handle_delivery(
        &mut self,
        id: ConsumerId,
        envelope: Envelope,
        receipt: Option<Receipt>,
        channels: &Channels,
        cx: &mut Context,
    ) {
        let inbox = self.inbox(id);
        cx.stats.delivered += 1;
        if envelope.redelivered() {
            warnings::check_delivery_limit(inbox, &envelope, cx);
        }
        if cx.log.is_tracing() {
            let (size, route) = (envelope.body().len(), envelope.route());
            cx.log.trace(inbox.subject(), format_args!("received {size} bytes sent to {route}"));
        }
        if !inbox.push(envelope, receipt, cx.machine.totals().bytes_read, &mut cx.waits.wakers) {
            self.stop(id, channels, cx);
        }
    }

    pub(crate) fn handle_undeliverable(
        &mut self,
        id: ConsumerId,
        cause: Error,
        receipt: Option<Receipt>,
        channels: &Channels,
        cx: &mut Context,
    ) {
        let inbox = self.inbox(id);
        inbox.failure.get_or_insert(cause);
        inbox.turn_away(receipt);
        self.stop(id, channels, cx);
    }

    /// Gives the consumer's queue, which is now known to exist.
    pub(crate) fn handle_subscribed(
        &mut self,
        id: ConsumerId,
        tag: ShortStr,
        cx: &mut Context,
    ) -> &ShortStr {
        let inbox = self.inbox(id);
        inbox.tag = Some(tag);
        inbox.set_stage(if inbox.wants_deliveries() { Stage::Active } else { inbox.stage() }, cx);
        inbox.queue()
    }

    /// Takes note of a `basic.recover`, after which a stream sends nothing again.
    pub(crate) fn handle_recovered(&mut self, channel: ChannelId, cx: &Context) {
        self.drop_stale_deliveries(channel, |inbox| !inbox.options.reads_stream(), cx);
    }

    /// Drops the deliveries that the broker has taken back, and will send to these consumers again.
    fn drop_stale_deliveries(
        &mut self,
        channel: ChannelId,
        gets_them_again: fn(&Inbox) -> bool,
        cx: &Context,
    ) {
        for id in self.by_channel.get(&channel).iter().flat_map(|of| &of.consumers) {
            let Some(inbox) = self.inboxes.get_mut(id) else { continue };
            // With their queue deleted, these are the only copies.
            if gets_them_again(inbox) && !matches!(inbox.failure, Some(Error::Cancelled { .. })) {
                inbox.drop_stale(|receipt| cx.machine.is_unsettled(receipt));
            }
        }
    }

    /// Ends the consumers of a channel that will not come back.
    pub(crate) fn end_all(
        &mut self,
        channel: ChannelId,
        cause: &Error,
        channels: &Channels,
        cx: &mut Context,
    ) {
        for id in self.running(channel) {
            let failure = self.inbox(id).wants_deliveries().then(|| cause.clone());
            self.finish(id, failure, channels, cx);
        }
        self.drop_stale_deliveries(channel, |_| true, cx);
    }

    /// Asks the broker for the consumer's deliveries, unless a declaration for its queue is failing.
    pub(crate) fn subscribe(&mut self, id: ConsumerId, channels: &Channels, cx: &mut Context) {
        let inbox = self.inbox(id);
        let channel = &channels[inbox.channel];
        inbox.is_held = inbox.stage() == Stage::Restarting && cx.topology.is_failing(inbox.queue());
        let Some(wire) = channel.state().wire().filter(|_| !inbox.is_held) else { return };
        let started = inbox.to_consume(cx.now).and_then(|mut consume| {
            consume.queue = cx.topology.current_name(&consume.queue);
            if inbox.stage() == Stage::Probing && inbox.may_inspect {
                let queue = consume.queue.clone();
                send_setup(wire, queue::Declare { queue, passive: true, ..Default::default() }, cx);
            }
            let prefetch_count = inbox.options.prefetch;
            send_setup(wire, basic::Qos { prefetch_size: 0, prefetch_count, global: false }, cx);
            // RabbitMQ forgets the shared limit when it is given one for a consumer.
            if let Some(shared) = channel.shared_prefetch.clone() {
                send_setup(wire, shared, cx);
            }
            cx.machine.consume(wire, consume, id)
        });
        // After any other failure, the channel's end is the next event.
        if let Err(cause @ Error::Encode(_)) = started {
            self.finish(id, Some(cause), channels, cx);
        }
    }

    /// A channel's consumers that have not stopped, in the order in which they were opened.
    pub(crate) fn running(&self, channel: ChannelId) -> Vec<ConsumerId> {
        let ids = self.by_channel.get(&channel).into_iter().flat_map(|of| &of.consumers);
        ids.copied().filter(|id| !self.has_stopped(*id)).collect()
    }

    #[inline]
    fn inbox(&mut self, id: ConsumerId) -> &mut Inbox {
        self.inboxes.get_mut(&id).expect("an inbox outlives its subscription")
    }

    fn finish(
        &mut self,
        id: ConsumerId,
        failure: Option<Error>,
        channels: &Channels,
        cx: &mut Context,
    ) {
        let inbox = self.inbox(id);
        inbox.stop(failure, cx);
        cx.topology.remove_consumer(inbox.queue(), inbox.tag.is_some(), cx.now);
        self.clear_up_if_stopped(id, channels, cx);
    }

    fn clear_up_if_stopped(&mut self, id: ConsumerId, channels: &Channels, cx: &mut Context) {
        let inbox = self.inbox(id);
        if inbox.stage() != Stage::Stopped {
            return;
        }
        let (channel, leftovers) = (inbox.channel, mem::take(&mut inbox.leftovers));
        if channels.get(channel).is_some_and(|channel| channel.state().live_wire().is_some()) {
            for receipt in leftovers {
                cx.machine.settle(receipt, Disposition::HandBack);
            }
        }
        if inbox.is_released {
            warnings::report_discarded(inbox, cx);
            cx.traffic.prefetch.remove(inbox.options.prefetch_limit());
            self.inboxes.remove(&id);
            self.by_channel.get_mut(&channel).map(|of| of.consumers.remove(&id));
        }
    }
}
