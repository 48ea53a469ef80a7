//! Checking a message that is published, and routing it.

use std::sync::Arc;

use leveret_codec::{Message, ShortStr};

use crate::model::{Address, Caller, MessageRef, QueueId, QueueType, Refusal, StoredMessage};
use crate::store::{Store, streams};

impl Store {
    /// The store's own copy of an exchange's name, if it takes publishes. The caller's right to
    /// write to it is checked apart, so that a channel need not do so for each message.
    pub(crate) fn publish_target(
        &self,
        caller: &Caller,
        exchange: &ShortStr,
    ) -> Result<&ShortStr, Refusal> {
        static DEFAULT_EXCHANGE: ShortStr = ShortStr::from_static("");
        if exchange.is_empty() {
            return Ok(&DEFAULT_EXCHANGE);
        }
        match self.find_exchange(caller, exchange)? {
            found if found.internal => Err(Refusal::Internal(caller.exchange(exchange))),
            found => Ok(&found.name),
        }
    }

    /// Takes in a message, and fills `queues` with those that it is for. They get it from
    /// [`enqueue_all`](Self::enqueue_all), which a transaction puts off.
    pub(crate) fn accept(
        &mut self,
        caller: &Caller,
        address: Arc<Address>,
        message: &Message,
        reply_queue: Option<&ShortStr>,
        queues: &mut Vec<QueueId>,
    ) -> Result<MessageRef, Refusal> {
        let stored = StoredMessage::new(address, message, reply_queue)?;
        let has_properties = !message.properties().is_empty();
        if has_properties
            && let (Some(claimed), Some(user)) = (message.properties().user_id(), &caller.user)
            && claimed.as_bytes() != user
        {
            return Err(Refusal::WrongUser { claimed, user: user.clone() });
        }
        let delays = self.vhost(caller.vhost).route(&stored.address.exchange, &stored, queues);
        let is_stream = |id: &QueueId| self.queue(*id).definition.kind == QueueType::Stream;
        if has_properties && queues.iter().any(is_stream) && !streams::can_store(&stored) {
            return Err(Refusal::Crash);
        }
        if !self.faults.nack_publishes {
            self.delay(caller.vhost, &stored, delays);
        }
        Ok(self.memory.admit(stored))
    }
}
