//! What clients ask for. Names come from short lists, so that requests meet each other.

use arbitrary::Arbitrary;
use leveret_codec::{
    FieldArray, FieldTable, FieldValue, Message, Method, Properties, ShortStr, basic, channel,
    confirm, exchange, queue, tx,
};

#[derive(Arbitrary, Debug)]
pub enum Request {
    DeclareQueue { queue: Name, flags: Flags, arguments: Vec<Argument> },
    DeleteQueue(Name, Flags),
    Purge(Name),
    DeclareExchange { exchange: Name, kind: Name, flags: Flags, alternate: Option<Name> },
    DeleteExchange(Name, Flags),
    Bind { source: Name, destination: Name, key: Name, kind: u8, arguments: Vec<Argument> },
    Consume { queue: Name, tag: Name, flags: Flags, priority: Option<u8> },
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
    size: u8,
    priority: Option<u8>,
    expiration: Option<u8>,
    wants_reply: bool,
    headers: Vec<Argument>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Name(u8);

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Flags(u8);

#[derive(Arbitrary, Debug)]
pub struct Argument(Name, u8);

const REPLY_TO: &str = "amq.rabbitmq.reply-to";

impl From<Request> for Method {
    fn from(request: Request) -> Self {
        match request {
            Request::DeclareQueue { queue, flags, arguments } => {
                let [passive, exclusive, auto_delete, no_wait] = flags.bits();
                let (queue, arguments) = (queue.of_queue(), table(&arguments));
                queue::Declare {
                    reserved_1: 0,
                    queue,
                    passive,
                    durable: true,
                    exclusive,
                    auto_delete,
                    no_wait,
                    arguments,
                }
                .into()
            }
            Request::DeleteQueue(queue, flags) => {
                let [if_unused, if_empty, no_wait, _] = flags.bits();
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
            Request::DeclareExchange { exchange, kind, flags, alternate } => {
                let [passive, auto_delete, internal, _] = flags.bits();
                let kind = kind.among(&["direct", "fanout", "topic", "headers", "other"]);
                let arguments = one_entry("alternate-exchange", alternate.map(Name::of_exchange));
                let exchange = exchange.of_exchange();
                exchange::Declare {
                    exchange,
                    kind,
                    passive,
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
            Request::Bind { source, destination, key, kind, arguments } => {
                bind(source.of_exchange(), destination, key.of_key(), kind, table(&arguments))
            }
            Request::Consume { queue, tag, flags, priority } => {
                let [no_ack, exclusive, no_wait, _] = flags.bits();
                let (queue, consumer_tag) = (queue.of_queue(), tag.of_queue());
                let arguments = one_entry("x-priority", priority);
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
        let mut properties = Properties::builder().headers(table(&self.headers));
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

impl Name {
    pub fn of_queue(self) -> ShortStr {
        self.among(&["a", "b", "c", "", REPLY_TO])
    }

    fn of_exchange(self) -> ShortStr {
        self.among(&["", "x", "y", "amq.fanout", "amq.topic", "amq.headers"])
    }

    fn of_key(self) -> ShortStr {
        self.among(&["a", "b", "c", "", "a.b", "*.b", "#", "a.#.b"])
    }

    fn among(self, names: &[&'static str]) -> ShortStr {
        ShortStr::from_static(names[usize::from(self.0) % names.len()])
    }
}

impl Flags {
    /// Each is set one time in four.
    fn bits(self) -> [bool; 4] {
        [0, 2, 4, 6].map(|shift| self.0 >> shift & 3 == 3)
    }
}

/// The arguments and headers that mean something to a broker, mostly with values that fit.
fn table(arguments: &[Argument]) -> FieldTable {
    let entries = arguments.iter().take(4).map(|&Argument(key, number)| {
        let key = key.among(&[
            "x-max-length",
            "x-max-length-bytes",
            "x-max-priority",
            "x-message-ttl",
            "x-expires",
            "x-overflow",
            "x-dead-letter-exchange",
            "x-dead-letter-routing-key",
            "x-single-active-consumer",
            "x-match",
            "x-death",
            "CC",
            "BCC",
            "colour",
        ]);
        let name = Name(number);
        let value: FieldValue = match key.to_str().unwrap() {
            _ if number >= 250 => (-1).into(),
            "x-overflow" => {
                name.among(&["drop-head", "reject-publish", "reject-publish-dlx"]).into()
            }
            "x-dead-letter-exchange" => name.of_exchange().into(),
            "x-dead-letter-routing-key" => name.of_key().into(),
            "x-single-active-consumer" => true.into(),
            "x-match" => name.among(&["all", "any", "all-with-x", "any-with-x"]).into(),
            "x-death" => {
                FieldArray::new([one_entry("queue", Some(name.of_queue()))]).unwrap().into()
            }
            "CC" | "BCC" => FieldArray::new([name.of_key()]).unwrap().into(),
            _ => number.into(),
        };
        (key, value)
    });
    entries
        .fold(FieldTable::builder(), |table, (key, value)| table.entry(key, value))
        .build()
        .unwrap()
}

fn one_entry(key: &str, value: Option<impl Into<FieldValue>>) -> FieldTable {
    value.map(|value| FieldTable::builder().entry(key, value).build().unwrap()).unwrap_or_default()
}
