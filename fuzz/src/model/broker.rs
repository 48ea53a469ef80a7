//! A model of RabbitMQ's side of the protocol. It panics where RabbitMQ would blame the client.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::{Buf, Bytes};
use leveret_codec::{
    Command, Message, Method, ReplyCode, ShortStr, WriteQueue, basic, channel, confirm, connection,
    exchange, queue, tx,
};
use leveret_proto::machine::Disposition;

use super::{Fate, Move};

pub const MESSAGE_MAX: u64 = 16;
const FRAME_MAX: u32 = 4096;

#[derive(Default)]
pub struct Broker {
    pub inbox: VecDeque<(u16, Command)>,
    pub has_lied: bool,
    output: WriteQueue,
    closed: bool,
    channels: BTreeMap<u16, Channel>,
    fates: BTreeMap<usize, Fate>,
    /// The publishes that it has acked or nacked.
    confirmed: BTreeSet<usize>,
    /// Numbers the consumers and deliveries. A delivery's body, or else its size, shows its own.
    serial: u64,
    /// The deliveries that the owner has been given, and how it has settled each.
    handed: BTreeMap<u64, Option<Disposition>>,
}

#[derive(Default)]
struct Channel {
    closing: bool,
    /// The last sequence number, in confirm mode.
    published: Option<u64>,
    /// Which publish each is, and whether it is to be nacked.
    unconfirmed: BTreeMap<u64, (usize, bool)>,
    /// How many publishes with no sequence number have been returned.
    plain_returns: usize,
    /// Each tag, and whether it is no-ack.
    consumers: Vec<(ShortStr, bool)>,
    last_tag: u64,
    /// The serial of each tag.
    unsettled: BTreeMap<u64, u64>,
    uncommitted: Option<BTreeMap<u64, u64>>,
    rolled_back: BTreeSet<u64>,
}

impl Broker {
    pub fn new() -> Self {
        let mut broker = Self::default();
        broker.accept();
        broker
    }

    /// Takes a new connection in place of the last.
    pub fn accept(&mut self) {
        self.hang_up();
        self.closed = false;
        let mechanisms = "PLAIN".into();
        self.send(0, connection::Start { version_minor: 9, mechanisms, ..Default::default() });
    }

    /// Forgets the connection, with all that is in transit.
    pub fn hang_up(&mut self) {
        self.inbox.clear();
        self.channels.clear();
        (self.output, self.closed) = (WriteQueue::new(), true);
    }

    pub fn take_output(&mut self, most: usize) -> Bytes {
        self.output.copy_to_bytes(most.min(self.output.len()))
    }

    /// `None` if there was no command to handle.
    pub fn handle_next(&mut self, fate: Fate) -> Option<()> {
        let (number, command) = self.inbox.pop_front()?;
        match command {
            _ if self.closed || self.has_lied => {}
            Command::Method(method) if number == 0 => self.handle_connection(method),
            Command::Method(method @ Method::ChannelOpen(_)) => {
                assert!(self.channels.insert(number, Channel::default()).is_none(), "{method:?}");
                self.send(number, channel::OpenOk::default());
            }
            Command::Method(Method::ChannelCloseOk(_)) => {
                assert!(self.channels.remove(&number).unwrap().closing);
            }
            Command::Method(Method::ChannelClose(_)) => {
                if !self.channel(number).closing {
                    self.assert_arrived(&self.channels[&number]);
                    self.channels.remove(&number);
                }
                self.send(number, channel::CloseOk);
            }
            _ if self.channel(number).closing => {}
            Command::Method(method) => self.handle_method(number, method, fate),
            Command::Message(Method::BasicPublish(publish), message) => {
                self.handle_publish(number, publish, message, fate);
            }
            other => panic!("{other:?}"),
        }
        Some(())
    }

