//! Declaring, purging and deleting queues, and how a channel names one.

use leveret_codec::{ShortStr, queue};

use super::reply_to::is_reply_name;
use super::{Channel, check_unreserved, wire_count, without_line_breaks};
use crate::machine::access::Right;
use crate::machine::outbox::Outbox;
use crate::machine::refusal::Refusal;
use crate::machine::store::{QueueId, Settings, Store};
use crate::machine::vhost::Kind;

impl Channel {
    pub(super) fn declare_queue(
        &mut self,
        mut declare: queue::Declare,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        declare.queue = without_line_breaks(&declare.queue);
        let declared = if is_reply_name(&declare.queue) {
            self.probe_reply_queue(declare.queue, store)?
        } else if declare.passive {
            describe(self.find_queue(&declare.queue, store)?, store)
        } else {
            describe(self.ensure_queue(&declare, store)?, store)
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
        let client = &self.client;
        check_unreserved(Kind::Queue, &declare.queue)?;
        let name = if declare.queue.is_empty() {
            ShortStr::truncated(&format!("amq.gen-{}", store.next_serial()))
        } else {
            declare.queue.clone()
        };
        client.check(Right::Configure, Kind::Queue, &name)?;
        let (resource, owner) =
            (client.queue(&name), declare.exclusive.then_some(client.connection));
        if let Some(id) = store.vhost(client.vhost).queue(name.as_bytes()) {
            store.queue(id).settings.check_repeated(declare, owner, resource)?;
            return Ok(id);
        }
        let settings = Settings::new(declare, owner, &resource)?;
        if let Some(target) = &settings.dead_letter_target {
            client.check(Right::Read, Kind::Queue, &name)?;
            client.check(Right::Write, Kind::Exchange, &target.exchange)?;
        }
        Ok(store.create(client.vhost, name, settings))
    }

    pub(super) fn purge_queue(
        &self,
        purge: &queue::Purge,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let message_count = wire_count(store.purge(self.readable_queue(&purge.queue, store)?));
        self.reply(&queue::PurgeOk { message_count }, purge.no_wait, outbox);
        Ok(())
    }

    pub(super) fn delete_queue(
        &self,
        delete: &queue::Delete,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let name = without_line_breaks(&self.queue_name(&delete.queue)?);
        self.client.check(Right::Configure, Kind::Queue, &name)?;
        let message_count = match self.find_queue(&name, store) {
            Err(Refusal::NotFound(_)) => 0,
            Err(refusal) => return Err(refusal),
            Ok(id) => {
                let state = store.queue(id).state();
                if delete.if_empty && state.ready() > 0 {
                    return Err(Refusal::NotEmpty(self.client.queue(&name)));
                }
                if delete.if_unused && state.consumers() > 0 {
                    return Err(Refusal::InUse(self.client.queue(&name)));
                }
                wire_count(store.delete(id))
            }
        };
        self.reply(&queue::DeleteOk { message_count }, delete.no_wait, outbox);
        Ok(())
    }

    /// The queue that `name` means on this channel, if this client may take messages from it.
    pub(super) fn readable_queue(
        &self,
        name: &ShortStr,
        store: &Store,
    ) -> Result<QueueId, Refusal> {
        let name = self.queue_name(name)?;
        self.client.check(Right::Read, Kind::Queue, &name)?;
        self.find_queue(&name, store)
    }

    /// An empty name stands for the last queue that the channel declared.
    pub(super) fn queue_name(&self, name: &ShortStr) -> Result<ShortStr, Refusal> {
        let meant = if name.is_empty() { self.last_declared.as_ref() } else { Some(name) };
        meant.cloned().ok_or(Refusal::NoPreviousQueue)
    }

    /// The queue called `name`, unless it is another connection's.
    pub(super) fn find_queue(&self, name: &ShortStr, store: &Store) -> Result<QueueId, Refusal> {
        let found = store.vhost(self.client.vhost).queue(name.as_bytes());
        let Some(id) = found.filter(|_| !is_reply_name(name)) else {
            return Err(Refusal::NotFound(self.client.queue(name)));
        };
        if store.queue(id).settings.owner.is_some_and(|owner| owner != self.client.connection) {
            return Err(Refusal::Locked(self.client.queue(name)));
        }
        Ok(id)
    }
}

/// Answers a declaration, which counts as a use of the queue.
fn describe(id: QueueId, store: &mut Store) -> queue::DeclareOk {
    store.touch(id);
    let queue = store.queue(id);
    queue::DeclareOk {
        queue: queue.name.clone(),
        message_count: wire_count(queue.state().ready()),
        consumer_count: wire_count(queue.state().consumers()),
    }
}
