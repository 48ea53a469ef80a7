//! A connection's channels: opening and closing them, and passing them their work.

use std::ops::ControlFlow;
use std::sync::Arc;

use leveret_codec::{Argument, Command, Frame, Method, ReplyCode, ShortStr, basic, channel};

use super::Connection;
use crate::machine::HeldConfirm;
use crate::machine::channel::Channel;
use crate::model::refusal::{self, FailedMethod};
use crate::model::{ConsumerKey, Event, Refusal, tables};
use crate::store::Store;

impl Connection {
    /// Fails only for what closes the whole connection.
    pub(super) fn handle_channel_frame(
        &mut self,
        frame: Frame,
        store: &mut Store,
    ) -> Result<(), Refusal> {
        let number = frame.channel();
        let Some(channel) = self.channels.get_mut(&number) else {
            return self.handle_without_channel(frame, store);
        };
        let starts_message = matches!(frame, Frame::Method { method: Method::BasicPublish(_), .. });
        if let Some(command) = channel.assemble(frame)? {
            return self.handle_command(number, command, store);
        }
        if starts_message && let Some(reason) = store.memory.alarm() {
            self.block(reason);
        }
        Ok(())
    }

    fn handle_command(
        &mut self,
        number: u16,
        command: Command,
        store: &mut Store,
    ) -> Result<(), Refusal> {
        let method = command.method();
        self.failed_method = Some(method.spec());
        if !method.spec().has_content() {
            check_fields(method)?;
            // So that a reply never overtakes the confirm of an earlier publish.
            self.send_confirms(store);
        }
        if let Method::ChannelClose(_) = method {
            self.release_channel(number, store);
            self.outbox.method(number, &channel::CloseOk);
            return Ok(());
        }
        let Some(channel) = self.channels.get_mut(&number) else { return Ok(()) };
        let owed_nothing = channel.confirms.is_empty();
        let handled = channel.handle(command, store, &mut self.outbox);
        if owed_nothing && !channel.confirms.is_empty() {
            self.confirming.insert(number);
        }
        if channel.is_committing() {
            self.committing = Some(number);
        }
        self.contain(number, handled, store)
    }

    /// Takes the next step of a commit. Nothing else is read until its last.
    pub(super) fn continue_commit(
        &mut self,
        number: u16,
        store: &mut Store,
    ) -> Result<(), Refusal> {
        let committed = match self.channels.get_mut(&number) {
            Some(channel) => channel.continue_commit(store, &mut self.outbox),
            None => ControlFlow::Break(Ok(())),
        };
        let ControlFlow::Break(committed) = committed else { return Ok(()) };
        self.committing = None;
        self.contain(number, committed, store)
    }

    /// Closes a channel for a refusal that spares the connection, and passes on any other.
    fn contain(
        &mut self,
        number: u16,
        handled: Result<(), Refusal>,
        store: &mut Store,
    ) -> Result<(), Refusal> {
        match handled {
            Err(refusal) if refusal.spares_connection() => {
                self.refuse(number, &refusal, self.failed_method, store);
                Ok(())
            }
            handled => handled,
        }
    }

    fn handle_without_channel(&mut self, frame: Frame, store: &Store) -> Result<(), Refusal> {
        let number = frame.channel();
        let is_closing = self.closing_channels.contains(&number);
        let Frame::Method { method, .. } = frame else {
            return if is_closing { Ok(()) } else { Err(Refusal::StrayFrame) };
        };
        match method {
            Method::ChannelOpen(_) if is_closing => return Err(Refusal::ChannelOpenedTwice),
            Method::ChannelOpen(_) => self.open_channel(number, store)?,
            _ if !is_closing => return Err(Refusal::ChannelNotOpen),
            // After closes that crossed, the client's close-ok is still to come.
            Method::ChannelClose(_) => self.outbox.method(number, &channel::CloseOk),
            Method::ChannelCloseOk(_) => _ = self.closing_channels.remove(&number),
            _ => {}
        }
        Ok(())
    }

    fn open_channel(&mut self, number: u16, store: &Store) -> Result<(), Refusal> {
        if self.channels.len() >= usize::from(self.channel_max) {
            return Err(Refusal::TooManyChannels(self.channel_max));
        }
        let caller = self.caller.as_ref().map(Arc::clone).ok_or(Refusal::ChannelNotOpen)?;
        self.channels.insert(number, Channel::new(caller, self.id, number, store.message_limit));
        self.outbox.method(number, &channel::OpenOk::default());
        Ok(())
    }

    pub(crate) fn close_channels(&mut self, code: ReplyCode, text: &ShortStr, store: &mut Store) {
        while let Some(&number) = self.channels.keys().next() {
            self.close_channel(number, code, text.clone(), None, store);
        }
    }

