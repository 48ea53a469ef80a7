//! The `queue` class but for bindings, and how a channel names a queue.

use leveret_codec::{ShortStr, queue};

use super::{Channel, wire_count};
use crate::machine::outbox::Outbox;
use crate::model::{Refusal, is_reply_name};
use crate::store::Store;

impl Channel {
    pub(super) fn declare_queue(
        &mut self,
        declare: &queue::Declare,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let declared = if is_reply_name(&declare.queue) {
            self.probe_reply_queue(declare.queue.detached(), store)?
        } else {
            let id = store.declare_queue(&self.caller, declare)?;
            let queue = store.queue(id);
            queue::DeclareOk {
                queue: queue.definition.name.clone(),
                message_count: wire_count(queue.state().ready()),
                consumer_count: wire_count(queue.declared_consumers()),
            }
        };
        self.reply(&declared, declare.no_wait, outbox);
        self.last_declared = Some(declared.queue);
        Ok(())
    }

    pub(super) fn purge_queue(
        &self,
        purge: &queue::Purge,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let purged = store.purge_queue(&self.caller, &self.queue_name(&purge.queue)?)?;
        self.reply(&queue::PurgeOk { message_count: wire_count(purged) }, purge.no_wait, outbox);
        Ok(())
    }

    pub(super) fn delete_queue(
        &self,
        mut delete: queue::Delete,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        delete.queue = self.queue_name(&delete.queue)?;
        let message_count = wire_count(store.delete_queue(&self.caller, &delete)?);
        self.reply(&queue::DeleteOk { message_count }, delete.no_wait, outbox);
        Ok(())
    }

    /// An empty name stands for the last queue that the channel declared.
    pub(super) fn queue_name(&self, name: &ShortStr) -> Result<ShortStr, Refusal> {
        let meant = if name.is_empty() { self.last_declared.as_ref() } else { Some(name) };
        meant.cloned().ok_or(Refusal::NoPreviousQueue)
    }
}
