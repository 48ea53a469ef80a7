//! One channel: its calls, consumers, deliveries and confirms, from open to close-ok.

use std::mem;
use std::time::Instant;

use leveret_codec::{
    Assembler, Command, Frame, Message, Method, ReplyCode, WholeDelivery, basic, channel,
};

use super::calls::{Call, Calls, Purpose};
use super::confirms::{Confirms, Fingerprint, Verdict};
use super::consumers::{Consumer, Consumers};
use super::unsettled::Unsettled;
use super::{
    Answer, ChannelId, ConsumerId, Debt, Disposition, Event, Outbox, Owed, Receipt, Token,
};
use crate::{Envelope, Error, Reply, Result, Route, Violation};

#[derive(Debug)]
pub(super) struct Channel {
    id: ChannelId,
    phase: Phase,
    assembler: Assembler,
    message_max: u64,
    calls: Calls,
    consumers: Consumers,
    unsettled: Unsettled,
    confirms: Option<Confirms>,
    /// Whether select-ok has come. A return before that is of a publish that has no number.
    confirming: bool,
    paused: bool,
}

#[derive(Debug)]
enum Phase {
    Open,
    /// To be closed once its calls are answered and its publishes confirmed.
    Draining,
    /// Waiting for close-ok. The cause becomes the broker's if its own close crosses ours.
    Closing {
        cause: Error,
        /// The close's place in the output.
        request: u64,
        /// When the answer came that let it be sent.
        drained_at: Option<Instant>,
    },
    /// Its end has been reported. It only keeps its number until close-ok comes.
    Disowned,
    Closed,
}

impl Channel {
    pub(super) fn open(id: ChannelId, message_max: u64, outbox: &mut Outbox) -> Self {
        let mut opened = Self {
            id,
            phase: Phase::Open,
            assembler: Assembler::new(message_max),
            message_max,
            calls: Calls::default(),
            consumers: Consumers::default(),
            unsettled: Unsettled::new(),
            confirms: None,
            confirming: false,
            paused: false,
        };
        opened.enqueue(
            Call { method: channel::Open::default().into(), purpose: Purpose::Request(None) },
            outbox,
        );
        opened
    }

