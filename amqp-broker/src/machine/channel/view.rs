//! What the HTTP API sees of a channel.

use leveret_codec::{FieldTable, ShortStr};

use super::Channel;
use super::consume::Consumer;
use crate::model::{ConsumerKey, QueueId};

pub(crate) struct ChannelView {
    pub(crate) number: u16,
    pub(crate) prefetch: u16,
    pub(crate) unacked: usize,
    pub(crate) has_confirms: bool,
    pub(crate) is_transactional: bool,
    pub(crate) consumers: Vec<ConsumerView>,
}

pub(crate) struct ConsumerView {
    pub(crate) key: ConsumerKey,
    pub(crate) tag: ShortStr,
    pub(crate) queue: QueueId,
    pub(crate) no_ack: bool,
    pub(crate) exclusive: bool,
    pub(crate) arguments: FieldTable,
    pub(crate) prefetch: u16,
}

impl Channel {
    pub(in crate::machine) fn view(&self) -> ChannelView {
        let consumer = |consumer: &Consumer| ConsumerView {
            key: consumer.key,
            tag: consumer.tag().clone(),
            queue: consumer.queue,
            no_ack: consumer.no_ack,
            exclusive: consumer.exclusive,
            arguments: consumer.arguments.clone(),
            prefetch: consumer.window.limit,
        };
        ChannelView {
            number: self.number,
            prefetch: self.prefetch,
            unacked: self.unacked.len(),
            has_confirms: self.confirms.is_selected(),
            is_transactional: self.transaction.is_some(),
            consumers: self.consumers.values().filter(|it| it.overdue == 0).map(consumer).collect(),
        }
    }

    pub(in crate::machine) fn check_permissions_again(&mut self) {
        self.last_address = None;
    }
}
