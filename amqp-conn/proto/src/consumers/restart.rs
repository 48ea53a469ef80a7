//! What becomes of a consumer that is interrupted: by a loss, a cancel, or the end of its queue.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use leveret_codec::ShortStr;

use super::Consumers;
use super::inbox::{Inbox, Stage};
use crate::channels::Channels;
use crate::context::Context;
use crate::machine::ConsumerId;
use crate::{ChannelId, Error, Event};

/// RabbitMQ cancels a quorum queue's consumers before it has finished deleting it, and closes the
/// connection of one that consumes meanwhile.
const PROBE_DELAY: Duration = Duration::from_millis(200);

impl Consumers {
    pub(crate) fn handle_unsubscribed(
        &mut self,
        id: ConsumerId,
        recovers: bool,
        channels: &Channels,
        cx: &mut Context,
    ) {
        let inbox = self.inbox(id);
        if !inbox.wants_deliveries() {
            return self.finish(id, None, channels, cx);
        }
        let (channel, queue) = (inbox.channel, inbox.queue().clone());
        let tag = inbox.tag.clone().unwrap_or_default();
        cx.log.announce(inbox.subject(), Event::ConsumerCancelled { channel, queue, tag });
        // The broker also cancels for a late ack or a failed node. Only consuming again tells which
        // it was, and if the queue is gone that costs the channel.
        let may_probe = recovers && inbox.options.owns_channel && inbox.options.resumes;
        if may_probe && channels[channel].state().is_up() {
            let until = cx.now + PROBE_DELAY;
            inbox.set_stage(Stage::Suspended { until }, cx);
            self.suspended.push_back((until, id));
        } else {
            let cancelled = inbox.cancelled();
            self.finish(id, Some(cancelled), channels, cx);
        }
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.suspended.front().map(|(until, _)| *until)
    }

    pub(crate) fn handle_timeout(&mut self, channels: &Channels, cx: &mut Context) {
        while let Some((until, id)) = self.suspended.pop_front_if(|(until, _)| *until <= cx.now) {
            if let Some(inbox) = self.inboxes.get_mut(&id)
                && inbox.stage() == (Stage::Suspended { until })
                && channels[inbox.channel].state().is_up()
            {
                inbox.set_stage(Stage::Probing, cx);
                self.subscribe(id, channels, cx);
            }
        }
    }

    /// Takes note that a queue is gone. The broker cancels its consumers, but that reaches only
    /// those whose channel is up.
    pub(crate) fn handle_deleted(&mut self, queue: &ShortStr, cx: &mut Context) {
        let queue = cx.topology.original_name(queue);
        cx.topology.forget_queue(&queue);
        if !cx.topology.has_consumers(&queue) {
            return;
        }
        for id in self.ids_where(|inbox| {
            matches!(inbox.stage(), Stage::Active | Stage::Restarting) && *inbox.queue() == queue
        }) {
            self.inbox(id).set_stage(Stage::Probing, cx);
        }
    }

    /// Ends the consumer that the broker has refused for lack of a permission, if one was starting.
    pub(crate) fn handle_denied(
        &mut self,
        channel: ChannelId,
        was_opening: bool,
        cause: &Error,
        channels: &Channels,
        cx: &mut Context,
    ) {
        // They are started in order, so the first that is not active is the one that failed.
        let is_next = |id: &ConsumerId| {
            let inbox = &self.inboxes[id];
            !inbox.is_held && !matches!(inbox.stage(), Stage::Active | Stage::Suspended { .. })
        };
        let Some(id) = self.running(channel).into_iter().find(is_next) else { return };
        let inbox = self.inbox(id);
        match inbox.stage() {
            // Otherwise it may have been a publish or a call that was refused.
            _ if !was_opening && !inbox.options.owns_channel => {}
            // Describing a queue may take a permission that consuming does not.
            Stage::Probing if inbox.may_inspect => inbox.may_inspect = false,
            Stage::Probing | Stage::Restarting => {
                self.finish(id, Some(cause.clone()), channels, cx)
            }
            _ => {}
        }
    }

