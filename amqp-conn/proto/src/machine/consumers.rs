use std::collections::BTreeMap;

use leveret_codec::{ShortStr, basic};

use super::{ConsumerId, Event, Outbox};

/// A channel's running consumers. The broker knows each by its tag, and the owner by its id.
#[derive(Debug, Default)]
pub(super) struct Consumers {
    by_tag: BTreeMap<ShortStr, Consumer>,
    tags: BTreeMap<ConsumerId, ShortStr>,
    /// The tags that the broker has cancelled, and may still know.
    pub(super) revoked: Vec<ShortStr>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Consumer {
    pub(super) id: ConsumerId,
    pub(super) no_ack: bool,
    pub(super) from_stream: bool,
}

impl Consumers {
    #[inline]
    pub(super) fn get(&self, tag: &[u8]) -> Option<Consumer> {
        self.by_tag.get(tag).copied()
    }

    pub(super) fn tag_of(&self, id: ConsumerId) -> Option<&ShortStr> {
        self.tags.get(&id)
    }

    pub(super) fn subscribe(
        &mut self,
        id: ConsumerId,
        request: &basic::Consume,
        tag: ShortStr,
        outbox: &mut Outbox,
    ) {
        // A broker that gives one tag twice has replaced the first consumer.
        self.unsubscribe(&tag, outbox);
        // RabbitMQ refuses this argument on any other type of queue.
        let from_stream = request.arguments.get("x-stream-offset").is_some();
        self.by_tag.insert(tag.clone(), Consumer { id, no_ack: request.no_ack, from_stream });
        self.tags.insert(id, tag.clone());
        outbox.emit(Event::Subscribed(id, tag));
    }

    /// Takes a cancel from the broker that awaits no reply. Each ack timeout brings another.
    pub(super) fn revoke(&mut self, tag: &ShortStr, outbox: &mut Outbox) {
        if self.by_tag.contains_key(tag) {
            self.unsubscribe(tag, outbox);
            self.revoked.push(tag.detached());
        }
    }

    pub(super) fn unsubscribe(&mut self, tag: &ShortStr, outbox: &mut Outbox) {
        self.revoked.retain(|revoked| revoked != tag);
        if let Some(consumer) = self.by_tag.remove(tag) {
            self.tags.remove(&consumer.id);
            outbox.emit(Event::Unsubscribed(consumer.id));
        }
    }
}