    /// `None` if the move cannot be made now.
    pub fn make_move(&mut self, number: u16, action: Move) -> Option<()> {
        if let Move::Lie(method) = action {
            self.has_lied = true;
            let is_of_connection = method.spec().name().starts_with("connection.");
            self.send_with(if is_of_connection { 0 } else { number }, method, Message::default());
            return Some(());
        }
        let channel = self.channels.get_mut(&number).filter(|one| !one.closing && !self.closed)?;
        match action {
            Move::Deliver { consumer, too_large } => {
                let index = usize::from(consumer).checked_rem(channel.consumers.len())?;
                let (consumer_tag, no_ack) = channel.consumers[index].clone();
                let (delivery_tag, message) = self.next_delivery(number, no_ack, too_large);
                let deliver = basic::Deliver { consumer_tag, delivery_tag, ..Default::default() };
                self.send_with(number, deliver, message);
            }
            Move::Confirm { publish, multiple } => {
                let index = usize::from(publish).checked_rem(channel.unconfirmed.len())?;
                let (&delivery_tag, &(_, nack)) = channel.unconfirmed.iter().nth(index)?;
                let multiple =
                    multiple && channel.unconfirmed.values().take(index).all(|one| one.1 == nack);
                let covered = channel
                    .unconfirmed
                    .extract_if(..=delivery_tag, |&tag, _| multiple || tag == delivery_tag);
                self.confirmed.extend(covered.map(|(_, (publish, _))| publish));
                match nack {
                    true => {
                        self.send(number, basic::Nack { delivery_tag, multiple, requeue: true })
                    }
                    false => self.send(number, basic::Ack { delivery_tag, multiple }),
                }
            }
            Move::Cancel { consumer, no_wait } => {
                let index = usize::from(consumer).checked_rem(channel.consumers.len())?;
                let (consumer_tag, _) = channel.consumers.remove(index);
                self.send(number, basic::Cancel { consumer_tag, no_wait });
            }
            Move::Flow(active) => self.send(number, channel::Flow { active }),
            Move::Block(true) => self.send(0, connection::Blocked::default()),
            Move::Block(false) => self.send(0, connection::Unblocked),
            Move::CloseChannel => self.close_channel(number, ReplyCode::PRECONDITION_FAILED),
            Move::CloseConnection => {
                self.closed = true;
                self.send(0, connection::Close::default());
            }
            Move::Lie(_) => unreachable!(),
        }
        Some(())
    }

    pub fn confirm_all(&mut self) {
        for number in self.channels.keys().copied().collect::<Vec<_>>() {
            while self.make_move(number, Move::Confirm { publish: 0, multiple: true }).is_some() {}
        }
    }

    pub fn has_confirmed(&self, publish: usize) -> bool {
        self.confirmed.contains(&publish)
    }

    pub fn fate_of(&self, publish: usize) -> Option<Fate> {
        self.fates.get(&publish).copied()
    }

    /// Notes that the owner has a delivery, known by its body or its size, and gives its serial.
    pub fn handed_over(&mut self, size: u64, body: &[u8]) -> u64 {
        let serial = body.try_into().map_or_else(|_| size - MESSAGE_MAX, u64::from_be_bytes);
        assert!(self.handed.insert(serial, None).is_none(), "{serial} was handed over twice");
        serial
    }

    /// Notes how the owner has settled a delivery.
    pub fn expect(&mut self, serial: u64, how: Disposition) {
        let how = if how == Disposition::AckAlone { Disposition::Ack } else { how };
        assert_eq!(self.handed.insert(serial, Some(how)), Some(None), "settled twice");
    }

    /// Takes the number of returns that the owner has been told of on a channel.
    pub fn assert_all_arrived(&self, returns: impl Fn(u16) -> usize) {
        for (&number, channel) in &self.channels {
            self.assert_arrived(channel);
            assert_eq!(returns(number), channel.plain_returns, "a return was lost");
        }
    }

    fn assert_arrived(&self, channel: &Channel) {
        for (tag, serial) in &channel.unsettled {
            let is_settled = self.handed.get(serial).is_some_and(Option::is_some);
            assert!(!is_settled || channel.rolled_back.contains(tag), "settling {tag} was lost");
        }
    }