    /// Answers a 404 in recovery. The broker deletes an auto-delete queue along with its last
    /// consumer's channel, even if that is on the lost connection and the queue was just declared.
    pub(crate) fn replay_missing_queues(&self, channel: ChannelId, cx: &mut Context) {
        // They are started in order, so the first that is not active is the one that failed.
        for inbox in self.running(channel).iter().map(|id| &self.inboxes[id]) {
            match inbox.stage() {
                _ if inbox.is_held => {}
                Stage::Active => cx.topology.replay_if_auto_delete(inbox.queue()),
                Stage::Restarting => return cx.topology.replay_if_auto_delete(inbox.queue()),
                _ => {}
            }
        }
    }

    /// Readies the consumers of a lost channel for the next. The answer is true if the channel was
    /// one consumer's own, and that has stopped.
    pub(crate) fn interrupt(
        &mut self,
        channel: ChannelId,
        cause: &Error,
        channels: &Channels,
        cx: &mut Context,
    ) -> bool {
        let first = self.by_channel.get(&channel).and_then(|of| of.consumers.first());
        let is_owned = first.is_some_and(|id| self.inboxes[id].options.owns_channel);
        for id in self.running(channel) {
            let inbox = self.inbox(id);
            match inbox.stage() {
                _ if !inbox.options.resumes => self.finish(id, Some(cause.clone()), channels, cx),
                Stage::Probing if cause.is_missing() && !inbox.is_held => {
                    let (queue, cancelled) = (inbox.queue().clone(), inbox.cancelled());
                    self.finish(id, Some(cancelled), channels, cx);
                    self.handle_deleted(&queue, cx);
                }
                Stage::Starting if !cause.is_transient() => {
                    self.finish(id, Some(cause.clone()), channels, cx);
                }
                Stage::Stopping => self.finish(id, None, channels, cx),
                Stage::Suspended { .. } => inbox.set_stage(Stage::Probing, cx),
                Stage::Active => inbox.set_stage(Stage::Restarting, cx),
                _ => {}
            }
        }
        self.drop_stale_deliveries(channel, |_| true, cx);
        is_owned && self.running(channel).is_empty()
    }

    /// The queues that may have been deleted on purpose.
    pub(crate) fn doubtful_queues(&self) -> impl Iterator<Item = &ShortStr> {
        self.inboxes.values().filter(|inbox| inbox.stage() == Stage::Probing).map(Inbox::queue)
    }

    /// Ends the consumers that were waiting for these queues or their bindings.
    pub(crate) fn give_up_on(
        &mut self,
        queues: &BTreeSet<ShortStr>,
        cause: &Error,
        channels: &Channels,
        cx: &mut Context,
    ) {
        for id in self.ids_where(|inbox| {
            matches!(inbox.stage(), Stage::Restarting | Stage::Probing)
                && queues.contains(inbox.queue())
        }) {
            self.inbox(id).failure.get_or_insert(cause.clone());
            self.stop(id, channels, cx);
        }
    }

    /// Those that were held back by a declaration which no longer fails, each with its channel.
    pub(crate) fn no_longer_held(&self, cx: &Context) -> Vec<(ConsumerId, ChannelId)> {
        let ids = self.ids_where(|inbox| inbox.is_held && !cx.topology.is_failing(inbox.queue()));
        ids.into_iter().map(|id| (id, self.inboxes[&id].channel)).collect()
    }

    /// In the order in which they were opened.
    fn ids_where(&self, wanted: impl Fn(&Inbox) -> bool) -> Vec<ConsumerId> {
        let found = self.inboxes.iter().filter(|(_, inbox)| wanted(inbox));
        let mut ids: Vec<_> = found.map(|(id, _)| *id).collect();
        ids.sort_unstable();
        ids
    }
}
