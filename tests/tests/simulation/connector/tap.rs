//! Reads both directions of one connection, and gives the misleading replies of other brokers.
//!
//! To have a request refused, it puts in a name that the broker does not know, and rewords the
//! refusal that follows. The broker's channel is then really closed.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{Frame, Method, ReplyCode, ShortStr, WriteQueue, basic, channel, queue};

use super::audit::{Audit, MessageId, message_id};
use super::faults::Fault;
use super::network::CableId;
use super::operator::ROUTABLE;
use super::world::{Side, plan};
use crate::frames::Frames;
use crate::journal::{milestone, trace};

const QUEUE_DOWN: Refusal = Refusal {
    name: "queue is down",
    code: ReplyCode::NOT_FOUND,
    text: "NOT_FOUND - home node 'rabbit@b' of durable queue 'q' in vhost '/' is down or \
           inaccessible",
};
const LOW_DISK: Refusal = Refusal {
    name: "disk is low",
    code: ReplyCode::PRECONDITION_FAILED,
    text: "PRECONDITION_FAILED - Server low on disk space",
};
const DENIED: Refusal = Refusal {
    name: "passive declare denied",
    code: ReplyCode::ACCESS_REFUSED,
    text: "ACCESS_REFUSED - configure access to queue 'q' in vhost '/' refused for user 'guest'",
};

/// A routing key that stands in for [`ROUTABLE`], to provoke a return.
const MISROUTED: &str = "misrouted";

struct Refusal {
    /// The unknown name that provokes it, and its milestone.
    name: &'static str,
    code: ReplyCode,
    text: &'static str,
}

pub(super) struct Tap {
    from_client: Frames,
    from_broker: Frames,
    to_broker: WriteQueue,
    channels: BTreeMap<u16, Channel>,
}

/// What a tap needs of the world.
pub(super) struct Scene<'a> {
    pub(super) cable: CableId,
    pub(super) faults: &'a [(Side, Fault)],
    pub(super) audit: &'a mut Audit,
}

/// One life of one channel.
#[derive(Default)]
struct Channel {
    is_closing: bool,
    unsettled: BTreeSet<u64>,
    /// Deliveries that the broker has requeued unasked. Their settlements do nothing.
    taken_back: BTreeSet<u64>,
    published: u64,
    unconfirmed: BTreeMap<u64, MessageId>,
    /// It waits for its header, which says what message it is.
    held_return: Option<Frame>,
    /// A confirm has gone out ahead of the broker's, so the broker's cannot pass as they are.
    has_nacked: bool,
}

impl Tap {
    pub(super) fn new() -> Self {
        Self {
            from_client: Frames::new(),
            from_broker: Frames::new(),
            to_broker: WriteQueue::new(),
            channels: BTreeMap::new(),
        }
    }

    pub(super) fn take_input(&mut self) -> WriteQueue {
        mem::replace(&mut self.to_broker, WriteQueue::new())
    }

    pub(super) fn client_sent(&mut self, bytes: &[u8], scene: &mut Scene<'_>) {
        self.from_client.put(bytes);
        while let Some(mut frame) = self.from_client.next() {
            let state = self.channels.entry(frame.channel()).or_default();
            match &mut frame {
                Frame::Method { channel, method } => {
                    trace!("  {:?} client {channel}: {method:?}", scene.cable);
                    scene.audit.triggers +=
                        usize::from(plan().trigger == Some(method.spec().name()));
                    if !state.passes(method) {
                        continue;
                    }
                    provoke_refusal(method, scene);
                }
                Frame::Header { properties, .. } => {
                    state.published += 1;
                    state.unconfirmed.insert(state.published, message_id(properties));
                    scene.audit.run.publishes += 1;
                }
                _ => {}
            }
            push(&mut self.to_broker, &frame);
        }
    }

    pub(super) fn broker_sent(&mut self, output: WriteQueue, scene: &mut Scene<'_>) -> WriteQueue {
        self.from_broker.put(output);
        let mut to_client = WriteQueue::new();
        while let Some(frame) = self.from_broker.next() {
            for frame in self.translate(frame, scene) {
                if let Frame::Method { channel, method } = &frame {
                    trace!("  {:?} broker {channel}: {method:?}", scene.cable);
                }
                push(&mut to_client, &frame);
            }
        }
        to_client
    }

