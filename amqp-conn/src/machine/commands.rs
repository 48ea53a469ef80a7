//! What the machine's owner can ask of it. A command that returns an error has done nothing.

use leveret_codec::{Message, Method, basic, connection};

use super::calls::{Call, Purpose};
use super::channel::Channel;
use super::{
    CallId, ChannelId, ConsumerId, Disposition, Machine, Outbox, Owed, Phase, Receipt, Token, find,
};
use crate::{Error, Result, Route};

/// How many acks may wait to be merged before they become frames, which count against a limit.
const MAX_ACKS_OWED: u64 = 1 << 16;

impl Machine {
    /// Opens a channel, which takes calls at once. No two may be given the same `generation`.
    pub fn open_channel(&mut self, generation: u64) -> Result<ChannelId> {
        self.check_open()?;
        let entry = self.channels.vacant_entry();
        if entry.key() >= self.channel_max.into() {
            return Err(Error::TooManyChannels { limit: self.channel_max });
        }
        let id = ChannelId::new(entry.key() as u16 + 1, generation);
        entry.insert(Channel::open(id, self.message_max, &mut self.outbox));
        Ok(id)
    }

    /// Closes a channel once its calls are answered and its publishes confirmed.
    pub fn close_channel(&mut self, id: ChannelId) {
        if let Some(channel) = find(&mut self.channels, id) {
            channel.close(&mut self.outbox);
        }
    }

    /// What the broker owes the channel.
    pub fn debts(&self, id: ChannelId) -> impl Iterator<Item = Owed> + use<> {
        self.channel(id).map(Channel::debts).into_iter().flatten().flatten()
    }

    /// Stops waiting for the channel's debts, and sends its close at once. If that has been sent,
    /// the channel ends now, though its number stays taken until the broker answers.
    pub fn give_up_on(&mut self, id: ChannelId, cause: Error) {
        if let Some(channel) = find(&mut self.channels, id) {
            channel.give_up(cause, &mut self.outbox);
            self.close_if_drained();
        }
    }

    /// Sends a synchronous method, after the channel's earlier calls are answered. With a `call`,
    /// the outcome is reported. A `basic.get` must not be no-ack.
    pub fn call(&mut self, id: ChannelId, method: Method, call: Option<CallId>) -> Result<()> {
        self.enqueue(id, Call { method, purpose: Purpose::Request(call) })
    }

    /// Replaces the password that the broker holds for this connection.
    pub fn update_secret(&mut self, update: connection::UpdateSecret, call: CallId) -> Result<()> {
        self.check_open()?;
        let method = update.into();
        self.outbox.check_fits(&method)?;
        self.calls.push(Call { method, purpose: Purpose::Request(Some(call)) });
        if let Some(call) = self.calls.start_next(&self.outbox) {
            self.outbox.send(0, &call.method);
        }
        Ok(())
    }

    /// Starts a consumer. It is answered by `Subscribed`, or by the channel's end.
    pub fn consume(
        &mut self,
        id: ChannelId,
        consume: basic::Consume,
        consumer: ConsumerId,
    ) -> Result<()> {
        self.enqueue(id, Call { method: consume.into(), purpose: Purpose::Consume(consumer) })
    }

    /// Stops a consumer, even one that is still starting. Deliveries go on until `Unsubscribed`.
    pub fn cancel(&mut self, id: ChannelId, consumer: ConsumerId) -> Result<()> {
        self.enqueue(
            id,
            Call { method: basic::Cancel::default().into(), purpose: Purpose::Cancel(consumer) },
        )
    }

    /// Queues a message's frames and takes its confirm number, in one step. With a `token`, the
    /// channel must be in confirm mode, and the outcome is reported.
    #[inline]
    pub fn publish(
        &mut self,
        id: ChannelId,
        route: &Route,
        message: &Message,
        mandatory: bool,
        token: Option<Token>,
    ) -> Result<()> {
        let (channel, outbox) = self.usable(id)?;
        channel.publish(route, message, mandatory, token, outbox)
    }

    /// Settles a delivery. If it is settled already, or its channel is gone, nothing is written
    /// and the answer is false.
    #[inline]
    pub fn settle(&mut self, receipt: Receipt, disposition: Disposition) -> bool {
        self.settle_with(receipt.channel, |channel, outbox| {
            channel.settle(receipt, disposition, outbox)
        })
    }

    /// Acks each unsettled delivery to `consumer`, or else each fetched one, up to and including
    /// this one. The answer is false if the channel is gone.
    pub fn ack_through(
        &mut self,
        receipt: Receipt,
        consumer: impl Into<Option<ConsumerId>>,
    ) -> bool {
        let consumer = consumer.into();
        self.settle_with(receipt.channel, |channel, outbox| {
            channel.ack_through(receipt.tag, consumer, outbox)
        })
    }

    /// Whether this delivery can still be settled.
    pub fn is_unsettled(&self, receipt: Receipt) -> bool {
        self.channel(receipt.channel).is_some_and(|channel| channel.is_unsettled(receipt.tag))
    }

    /// Whether the broker has asked the channel to stop publishing.
    #[inline]
    pub fn is_paused(&self, id: ChannelId) -> bool {
        self.channel(id).is_some_and(Channel::is_paused)
    }

    /// The channel's confirm numbers from the oldest unresolved one to the next.
    #[inline]
    pub fn unconfirmed(&self, id: ChannelId) -> std::ops::Range<u64> {
        self.channel(id).and_then(Channel::confirms).map_or(0..0, |confirms| confirms.window())
    }

    fn enqueue(&mut self, id: ChannelId, call: Call) -> Result<()> {
        let (channel, outbox) = self.usable(id)?;
        outbox.check_fits(&call.method)?;
        channel.enqueue(call, outbox);
        Ok(())
    }

    #[inline]
    fn settle_with(
        &mut self,
        id: ChannelId,
        settle: impl FnOnce(&mut Channel, &mut Outbox) -> bool,
    ) -> bool {
        let Some(channel) = find(&mut self.channels, id) else { return false };
        let had_acks = channel.acks_owed() > 0;
        let settled = settle(channel, &mut self.outbox);
        match channel.acks_owed() {
            0 => {}
            MAX_ACKS_OWED.. => channel.write_acks(&mut self.outbox),
            _ if had_acks => {}
            _ => self.acking.push(id),
        }
        settled
    }

    #[inline]
    fn channel(&self, id: ChannelId) -> Option<&Channel> {
        self.channels.get(id.index()).filter(|channel| channel.id() == id)
    }

    #[inline]
    fn usable(&mut self, id: ChannelId) -> Result<(&mut Channel, &mut Outbox)> {
        self.check_open()?;
        match find(&mut self.channels, id) {
            Some(channel) if channel.is_open() => Ok((channel, &mut self.outbox)),
            _ => Err(Error::Closed),
        }
    }

    #[inline]
    fn check_open(&self) -> Result<()> {
        match &self.phase {
            Phase::Open => Ok(()),
            Phase::Closed(cause) => Err(cause.clone()),
            Phase::Handshake(_) => Err(Error::invalid("the connection is not open yet")),
            Phase::Draining(_) | Phase::Closing(_) => Err(Error::Closed),
        }
    }
}
