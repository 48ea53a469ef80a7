//! `basic.publish`: checking a message, and routing it.

use std::mem;
use std::sync::Arc;

use leveret_codec::{Message, ReplyCode, ShortStr, basic};

use super::Channel;
use super::confirms::Verdict;
use super::reply_to::is_reply_address;
use crate::machine::access::Right;
use crate::machine::letter::{Address, Letter};
use crate::machine::outbox::Outbox;
use crate::machine::refusal::Refusal;
use crate::machine::store::{Held, QueueId, Store};
use crate::machine::vhost::Kind;

impl Channel {
    pub(super) fn publish(
        &mut self,
        publish: &basic::Publish,
        message: &Message,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        if publish.immediate {
            return Err(Refusal::Unimplemented("immediate=true"));
        }
        let address = self.address(publish, store)?;
        let reply_queue = self.reply_queue.as_ref().map(|queue| &queue.name);
        let letter = Letter::new(address, message, reply_queue)?;
        if !message.properties().is_empty()
            && let Some(claimed) = message.properties().user_id()
            && claimed.as_bytes() != self.client.user
        {
            return Err(Refusal::WrongUser { claimed, user: self.client.user.clone() });
        }
        let mut queues = mem::take(&mut self.routed);
        store.vhost(self.client.vhost).route(&letter, &mut queues);
        let letter = store.memory.admit(letter);
        if let Some(transaction) = &mut self.transaction {
            transaction.publish(letter, &queues, publish.mandatory, store);
        } else {
            let verdict = self.post(letter, &queues, publish.mandatory, store, outbox);
            self.confirms.record(verdict);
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
        if !self.last_address.as_ref().is_some_and(|last| last.is(exchange, routing_key)) {
            self.last_address = None;
            self.client.check(Right::Write, Kind::Exchange, exchange)?;
        }
        let mut name = &ShortStr::default();
        if !exchange.is_empty() {
            let found = self.find_exchange(exchange, store)?;
            if found.internal {
                return Err(Refusal::Internal(self.client.exchange(exchange)));
            }
            name = &found.name;
        }
        let new =
            || Arc::new(Address { exchange: name.clone(), routing_key: routing_key.detached() });
        Ok(Arc::clone(self.last_address.get_or_insert_with(new)))
    }

    /// Puts a letter in its queues. One that refuses it nacks it, though the others keep it.
    pub(super) fn post(
        &self,
        letter: Held,
        queues: &[QueueId],
        mandatory: bool,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Verdict {
        if store.faults.nack_publishes {
            store.memory.release(letter);
            return Verdict::Nack;
        }
        // RabbitMQ does not return a reply whose requester has gone.
        let is_reply =
            || letter.address.exchange.is_empty() && is_reply_address(&letter.address.routing_key);
        if queues.is_empty() && mandatory && !is_reply() {
            let returned = basic::Return {
                reply_code: ReplyCode::NO_ROUTE,
                reply_text: ShortStr::from_static("NO_ROUTE"),
                exchange: letter.address.exchange.clone(),
                routing_key: letter.address.routing_key.clone(),
            };
            outbox.message(self.number, &returned, &letter.message);
        }
        if store.enqueue_all(queues, letter) { Verdict::Ack } else { Verdict::Nack }
    }
}
