use std::collections::VecDeque;
use std::iter;

use bytes::Bytes;
use leveret_codec::{Method, ShortStr, basic, confirm, exchange, queue};

use super::consumer::Consumer;
use super::refusal::Refusal;
use super::replies::Replies;
use super::store::Store;
use crate::{Count, Tally};

/// How far deliveries may run ahead of the oldest that is unsettled, whatever the prefetch.
const MAX_WINDOW: usize = 1 << 22;

#[derive(Default)]
pub(super) struct Channel {
    id: u16,
    incoming: Incoming,
    published: u64,
    /// The last message confirmed, once confirms are on.
    confirmed: Option<u64>,
    consumer: Option<Consumer>,
    prefetch: u16,
    /// The body size of each delivery from the oldest unsettled one on, or `None` once settled.
    window: VecDeque<Option<u32>>,
    /// The tag just before the window.
    settled_through: u64,
    unsettled: usize,
}

/// The next frame of the message being published.
#[derive(Default, PartialEq)]
enum Incoming {
    #[default]
    Method,
    Header,
    Body {
        size: u64,
        missing: u64,
    },
}

impl Channel {
    pub(super) fn new(id: u16) -> Self {
        Self { id, ..Self::default() }
    }

    pub(super) fn handle_method(
        &mut self,
        method: Method,
        replies: &mut Replies,
        store: &mut Store,
    ) -> Result<(), Refusal> {
        let id = self.id;
        match method {
            Method::ExchangeDeclare(it) => replies.send_unless(it.no_wait, id, exchange::DeclareOk),
            Method::ExchangeDelete(it) => replies.send_unless(it.no_wait, id, exchange::DeleteOk),
            Method::QueueBind(it) => replies.send_unless(it.no_wait, id, queue::BindOk),
            Method::QueueUnbind(_) => replies.send(id, queue::UnbindOk),
            Method::QueuePurge(it) => {
                replies.send_unless(it.no_wait, id, queue::PurgeOk::default())
            }
            Method::QueueDeclare(it) => {
                let queue = named(&it.queue, "amq.gen-counting");
                let left = store.queue(&queue)?.count.and_then(|left| left.try_into().ok());
                let message_count = left.unwrap_or(u32::MAX);
                let declared = queue::DeclareOk { queue, message_count, consumer_count: 0 };
                replies.send_unless(it.no_wait, id, declared);
            }
            Method::QueueDelete(it) => {
                store.delete(&it.queue);
                replies.send_unless(it.no_wait, id, queue::DeleteOk::default());
            }
            Method::ConfirmSelect(it) => {
                if self.confirmed.is_none() {
                    (self.published, self.confirmed) = (0, Some(0));
                }
                replies.send_unless(it.no_wait, id, confirm::SelectOk);
            }
            Method::BasicQos(it) => {
                self.prefetch = it.prefetch_count;
                replies.send(id, basic::QosOk);
            }
            Method::BasicConsume(_) if self.consumer.is_some() => {
                return Err(Refusal::NotImplemented("two consumers on one channel"));
            }
            Method::BasicConsume(mut it) => {
                it.consumer_tag = named(&it.consumer_tag, "amq.ctag-counting");
                let size = store.queue(&it.queue)?.size;
                self.consumer = Some(Consumer::new(id, &it, size, replies.frame_max));
                let consumer_tag = it.consumer_tag;
                replies.send_unless(it.no_wait, id, basic::ConsumeOk { consumer_tag });
            }
            Method::BasicCancel(basic::Cancel { consumer_tag, no_wait }) => {
                self.consumer.take_if(|consumer| consumer.tag == consumer_tag);
                replies.send_unless(no_wait, id, basic::CancelOk { consumer_tag });
            }
            Method::BasicNack(it) => {
                self.settle(it.delivery_tag, it.multiple, &mut store.tally.rejected)?;
            }
            Method::BasicReject(it) => {
                self.settle(it.delivery_tag, false, &mut store.tally.rejected)?;
            }
            other => return Err(Refusal::NotImplemented(other.spec().name())),
        }
        Ok(())
    }
}

