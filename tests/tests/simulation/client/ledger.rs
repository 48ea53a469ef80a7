//! What the workload was told and asked for, set against what the wire and the broker saw.

use bytes::Bytes;
use leveret_broker::internals::Removal;
use leveret_conn::{Envelope, Error, Message, Properties, PublishError};

use crate::brokers::QueueKind;
use crate::client::plan::Plan;
use crate::client::world::plan;
use crate::journal::{milestone, trace};
use crate::random::one_in;

/// It travels in the timestamp property, so that bodies can be equal.
pub(crate) type MessageId = usize;
/// One delivery of one message. The tap writes it in place of the exchange.
pub(crate) type DeliveryId = usize;
/// A channel as the workload sees it, through any number of losses.
pub(crate) type ChannelId = usize;

static FILLER: [u8; Plan::LONGEST_BODY] = [b'.'; _];

#[derive(Default)]
pub(crate) struct Ledger {
    messages: Vec<MessageRecord>,
    deliveries: Vec<DeliveryRecord>,
    channels: Vec<ChannelRecord>,
    transactions: Vec<Vec<MessageId>>,
    lives: usize,
    pub(crate) backlog: Backlog,
}

#[derive(Default)]
struct MessageRecord {
    size: usize,
    is_persistent: bool,
    /// The client has taken it, as far as anyone outside can tell.
    is_sent: bool,
    is_enqueued: bool,
    /// Why it must never be enqueued.
    ruled_out: Option<&'static str>,
    /// Its own confirm has reported its failure.
    is_reported: bool,
    is_removed: bool,
    may_be_acked: bool,
    may_be_rejected: bool,
}

#[derive(Default)]
struct DeliveryRecord {
    /// Which life of which channel it came on.
    life: usize,
    is_from_stream: bool,
    /// Known once the workload has it.
    message: Option<MessageId>,
    verdict: Option<Verdict>,
}

#[derive(Default)]
struct ChannelRecord {
    messages: Vec<MessageId>,
    /// Any failure among this many of them may have come out of some flush or close.
    reported: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Ack,
    Reject,
    Requeue,
    /// A requeue that RabbitMQ 4.3 does not count towards a delivery limit.
    HandBack,
}

/// Publishing.
impl Ledger {
    pub(crate) fn new_channel(&mut self) -> ChannelId {
        self.channels.push(ChannelRecord::default());
        self.channels.len() - 1
    }

    /// A message for which a flush or close of this channel must answer.
    pub(crate) fn new_message(&mut self, channel: Option<ChannelId>) -> (MessageId, Message) {
        let (id, size) = (self.messages.len(), fastrand::usize(..=plan().longest_body));
        let is_persistent = !one_in(3);
        self.messages.push(MessageRecord { size, is_persistent, ..MessageRecord::default() });
        if let Some(channel) = channel {
            self.channels[channel].messages.push(id);
        }
        let properties = Properties::builder().timestamp(id as u64).persistent(is_persistent);
        let properties = properties.build().unwrap();
        (id, Message::new(Bytes::from_static(&FILLER[..size])).with_properties(properties))
    }

    pub(crate) fn sent(&mut self, id: MessageId) {
        self.messages[id].is_sent = true;
    }

    pub(crate) fn seen_on_the_wire(&mut self, properties: &Properties) {
        self.sent(message_id(properties));
    }

    pub(crate) fn rule_out(&mut self, id: MessageId, why: &'static str) {
        assert!(!self.messages[id].is_enqueued, "message {id} was enqueued, yet {why}");
        self.messages[id].ruled_out = Some(why);
    }

    pub(crate) fn enqueued(&mut self, message: &Message) {
        let id = message_id(message.properties());
        trace!("message {id} is enqueued");
        let record = &mut self.messages[id];
        assert_eq!(message.body().len(), record.size, "message {id} has changed");
        assert_eq!(record.ruled_out, None, "message {id} is enqueued after all");
        assert!(!record.is_enqueued, "message {id} is enqueued twice");
        record.is_enqueued = true;
    }

