//! One open channel. Each family of methods has a file.

mod ack_timeouts;
mod confirms;
mod consume;
mod exchanges;
mod prefetch;
mod publish;
mod queues;
mod reply_to;
mod settle;
mod transaction;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use leveret_codec::{
    AnyMethod, Assembler, Command, Frame, Method, OutOfSequence, ShortStr, basic, channel, confirm,
};

use self::confirms::Confirms;
use self::consume::Consumer;
use self::prefetch::Window;
use self::reply_to::ReplyQueue;
use self::settle::Unacked;
use self::transaction::Transaction;
pub(crate) use self::view::{ChannelView, ConsumerView};
use super::outbox::Outbox;
use crate::model::{Address, Caller, ConnectionId, ConsumerKey, Moment, QueueId, Refusal, Removal};
use crate::store::{Requeue, Settlement, Store};

#[derive(Debug)]
pub(super) struct Channel {
    caller: Arc<Caller>,
    connection: ConnectionId,
    number: u16,
    assembler: Assembler,
    /// What an empty queue name stands for.
    last_declared: Option<ShortStr>,
    last_address: Option<Arc<Address>>,
    /// The queues of the last publish, kept for its allocation.
    routed: Vec<QueueId>,
    pub(super) confirms: Confirms,
    transaction: Option<Transaction>,
    /// For consumers yet to start; 0 is no limit.
    prefetch: u16,
    /// The limit that all its consumers share.
    window: Window,
    /// By serial number.
    consumers: BTreeMap<u64, Consumer>,
    consumer_tags: BTreeMap<ShortStr, ConsumerKey>,
    reply_queue: Option<ReplyQueue>,
    last_delivery_tag: u64,
    unacked: BTreeMap<u64, Unacked>,
    /// Each with its delivery tag, where deliveries time out one by one.
    deadlines: BTreeSet<(Moment, u64)>,
    unacked_timer: Option<Moment>,
}

impl Channel {
    pub(super) fn new(
        caller: Arc<Caller>,
        connection: ConnectionId,
        number: u16,
        message_limit: u64,
    ) -> Self {
        Self {
            caller,
            connection,
            number,
            assembler: Assembler::new(message_limit),
            last_declared: None,
            last_address: None,
            routed: Vec::new(),
            confirms: Confirms::new(number),
            transaction: None,
            prefetch: 0,
            window: Window::default(),
            consumers: BTreeMap::new(),
            consumer_tags: BTreeMap::new(),
            reply_queue: None,
            last_delivery_tag: 0,
            unacked: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            unacked_timer: None,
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
                self.publish(&publish, &message, store, outbox)
            }
            Command::Oversized(Method::BasicPublish(_), size) => {
                Err(Refusal::TooLarge { size, limit: store.message_limit })
            }
            other => self.handle_method(other.into_method(), store, outbox),
        }
    }

    fn handle_method(
        &mut self,
        method: Method,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        match method {
            Method::BasicAck(ack) => self.settle(
                ack.delivery_tag,
                ack.multiple,
                Settlement::Remove(Removal::Acked),
                store,
            ),
            Method::BasicNack(nack) => {
                let settlement = refused(nack.requeue.then_some(Requeue::Nacked));
                self.settle(nack.delivery_tag, nack.multiple, settlement, store)
            }
            Method::BasicReject(reject) => {
                let settlement = refused(reject.requeue.then_some(Requeue::Rejected));
                self.settle(reject.delivery_tag, false, settlement, store)
            }
            Method::BasicRecover(recover) => self.recover(recover.requeue, false, store, outbox),
            Method::BasicRecoverAsync(recover) => {
                self.recover(recover.requeue, true, store, outbox)
            }
            Method::BasicQos(qos) => self.qos(&qos, store, outbox),
            Method::BasicConsume(consume) => self.consume(&consume, store, outbox),
            Method::BasicCancel(cancel) => {
                self.cancel(cancel, store, outbox);
                Ok(())
            }
            // The answer to the cancel that follows an ack timeout.
            Method::BasicCancelOk(ok) if store.like.cancels_on_ack_timeout() => {
                self.cancel(
                    basic::Cancel { consumer_tag: ok.consumer_tag, no_wait: true },
                    store,
                    outbox,
                );
                Ok(())
            }
            Method::BasicGet(get) => self.get(&get, store, outbox),
            Method::QueueDeclare(declare) => self.declare_queue(&declare, store, outbox),
            Method::QueuePurge(purge) => self.purge_queue(&purge, store, outbox),
            Method::QueueDelete(delete) => self.delete_queue(delete, store, outbox),
            Method::QueueBind(bind) => self.bind_queue(bind, store, outbox),
            Method::QueueUnbind(unbind) => self.unbind_queue(unbind, store, outbox),
            Method::ExchangeDeclare(declare) => self.declare_exchange(&declare, store, outbox),
            Method::ExchangeDelete(delete) => self.delete_exchange(&delete, store, outbox),
            Method::ExchangeBind(bind) => self.bind_exchange(bind, store, outbox),
            Method::ExchangeUnbind(unbind) => self.unbind_exchange(unbind, store, outbox),
            Method::TxSelect(_) => self.select_transactions(outbox),
            Method::TxCommit(_) => self.begin_commit(),
            Method::TxRollback(_) => self.roll_back(store, outbox),
            Method::ConfirmSelect(_) if self.transaction.is_some() => {
                Err(Refusal::ModeSwitch { from: "tx", to: "confirm" })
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
            Method::ChannelFlow(_) => Err(Refusal::Unsupported("active=false".into())),
            Method::ChannelOpen(_) => Err(Refusal::ChannelOpenedTwice),
            _ => Err(Refusal::UnexpectedMethod),
        }
    }

    /// Gives back all that the channel holds.
    pub(super) fn release(mut self, store: &mut Store) {
        self.cancel_all(store);
        self.abandon_transaction(store);
        self.requeue_on_close(store);
        self.set_unacked_timer(None, store);
    }

    fn reply(&self, method: &impl AnyMethod, no_wait: bool, outbox: &mut Outbox) {
        if !no_wait {
            outbox.method(self.number, method);
        }
    }
}

fn refused(requeue: Option<Requeue>) -> Settlement {
    requeue.map_or(Settlement::Remove(Removal::Rejected), Settlement::Requeue)
}

fn wire_count(count: usize) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
