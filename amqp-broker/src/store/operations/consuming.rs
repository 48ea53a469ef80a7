//! Starting and ending consumers, and getting a message without one.

use std::cmp::Reverse;
use std::time::Duration;

use leveret_codec::{FieldTable, ShortStr};

use crate::model::arguments::Arguments;
use crate::model::{Caller, ConsumerKey, QueueId, QueueType, Refusal};
use crate::store::{Checkout, Store};

/// What a consumer asks of its queue.
pub(crate) struct Subscription<'a> {
    pub(crate) arguments: &'a FieldTable,
    pub(crate) exclusive: bool,
    pub(crate) no_ack: bool,
    pub(crate) has_prefetch: bool,
    pub(crate) has_global_prefetch: bool,
}

impl Subscription<'_> {
    pub(crate) fn priority(&self) -> Reverse<i64> {
        Reverse(self.arguments.get("x-priority").and_then(|it| it.as_i64()).unwrap_or_default())
    }

    pub(crate) fn ack_timeout(&self) -> Option<Duration> {
        let millis = self.arguments.get("x-consumer-timeout")?.as_i64()?;
        millis.try_into().ok().map(Duration::from_millis)
    }
}

impl Store {
    pub(crate) fn subscribe(
        &mut self,
        caller: &Caller,
        id: QueueId,
        consumer: ConsumerKey,
        request: &Subscription,
    ) -> Result<(), Refusal> {
        let definition = &self.queue(id).definition;
        let (kind, queue) = (definition.kind, caller.queue(&definition.name));
        Arguments { table: request.arguments, kind, like: self.like, queue: &queue }
            .check_for_consumer()?;
        match kind {
            QueueType::Stream if !request.has_prefetch => return Err(Refusal::NoPrefetch(queue)),
            QueueType::Stream if request.no_ack => {
                let text = format!("automatic acknowledgement not supported by stream {queue}");
                return Err(Refusal::Unsupported(text));
            }
            QueueType::Quorum | QueueType::Stream if request.has_global_prefetch => {
                return Err(Refusal::Unsupported(format!("{queue} does not support global qos")));
            }
            _ => {}
        }
        // Only classic queues heed the flag.
        if !self.add_consumer(id, consumer, request.exclusive && kind == QueueType::Classic) {
            return Err(Refusal::ExclusiveUse(queue));
        }
        self.start_reading(id, consumer, request.arguments);
        Ok(())
    }

    /// Adds a consumer, unless it or another wants the queue to itself.
    pub(crate) fn add_consumer(&mut self, id: QueueId, key: ConsumerKey, exclusive: bool) -> bool {
        let Some(queue) = self.queues.get_mut(&id).filter(|queue| !queue.is_deleted) else {
            return false;
        };
        let is_added = queue.consumers.add(key, exclusive);
        queue.promote_consumer();
        queue.schedule(id, &mut self.due);
        self.touch(id);
        is_added
    }

    pub(crate) fn unsubscribe(&mut self, id: QueueId, consumer: ConsumerKey) {
        let Some(queue) = self.queues.get_mut(&id).filter(|queue| !queue.is_deleted) else {
            return;
        };
        queue.remove_consumer(consumer);
        if queue.definition.auto_delete && queue.consumers.len() == 0 {
            self.delete(id);
        } else {
            queue.schedule(id, &mut self.due);
            self.touch(id);
        }
    }

    pub(crate) fn cancel_consumers(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            self.cancelled.extend(queue.consumers.remove_all());
        }
    }

    pub(crate) fn next_cancelled(&mut self) -> Option<ConsumerKey> {
        self.cancelled.pop_front()
    }

    /// Notes that a consumer has room for one message.
    pub(crate) fn await_message(&mut self, id: QueueId, consumer: ConsumerKey) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.consumers.await_message(consumer);
            queue.schedule(id, &mut self.due);
        }
    }

    /// The head of the queue called `name`, if it has one. It must be settled.
    pub(crate) fn get(
        &mut self,
        caller: &Caller,
        name: &ShortStr,
    ) -> Result<Option<Checkout>, Refusal> {
        let id = self.readable_queue(caller, name)?;
        let queue = self.queue(id);
        match queue.definition.kind {
            QueueType::Stream => {
                let text =
                    format!("basic.get not supported by stream queues {}", caller.queue(name));
                Err(Refusal::Unsupported(text))
            }
            QueueType::Quorum if queue.settings.single_active_consumer => {
                Err(Refusal::SingleActiveConsumer(caller.queue(name)))
            }
            _ => {
                self.touch(id);
                Ok(self.take(id, None))
            }
        }
    }

    /// How long a delivery may stay unacked, given what its consumer asked for.
    pub(crate) fn ack_timeout(&self, id: QueueId, asked: Option<Duration>) -> Option<Duration> {
        let queue = self.queue(id);
        let configured = queue.settings.consumer_timeout.or(self.consumer_timeout);
        match (self.like.cancels_on_ack_timeout(), queue.definition.kind) {
            (false, _) => configured,
            (true, QueueType::Quorum) => asked.or(configured),
            (true, _) => None,
        }
    }
}