    pub(crate) fn resolved(&mut self, id: MessageId, failure: Option<&PublishError>) {
        trace!("message {id} is resolved: {failure:?}");
        self.messages[id].is_reported = failure.is_some();
        let (name, is_certain) = match failure {
            None => return self.vouched_for(&[id], "confirmed"),
            Some(PublishError::Returned { .. }) => ("returned", true),
            Some(PublishError::Nacked { .. }) => ("nacked", true),
            Some(PublishError::NotSent(_)) => ("not sent", true),
            Some(PublishError::InDoubt(Error::AmbiguousReturn(_))) => ("ambiguous return", false),
            Some(PublishError::InDoubt(Error::Timeout { .. })) => ("confirm timed out", false),
            Some(_) => ("in doubt", false),
        };
        milestone(name);
        if is_certain {
            self.rule_out(id, name);
        }
    }

    pub(crate) fn vouched_for(&self, ids: &[MessageId], how: &'static str) {
        milestone(how);
        let missing: Vec<_> = ids.iter().filter(|&&id| !self.messages[id].is_enqueued).collect();
        assert!(missing.is_empty(), "{how}, yet messages {missing:?} are not enqueued");
    }

    /// What a flush that starts now must answer for, if its handle has heard of so many.
    pub(crate) fn owed(&self, channel: ChannelId, heard: usize) -> Vec<MessageId> {
        let unheard = self.channels[channel].messages[heard..].iter().copied();
        unheard.filter(|&id| self.messages[id].is_sent).collect()
    }

    /// Those that no flush or close has answered for.
    pub(crate) fn unreported(&self, channel: ChannelId) -> Vec<MessageId> {
        self.owed(channel, self.channels[channel].reported)
    }

    /// Checks the end of a flush or close. The answer is whether it reported failures.
    pub(crate) fn answered_for(&self, owed: &[MessageId], outcome: &Result<(), Error>) -> bool {
        let reported = match outcome {
            Ok(()) => 0,
            Err(Error::Undelivered { count, .. }) => *count as usize,
            Err(_) => return false,
        };
        let is_lost =
            |&&id: &&MessageId| !self.messages[id].is_enqueued && !self.messages[id].is_reported;
        let lost: Vec<_> = owed.iter().filter(is_lost).collect();
        assert!(lost.len() <= reported, "messages {lost:?} are lost, and {reported} are reported");
        reported > 0
    }

    /// Checks the end of a close of the connection, after whose start nothing more is sent.
    pub(crate) fn closed(&mut self, outcome: &Result<(), Error>) {
        let owed: Vec<_> = (0..self.channels.len()).flat_map(|id| self.unreported(id)).collect();
        if self.answered_for(&owed, outcome) {
            (0..self.channels.len()).for_each(|channel| _ = self.reported(channel));
        }
    }

    /// Notes that a channel's failures so far have been reported, and gives how many messages that
    /// speaks for.
    pub(crate) fn reported(&mut self, channel: ChannelId) -> usize {
        let channel = &mut self.channels[channel];
        channel.reported = channel.messages.len();
        channel.reported
    }

    pub(crate) fn new_transaction(&mut self, messages: Vec<MessageId>) {
        self.transactions.push(messages);
    }

    pub(crate) fn check_transactions(&self) {
        for ids in &self.transactions {
            let enqueued = ids.iter().filter(|&&id| self.messages[id].is_enqueued).count();
            assert!(enqueued == 0 || enqueued == ids.len(), "only part of {ids:?} was committed");
        }
    }
}

/// Consuming.
impl Ledger {
    pub(crate) fn new_life(&mut self) -> usize {
        self.lives += 1;
        self.lives
    }

    pub(crate) fn new_delivery(&mut self, life: usize) -> DeliveryId {
        self.deliveries.push(DeliveryRecord { life, ..DeliveryRecord::default() });
        self.deliveries.len() - 1
    }

    /// Of the latest delivery.
    pub(crate) fn came_from_stream(&mut self) {
        self.deliveries.last_mut().expect("a header follows its method").is_from_stream = true;
    }

