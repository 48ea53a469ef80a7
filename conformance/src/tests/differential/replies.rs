//! Requests at the edges of what is allowed, each of which has one right answer.

use std::time::{Duration, Instant};

use leveret_codec::{
    FieldArray, FieldTable, FieldValue, Message, Method, Properties, basic, channel, confirm,
    exchange, queue, tx,
};

use super::view::{self, View};
use crate::Target;
use crate::broker::channel::Channel;
use crate::broker::requests::*;
use crate::broker::tester::BrokerTester;
use crate::show::Show;
use crate::wire::{
    Transcript, entry, every_field_type, every_property, message, short, table, with_headers,
};

const QUEUE_TYPES: [&str; 3] = ["classic", "quorum", "stream"];
/// Each argument of queues, and a value that it may have.
fn queue_arguments() -> Vec<(&'static str, FieldValue)> {
    let numbers = [
        "x-expires",
        "x-message-ttl",
        "x-max-length",
        "x-max-length-bytes",
        "x-max-in-memory-length",
        "x-max-in-memory-bytes",
        "x-max-priority",
        "x-queue-version",
        "x-quorum-initial-group-size",
        "x-delivery-limit",
        "x-stream-max-segment-size-bytes",
        "x-stream-filter-size-bytes",
        "x-initial-cluster-size",
        "x-consumer-timeout",
        "x-delayed-retry-min",
        "x-unheard-of",
    ];
    let words = [
        ("x-dead-letter-exchange", "amq.fanout"),
        ("x-dead-letter-routing-key", "key"),
        ("x-dead-letter-strategy", "at-least-once"),
        ("x-overflow", "reject-publish"),
        ("x-queue-mode", "lazy"),
        ("x-max-age", "1h"),
        ("x-queue-master-locator", "client-local"),
        ("x-queue-leader-locator", "balanced"),
    ];
    let numbers = numbers.into_iter().map(|name| (name, 2.into()));
    let words = words.into_iter().map(|(name, word)| (name, word.into()));
    numbers.chain(words).chain([("x-single-active-consumer", true.into())]).collect()
}

fn odd_values() -> [FieldValue; 8] {
    [
        (-1).into(),
        0.into(),
        256.into(),
        i64::MAX.into(),
        "5x".into(),
        "word".into(),
        true.into(),
        1.5.into(),
    ]
}

pub(super) fn compare(embedded: &Target, rabbitmq: &Target) {
    let [ours, theirs] = [embedded, rabbitmq].map(|target| {
        let mut client = Client::new(target);
        client.check_queue_arguments();
        QUEUE_TYPES.into_iter().for_each(|kind| client.use_queue(kind));
        client.read_stream();
        client.fill_quorum_queue();
        client.use_exchanges();
        client.misuse_channels();
        client.finish()
    });
    if let Some(difference) = view::difference(&ours, &theirs) {
        panic!("{difference}");
    }
}

/// It notes each request with its answer, and opens again whatever the broker closes.
pub(super) struct Client {
    tester: BrokerTester,
    ch: Channel,
    /// What the names start with. It differs between brokers.
    prefix: String,
    lines: Vec<String>,
}

impl Client {
    pub(super) fn new(target: &Target) -> Self {
        let deadline = Instant::now() + Duration::from_secs(300);
        let tester = BrokerTester::new(target, deadline, &Transcript::new());
        Self { ch: tester.channel().unwrap(), prefix: tester.name(), tester, lines: Vec::new() }
    }

    pub(super) fn finish(self) -> View {
        self.tester.finish();
        let numbered = self.lines.iter().enumerate();
        numbered
            .map(|(number, line)| format!("{number:04} {}", line.replace(&self.prefix, "")))
            .collect()
    }