    fn handle_connection(&mut self, method: Method) {
        let offer = connection::Tune { channel_max: 0, frame_max: FRAME_MAX, heartbeat: 60 };
        match method {
            Method::ConnectionStartOk(_) => self.send(0, offer),
            Method::ConnectionTuneOk(_) => {}
            Method::ConnectionOpen(_) => self.send(0, connection::OpenOk::default()),
            Method::ConnectionClose(_) => {
                assert!(self.channels.is_empty());
                self.closed = true;
                self.send(0, connection::CloseOk);
            }
            other => panic!("{other:?}"),
        }
    }

    fn handle_method(&mut self, number: u16, method: Method, fate: Fate) {
        let channel = self.channel(number);
        let (confirming, transacting) =
            (channel.published.is_some(), channel.uncommitted.is_some());
        match method {
            Method::BasicAck(ack) => {
                self.settle(number, ack.delivery_tag, ack.multiple, Disposition::Ack)
            }
            Method::BasicNack(nack) => {
                self.settle(number, nack.delivery_tag, nack.multiple, Disposition::HandBack)
            }
            Method::BasicReject(reject) => {
                let how = if reject.requeue { Disposition::Requeue } else { Disposition::Reject };
                self.settle(number, reject.delivery_tag, false, how)
            }
            Method::BasicCancelOk(_) | Method::ChannelFlowOk(_) => {}
            Method::ChannelFlow(channel::Flow { active }) => {
                self.send(number, channel::FlowOk { active })
            }
            Method::BasicQos(_) => self.send(number, basic::QosOk),
            Method::BasicConsume(consume) if fate != Fate::Unroutable => {
                self.serial += 1;
                let consumer_tag = ShortStr::truncated(&self.serial.to_string());
                self.channel(number).consumers.push((consumer_tag.clone(), consume.no_ack));
                self.send(number, basic::ConsumeOk { consumer_tag });
            }
            Method::BasicCancel(basic::Cancel { consumer_tag, .. }) => {
                // A quorum queue may go on delivering after cancel-ok.
                channel.consumers.retain(|(tag, no_ack)| {
                    *tag != consumer_tag || fate == Fate::Refused && !no_ack
                });
                self.send(number, basic::CancelOk { consumer_tag });
            }
            Method::BasicGet(_) if fate == Fate::Unroutable => {
                self.send(number, basic::GetEmpty::default())
            }
            Method::BasicGet(get) => {
                let (delivery_tag, message) =
                    self.next_delivery(number, get.no_ack, fate == Fate::Refused);
                self.send_with(
                    number,
                    basic::GetOk { delivery_tag, ..Default::default() },
                    message,
                );
            }
            Method::BasicRecover(_) => {
                channel.unsettled.clear();
                self.send(number, basic::RecoverOk);
            }
            Method::ConfirmSelect(_) if !transacting => {
                channel.published.get_or_insert(0);
                self.send(number, confirm::SelectOk);
            }
            Method::TxSelect(_) if !confirming => {
                channel.uncommitted.get_or_insert_default();
                self.send(number, tx::SelectOk);
            }
            Method::TxCommit(_) if transacting => {
                channel.uncommitted = Some(BTreeMap::new());
                self.send(number, tx::CommitOk);
            }
            Method::TxRollback(_) if transacting => {
                let undone = channel.uncommitted.replace(BTreeMap::new()).unwrap();
                channel.rolled_back.extend(undone.keys());
                channel.unsettled.extend(undone);
                self.send(number, tx::RollbackOk);
            }
            _ if fate == Fate::Unroutable => self.close_channel(number, ReplyCode::NOT_FOUND),
            // Recovery retries one of these refusals, and not the other.
            _ if fate == Fate::Refused && self.serial.is_multiple_of(2) => {
                self.close_channel(number, ReplyCode::ACCESS_REFUSED)
            }
            _ if fate == Fate::Refused => self.close_channel(number, ReplyCode::RESOURCE_LOCKED),
            other => self.handle_topology(number, other),
        }
    }