    pub(super) fn id(&self) -> ChannelId {
        self.id
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    pub(super) fn is_disowned(&self) -> bool {
        matches!(self.phase, Phase::Disowned)
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused
    }

    pub(super) fn is_unsettled(&self, tag: u64) -> bool {
        self.unsettled.contains(tag)
    }

    pub(super) fn acks_owed(&self) -> u64 {
        self.unsettled.acks_owed()
    }

    pub(super) fn confirms(&self) -> Option<&Confirms> {
        self.confirms.as_ref()
    }

    pub(super) fn debts(&self) -> [Option<Owed>; 2] {
        match self.phase {
            Phase::Open | Phase::Draining => {
                [self.calls.debt(), self.confirms.as_ref().and_then(Confirms::debt)]
            }
            Phase::Closing { request, drained_at: last_answer, .. } => {
                [Some(Owed { debt: Debt::CloseOk, request, last_answer }), None]
            }
            Phase::Disowned | Phase::Closed => [None, None],
        }
    }

    pub(super) fn enqueue(&mut self, call: Call, outbox: &mut Outbox) {
        self.calls.push(call);
        self.send_next_call(outbox);
    }

    #[inline]
    pub(super) fn publish(
        &mut self,
        route: &Route,
        message: &Message,
        mandatory: bool,
        token: Option<Token>,
        outbox: &mut Outbox,
    ) -> Result<()> {
        if token.is_some() && self.confirms.is_none() {
            return Err(Error::invalid("the channel is not in confirm mode"));
        }
        outbox.frames.push_publish(self.id.number, route, mandatory, message, outbox.frame_max)?;
        if let Some(confirms) = &mut self.confirms {
            confirms.push(token, route, mandatory.then(|| message.body()), outbox.published());
        }
        Ok(())
    }

    #[inline]
    pub(super) fn settle(
        &mut self,
        receipt: Receipt,
        disposition: Disposition,
        outbox: &mut Outbox,
    ) -> bool {
        let (number, delivery_tag) = (self.id.number, receipt.tag);
        if !self.unsettled.remove(delivery_tag) {
            return false;
        }
        match disposition {
            Disposition::AckAlone => {
                outbox.send(number, &basic::Ack { delivery_tag, multiple: false })
            }
            Disposition::HandBack if !receipt.from_stream => {
                outbox.send(number, &basic::Nack { delivery_tag, multiple: false, requeue: true });
            }
            Disposition::Requeue | Disposition::Reject if !receipt.from_stream => {
                let requeue = disposition == Disposition::Requeue;
                outbox.send(number, &basic::Reject { delivery_tag, requeue });
            }
            _ => self.unsettled.owe_ack(delivery_tag, delivery_tag),
        }
        true
    }

    pub(super) fn ack_through(&mut self, tag: u64, consumer: Option<ConsumerId>) -> bool {
        self.unsettled.ack_through(tag, consumer);
        !self.has_sent_close()
    }

    pub(super) fn write_acks(&mut self, outbox: &mut Outbox) {
        self.unsettled.take_acks(|ack| outbox.send(self.id.number, &ack));
    }

    pub(super) fn close(&mut self, outbox: &mut Outbox) {
        if self.is_open() {
            self.phase = Phase::Draining;
            self.close_if_drained(outbox);
        }
    }

    pub(super) fn give_up(&mut self, cause: Error, outbox: &mut Outbox) {
        let cause = match &self.phase {
            Phase::Open | Phase::Draining => return self.send_close(cause, outbox),
            Phase::Closing { cause: Error::Closed, .. } => cause,
            Phase::Closing { cause: earlier, .. } => earlier.clone(),
            Phase::Disowned | Phase::Closed => return,
        };
        self.end(cause, outbox);
        self.phase = Phase::Disowned;
    }

    /// Fails all that is outstanding.
    pub(super) fn end(&mut self, cause: Error, outbox: &mut Outbox) {
        if let Phase::Disowned = mem::replace(&mut self.phase, Phase::Closed) {
            return;
        }
        self.calls.fail_all(&cause, outbox);
        if let Some(confirms) = self.confirms.take() {
            confirms.abandon(&cause, outbox);
        }
        outbox.emit(Event::ChannelClosed(self.id, cause));
    }

    #[inline]
    pub(super) fn handle_frame(
        &mut self,
        frame: Frame,
        outbox: &mut Outbox,
    ) -> Result<(), Violation> {
        if self.has_sent_close() {
            self.handle_frame_after_close(frame, outbox);
            return Ok(());
        }
        match self.assembler.push(frame)? {
            None => return Ok(()),
            Some(Command::Method(method)) => self.handle_method(method, outbox)?,
            Some(Command::Message(method, message)) => {
                self.handle_message(method, Ok(message), outbox)?
            }
            Some(Command::Oversized(method, size)) => {
                let too_large = Error::MessageTooLarge { size, limit: self.message_max };
                self.handle_message(method, Err(too_large), outbox)?;
            }
            Some(other) => return Err(Violation::Unexpected(other.method().spec().name())),
        }
        self.close_if_drained(outbox);
        Ok(())
    }

    /// Whether the delivery can be taken whole, with the same effect as frame by frame.
    #[inline]
    pub(super) fn takes_whole(&self, delivery: &WholeDelivery<'_>) -> bool {
        self.is_open() && self.assembler.may_be_bypassed(delivery.body_size())
    }

    #[inline(always)]
    pub(super) fn handle_whole(
        &mut self,
        delivery: WholeDelivery<'_>,
        outbox: &mut Outbox,
    ) -> Result<(), Violation> {
        let admitted = self.admit(delivery.consumer_tag(), delivery.delivery_tag(), outbox)?;
        let redelivered = delivery.redelivered();
        let (route, message) = delivery.take();
        if let Some((consumer, receipt)) = admitted {
            outbox.emit(Event::Delivered(
                consumer,
                Envelope { route, message, redelivered },
                receipt,
            ));
        }
        Ok(())
    }

    fn handle_method(&mut self, method: Method, outbox: &mut Outbox) -> Result<(), Violation> {
        match (method, &mut self.confirms) {
            (Method::BasicAck(ack), Some(confirms)) => {
                confirms.handle_verdict(ack.delivery_tag, ack.multiple, Verdict::Ack, outbox)?;
            }
            (Method::BasicNack(nack), Some(confirms)) => {
                confirms.handle_verdict(nack.delivery_tag, nack.multiple, Verdict::Nack, outbox)?;
            }
            (Method::BasicCancel(cancel), _) => {
                self.consumers.unsubscribe(&cancel.consumer_tag, outbox);
                if !cancel.no_wait {
                    outbox.send(
                        self.id.number,
                        &basic::CancelOk { consumer_tag: cancel.consumer_tag },
                    );
                }
            }
            (Method::ChannelFlow(flow), _) => {
                self.paused = !flow.active;
                outbox.send(self.id.number, &channel::FlowOk { active: flow.active });
                outbox.emit(Event::Writable);
            }
            (Method::ChannelClose(close), _) => {
                let cause = accept_close(self.id, &close, outbox);
                self.end(cause, outbox);
            }
            (reply, _) => {
                let call = self.calls.take_answered(&reply, outbox)?;
                self.apply_reply(&call, &reply, outbox);
                self.finish_call(call, Ok(Answer::Method(reply)), outbox);
            }
        }
        Ok(())
    }

    fn apply_reply(&mut self, call: &Call, reply: &Method, outbox: &mut Outbox) {
        match (call.purpose, &call.method, reply) {
            (
                Purpose::Consume(id),
                Method::BasicConsume(consume),
                Method::BasicConsumeOk(started),
            ) => self.consumers.subscribe(id, consume, started.consumer_tag.detached(), outbox),
            (Purpose::Cancel(_), Method::BasicCancel(cancel), _) => {
                self.consumers.unsubscribe(&cancel.consumer_tag, outbox)
            }
            (_, _, Method::ConfirmSelectOk(_)) => self.confirming = true,
            _ => {}
        }
    }

    #[inline]
    fn handle_message(
        &mut self,
        method: Method,
        message: Result<Message>,
        outbox: &mut Outbox,
    ) -> Result<(), Violation> {
        match method {
            Method::BasicDeliver(deliver) => self.handle_delivery(deliver, message, outbox)?,
            Method::BasicReturn(returned) => {
                let reply = Reply::new(returned.reply_code, &returned.reply_text);
                let route = Route::from_fields(&returned.exchange, &returned.routing_key);
                let fingerprint =
                    message.ok().map(|message| Fingerprint { route, body: message.into_body() });
                match self.confirms.as_mut().filter(|_| self.confirming) {
                    Some(confirms) => confirms.handle_return(fingerprint.as_ref(), reply),
                    None => outbox.emit(Event::Returned(self.id, reply)),
                }
            }
            Method::BasicGetOk(got) => self.handle_fetched(got, message, outbox)?,
            other => return Err(Violation::Unexpected(other.spec().name())),
        }
        Ok(())
    }

    fn handle_delivery(
        &mut self,
        deliver: basic::Deliver,
        message: Result<Message>,
        outbox: &mut Outbox,
    ) -> Result<(), Violation> {
        let basic::Deliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key } =
            deliver;
        let Some((consumer, receipt)) =
            self.admit(consumer_tag.as_bytes(), delivery_tag, outbox)?
        else {
            return Ok(());
        };
        let route = Route::from_fields(&exchange, &routing_key);
        outbox.emit(match message {
            Ok(message) => {
                Event::Delivered(consumer, Envelope { route, message, redelivered }, receipt)
            }
            Err(too_large) => Event::Undeliverable(consumer, too_large, receipt),
        });
        Ok(())
    }

