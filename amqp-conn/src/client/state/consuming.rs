//! Starting, stopping and restarting consumers.

use std::collections::BTreeMap;
use std::mem;
use std::task::{Poll, Waker, ready};
use std::time::Duration;

use leveret_codec::{ShortStr, basic, queue};

use super::inbox::{Inbox, Stage, Subscription};
use super::lanes::{LaneId, Link};
use super::{State, now, stream};
use crate::client::events::Notice;
use crate::machine::{ChannelId, ConsumerId, Disposition};
use crate::{Envelope, Error, Receipt, Result};

/// RabbitMQ cancels a quorum queue's consumers before it has finished deleting it, and closes the
/// connection of one that consumes meanwhile.
const PROBE_DELAY: Duration = Duration::from_millis(200);

impl State {
    pub(in crate::client) fn add_inbox(
        &mut self,
        lane: LaneId,
        subscription: &Subscription,
    ) -> Poll<Result<ConsumerId>> {
        let channel = ready!(self.poll_channel(lane))?;
        let id = ConsumerId(self.next_id() as u64);
        let mut subscription = subscription.clone();
        let consume = &mut subscription.consume;
        consume.queue = self.topology.original_name(&consume.queue);
        if self.topology.is_stream(&consume.queue) {
            stream::name_the_start(consume)?;
        }
        self.topology.add_consumer(&consume.queue);
        self.traffic.prefetch.add(&subscription);
        self.inboxes.insert(id, Inbox::new(lane, subscription));
        self.lane(lane).inboxes.insert(id);
        self.subscribe(id, channel);
        Poll::Ready(Ok(id))
    }

    #[inline]
    pub(super) fn inbox(&mut self, id: ConsumerId) -> &mut Inbox {
        find(&mut self.inboxes, id)
    }

    /// Hands over up to `limit` deliveries, and says how many. Nothing and no error is the end.
    #[inline]
    pub(in crate::client) fn poll_take(
        &mut self,
        id: ConsumerId,
        limit: usize,
        waker: &Waker,
        add: impl FnMut(Envelope, Option<Receipt>),
    ) -> Poll<Result<usize>> {
        find(&mut self.inboxes, id).poll_take(limit, waker, &mut self.wakers, add)
    }

    pub(in crate::client) fn consumer_tag(&mut self, id: ConsumerId) -> ShortStr {
        self.inbox(id).tag.clone().unwrap_or_default()
    }

    pub(in crate::client) fn poll_started(&mut self, id: ConsumerId) -> Poll<Result<()>> {
        match self.inbox(id) {
            Inbox { tag: Some(_), .. } => Poll::Ready(Ok(())),
            Inbox { stage: Stage::Stopped, failure, .. } => {
                Poll::Ready(Err(failure.clone().unwrap_or(Error::Closed)))
            }
            _ => Poll::Pending,
        }
    }

    pub(in crate::client) fn poll_stopped(&mut self, id: ConsumerId) -> Poll<()> {
        if self.inbox(id).stage == Stage::Stopped { Poll::Ready(()) } else { Poll::Pending }
    }

    pub(in crate::client) fn stop_inbox(&mut self, id: ConsumerId) {
        let inbox = self.inbox(id);
        if !inbox.wants_deliveries() {
            return;
        }
        let (lane, was) = (inbox.lane, mem::replace(&mut inbox.stage, Stage::Stopping));
        let is_subscribed = was != Stage::Suspended && !inbox.is_held;
        match self.lane(lane).channel().filter(|_| is_subscribed) {
            // It fails only if the channel is ending, which stops the consumer too.
            Some(channel) => drop(self.machine.cancel(channel, id)),
            None => self.finish_inbox(id, None),
        }
    }

    /// Takes note that the handle is gone.
    pub(in crate::client) fn release_inbox(&mut self, id: ConsumerId) {
        self.stop_inbox(id);
        self.inbox(id).release();
        self.clear_up_if_stopped(id);
    }

    /// A lane's consumers that have not stopped, in the order in which they were opened.
    pub(super) fn consumers(&self, lane: LaneId) -> Vec<ConsumerId> {
        let ids = self.lanes[&lane].inboxes.iter().copied();
        ids.filter(|id| self.inboxes[id].stage != Stage::Stopped).collect()
    }

    pub(super) fn inboxes_where(&self, wanted: impl Fn(&Inbox) -> bool) -> Vec<ConsumerId> {
        self.inboxes.iter().filter(|(_, inbox)| wanted(inbox)).map(|(id, _)| *id).collect()
    }