    /// What the client gets in place of one frame of the broker's.
    fn translate(&mut self, mut frame: Frame, scene: &mut Scene<'_>) -> Vec<Frame> {
        let channel = frame.channel();
        let state = self.channels.entry(channel).or_default();
        let on_channel = |method| Frame::Method { channel, method };
        let method = match &mut frame {
            Frame::Method { method, .. } => method,
            Frame::Header { properties, .. } => {
                let id = message_id(properties);
                if scene.cable.0 == Side::Upstream {
                    scene.audit.delivered(id);
                } else if let Some(returned) = state.held_return.take() {
                    return vec![on_channel(state.nack_ahead(id)), returned, frame];
                }
                return vec![frame];
            }
            _ => return vec![frame],
        };
        match method {
            Method::BasicDeliver(basic::Deliver { delivery_tag, .. })
            | Method::BasicGetOk(basic::GetOk { delivery_tag, .. }) => {
                state.unsettled.insert(*delivery_tag);
            }
            Method::BasicCancel(_) if scene.has(Fault::QueueDown) && !state.is_closing => {
                for delivery_tag in mem::take(&mut state.unsettled) {
                    state.taken_back.insert(delivery_tag);
                    let requeue = basic::Nack { delivery_tag, multiple: false, requeue: true };
                    push(&mut self.to_broker, &on_channel(requeue.into()));
                }
            }
            // The broker reports no event when it cancels for an ack timeout.
            Method::BasicCancel(_) => {
                if !plan().has(Fault::CancelConsumers) && !plan().has(Fault::QueueDown) {
                    assert!(
                        plan().ack_timeout.is_some(),
                        "a consumer is cancelled without a cause"
                    );
                    milestone("cancel for an ack timeout");
                }
                scene.audit.note_setback();
            }
            Method::BasicReturn(returned) => {
                if returned.routing_key == MISROUTED {
                    milestone("false return");
                    returned.routing_key = ShortStr::from_static(ROUTABLE);
                }
                if scene.has(Fault::NackBeforeReturn) {
                    state.held_return = Some(frame);
                    return Vec::new();
                }
            }
            Method::BasicAck(basic::Ack { delivery_tag, multiple })
            | Method::BasicNack(basic::Nack { delivery_tag, multiple, .. }) => {
                let tags = if *multiple { 0 } else { *delivery_tag }..=*delivery_tag;
                let confirmed: Vec<_> = state.unconfirmed.extract_if(tags, |_, _| true).collect();
                if state.has_nacked {
                    let alone = |(tag, _)| on_channel(confirm_alone(method, tag));
                    return confirmed.into_iter().map(alone).collect();
                }
            }
            Method::QueueDeclareOk(counts) => falsify(counts, scene),
            Method::ChannelClose(close) => reword(close),
            _ => {}
        }
        vec![frame]
    }
}

impl Scene<'_> {
    fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&(self.cable.0, fault))
    }
}

impl Channel {
    /// Notes what the client has sent, and says whether the broker is to get it.
    fn passes(&mut self, method: &mut Method) -> bool {
        match method {
            Method::ChannelOpen(_) => *self = Self::default(),
            Method::ChannelClose(_) => self.is_closing = true,
            Method::BasicAck(basic::Ack { delivery_tag, multiple })
            | Method::BasicNack(basic::Nack { delivery_tag, multiple, .. }) => {
                self.unsettled.retain(|tag| tag > delivery_tag || tag < delivery_tag && !*multiple);
                return !self.taken_back.contains(delivery_tag);
            }
            Method::BasicReject(basic::Reject { delivery_tag, .. }) => {
                self.unsettled.remove(delivery_tag);
                return !self.taken_back.contains(delivery_tag);
            }
            _ => {}
        }
        true
    }

    fn nack_ahead(&mut self, id: MessageId) -> Method {
        milestone("nack before its return");
        let mut publishes = self.unconfirmed.extract_if(.., |_, published| *published == id);
        let (delivery_tag, _) = publishes.next().expect("a return comes before its confirm");
        self.has_nacked = true;
        basic::Nack { delivery_tag, multiple: false, requeue: false }.into()
    }
}

fn provoke_refusal(method: &mut Method, scene: &Scene<'_>) {
    let (name, refusal) = match method {
        Method::QueueDeclare(declare) if scene.has(Fault::QueueDown) => {
            declare.passive = true;
            (&mut declare.queue, QUEUE_DOWN)
        }
        Method::BasicConsume(basic::Consume { queue, .. })
        | Method::BasicGet(basic::Get { queue, .. })
            if scene.has(Fault::QueueDown) =>
        {
            (queue, QUEUE_DOWN)
        }
        Method::QueueDeclare(declare) if declare.passive && scene.has(Fault::DenyPassive) => {
            (&mut declare.queue, DENIED)
        }
        Method::BasicPublish(publish) if scene.has(Fault::LowDisk) => {
            (&mut publish.exchange, LOW_DISK)
        }
        Method::BasicPublish(publish) if scene.has(Fault::FalseReturns) => {
            publish.routing_key = ShortStr::from_static(MISROUTED);
            return;
        }
        _ => return,
    };
    *name = ShortStr::from_static(refusal.name);
}

fn reword(close: &mut channel::Close) {
    let text = close.reply_text.to_string();
    let mut refusals = [QUEUE_DOWN, LOW_DISK, DENIED].into_iter();
    if let Some(refusal) = refusals.find(|refusal| text.contains(refusal.name)) {
        milestone(refusal.name);
        (close.reply_code, close.reply_text) = (refusal.code, ShortStr::from_static(refusal.text));
    }
}

fn falsify(counts: &mut queue::DeclareOk, scene: &Scene<'_>) {
    let hides_consumers = scene.has(Fault::FalseCounts);
    if hides_consumers {
        counts.consumer_count = 0;
    }
    if (hides_consumers || scene.has(Fault::FalseLength)) && counts.message_count > 0 {
        milestone("false count");
        counts.message_count = 0;
    }
}

fn confirm_alone(confirm: &Method, delivery_tag: u64) -> Method {
    match confirm {
        Method::BasicAck(_) => basic::Ack { delivery_tag, multiple: false }.into(),
        _ => basic::Nack { delivery_tag, multiple: false, requeue: false }.into(),
    }
}

fn push(queue: &mut WriteQueue, frame: &Frame) {
    queue.push_frame(frame, DEFAULT_FRAME_BYTES).unwrap();
}