    /// The consumer of a delivery and its receipt, unless it is not to be handed over.
    #[inline(always)]
    fn admit(
        &mut self,
        consumer_tag: &[u8],
        tag: u64,
        outbox: &mut Outbox,
    ) -> Result<Option<(ConsumerId, Option<Receipt>)>, Violation> {
        // The recover in flight requeues whatever the broker delivered before it.
        let void = matches!(self.calls.in_flight(), Some(Method::BasicRecover(_)));
        Ok(match self.consumers.get(consumer_tag) {
            Some(consumer) if consumer.no_ack => Some((consumer.id, None)),
            _ if void => None,
            Some(consumer) => Some((consumer.id, Some(self.track(tag, Some(consumer))?))),
            None => {
                let receipt = self.track(tag, None)?;
                self.settle(receipt, Disposition::HandBack, outbox);
                None
            }
        })
    }

    fn handle_fetched(
        &mut self,
        got: basic::GetOk,
        message: Result<Message>,
        outbox: &mut Outbox,
    ) -> Result<(), Violation> {
        let receipt = self.track(got.delivery_tag, None)?;
        let call = self.calls.take_answered(&got.clone().into(), outbox)?;
        if message.is_err() {
            self.settle(receipt, Disposition::HandBack, outbox);
        }
        let route = Route::from_fields(&got.exchange, &got.routing_key);
        let envelope =
            message.map(|message| Envelope { route, message, redelivered: got.redelivered });
        self.finish_call(call, envelope.map(|envelope| Answer::Fetched(envelope, receipt)), outbox);
        Ok(())
    }