    pub(super) fn subscribe(&mut self, id: ConsumerId, channel: ChannelId) {
        let inbox = find(&mut self.inboxes, id);
        inbox.is_held = inbox.stage == Stage::Restarting
            && self.topology.is_failing(&inbox.subscription.consume.queue);
        if inbox.is_held {
            return;
        }
        let (lane, prefetch_count) = (inbox.lane, inbox.subscription.prefetch);
        let is_probing = inbox.stage == Stage::Probing && inbox.may_inspect;
        let started = inbox.to_consume().and_then(|mut consume| {
            consume.queue = self.topology.current_name(&consume.queue);
            if is_probing {
                let queue = consume.queue.clone();
                let inspect = queue::Declare { queue, passive: true, ..Default::default() };
                self.send_setup(channel, inspect.into());
            }
            let qos = basic::Qos { prefetch_size: 0, prefetch_count, global: false };
            self.send_setup(channel, qos.into());
            // RabbitMQ forgets the shared limit when it is given one for a consumer.
            if let Some(shared) = self.lane(lane).shared_prefetch.clone() {
                self.send_setup(channel, shared.into());
            }
            self.machine.consume(channel, consume, id)
        });
        // After any other failure, the channel's end is the next event.
        if let Err(cause @ Error::Encode(_)) = started {
            self.finish_inbox(id, Some(cause));
        }
    }

    #[inline]
    pub(super) fn handle_delivery(
        &mut self,
        id: ConsumerId,
        envelope: Envelope,
        receipt: Option<Receipt>,
    ) {
        if envelope.redelivered() {
            self.check_delivery_limit(id, &envelope);
        }
        let bytes_read = self.machine.totals().bytes_read;
        if !find(&mut self.inboxes, id).push(envelope, receipt, bytes_read, &mut self.wakers) {
            self.stop_inbox(id);
        }
    }

    pub(super) fn handle_undeliverable(
        &mut self,
        id: ConsumerId,
        cause: Error,
        receipt: Option<Receipt>,
    ) {
        let inbox = self.inbox(id);
        inbox.failure.get_or_insert(cause);
        inbox.turn_away(receipt);
        self.stop_inbox(id);
    }

    pub(super) fn handle_subscribed(&mut self, id: ConsumerId, tag: ShortStr) {
        let inbox = self.inbox(id);
        inbox.tag = Some(tag);
        if inbox.wants_deliveries() {
            inbox.stage = Stage::Active;
        }
        let queue = inbox.subscription.consume.queue.clone();
        if self.topology.replay_postponed(&queue) {
            self.open_lane(LaneId::REPLAY);
        }
    }

    /// Takes note that a queue is gone. The broker cancels its consumers, but that reaches only
    /// those whose channel is up.
    pub(super) fn handle_deleted(&mut self, queue: &ShortStr) {
        let queue = self.topology.original_name(queue);
        self.topology.forget_queue(&queue);
        if !self.topology.has_consumers(&queue) {
            return;
        }
        for inbox in self.inboxes.values_mut() {
            if matches!(inbox.stage, Stage::Active | Stage::Restarting)
                && inbox.subscription.consume.queue == queue
            {
                inbox.stage = Stage::Probing;
            }
        }
    }

    pub(super) fn handle_unsubscribed(&mut self, id: ConsumerId) {
        let recovers = self.recovery.is_some();
        let inbox = self.inbox(id);
        if !inbox.wants_deliveries() {
            return self.finish_inbox(id, None);
        }
        let (lane, cancelled) = (inbox.lane, cancelled(inbox));
        // The broker also cancels for a late ack or a failed node. Only consuming again tells which
        // it was, and if the queue is gone that costs the channel.
        let may_probe = recovers && inbox.subscription.owns_channel && inbox.subscription.resumes;
        if may_probe && matches!(self.lane(lane).link, Link::Up(_)) {
            self.inbox(id).stage = Stage::Suspended;
            self.schedule(lane, PROBE_DELAY, now());
        } else {
            self.finish_inbox(id, Some(cancelled));
        }
    }

    pub(super) fn probe(&mut self, lane: LaneId, channel: ChannelId) {
        for id in self.consumers(lane) {
            if self.inbox(id).stage == Stage::Suspended {
                self.inbox(id).stage = Stage::Probing;
                self.subscribe(id, channel);
            }
        }
    }

