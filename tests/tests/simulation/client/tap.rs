//! Reads both directions of one connection, and holds the client to the rules of the wire.

use std::collections::{BTreeMap, BTreeSet};

use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{Frame, Method, ShortStr, WriteQueue, basic};

use crate::client::faults::Fault;
use crate::client::ledger::{DeliveryId, Ledger, Verdict};
use crate::client::world::plan;
use crate::frames::Frames;
use crate::journal::{milestone, trace};

const OFFSET: &str = "x-stream-offset";

pub(crate) struct Tap {
    from_client: Frames,
    from_broker: Frames,
    channels: BTreeMap<u16, Channel>,
}

/// One life of one channel.
#[derive(Default)]
struct Channel {
    life: usize,
    prefetch: u16,
    unsettled: BTreeMap<u64, DeliveryId>,
    /// The last confirm number, in confirm mode.
    published: Option<u64>,
    unconfirmed: BTreeSet<u64>,
}

impl Tap {
    pub(crate) fn new() -> Self {
        Self { from_client: Frames::new(), from_broker: Frames::new(), channels: BTreeMap::new() }
    }

    pub(crate) fn client_sent(&mut self, bytes: &[u8], ledger: &mut Ledger) {
        self.from_client.put(bytes);
        while let Some(frame) = self.from_client.next() {
            match frame {
                Frame::Method { channel, method } => {
                    trace!("  client {channel}: {method:?}");
                    self.channels.entry(channel).or_default().client_sent(&method, ledger);
                }
                Frame::Header { properties, .. } => ledger.seen_on_the_wire(&properties),
                _ => {}
            }
        }
    }

    /// Gives the same frames, with each delivery's [`DeliveryId`] in place of its exchange.
    pub(crate) fn broker_sent(&mut self, output: WriteQueue, ledger: &mut Ledger) -> WriteQueue {
        self.from_broker.put(output);
        let mut stamped = WriteQueue::new();
        while let Some(mut frame) = self.from_broker.next() {
            match &mut frame {
                Frame::Method { channel, method } => {
                    self.channels.entry(*channel).or_default().broker_sent(method, ledger);
                    trace!("  broker {channel}: {method:?}");
                }
                Frame::Header { properties, .. } if properties.header(OFFSET).is_some() => {
                    ledger.came_from_stream();
                }
                _ => {}
            }
            stamped.push_frame(&frame, DEFAULT_FRAME_BYTES).unwrap();
        }
        stamped
    }
}

impl Channel {
    fn client_sent(&mut self, method: &Method, ledger: &mut Ledger) {
        match method {
            Method::ChannelOpen(_) => *self = Self { life: ledger.new_life(), ..Self::default() },
            Method::ConfirmSelect(_) => self.published = self.published.or(Some(0)),
            Method::BasicQos(qos) => self.prefetch = qos.prefetch_count,
            Method::BasicConsume(consume) => {
                let start = consume.arguments.get(OFFSET);
                if start.is_some_and(|start| start.as_str().is_some_and(|it| it.ends_with('s'))) {
                    milestone("stream resumed by time");
                }
                assert_eq!(self.prefetch, plan().prefetch, "a consumer lacks its prefetch");
            }
            Method::BasicPublish(_) => self.publish(),
            Method::BasicAck(ack) => {
                self.settle(ack.delivery_tag, ack.multiple, Verdict::Ack, ledger)
            }
            Method::BasicNack(basic::Nack { delivery_tag, multiple, requeue }) => {
                let verdict = if *requeue { Verdict::HandBack } else { Verdict::Reject };
                self.settle(*delivery_tag, *multiple, verdict, ledger);
            }
            Method::BasicReject(basic::Reject { delivery_tag, requeue }) => {
                let verdict = if *requeue { Verdict::Requeue } else { Verdict::Reject };
                self.settle(*delivery_tag, false, verdict, ledger);
            }
            _ => {}
        }
    }

    fn broker_sent(&mut self, method: &mut Method, ledger: &mut Ledger) {
        match method {
            Method::BasicDeliver(basic::Deliver { delivery_tag, exchange, .. })
            | Method::BasicGetOk(basic::GetOk { delivery_tag, exchange, .. }) => {
                let delivery = ledger.new_delivery(self.life);
                self.unsettled.insert(*delivery_tag, delivery);
                *exchange = ShortStr::truncated(&delivery.to_string());
            }
            Method::BasicAck(basic::Ack { delivery_tag, multiple })
            | Method::BasicNack(basic::Nack { delivery_tag, multiple, .. }) => {
                self.unconfirmed
                    .retain(|tag| tag > delivery_tag || tag < delivery_tag && !*multiple);
            }
            Method::BasicCancel(_) if !plan().has(Fault::CancelConsumers) => {
                milestone("cancel for an ack timeout");
            }
            Method::BasicRecoverOk(_) => self.unsettled.clear(),
            _ => {}
        }
    }

    fn publish(&mut self) {
        let Some(published) = &mut self.published else { return };
        *published += 1;
        self.unconfirmed.insert(*published);
        let ahead = *published - self.unconfirmed.first().unwrap();
        assert!(ahead < plan().window as u64, "a publisher has run past its window");
    }

    fn settle(&mut self, tag: u64, multiple: bool, verdict: Verdict, ledger: &Ledger) {
        assert!(self.unsettled.contains_key(&tag), "tag {tag} is settled twice, or is stale");
        let first = if multiple { 0 } else { tag };
        for (_, delivery) in self.unsettled.extract_if(first..=tag, |_, _| true) {
            ledger.settled_on_the_wire(delivery, verdict);
        }
    }
}