    pub(super) fn name(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.prefix)
    }

    pub(super) fn ask(&mut self, request: impl Into<Method>) -> Method {
        let request = request.into();
        self.ch.send(request.clone());
        self.note(&request.show())
    }

    /// Notes the next method that comes.
    pub(super) fn note(&mut self, occasion: &str) -> Method {
        let mut received = view::receive(&self.ch).unwrap();
        if let Method::BasicNack(nack) = &mut received.method {
            // With one publish outstanding, the flag changes nothing.
            nack.multiple = false;
        }
        self.lines.push(format!("{occasion} => {}", view::summary(&received)));
        match received.method {
            Method::ChannelClose(_) => self.ch.reopen().unwrap(),
            Method::ConnectionClose(_) => self.reconnect(),
            _ => {}
        }
        received.method
    }

    /// For a method that is answered only if it is refused.
    pub(super) fn tell(&mut self, method: impl Into<Method>) {
        self.ch.send(method);
        self.ask(channel::Flow { active: true });
    }

    pub(super) fn publish(&mut self, publish: basic::Publish, message: &Message) -> Method {
        self.ch.call(confirm::Select::default()).unwrap();
        self.ch.send_message(publish, message);
        self.note("basic.publish")
    }

    pub(super) fn reconnect(&mut self) {
        self.ch = self.tester.channel().unwrap();
    }

    fn reopen(&mut self) {
        self.ch.close().unwrap();
        self.ch.call(channel::Open::default()).unwrap();
    }

    /// No queue here is durable, so RabbitMQ checks the arguments but makes no replicated queue.
    fn check_queue_arguments(&mut self) {
        let q = self.name("checked");
        for kind in QUEUE_TYPES {
            for (name, right) in queue_arguments() {
                for value in odd_values().into_iter().chain([right]) {
                    let declare =
                        queue::Declare { durable: false, ..typed(&q, kind, [(name, value)]) };
                    if let Method::QueueDeclareOk(_) = self.ask(declare) {
                        self.ch.call(delete(&q)).unwrap();
                    }
                }
            }
        }
        for kind in odd_values() {
            self.ask(queue::Declare { arguments: entry("x-queue-type", kind), ..declare(&q) });
        }
        self.ask(typed(&q, "stream", [("x-stream-max-segment-size-bytes", i64::MAX.into())]));
        self.ask(typed(&q, "stream", [("x-stream-filter-size-bytes", 1.into())]));
    }

    fn use_queue(&mut self, kind: &str) {
        let q = self.name(kind);
        let plain = || typed(&q, kind, []);
        if kind != "classic" {
            self.ask(typed("", kind, []));
            self.ask(queue::Declare { auto_delete: true, ..plain() });
            self.ask(queue::Declare { exclusive: true, ..plain() });
        }
        self.ask(plain());
        self.ask(declare(&q));
        self.ask(queue::Declare { durable: false, ..plain() });
        self.ask(queue::Declare { auto_delete: true, ..plain() });
        self.ask(queue::Declare { exclusive: true, ..plain() });
        // Each declaration drops the argument that the last was refused for, to show their order.
        let mut arguments = queue_arguments();
        while let Method::ChannelClose(close) = self.ask(typed(&q, kind, arguments.clone())) {
            arguments
                .retain(|(name, _)| !close.reply_text.to_string().contains(&format!("'{name}'")));
        }

        self.ask(basic::Get { no_ack: true, ..get(&q) });
        self.ask(purge(&q));
        for (prefetch_count, global, no_ack) in
            [(0, false, false), (1, false, true), (1, true, false), (1, false, false)]
        {
            self.ask(basic::Qos { prefetch_count, global, ..Default::default() });
            self.ask(basic::Consume { no_ack, exclusive: true, ..consume_as(&q, "one") });
            self.ask(consume_as(&q, "two"));
            self.reopen();
        }
        for name in ["x-priority", "x-stream-offset", "x-stream-filter", "x-consumer-timeout"] {
            for value in odd_values() {
                self.ch.call(prefetch(1)).unwrap();
                let arguments = entry(name, value);
                if let Method::BasicConsumeOk(_) =
                    self.ask(basic::Consume { arguments, ..consume_as(&q, "tag") })
                {
                    self.ask(cancel("tag"));
                }
            }
        }
        self.publish(to("", &q), &Message::new("one"));
        self.ask(queue::Delete { if_empty: true, ..delete(&q) });
        self.ask(queue::Delete { if_unused: true, if_empty: true, ..delete(&q) });
        self.ask(delete(&q));

        if kind != "stream" {
            self.ask(typed(&q, kind, [("x-single-active-consumer", true.into())]));
            self.ask(get(&q));
            self.ask(basic::Consume { exclusive: true, ..consume_as(&q, "tag") });
        }
        self.reconnect();
    }

    /// What becomes of properties and headers in a stream.
    fn read_stream(&mut self) {
        let q = self.name("converted");
        self.ask(typed(&q, "stream", []));
        self.ask(bind(&q, "amq.direct", &q));
        let every_type = every_field_type().to_builder().remove("decimal").build().unwrap();
        let prefixed = every_type.iter().fold(FieldTable::builder(), |table, (key, value)| {
            table.entry(format!("x-{key}"), value)
        });
        let nested = FieldArray::new([every_type.clone()]).unwrap();
        let reserved = ["x-exchange", "x-routing-key", "x-stream-offset", "x-death"];
        let messages = [
            Message::new("bare"),
            message("properties", every_property("guest")),
            with_headers("types", every_type),
            with_headers("prefixed", prefixed.entry("x-nested", nested).build().unwrap()),
            with_headers("copied", entry("CC", FieldArray::new(["nowhere"]).unwrap())),
            with_headers("reserved", table(reserved.map(|name| (name, "mine".into())))),
            with_headers("filtered", entry("x-stream-filter-value", "wanted")),
        ];
        for message in &messages {
            self.publish(to("amq.direct", &q), message);
        }
        self.publish(to("", &q), &with_headers("decimal", every_field_type()));

        let first = ("x-stream-offset", FieldValue::from("first"));
        let readers = [
            (table([first.clone()]), messages.len()),
            (entry("x-stream-offset", "last"), 1),
            (entry("x-stream-offset", 5), 2),
            (entry("x-stream-offset", "1h"), messages.len()),
            (entry("x-stream-offset", FieldValue::Timestamp(0)), messages.len()),
            (table([first, ("x-stream-filter", "wanted".into())]), 1),
        ];
        for (arguments, count) in readers {
            self.ch.call(prefetch(100)).unwrap();
            self.ask(basic::Consume { arguments, ..consume_as(&q, "tag") });
            (0..count).for_each(|_| _ = self.note("reading"));
            self.reopen();
        }
    }

    /// When a full quorum queue starts to refuse messages, and when it stops.
    fn fill_quorum_queue(&mut self) {
        let q = self.name("full");
        self.ask(typed(
            &q,
            "quorum",
            [("x-max-length", 10.into()), ("x-overflow", "reject-publish".into())],
        ));
        for _ in 0..11 {
            self.publish(to("", &q), &Message::new("in"));
        }
        for _ in 0..4 {
            // The queue tells the channel of its state before it answers this.
            self.ask(basic::Get { no_ack: true, ..get(&q) });
            self.ask(passive(&q));
            self.publish(to("", &q), &Message::new("more"));
        }
    }

    fn use_exchanges(&mut self) {
        let (x, q) = (self.name("x"), self.name("bound"));
        let with = |kind, arguments| exchange::Declare { arguments, ..declare_exchange(&x, kind) };
        self.ask(declare(&q));
        self.ask(declare_exchange(&x, "novel"));
        self.ask(declare_exchange("amq.mine", "direct"));
        self.ask(declare_exchange("", "direct"));
        self.ask(delete_exchange("amq.direct"));
        self.ask(with("direct", entry("alternate-exchange", 1)));
        self.ask(with("x-consistent-hash", entry("hash-property", "app_id")));
        let both = table([("hash-property", "message_id".into()), ("hash-header", "id".into())]);
        self.ask(with("x-consistent-hash", both));
        self.ask(declare_exchange(&x, "x-consistent-hash"));
        for weight in ["", "many", "0", "-1", "2"] {
            self.ask(bind(&q, &x, weight));
        }
        self.publish(mandatory(&x, "any"), &Message::new("hashed"));
        self.ask(basic::Get { no_ack: true, ..get(&q) });
        self.ask(declare_exchange(&x, "topic"));
        self.ask(exchange::Declare { durable: true, ..declare_exchange(&x, "x-consistent-hash") });
        self.ask(with("x-consistent-hash", entry("alternate-exchange", "other")));
        self.ask(exchange::Delete { if_unused: true, ..delete_exchange(&x) });
        for value in odd_values() {
            self.ask(queue::Bind {
                arguments: entry("x-match", value),
                ..bind(&q, "amq.match", "")
            });
        }
    }

    fn misuse_channels(&mut self) {
        let q = self.name("bound");
        self.reconnect();
        self.ask(get(""));
        self.ask(declare("amq.mine"));
        self.ask(channel::Flow { active: false });
        self.ask(channel::Open::default());
        self.ask(basic::Recover { requeue: false });
        self.ask(basic::Qos { prefetch_size: 7, ..prefetch(1) });
        self.ask(tx::Commit);
        self.tell(ack(7));
        self.tell(basic::CancelOk { consumer_tag: short("tag") });
        self.ask(consume_as("amq.rabbitmq.reply-to", "tag"));
        self.ask(consume_as(&q, "tag"));
        self.ask(consume_as(&q, "tag"));
        let body = Message::new("body");
        self.publish(to("amq.rabbitmq.trace", ""), &body);
        self.publish(to(&self.name("missing"), ""), &body);
        self.publish(basic::Publish { immediate: true, ..to("", &q) }, &body);
        let expirations = ["", "soon", "-1", "1.5", "5 s"];
        let properties = expirations.map(|text| Properties::builder().expiration(text));
        for properties in properties.into_iter().chain([
            Properties::builder().user_id("nobody"),
            Properties::builder().reply_to("amq.rabbitmq.reply-to"),
            Properties::builder().header("CC", "bare"),
        ]) {
            self.publish(to("", &q), &message("body", properties));
        }
    }
}

pub(super) fn typed<'a>(
    name: &str,
    kind: &str,
    arguments: impl IntoIterator<Item = (&'a str, FieldValue)>,
) -> queue::Declare {
    let arguments = table(arguments.into_iter().chain([("x-queue-type", kind.into())]));
    queue::Declare { arguments, ..declare(name) }
}
