//! What RabbitMQ loses when it restarts.

use std::iter;

use super::Store;
use crate::model::{QueueId, QueueType, Removal};

impl Store {
    /// Drops all that RabbitMQ would not have kept on disk. No connection may be open.
    pub(crate) fn restart(&mut self) {
        for id in Vec::from_iter(self.queues.keys().copied()) {
            let definition = &self.queue(id).definition;
            if !definition.durable {
                self.delete(id);
                continue;
            }
            if definition.kind == QueueType::Classic {
                self.drop_transient_messages(id);
            }
            self.touch(id);
            self.apply_retention(id);
        }
    }

    fn drop_transient_messages(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let entries = iter::from_fn(|| queue.ready.pop());
        let (kept, lost): (Vec<_>, Vec<_>) = entries.partition(|it| it.stored.is_persistent());
        kept.into_iter().for_each(|entry| queue.ready.push(entry));
        queue.schedule(id, &mut self.due);
        lost.into_iter().for_each(|entry| self.remove(id, entry.stored, Removal::Restarted));
    }
}