    pub(crate) fn check_unacked(&mut self, number: u16, store: &mut Store) {
        if let Some(channel) = self.channels.get_mut(&number)
            && let Err(refusal) =
                channel.check_unacked(self.capabilities.cancel, store, &mut self.outbox)
        {
            self.refuse(number, &refusal, None, store);
        }
    }

    /// Each channel that has uncommitted publishes, and the memory that they take.
    pub(crate) fn transactions(&self) -> impl Iterator<Item = (u16, u64)> {
        self.channels
            .iter()
            .filter_map(|(&number, channel)| Some((number, channel.uncommitted_bytes()?)))
    }

    pub(crate) fn give_up_transaction(&mut self, number: u16, store: &mut Store) {
        self.refuse(number, &Refusal::TransactionTooLarge, None, store);
    }

    fn refuse(
        &mut self,
        number: u16,
        refusal: &Refusal,
        failed_method: FailedMethod,
        store: &mut Store,
    ) {
        self.close_channel(number, refusal.code(), refusal.text(), failed_method, store);
    }

    fn close_channel(
        &mut self,
        channel: u16,
        code: ReplyCode,
        text: ShortStr,
        failed_method: FailedMethod,
        store: &mut Store,
    ) {
        self.send_confirms(store);
        self.release_channel(channel, store);
        self.closing_channels.insert(channel);
        let (connection, (class_id, method_id)) = (self.id, refusal::ids(failed_method));
        tracing::debug!(?connection, channel, %text, "closing a channel");
        let close =
            channel::Close { reply_code: code, reply_text: text.clone(), class_id, method_id };
        self.outbox.method(channel, &close);
        store.events.record(|| Event::ChannelError { connection, channel, code, text });
    }

    fn release_channel(&mut self, number: u16, store: &mut Store) {
        if let Some(channel) = self.channels.remove(&number) {
            channel.release(store);
        }
    }
}

/// RabbitMQ parses no method with a string that is not UTF-8, or a number that is not finite.
fn check_fields(method: &Method) -> Result<(), Refusal> {
    if matches!(method, Method::BasicAck(_)) {
        return Ok(());
    }
    method.arguments().into_iter().try_for_each(|(_, argument)| match argument {
        Argument::Text(text) if str::from_utf8(&text).is_err() => Err(Refusal::NotUtf8),
        Argument::Table(table) if !tables::is_finite(&table.clone().into()) => {
            Err(Refusal::NotFinite)
        }
        _ => Ok(()),
    })
}

/// Consumers.
impl Connection {
    pub(crate) fn deliver(&mut self, consumer: ConsumerKey, store: &mut Store) {
        if !self.outbox.has_room_for_deliveries() {
            self.stalled.push(consumer);
        } else if let Some(channel) = self.channels.get_mut(&consumer.channel) {
            channel.deliver(consumer, store, &mut self.outbox);
        }
    }

    pub(super) fn resume_consumers(&mut self, store: &mut Store) {
        for consumer in self.stalled.drain(..) {
            if let Some(channel) = self.channels.get(&consumer.channel) {
                channel.resume(consumer, store);
            }
        }
    }

    /// Ends a consumer on the broker's initiative.
    pub(crate) fn cancel(&mut self, consumer: ConsumerKey, store: &mut Store) {
        if let Some(channel) = self.channels.get_mut(&consumer.channel)
            && let Some(consumer_tag) = channel.remove_consumer(consumer, store)
            && self.capabilities.cancel
        {
            self.outbox.method(consumer.channel, &basic::Cancel { consumer_tag, no_wait: true });
        }
    }
}

/// Confirms.
impl Connection {
    pub(crate) fn send_confirms(&mut self, store: &Store) {
        if store.faults.hold_confirms {
            return;
        }
        while let Some(number) = self.confirming.pop_first() {
            if let Some(channel) = self.channels.get_mut(&number) {
                channel.confirms.send_all(&mut self.outbox);
            }
        }
    }

    pub(crate) fn held_confirms(&self) -> impl Iterator<Item = HeldConfirm> {
        let connection = self.id;
        self.channels.iter().flat_map(move |(&channel, open)| {
            open.confirms.owed().map(move |tag| HeldConfirm { connection, channel, tag })
        })
    }

    pub(crate) fn release_confirm(&mut self, confirm: HeldConfirm, multiple: bool) {
        if let Some(channel) = self.channels.get_mut(&confirm.channel) {
            channel.confirms.release(confirm.tag, multiple, &mut self.outbox);
        }
    }
}
