//! Direct reply-to: a consumer's private queue, which others can only publish to.

use leveret_codec::{ShortStr, basic, queue};

use super::Channel;
use crate::machine::letter::DIRECT_REPLY_TO;
use crate::machine::refusal::Refusal;
use crate::machine::store::{QueueId, Settings, Store};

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
        let id = store.create(self.client.vhost, name.clone(), Settings::for_replies());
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
            && store.vhost(self.client.vhost).queue(name.as_bytes()).is_none()
        {
            return Err(Refusal::NotFound(self.client.queue(&name)));
        }
        Ok(queue::DeclareOk { queue: name, message_count: 0, consumer_count: 1 })
    }
}

pub(super) fn is_reply_name(name: &ShortStr) -> bool {
    name.as_bytes().starts_with(DIRECT_REPLY_TO.as_bytes())
}

/// Whether `key` has the form of a name that the broker gave a reply queue.
pub(super) fn is_reply_address(key: &ShortStr) -> bool {
    let serial = key.to_str().and_then(|key| key.strip_prefix(DIRECT_REPLY_TO)?.strip_prefix('.'));
    serial.is_some_and(|serial| serial.parse::<u64>().is_ok())
}
