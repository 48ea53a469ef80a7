//! What clients ask for.

use arbitrary::Arbitrary;
use leveret_codec::{
    FieldTable, Message, Method, Properties, ShortStr, basic, channel, confirm, exchange, queue, tx,
};

use crate::names::{Name, REPLY_TO};
use crate::tables::{Entries, HEADERS, OF_CONSUMERS, OF_EXCHANGES};

#[derive(Arbitrary, Debug)]
pub enum Request {
    DeclareQueue { queue: Name, kind: Name, flags: Flags, arguments: Entries },
    DeleteQueue(Name, Flags),
    Purge(Name),
    DeclareExchange { exchange: Name, kind: Name, flags: Flags, arguments: Entries },
    DeleteExchange(Name, Flags),
    Bind { source: Name, destination: Name, key: Name, kind: u8, arguments: Entries },
    Consume { queue: Name, tag: Name, flags: Flags, arguments: Entries },
    Cancel(Name),
    Get(Name, Flags),
    Qos(u8, Flags),
    Settle { tag: u8, how: u8, multiple: bool },
    Mode(u8),
    Reopen,
}

#[derive(Arbitrary, Debug)]
pub struct Publish {
    exchange: Name,
    key: Name,
    mandatory: bool,
    persistent: bool,
    size: u8,
    priority: Option<u8>,
    expiration: Option<u8>,
    wants_reply: bool,
    headers: Entries,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Flags(u16);

impl From<Request> for Method {
    fn from(request: Request) -> Self {
        match request {
            Request::DeclareQueue { queue, kind, flags, arguments } => {
                let [passive, exclusive, auto_delete, no_wait, transient] = flags.bits();
                let (queue, arguments) = (queue.of_queue(), arguments.of_queue(kind));
                queue::Declare {
                    reserved_1: 0,
                    queue,
                    passive,
                    durable: !transient,
                    exclusive,
                    auto_delete,
                    no_wait,
                    arguments,
                }
                .into()
            }
            Request::DeleteQueue(queue, flags) => {
                let [if_unused, if_empty, no_wait, ..] = flags.bits();
                queue::Delete {
                    reserved_1: 0,
                    queue: queue.of_queue(),
                    if_unused,
                    if_empty,
                    no_wait,
                }
                .into()
            }
            Request::Purge(queue) => {
                queue::Purge { queue: queue.of_queue(), ..Default::default() }.into()
            }
            Request::DeclareExchange { exchange, kind, flags, arguments } => {
                let [passive, auto_delete, internal, durable, _] = flags.bits();
                let (kind, arguments) = (kind.of_exchange_type(), arguments.among(OF_EXCHANGES));
                let exchange = exchange.of_exchange();
                exchange::Declare {
                    exchange,
                    kind,
                    passive,
                    durable,
                    auto_delete,
                    internal,
                    arguments,
                    ..Default::default()
                }
                .into()
            }
            Request::DeleteExchange(exchange, flags) => {
                let [if_unused, no_wait, ..] = flags.bits();
                exchange::Delete {
                    reserved_1: 0,
                    exchange: exchange.of_exchange(),
                    if_unused,
                    no_wait,
                }
                .into()
            }
            Request::Bind { source, destination, key, kind, arguments } => bind(
                source.of_exchange(),
                destination,
                key.of_key(),
                kind,
                arguments.among(HEADERS),
            ),
            Request::Consume { queue, tag, flags, arguments } => {
                let [no_ack, exclusive, no_wait, ..] = flags.bits();
                let (queue, consumer_tag) = (queue.of_queue(), tag.of_queue());
                let arguments = arguments.among(OF_CONSUMERS);
                basic::Consume {
                    queue,
                    consumer_tag,
                    no_ack,
                    exclusive,
                    no_wait,
                    arguments,
                    ..Default::default()
                }
                .into()
            }
            Request::Cancel(tag) => {
                basic::Cancel { consumer_tag: tag.of_queue(), no_wait: false }.into()
            }
            Request::Get(queue, flags) => {
                basic::Get { reserved_1: 0, queue: queue.of_queue(), no_ack: flags.bits()[0] }
                    .into()
            }
            Request::Qos(count, flags) => basic::Qos {
                prefetch_size: 0,
                prefetch_count: (count % 4).into(),
                global: flags.bits()[0],
            }
            .into(),
            Request::Settle { tag, how, multiple } => {
                let (delivery_tag, requeue) = ((tag % 16).into(), how % 2 == 0);
                match how % 3 {
                    0 => basic::Ack { delivery_tag, multiple }.into(),
                    1 => basic::Nack { delivery_tag, multiple, requeue }.into(),
                    _ => basic::Reject { delivery_tag, requeue }.into(),
                }
            }
            Request::Mode(which) => match which % 5 {
                0 => confirm::Select::default().into(),
                1 => tx::Select.into(),
                2 => tx::Commit.into(),
                3 => tx::Rollback.into(),
                _ => basic::Recover { requeue: true }.into(),
            },
            Request::Reopen => channel::Close::default().into(),
        }
    }
}

fn bind(
    source: ShortStr,
    to: Name,
    routing_key: ShortStr,
    kind: u8,
    arguments: FieldTable,
) -> Method {
    let (queue, destination, reserved_1, no_wait) = (to.of_queue(), to.of_exchange(), 0, false);
    match kind % 4 {
        0 => queue::Bind { reserved_1, queue, exchange: source, routing_key, no_wait, arguments }
            .into(),
        1 => queue::Unbind { reserved_1, queue, exchange: source, routing_key, arguments }.into(),
        2 => exchange::Bind { reserved_1, destination, source, routing_key, no_wait, arguments }
            .into(),
        _ => exchange::Unbind { reserved_1, destination, source, routing_key, no_wait, arguments }
            .into(),
    }
}

impl Publish {
    pub fn build(self) -> (basic::Publish, Message) {
        let mut properties =
            Properties::builder().headers(self.headers.among(HEADERS)).persistent(self.persistent);
        if let Some(priority) = self.priority {
            properties = properties.priority(priority);
        }
        if let Some(milliseconds) = self.expiration {
            properties = properties.expiration(milliseconds.to_string());
        }
        if self.wants_reply {
            properties = properties.reply_to(REPLY_TO);
        }
        let body = vec![0; usize::from(self.size).pow(2) / 6];
        let (exchange, routing_key) = (self.exchange.of_exchange(), self.key.of_key());
        let method = basic::Publish {
            exchange,
            routing_key,
            mandatory: self.mandatory,
            ..Default::default()
        };
        (method, Message::new(body).with_properties(properties.build().unwrap()))
    }
}

impl Flags {
    /// Each is set one time in four.
    fn bits(self) -> [bool; 5] {
        [0, 2, 4, 6, 8].map(|shift| self.0 >> shift & 3 == 3)
    }
}