    /// Ends the consumer that the broker has refused for lack of a permission, if one was starting.
    pub(super) fn handle_denied(&mut self, lane: LaneId, was_opening: bool, cause: &Error) {
        // They are started in order, so the first that is not active is the one that failed.
        let is_next = |id: &ConsumerId| {
            let Inbox { stage, is_held, .. } = self.inboxes[id];
            !is_held && !matches!(stage, Stage::Active | Stage::Suspended)
        };
        let Some(id) = self.consumers(lane).into_iter().find(is_next) else { return };
        let inbox = self.inbox(id);
        match inbox.stage {
            // Otherwise it may have been a publish or a call that was refused.
            _ if !was_opening && !inbox.subscription.owns_channel => {}
            // Describing a queue may take a permission that consuming does not.
            Stage::Probing if inbox.may_inspect => inbox.may_inspect = false,
            Stage::Probing | Stage::Restarting => self.finish_inbox(id, Some(cause.clone())),
            _ => {}
        }
    }

    /// Readies a lane's consumers for its next channel. The answer is true if the lane was one
    /// consumer's own, and that has stopped.
    pub(super) fn interrupt_inboxes(&mut self, lane: LaneId, cause: &Error) -> bool {
        let first = self.lane(lane).inboxes.first().copied();
        let is_owned = first.is_some_and(|id| self.inbox(id).subscription.owns_channel);
        for id in self.consumers(lane) {
            let resumes = self.inbox(id).subscription.resumes;
            let stage = self.inbox(id).stage;
            match stage {
                _ if !resumes => self.finish_inbox(id, Some(cause.clone())),
                Stage::Probing if cause.is_missing() && !self.inbox(id).is_held => {
                    let inbox = self.inbox(id);
                    let (queue, cause) =
                        (inbox.subscription.consume.queue.clone(), cancelled(inbox));
                    self.finish_inbox(id, Some(cause));
                    self.handle_deleted(&queue);
                }
                Stage::Starting if !cause.is_transient() => {
                    self.finish_inbox(id, Some(cause.clone()))
                }
                Stage::Stopping => self.finish_inbox(id, None),
                Stage::Suspended => self.inbox(id).stage = Stage::Probing,
                Stage::Active => self.inbox(id).stage = Stage::Restarting,
                _ => {}
            }
        }
        self.drop_stale_deliveries(lane);
        is_owned && self.consumers(lane).is_empty()
    }

    pub(super) fn end_inboxes(&mut self, lane: LaneId, cause: &Error) {
        for id in self.consumers(lane) {
            let failure = self.inbox(id).wants_deliveries().then(|| cause.clone());
            self.finish_inbox(id, failure);
        }
        self.drop_stale_deliveries(lane);
    }

    pub(super) fn drop_stale_deliveries(&mut self, lane: LaneId) {
        for id in &self.lanes[&lane].inboxes {
            let Some(inbox) = self.inboxes.get_mut(id) else { continue };
            // With their queue deleted, these are the only copies.
            if !matches!(inbox.failure, Some(Error::Cancelled { .. })) {
                inbox.drop_stale(|receipt| self.machine.is_unsettled(receipt));
            }
        }
    }

    fn finish_inbox(&mut self, id: ConsumerId, failure: Option<Error>) {
        let inbox = find(&mut self.inboxes, id);
        inbox.stop(failure, &mut self.wakers);
        let (queue, has_consumed) = (inbox.subscription.consume.queue.clone(), inbox.tag.is_some());
        self.topology.remove_consumer(&queue, has_consumed, now());
        self.changed = true;
        self.clear_up_if_stopped(id);
    }

    fn clear_up_if_stopped(&mut self, id: ConsumerId) {
        let inbox = self.inbox(id);
        if inbox.stage != Stage::Stopped {
            return;
        }
        let (lane, leftovers) = (inbox.lane, mem::take(&mut inbox.leftovers));
        if !inbox.has_handle {
            if let count @ 1.. = inbox.discarded {
                self.announcer.unlogged.push(Notice::Discarded(count));
            }
            if let Some(inbox) = self.inboxes.remove(&id) {
                self.traffic.prefetch.remove(&inbox.subscription);
            }
            self.lane(lane).inboxes.remove(&id);
        }
        if matches!(self.lane(lane).link, Link::Opening(_) | Link::Up(_)) {
            for receipt in leftovers {
                self.machine.settle(receipt, Disposition::HandBack);
            }
        }
    }
}

#[inline]
fn find(inboxes: &mut BTreeMap<ConsumerId, Inbox>, id: ConsumerId) -> &mut Inbox {
    inboxes.get_mut(&id).expect("an inbox outlives its handle and its subscription")
}

fn cancelled(inbox: &Inbox) -> Error {
    Error::Cancelled { queue: inbox.subscription.consume.queue.clone() }
}
