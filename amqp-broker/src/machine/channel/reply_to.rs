//! Direct reply-to: a consumer's private queue, which others can only publish to.

use leveret_codec::{ShortStr, basic, queue};

use super::Channel;
use crate::model::{DIRECT_REPLY_TO, QueueDefinition, QueueId, Refusal};
use crate::store::Store;

#[derive(Debug)]
pub(super) struct ReplyQueue {
    pub(super) id: QueueId,
    /// What responders see as `reply-to`.
    pub(super) name: ShortStr,
}

impl Channel {
    pub(super) fn open_reply_queue(
        &mut self,
        consume: &basic::Consume,
        store: &mut Store,
    ) -> Result<QueueId, Refusal> {
        if !consume.no_ack {
            return Err(Refusal::DirectReply("reply consumer cannot acknowledge"));
        }
        if self.reply_queue.is_some() {
            return Err(Refusal::DirectReply("reply consumer already set"));
        }
        let name = ShortStr::truncated(&format!("{DIRECT_REPLY_TO}.{}", store.next_serial()));
        // It lasts as long as its one consumer.
        let queue = QueueDefinition { name: name.clone(), auto_delete: true, ..Default::default() };
        let id = store.create(self.caller.vhost, queue);
        self.reply_queue = Some(ReplyQueue { id, name });
        Ok(id)
    }

    /// Declaring a reply queue only asks whether its requester is still there.
    pub(super) fn probe_reply_queue(
        &self,
        name: ShortStr,
        store: &Store,
    ) -> Result<queue::DeclareOk, Refusal> {
        if name != DIRECT_REPLY_TO
            && store.vhost(self.caller.vhost).queue(name.as_bytes()).is_none()
        {
            return Err(Refusal::NotFound(self.caller.queue(&name)));
        }
        Ok(queue::DeclareOk { queue: name, message_count: 0, consumer_count: 1 })
    }
}