    #[inline]
    fn track(&mut self, tag: u64, consumer: Option<Consumer>) -> Result<Receipt, Violation> {
        self.unsettled.insert(tag, consumer.map(|consumer| consumer.id))?;
        Ok(Receipt {
            channel: self.id,
            tag,
            from_stream: consumer.is_some_and(|consumer| consumer.from_stream),
        })
    }

    fn finish_call(&mut self, call: Call, outcome: Result<Answer>, outbox: &mut Outbox) {
        call.finish(outcome, outbox);
        self.send_next_call(outbox);
        if self.calls.is_idle() {
            outbox.emit(Event::Idle(self.id));
        }
    }

    fn send_next_call(&mut self, outbox: &mut Outbox) {
        while let Some(call) = self.calls.start_next(outbox) {
            if let (Purpose::Cancel(id), Method::BasicCancel(cancel)) =
                (call.purpose, &mut call.method)
            {
                let Some(tag) = self.consumers.tag_of(id) else {
                    self.calls.withdraw();
                    continue;
                };
                cancel.consumer_tag = tag.clone();
            }
            // Earlier acks go first: a commit or a recover must see them.
            self.unsettled.take_acks(|ack| outbox.send(self.id.number, &ack));
            outbox.send(self.id.number, &call.method);
            match call.method {
                Method::ConfirmSelect(_) if self.confirms.is_none() => {
                    self.confirms = Some(Confirms::new())
                }
                // After a rollback or a recover, the broker's unsettled set may be wider than ours.
                Method::TxSelect(_) => self.unsettled.stop_merging(),
                Method::BasicRecover(_) => {
                    self.unsettled.stop_merging();
                    self.unsettled.clear();
                }
                _ => {}
            }
        }
    }

    #[inline]
    fn close_if_drained(&mut self, outbox: &mut Outbox) {
        let confirmed =
            || self.confirms.as_ref().is_none_or(|confirms| confirms.window().is_empty());
        if matches!(self.phase, Phase::Draining) && self.calls.is_idle() && confirmed() {
            self.send_close(Error::Closed, outbox);
        }
    }

    fn send_close(&mut self, cause: Error, outbox: &mut Outbox) {
        self.write_acks(outbox);
        self.unsettled.clear();
        outbox.send(
            self.id.number,
            &channel::Close { reply_code: ReplyCode::REPLY_SUCCESS, ..Default::default() },
        );
        let drained_at = outbox.last_answer.filter(|_| matches!(cause, Error::Closed));
        self.phase = Phase::Closing { cause, request: outbox.published(), drained_at };
    }

    #[inline]
    fn has_sent_close(&self) -> bool {
        matches!(self.phase, Phase::Closing { .. } | Phase::Disowned)
    }

    fn handle_frame_after_close(&mut self, frame: Frame, outbox: &mut Outbox) {
        let Frame::Method { method, .. } = frame else { return };
        match (method, &mut self.phase) {
            (Method::ChannelClose(close), Phase::Closing { cause, .. }) => {
                *cause = accept_close(self.id, &close, outbox);
            }
            (Method::ChannelClose(_), _) => outbox.send(self.id.number, &channel::CloseOk),
            (Method::ChannelCloseOk(_), Phase::Closing { cause, request, .. }) => {
                outbox.note_read(*request);
                outbox.note_answer();
                let cause = cause.clone();
                self.end(cause, outbox);
            }
            (Method::ChannelCloseOk(_), _) => self.phase = Phase::Closed,
            _ => {}
        }
    }
}

fn accept_close(id: ChannelId, close: &channel::Close, outbox: &mut Outbox) -> Error {
    outbox.send(id.number, &channel::CloseOk);
    Error::ChannelClosed(Reply::new(close.reply_code, &close.reply_text))
}