    pub(crate) fn handed_over(&mut self, envelope: &Envelope) -> DeliveryId {
        let id: DeliveryId = envelope.route().exchange().to_str().unwrap().parse().unwrap();
        let message = message_id(envelope.properties());
        trace!("delivery {id} brings message {message}");
        assert_eq!(envelope.body().len(), self.messages[message].size, "delivery {id} has changed");
        let earlier = self.deliveries[id].message.replace(message);
        assert_eq!(earlier, None, "delivery {id} is handed over twice");
        id
    }

    /// Notes what the workload asks for. Only its first word on a delivery counts.
    pub(crate) fn decided(&mut self, id: DeliveryId, verdict: Verdict) {
        let DeliveryRecord {
            message: Some(message), verdict: first @ None, is_from_stream, ..
        } = &mut self.deliveries[id]
        else {
            return;
        };
        trace!("delivery {id}: {verdict:?}");
        *first = Some(verdict);
        if !*is_from_stream {
            self.messages[*message].may_be_acked |= verdict == Verdict::Ack;
            self.messages[*message].may_be_rejected |= verdict == Verdict::Reject;
        }
    }

    /// Notes an ack of `last`, and of those among `received` that came before it on its channel.
    pub(crate) fn decided_through(&mut self, last: DeliveryId, received: &[DeliveryId]) {
        for &id in received {
            if id <= last && self.deliveries[id].life == self.deliveries[last].life {
                self.decided(id, Verdict::Ack);
            }
        }
    }

    /// The client may hand back of its own accord what it has not handed over. A stream only ever
    /// gets acks, since anything else costs the connection on RabbitMQ 3.
    pub(crate) fn settled_on_the_wire(&self, id: DeliveryId, verdict: Verdict) {
        let DeliveryRecord { message, verdict: asked, is_from_stream, .. } = self.deliveries[id];
        let asked = if message.is_none() { Some(Verdict::HandBack) } else { asked };
        let due = asked.map(|asked| if is_from_stream { Verdict::Ack } else { asked });
        assert_eq!(Some(verdict), due, "delivery {id} is not settled as the workload asked");
        if verdict == Verdict::HandBack {
            milestone("handed back");
        }
    }

    pub(crate) fn removed(&mut self, message: &Message, cause: Removal) {
        let id = message_id(message.properties());
        trace!("message {id} is removed: {cause:?}");
        let record = &mut self.messages[id];
        record.is_removed = true;
        let is_allowed = match cause {
            Removal::Acked => record.may_be_acked,
            Removal::Rejected => record.may_be_rejected,
            Removal::DeliveryLimit => {
                milestone("delivery limit");
                plan().work_queue.delivery_limit().is_some()
            }
            Removal::Restarted => {
                milestone("transient message lost");
                !record.is_persistent && plan().work_queue == QueueKind::Classic
            }
            _ => false,
        };
        assert!(is_allowed, "message {id} has left its queue unbidden: {cause:?}");
    }

    /// Once the queue is empty, each message must have left it for one of those causes.
    pub(crate) fn check_all_removed(&self) {
        let lost = self.messages.iter().position(|record| record.is_enqueued && !record.is_removed);
        assert_eq!(lost, None, "a message has vanished from its queue");
    }
}

/// A lower bound on the bytes that the client has taken for its connection and not yet written.
#[derive(Default)]
pub(crate) struct Backlog(usize);

impl Backlog {
    /// The client fills one buffer to 256 KiB while it writes another. A message may cross that
    /// mark, and so that none starves, each of three publishers may then add one more.
    const LIMIT: usize = 2 * ((256 << 10) + (1 + 3) * Plan::LONGEST_BODY);

    pub(crate) fn restart(&mut self) {
        self.0 = 0;
    }

    pub(crate) fn admitted(&mut self, bytes: usize) {
        self.0 += bytes;
        assert!(self.0 <= Self::LIMIT + plan().pipe_bytes, "{} bytes wait to be written", self.0);
    }

    pub(crate) fn carried(&mut self, bytes: usize) {
        self.0 = self.0.saturating_sub(bytes);
    }
}

pub(crate) fn message_id(properties: &Properties) -> MessageId {
    properties.timestamp().expect("every message has its number") as MessageId
}
