//! `basic.publish`: checking a message, and routing it.

use std::mem;
use std::sync::Arc;

use leveret_codec::{Message, ReplyCode, ShortStr, basic};

use super::Channel;
use super::confirms::Outcome;
use crate::machine::outbox::Outbox;
use crate::model::{Address, Kind, MessageRef, QueueId, Refusal, Right, is_reply_address};
use crate::store::Store;

impl Channel {
    pub(super) fn publish(
        &mut self,
        publish: &basic::Publish,
        message: &Message,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        if publish.immediate {
            return Err(Refusal::Unsupported("immediate=true".into()));
        }
        let address = self.address(publish, store)?;
        let reply_queue = self.reply_queue.as_ref().map(|queue| &queue.name);
        let mut queues = mem::take(&mut self.routed);
        let stored = store.accept(&self.caller, address, message, reply_queue, &mut queues)?;
        if let Some(transaction) = &mut self.transaction {
            transaction.publish(stored, &queues, publish.mandatory, store);
        } else {
            let outcome = self.enqueue(stored, &queues, publish.mandatory, store, outbox);
            self.confirms.record(outcome);
        }
        self.routed = queues;
        Ok(())
    }

    /// Where a publish goes, if this client may send it there.
    fn address(
        &mut self,
        publish: &basic::Publish,
        store: &Store,
    ) -> Result<Arc<Address>, Refusal> {
        let basic::Publish { exchange, routing_key, .. } = publish;
        if self.last_address.as_ref().is_none_or(|last| last.exchange != *exchange) {
            store.authorize(&self.caller, Right::Write, Kind::Exchange, exchange)?;
        }
        let name = store.publish_target(&self.caller, exchange)?;
        self.last_address.take_if(|last| !last.is(exchange, routing_key));
        let new =
            || Arc::new(Address { exchange: name.clone(), routing_key: routing_key.detached() });
        Ok(Arc::clone(self.last_address.get_or_insert_with(new)))
    }

    /// Puts a message in its queues. One that refuses it nacks it, though the others keep it.
    pub(super) fn enqueue(
        &self,
        stored: MessageRef,
        queues: &[QueueId],
        mandatory: bool,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Outcome {
        if store.faults.nack_publishes {
            store.memory.release(stored);
            return Outcome::Nack;
        }
        // RabbitMQ does not return a reply whose requester has gone.
        let is_reply =
            || stored.address.exchange.is_empty() && is_reply_address(&stored.address.routing_key);
        if queues.is_empty() && mandatory && !is_reply() {
            let returned = basic::Return {
                reply_code: ReplyCode::NO_ROUTE,
                reply_text: ShortStr::from_static("NO_ROUTE"),
                exchange: stored.address.exchange.clone(),
                routing_key: stored.address.routing_key.clone(),
            };
            outbox.message(self.number, &returned, &stored.message);
        }
        if store.enqueue_all(queues, stored) { Outcome::Ack } else { Outcome::Nack }
    }
}
