//! One open channel. Each family of methods has a file.

mod confirms;
mod consume;
mod publish;
mod queues;
mod settle;

use std::collections::BTreeMap;

use leveret_codec::{
    AnyMethod, Assembler, Command, Frame, Method, OutOfSequence, ShortStr, channel, confirm,
    exchange, queue,
};

use self::confirms::Confirms;
use self::consume::Consumer;
use self::settle::Unacked;
use super::outbox::Outbox;
use super::refusal::Refusal;
use super::store::{Fate, Store};
use super::{ConnectionId, Removal};

#[derive(Debug)]
pub(super) struct Channel {
    connection: ConnectionId,
    number: u16,
    assembler: Assembler,
    /// What an empty queue name stands for.
    last_declared: Option<ShortStr>,
    pub(super) confirms: Confirms,
    /// For consumers yet to start; 0 is no limit.
    prefetch: u16,
    /// By serial number.
    consumers: BTreeMap<u64, Consumer>,
    last_delivery_tag: u64,
    unacked: BTreeMap<u64, Unacked>,
}

impl Channel {
    pub(super) fn new(connection: ConnectionId, number: u16, message_limit: u64) -> Self {
        Self {
            connection,
            number,
            assembler: Assembler::new(message_limit),
            last_declared: None,
            confirms: Confirms::new(number),
            prefetch: 0,
            consumers: BTreeMap::new(),
            last_delivery_tag: 0,
            unacked: BTreeMap::new(),
        }
    }

    pub(super) fn assemble(&mut self, frame: Frame) -> Result<Option<Command>, OutOfSequence> {
        self.assembler.push(frame)
    }

    pub(super) fn handle(
        &mut self,
        command: Command,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        match command {
            Command::Message(Method::BasicPublish(publish), message) => {
                self.publish(publish, &message, store, outbox)
            }
            Command::Oversized(Method::BasicPublish(_), size) => {
                Err(Refusal::TooLarge { size, limit: store.message_limit })
            }
            Command::Method(method)
            | Command::Message(method, _)
            | Command::Oversized(method, _) => self.handle_method(method, store, outbox),
        }
    }

    fn handle_method(
        &mut self,
        method: Method,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        match method {
            Method::BasicAck(ack) => {
                self.settle(ack.delivery_tag, ack.multiple, Fate::Remove(Removal::Acked), store)
            }
            Method::BasicNack(nack) => {
                self.settle(nack.delivery_tag, nack.multiple, rejected(nack.requeue), store)
            }
            Method::BasicReject(reject) => {
                self.settle(reject.delivery_tag, false, rejected(reject.requeue), store)
            }
            Method::BasicRecover(recover) => self.recover(recover.requeue, false, store, outbox),
            Method::BasicRecoverAsync(recover) => {
                self.recover(recover.requeue, true, store, outbox)
            }
            Method::BasicQos(qos) => self.qos(&qos, outbox),
            Method::BasicConsume(consume) => self.consume(&consume, store, outbox),
            Method::BasicCancel(cancel) => {
                self.cancel(cancel, store, outbox);
                Ok(())
            }
            // Some clients answer the broker's own cancel, though it asks for no reply.
            Method::BasicCancelOk(_) => Ok(()),
            Method::BasicGet(get) => self.get(&get, store, outbox),
            Method::QueueDeclare(declare) => self.declare_queue(declare, store, outbox),
            Method::QueuePurge(purge) => self.purge_queue(&purge, store, outbox),
            Method::QueueDelete(delete) => self.delete_queue(&delete, store, outbox),
            Method::QueueBind(queue::Bind { exchange, .. })
            | Method::QueueUnbind(queue::Unbind { exchange, .. })
            | Method::ExchangeDeclare(exchange::Declare { exchange, .. })
            | Method::ExchangeDelete(exchange::Delete { exchange, .. })
                if exchange.is_empty() =>
            {
                Err(Refusal::DefaultExchange)
            }
            Method::ConfirmSelect(select) => {
                self.confirms.select();
                self.reply(&confirm::SelectOk, select.no_wait, outbox);
                Ok(())
            }
            Method::ChannelFlow(channel::Flow { active: true }) => {
                outbox.method(self.number, &channel::FlowOk { active: true });
                Ok(())
            }
            Method::ChannelOpen(_) => Err(Refusal::ChannelOpenedTwice),
            Method::ChannelCloseOk(_) | Method::ChannelFlowOk(_) => {
                Err(Refusal::UnexpectedMethod(method.spec().name()))
            }
            _ => Err(Refusal::Unimplemented(method.spec().name())),
        }
    }

    /// Gives back all that the channel holds.
    pub(super) fn release(mut self, store: &mut Store) {
        self.cancel_all(store);
        self.settle_up_to(u64::MAX, Fate::Requeue, store);
    }

    fn reply(&self, method: &impl AnyMethod, no_wait: bool, outbox: &mut Outbox) {
        if !no_wait {
            outbox.method(self.number, method);
        }
    }
}

fn rejected(requeue: bool) -> Fate {
    if requeue { Fate::Requeue } else { Fate::Remove(Removal::Rejected) }
}

fn wire_count(count: usize) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