/// Publishing.
impl Channel {
    pub(super) fn begin_message(&mut self) -> Result<(), Refusal> {
        self.step(Incoming::Method, Incoming::Header)
    }

    pub(super) fn begin_body(&mut self, size: u64, tally: &mut Tally) -> Result<(), Refusal> {
        self.step(Incoming::Header, Incoming::Body { size, missing: size })?;
        self.continue_body(0, tally)
    }

    pub(super) fn continue_body(&mut self, bytes: usize, tally: &mut Tally) -> Result<(), Refusal> {
        let Incoming::Body { size, missing } = &mut self.incoming else {
            return Err(Refusal::OutOfSequence);
        };
        *missing = missing.checked_sub(bytes as u64).ok_or(Refusal::OutOfSequence)?;
        if *missing == 0 {
            tally.published.add(1, *size);
            self.published += 1;
            self.incoming = Incoming::Method;
        }
        Ok(())
    }

    pub(super) fn confirm(&mut self, replies: &mut Replies) {
        if self.confirmed.is_some_and(|confirmed| confirmed < self.published) {
            self.confirmed = Some(self.published);
            replies.send(self.id, basic::Ack { delivery_tag: self.published, multiple: true });
        }
    }

    fn step(&mut self, from: Incoming, to: Incoming) -> Result<(), Refusal> {
        if self.incoming != from {
            return Err(Refusal::OutOfSequence);
        }
        self.incoming = to;
        Ok(())
    }
}

/// Consuming.
impl Channel {
    /// The next batch of deliveries, if the prefetch and the supply allow any.
    pub(super) fn deliver(&mut self, store: &mut Store) -> Option<Bytes> {
        let consumer = self.consumer.as_mut()?;
        let mut room = consumer.batch_messages().min(MAX_WINDOW - self.window.len());
        if self.prefetch > 0 && !consumer.no_ack {
            room = room.min(usize::from(self.prefetch).saturating_sub(self.unsettled));
        }
        if room == 0 {
            return None;
        }
        let count = store.queue(&consumer.queue).ok()?.take(room);
        if count == 0 {
            return None;
        }
        let batch = consumer.batch(self.settled_through + self.window.len() as u64 + 1, count);
        store.tally.delivered.add(count as u64, consumer.size.into());
        let owed = (!consumer.no_ack).then_some(consumer.size);
        self.unsettled += owed.map_or(0, |_| count);
        self.window.extend(iter::repeat_n(owed, count));
        self.slide_window();
        Some(batch)
    }

    /// Settles deliveries, and adds them to `count`.
    pub(super) fn settle(
        &mut self,
        tag: u64,
        multiple: bool,
        count: &mut Count,
    ) -> Result<(), Refusal> {
        let range = if multiple && tag == 0 {
            0..self.window.len()
        } else {
            let index = tag.checked_sub(self.settled_through + 1);
            let index = index
                .and_then(|index| usize::try_from(index).ok())
                .filter(|&index| self.window.get(index).is_some_and(Option::is_some))
                .ok_or(Refusal::UnknownTag(tag))?;
            (if multiple { 0 } else { index })..index + 1
        };
        for size in self.window.range_mut(range).filter_map(Option::take) {
            count.add(1, size.into());
            self.unsettled -= 1;
        }
        self.slide_window();
        Ok(())
    }

    fn slide_window(&mut self) {
        let settled = self.window.iter().take_while(|size| size.is_none()).count();
        self.window.drain(..settled);
        self.settled_through += settled as u64;
    }
}

/// The name that the client chose, or else the broker's.
fn named(chosen: &ShortStr, default: &'static str) -> ShortStr {
    if chosen.is_empty() { ShortStr::from_static(default) } else { chosen.clone() }
}
