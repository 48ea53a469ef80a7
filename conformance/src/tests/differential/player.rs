//! Plays operations on one broker, and says what can be seen there.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use leveret_codec::{
    FieldTable, FieldValue, Frame, Message, Method, Properties, basic, channel, confirm, exchange,
    queue, tx,
};

use super::operations::*;
use crate::Target;
use crate::broker::channel::Channel;
use crate::broker::messaging::{header, text};
use crate::broker::requests::*;
use crate::broker::tester::BrokerTester;
use crate::show::Show;
use crate::verify::Check;
use crate::wire::{Received, Transcript, message, table};

/// Every reply and delivery so far, and the state of each queue and exchange, a line each.
pub(super) type View = BTreeSet<String>;

pub(super) struct Player {
    trial: Option<BrokerTester>,
    /// What the names start with. It differs between brokers.
    prefix: String,
    lanes: Vec<Lane>,
    observer: Channel,
    history: History,
    published: usize,
}

/// A channel, and what its client would remember.
struct Lane {
    ch: Channel,
    held: BTreeSet<u64>,
    is_consuming: bool,
    confirmed: BTreeSet<u64>,
}

/// Methods by channel and name: a broker may order those of different names as it likes.
#[derive(Default)]
struct History(BTreeMap<(u16, &'static str), Vec<String>>);

impl Player {
    pub(super) fn new(target: &Target) -> Check<Self> {
        let deadline = Instant::now() + Duration::from_secs(120);
        let trial = BrokerTester::new(target, deadline, &Transcript::new());
        let observer = trial.channel()?;
        let lanes =
            (0..QUEUES).map(|_| observer.conn.open().map(Lane::new)).collect::<Check<_>>()?;
        let (prefix, history) = (trial.name(), History::default());
        let player = Self { trial: Some(trial), prefix, lanes, observer, history, published: 0 };
        player.observer.call(declare(&player.queue(GRAVE)))?;
        Ok(player)
    }

    pub(super) fn play(&mut self, &(index, ref action): &Operation) -> Check {
        let (lane, q) = (&self.lanes[index], self.queue(index));
        let ch = lane.ch.clone();
        match *action {
            Action::DeclareQueue(kind) => ch.send(self.declaration(index, kind)),
            Action::DeleteQueue { if_unused, if_empty } => {
                ch.send(queue::Delete { if_unused, if_empty, ..delete(&q) });
            }
            Action::Purge => ch.send(purge(&q)),
            Action::DeclareExchange { exchange, kind, auto_delete, alternate } => {
                let arguments =
                    table(alternate.map(|x| ("alternate-exchange", self.exchange(x).into())));
                let plain = declare_exchange(&self.exchange(exchange), kind);
                ch.send(exchange::Declare { auto_delete, arguments, ..plain });
            }
            Action::DeleteExchange { exchange, if_unused } => {
                ch.send(exchange::Delete {
                    if_unused,
                    ..delete_exchange(&self.exchange(exchange))
                });
            }
            Action::Bind(ref binding) => ch.send(self.binding(&q, binding, true)),
            Action::Unbind(ref binding) => ch.send(self.binding(&q, binding, false)),
            Action::Publish { exchange, key, headers, priority, mandatory } => {
                let address = exchange.map_or_else(|| to("", &q), |x| to(&self.exchange(x), key));
                let properties = Properties::builder().priority(priority).headers(flags(headers));
                self.published += 1;
                let message = message(&self.published.to_string(), properties);
                ch.send_message(basic::Publish { mandatory, ..address }, &message);
            }
            Action::Get { no_ack } => ch.send(basic::Get { no_ack, ..get(&q) }),
            Action::Consume { .. } if lane.is_consuming => {}
            Action::Consume { no_ack, prefetch: count } => {
                ch.call(prefetch(count))?;
                ch.send(basic::Consume { no_ack, ..consume_as(&q, "tag") });
            }
            Action::Cancel => ch.send(cancel("tag")),
            Action::Settle { how, pick, multiple } => self.lanes[index].settle(how, pick, multiple),
            Action::Recover => ch.send(basic::Recover { requeue: true }),
            Action::Reopen => {
                ch.close()?;
                ch.call(channel::Open::default())?;
                self.lanes[index] = Lane::new(ch);
            }
            Action::Confirms => ch.send(confirm::Select::default()),
            Action::Transactions => ch.send(tx::Select),
            Action::Commit => {
                // RabbitMQ takes no other method until it has answered.
                ch.send(tx::Commit);
                self.lanes[index].record_until(&mut self.history, "tx.commit-ok")?;
            }
            Action::Rollback => ch.send(tx::Rollback),
            Action::Drain(queue) => self.drain(queue)?,
        }
        self.lanes[index].catch_up(&mut self.history)
    }

    pub(super) fn look(&mut self) -> Check<View> {
        let queues = (0..=GRAVE).map(|n| (self.queue(n), passive(&self.queue(n)).into()));
        let exchanges =
            (0..EXCHANGES).map(|n| (self.exchange(n), passive_exchange(&self.exchange(n)).into()));
        let mut lines = Vec::new();
        for (name, lookup) in queues.chain(exchanges) {
            lines.extend(self.inspect(lookup)?.map(|reply| format!("{name}: {}", summary(&reply))));
        }
        for lane in &mut self.lanes {
            lane.catch_up(&mut self.history)?;
        }
        for ((channel, _), methods) in &self.history.0 {
            let numbered = methods.iter().enumerate();
            lines.extend(numbered.map(|(number, method)| format!("{channel} #{number}: {method}")));
        }
        Ok(lines.iter().map(|line| line.replace(&self.prefix, "")).collect())
    }

    fn drain(&mut self, queue: usize) -> Check {
        let request = basic::Get { no_ack: true, ..get(&self.queue(queue)) };
        while let Some(got @ Received { method: Method::BasicGetOk(_), .. }) =
            self.inspect(request.clone().into())?
        {
            self.history.record(&got);
        }
        Ok(())
    }

    /// The reply, or none if the request closes the channel.
    fn inspect(&self, request: Method) -> Check<Option<Received>> {
        self.observer.send(request);
        let reply = self.observer.receive()?;
        if let Method::ChannelClose(_) = reply.method {
            return self.observer.reopen().map(|()| None);
        }
        Ok(Some(reply))
    }

    fn declaration(&self, index: usize, kind: QueueKind) -> queue::Declare {
        let mut arguments: Vec<(_, FieldValue)> = match kind {
            QueueKind::Plain | QueueKind::AutoDelete => Vec::new(),
            QueueKind::Priorities => vec![("x-max-priority", 2.into())],
            QueueKind::DropHead => vec![("x-max-length", 2.into())],
            QueueKind::RejectPublish => {
                vec![("x-max-length", 2.into()), ("x-overflow", "reject-publish".into())]
            }
        };
        if index == 0 {
            arguments.push(("x-dead-letter-exchange", "".into()));
            arguments.push(("x-dead-letter-routing-key", self.queue(GRAVE).into()));
        }
        let auto_delete = matches!(kind, QueueKind::AutoDelete);
        queue::Declare { auto_delete, arguments: table(arguments), ..declare(&self.queue(index)) }
    }

    fn binding(&self, q: &str, binding: &Binding, is_added: bool) -> Method {
        let (x, key) = (self.exchange(binding.source), binding.key);
        let arguments = flags(0b11).to_builder().entry("x-match", binding.x_match).build().unwrap();
        match (binding.destination.map(|n| self.exchange(n)), is_added) {
            (None, true) => queue::Bind { arguments, ..bind(q, &x, key) }.into(),
            (None, false) => queue::Unbind { arguments, ..unbind(q, &x, key) }.into(),
            (Some(to), true) => exchange::Bind { arguments, ..bind_exchange(&to, &x, key) }.into(),
            (Some(to), false) => {
                exchange::Unbind { arguments, ..unbind_exchange(&to, &x, key) }.into()
            }
        }
    }

    fn queue(&self, number: usize) -> String {
        format!("{}q{number}", self.prefix)
    }

    fn exchange(&self, number: usize) -> String {
        format!("{}x{number}", self.prefix)
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.trial.take().map(BrokerTester::finish);
    }
}

impl Lane {
    fn new(ch: Channel) -> Self {
        Self { ch, held: BTreeSet::new(), is_consuming: false, confirmed: BTreeSet::new() }
    }

    fn settle(&mut self, how: Settlement, pick: usize, multiple: bool) {
        let delivery_tag = match self.held.iter().cycle().nth(pick) {
            Some(&tag) => tag,
            None if pick == 0 => 1000,
            None => return,
        };
        self.held.retain(|&tag| tag > delivery_tag || tag < delivery_tag && !multiple);
        let requeue = matches!(how, Settlement::Requeue);
        match how {
            Settlement::Ack => self.ch.send(basic::Ack { delivery_tag, multiple }),
            _ if multiple => self.ch.send(basic::Nack { delivery_tag, multiple, requeue }),
            _ => self.ch.send(basic::Reject { delivery_tag, requeue }),
        }
    }

    /// Records all that comes before the reply to a request that changes nothing.
    fn catch_up(&mut self, history: &mut History) -> Check {
        self.ch.send(channel::Flow { active: true });
        self.record_until(history, "channel.flow-ok")
    }

    /// Records all that comes before this reply. If the channel closes instead, it is reopened.
    fn record_until(&mut self, history: &mut History, reply: &str) -> Check {
        loop {
            let received = self.ch.receive()?;
            match &received.method {
                method if method.spec().name() == reply => return Ok(()),
                Method::BasicAck(ack) => {
                    self.confirm(history, "ack", ack.delivery_tag, ack.multiple)
                }
                Method::BasicNack(nack) => {
                    self.confirm(history, "nack", nack.delivery_tag, nack.multiple)
                }
                _ => history.record(&received),
            }
            match received.method {
                Method::BasicGetOk(got) => _ = self.held.insert(got.delivery_tag),
                Method::BasicDeliver(deliver) => _ = self.held.insert(deliver.delivery_tag),
                Method::BasicConsumeOk(_) => self.is_consuming = true,
                Method::BasicCancel(_) | Method::BasicCancelOk(_) => self.is_consuming = false,
                Method::ChannelClose(_) => {
                    *self = Self::new(self.ch.clone());
                    return self.ch.reopen();
                }
                _ => {}
            }
        }
    }

    /// Records a confirm for each publish, however the broker grouped them.
    fn confirm(&mut self, history: &mut History, kind: &'static str, last: u64, multiple: bool) {
        let tags =
            (if multiple { 1 } else { last }..=last).filter(|&tag| self.confirmed.insert(tag));
        history
            .0
            .entry((self.ch.id, kind))
            .or_default()
            .extend(tags.map(|tag| format!("{kind} {tag}")));
    }
}

impl History {
    fn record(&mut self, received: &Received) {
        let key = (received.channel, received.method.spec().name());
        self.0.entry(key).or_default().push(summary(received));
    }
}

/// All of a method and its message but the wording of errors and the times of deaths.
fn summary(Received { channel, method, message }: &Received) -> String {
    let mut method = method.clone();
    if let Method::ChannelClose(close) = &mut method {
        close.reply_text = Default::default();
    }
    let method = Frame::Method { channel: *channel, method }.show();
    format!(
        "{method} {} {:?} {:?}",
        text(message),
        message.properties().priority(),
        headers(message)
    )
}

fn headers(message: &Message) -> BTreeMap<String, String> {
    let entries = |table: FieldTable| {
        let timeless = table.iter().filter(|(key, _)| key != "time" && key != "x-death");
        timeless
            .map(|(key, value)| (key.to_string(), format!("{value:?}")))
            .collect::<BTreeMap<_, _>>()
    };
    let mut headers = entries(message.properties().headers().unwrap().unwrap_or_default());
    if let Some(FieldValue::Array(deaths)) = header(message, "x-death").unwrap() {
        for (number, death) in deaths.iter().enumerate() {
            let FieldValue::Table(death) = death else { panic!("x-death holds {death:?}") };
            headers.insert(format!("x-death {number}"), format!("{:?}", entries(death)));
        }
    }
    headers
}

/// The headers `one` and `two`, as the two lowest bits say.
fn flags(bits: u8) -> FieldTable {
    let names = [(1, "one"), (2, "two")].into_iter().filter(|(bit, _)| bits & bit != 0);
    table(names.map(|(_, name)| (name, true.into())))
}
