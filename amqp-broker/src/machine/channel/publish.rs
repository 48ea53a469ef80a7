//! `basic.publish`: checking a message, and routing it.

use std::mem;

use leveret_codec::{Message, ReplyCode, ShortStr, basic};

use super::Channel;
use super::confirms::Verdict;
use crate::machine::access::Right;
use crate::machine::letter::Letter;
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
        let exchange = self.entrance(&publish.exchange, store)?;
        let letter = Letter::new(exchange, publish.routing_key.detached(), message)?;
        if let Some(claimed) = message.properties().user_id()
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

    /// The broker's own copy of an exchange's name, if this client may publish to it.
    fn entrance(&self, name: &ShortStr, store: &Store) -> Result<ShortStr, Refusal> {
        self.client.check(Right::Write, Kind::Exchange, name)?;
        if name.is_empty() {
            return Ok(ShortStr::default());
        }
        match self.find_exchange(name, store)? {
            exchange if exchange.internal => Err(Refusal::Internal(self.client.exchange(name))),
            exchange => Ok(exchange.name.clone()),
        }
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
        if queues.is_empty() && mandatory {
            let returned = basic::Return {
                reply_code: ReplyCode::NO_ROUTE,
                reply_text: ShortStr::from_static("NO_ROUTE"),
                exchange: letter.exchange.clone(),
                routing_key: letter.routing_key.clone(),
            };
            outbox.message(self.number, &returned, &letter.message);
        }
        if store.enqueue_all(queues, letter) { Verdict::Ack } else { Verdict::Nack }
    }
}
