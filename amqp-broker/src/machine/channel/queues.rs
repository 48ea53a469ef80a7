//! The `queue` class, and how a channel names a queue.

use leveret_codec::{ShortStr, queue};

use super::{Channel, wire_count};
use crate::machine::outbox::Outbox;
use crate::machine::refusal::Refusal;
use crate::machine::store::{QueueId, Settings, Store};

impl Channel {
    pub(super) fn declare_queue(
        &mut self,
        mut declare: queue::Declare,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let id = if declare.passive {
            self.find_queue(&declare.queue, store)?
        } else {
            declare.queue = normalised(&declare.queue)?;
            self.ensure_queue(&declare, store)?
        };
        let queue = store.queue(id);
        let declared = queue::DeclareOk {
            queue: queue.name.clone(),
            message_count: wire_count(queue.state().ready()),
            consumer_count: wire_count(queue.state().consumers()),
        };
        self.reply(&declared, declare.no_wait, outbox);
        self.last_declared = Some(declared.queue);
        Ok(())
    }

    fn ensure_queue(
        &self,
        declare: &queue::Declare,
        store: &mut Store,
    ) -> Result<QueueId, Refusal> {
        let (name, settings) = (&declare.queue, Settings::new(declare, self.connection)?);
        if let Some(id) = store.find(name.as_bytes()) {
            store.queue(id).settings.check_equivalent(&settings, name)?;
            return Ok(id);
        }
        if name.as_bytes().starts_with(b"amq.") {
            return Err(Refusal::ReservedName(name.clone()));
        }
        Ok(store.create(name, settings))
    }

    pub(super) fn purge_queue(
        &self,
        purge: &queue::Purge,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let message_count = wire_count(store.purge(self.find_queue(&purge.queue, store)?));
        self.reply(&queue::PurgeOk { message_count }, purge.no_wait, outbox);
        Ok(())
    }

    pub(super) fn delete_queue(
        &self,
        delete: &queue::Delete,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let message_count = match self.find_queue(&delete.queue, store) {
            Err(Refusal::NoQueue(_)) => 0,
            Err(refusal) => return Err(refusal),
            Ok(id) => {
                let queue = store.queue(id);
                if delete.if_empty && queue.state().ready() > 0 {
                    return Err(Refusal::NotEmpty(queue.name.clone()));
                }
                if delete.if_unused && queue.state().consumers() > 0 {
                    return Err(Refusal::InUse(queue.name.clone()));
                }
                wire_count(store.delete(id))
            }
        };
        self.reply(&queue::DeleteOk { message_count }, delete.no_wait, outbox);
        Ok(())
    }

    /// The queue that `name` means on this channel, if this connection may use it.
    pub(super) fn find_queue(&self, name: &ShortStr, store: &Store) -> Result<QueueId, Refusal> {
        let name = if name.is_empty() {
            self.last_declared.clone().ok_or(Refusal::NoPreviousQueue)?
        } else {
            normalised(name)?
        };
        if name == "amq.rabbitmq.reply-to" {
            return Err(Refusal::Unimplemented("direct reply-to"));
        }
        let Some(id) = store.find(name.as_bytes()) else { return Err(Refusal::NoQueue(name)) };
        if store.queue(id).settings.owner.is_some_and(|owner| owner != self.connection) {
            return Err(Refusal::Locked(name));
        }
        Ok(id)
    }
}

/// RabbitMQ wants UTF-8 in a queue's name, and strips line breaks from it.
fn normalised(name: &ShortStr) -> Result<ShortStr, Refusal> {
    Ok(ShortStr::truncated(&name.to_str().ok_or(Refusal::NotUtf8)?.replace(['\r', '\n'], "")))
}