    /// It keeps no topology: the fate says whether a thing exists.
    fn handle_topology(&mut self, number: u16, method: Method) {
        match method {
            Method::QueueDeclare(queue::Declare { mut queue, .. }) => {
                if queue.is_empty() {
                    self.serial += 1;
                    queue = ShortStr::truncated(&format!("amq.gen-{}", self.serial));
                }
                self.send(number, queue::DeclareOk { queue, ..Default::default() });
            }
            Method::QueueBind(_) => self.send(number, queue::BindOk),
            Method::QueueUnbind(_) => self.send(number, queue::UnbindOk),
            Method::QueueDelete(_) => self.send(number, queue::DeleteOk::default()),
            Method::ExchangeDeclare(_) => self.send(number, exchange::DeclareOk),
            Method::ExchangeDelete(_) => self.send(number, exchange::DeleteOk),
            _ => self.close_channel(number, ReplyCode::PRECONDITION_FAILED),
        }
    }

    fn handle_publish(
        &mut self,
        number: u16,
        publish: basic::Publish,
        message: Message,
        fate: Fate,
    ) {
        let fate =
            if fate == Fate::Unroutable && !publish.mandatory { Fate::Enqueued } else { fate };
        let index = message.properties().timestamp().unwrap() as usize;
        self.fates.insert(index, fate);
        let channel = self.channel(number);
        if let Some(last) = &mut channel.published {
            *last += 1;
            channel.unconfirmed.insert(*last, (index, fate == Fate::Refused));
        }
        if fate == Fate::Unroutable {
            channel.plain_returns += usize::from(channel.published.is_none());
            let basic::Publish { exchange, routing_key, .. } = publish;
            let returned = basic::Return {
                reply_code: ReplyCode::NO_ROUTE,
                exchange,
                routing_key,
                ..Default::default()
            };
            self.send_with(number, returned, Message::new(message.into_body()));
        }
    }

    fn settle(&mut self, number: u16, tag: u64, multiple: bool, how: Disposition) {
        let channel = self.channels.get_mut(&number).unwrap();
        assert!(channel.unsettled.contains_key(&tag), "{tag} is not unsettled");
        for (tag, serial) in channel.unsettled.extract_if(..=tag, |&one, _| multiple || one == tag)
        {
            // The machine itself requeues what it cannot hand over.
            let expected = self.handed.get(&serial).copied().unwrap_or(Some(Disposition::HandBack));
            assert_eq!(Some(how), expected, "tag {tag}");
            assert!(!channel.rolled_back.contains(&tag), "{tag} was rolled back");
            if let Some(uncommitted) = &mut channel.uncommitted {
                uncommitted.insert(tag, serial);
            }
        }
    }

    fn next_delivery(&mut self, number: u16, no_ack: bool, too_large: bool) -> (u64, Message) {
        self.serial += 1;
        let serial = self.serial;
        let channel = self.channel(number);
        channel.last_tag += 1;
        if !no_ack {
            channel.unsettled.insert(channel.last_tag, serial);
        }
        let body = if too_large {
            vec![0; (MESSAGE_MAX + serial) as usize]
        } else {
            serial.to_be_bytes().into()
        };
        (channel.last_tag, Message::new(body))
    }

    fn close_channel(&mut self, number: u16, reply_code: ReplyCode) {
        self.channel(number).closing = true;
        self.send(number, channel::Close { reply_code, ..Default::default() });
    }

    fn channel(&mut self, number: u16) -> &mut Channel {
        self.channels.get_mut(&number).expect("the channel is open")
    }

    fn send(&mut self, number: u16, method: impl Into<Method>) {
        self.output.push_method(number, &method.into(), FRAME_MAX).unwrap();
    }

    /// Sends the message too, if the method is one that has a message.
    fn send_with(&mut self, number: u16, method: impl Into<Method>, message: Message) {
        let method = method.into();
        match method.spec().has_content() {
            true => self.output.push_message(number, &method, &message, FRAME_MAX).unwrap(),
            false => self.send(number, method),
        }
    }
}
