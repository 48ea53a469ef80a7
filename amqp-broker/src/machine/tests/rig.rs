use std::collections::BTreeMap;
use std::iter;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, BytesMut};
pub(super) use leveret_codec::*;

pub(super) use crate::machine::{Machine, SocketState};
pub(super) use crate::model::{Config, ConnectionId, Event, Like, Limits, Removal};

/// A machine, its clock, and a client's end of each connection. Unless a method takes a channel,
/// it uses channel 1.
pub(super) struct Rig {
    pub(super) machine: Machine,
    pub(super) now: Instant,
    decoders: BTreeMap<ConnectionId, FrameDecoder>,
}

impl Rig {
    pub(super) fn new(limits: Limits) -> Self {
        Self::with_config(Config { limits, ..Config::default() })
    }

    pub(super) fn with_config(config: Config) -> Self {
        let machine = Machine::with_config(config);
        Self { machine, now: Instant::now(), decoders: BTreeMap::new() }
    }

    pub(super) fn like(like: Like) -> Self {
        Self::with_config(Config { like: Some(like), ..Config::default() })
    }

    /// A default broker, and a client that has declared the queue `q`.
    pub(super) fn with_queue() -> (Self, ConnectionId) {
        let mut rig = Self::new(Limits::default());
        let client = rig.connect();
        rig.call(client, declare("q"));
        (rig, client)
    }

    /// A connection that has been sent `connection.start`.
    pub(super) fn greet(&mut self) -> ConnectionId {
        let id = self.machine.accept(self.now);
        self.send_bytes(id, &PROTOCOL_HEADER);
        assert!(matches!(self.methods(id)[..], [Method::ConnectionStart(_)]));
        id
    }

    /// An open connection with a heartbeat of 10 seconds, and channel 1 open.
    pub(super) fn connect(&mut self) -> ConnectionId {
        self.connect_with(login("PLAIN", b"\0guest\0guest"), tuning())
    }

    pub(super) fn connect_with(
        &mut self,
        login: connection::StartOk,
        tuning: connection::TuneOk,
    ) -> ConnectionId {
        let id = self.greet();
        self.send_on(id, 0, login);
        self.send_on(id, 0, tuning);
        self.send_on(id, 0, connection::Open { virtual_host: name("/"), ..Default::default() });
        self.send(id, channel::Open::default());
        assert_eq!(self.names(id), ["connection.tune", "connection.open-ok", "channel.open-ok"]);
        id
    }

    pub(super) fn send_bytes(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.machine.handle_input(id, bytes, self.now);
    }

    pub(super) fn send_on(&mut self, id: ConnectionId, channel: u16, method: impl Into<Method>) {
        self.send_bytes(id, &encode(&Frame::Method { channel, method: method.into() }));
    }

    pub(super) fn send(&mut self, id: ConnectionId, method: impl Into<Method>) {
        self.send_on(id, 1, method);
    }

    /// Sends a method, and returns all that is then waiting.
    pub(super) fn call(&mut self, id: ConnectionId, method: impl Into<Method>) -> Vec<Method> {
        self.send(id, method);
        self.methods(id)
    }

    /// Publishes a mandatory message for each character of `bodies`, in one write.
    pub(super) fn publish(&mut self, id: ConnectionId, queue: &str, bodies: &str) {
        let each = |body: char| publication(&to(queue), &Message::new(body.to_string()));
        self.send_bytes(id, &bodies.chars().flat_map(each).collect::<Vec<_>>());
    }

    pub(super) fn post(&mut self, id: ConnectionId, publish: basic::Publish, message: Message) {
        self.send_bytes(id, &publication(&publish, &message));
    }

    /// Sends methods that must each be answered by its own reply.
    #[track_caller]
    pub(super) fn set_up(
        &mut self,
        id: ConnectionId,
        methods: impl IntoIterator<Item: Into<Method>>,
    ) {
        for method in methods.into_iter().map(Into::into) {
            let (spec, replies) = (method.spec(), self.call(id, method));
            assert!(spec.is_answered_by(replies[0].spec()), "{}: {replies:?}", spec.name());
        }
    }

    /// One write's worth of output.
    pub(super) fn read_once(&mut self, id: ConnectionId) -> Option<Vec<Frame>> {
        let mut wire = BytesMut::new();
        wire.put(self.machine.poll_transmit(id, self.now)?);
        let decoder = self.decoders.entry(id).or_default();
        let frames = iter::from_fn(|| decoder.decode(&mut wire).unwrap()).collect();
        assert!(wire.is_empty(), "output ends between frames");
        Some(frames)
    }

    pub(super) fn frames(&mut self, id: ConnectionId) -> Vec<Frame> {
        iter::from_fn(|| self.read_once(id)).flatten().collect()
    }

    pub(super) fn methods(&mut self, id: ConnectionId) -> Vec<Method> {
        let method = |frame| match frame {
            Frame::Method { method, .. } => Some(method),
            _ => None,
        };
        self.frames(id).into_iter().filter_map(method).collect()
    }

    pub(super) fn names(&mut self, id: ConnectionId) -> Vec<&'static str> {
        self.methods(id).iter().map(|method| method.spec().name()).collect()
    }

    /// The bodies that are waiting, with `*` before each that is redelivered.
    pub(super) fn received(&mut self, id: ConnectionId) -> String {
        let show = |frame| match frame {
            Frame::Method {
                method:
                    Method::BasicDeliver(basic::Deliver { redelivered: true, .. })
                    | Method::BasicGetOk(basic::GetOk { redelivered: true, .. }),
                ..
            } => "*".into(),
            Frame::Body { chunk, .. } => String::from_utf8_lossy(&chunk).into_owned(),
            _ => String::new(),
        };
        self.frames(id).into_iter().map(show).collect()
    }

    /// A header of each message that is waiting.
    pub(super) fn header_numbers(&mut self, id: ConnectionId, key: &str) -> Vec<Option<i64>> {
        let number = |frame| match frame {
            Frame::Header { properties, .. } => Some(properties.header_i64(key)),
            _ => None,
        };
        self.frames(id).into_iter().filter_map(number).collect()
    }

    /// The close that is last in the output, as `channel 404 NOT_FOUND - ...`.
    pub(super) fn closed(&mut self, id: ConnectionId) -> String {
        match self.methods(id).pop() {
            Some(Method::ChannelClose(close)) => {
                format!("channel {} {}", close.reply_code, close.reply_text)
            }
            Some(Method::ConnectionClose(close)) => {
                format!("connection {} {}", close.reply_code, close.reply_text)
            }
            other => format!("no close but {other:?}"),
        }
    }

    #[track_caller]
    pub(super) fn assert_closed(&mut self, id: ConnectionId, start: &str) {
        let closed = self.closed(id);
        assert!(closed.starts_with(start), "expected {start}, got {closed}");
    }

    /// Checks how a new connection is answered when it sends `method`.
    #[track_caller]
    pub(super) fn assert_refuses(&mut self, method: impl Into<Method>, start: &str) {
        let id = self.connect();
        self.send(id, method);
        self.assert_closed(id, start);
    }

    /// The bodies that are ready in `queue`.
    pub(super) fn ready(&self, queue: &str) -> String {
        let messages = self.machine.messages(queue);
        messages.iter().map(|message| String::from_utf8_lossy(message.body())).collect()
    }

    pub(super) fn events(&mut self) -> Vec<Event> {
        iter::from_fn(|| self.machine.poll_event()).collect()
    }

    /// Lets time pass for messages and queues.
    pub(super) fn pass(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.machine.handle_expiry(self.now);
    }

    /// Lets time pass for one connection, and returns what it is sent meanwhile.
    pub(super) fn wait(&mut self, id: ConnectionId, seconds: u64) -> Vec<Frame> {
        let end = self.now + Duration::from_secs(seconds);
        let mut frames = self.frames(id);
        while let Some(due) = self.machine.poll_timeout(id).filter(|due| *due <= end) {
            self.now = self.now.max(due);
            self.machine.handle_timeout(id, self.now);
            frames.extend(self.frames(id));
        }
        self.now = end;
        frames
    }
}

pub(super) fn encode(frame: &Frame) -> Vec<u8> {
    let mut output = WriteQueue::new();
    output.push_frame(frame, u32::MAX).unwrap();
    output.copy_to_bytes(output.len()).into()
}

pub(super) fn publication(publish: &basic::Publish, message: &Message) -> Vec<u8> {
    let mut output = WriteQueue::new();
    output.push_message(1, publish, message, limits::DEFAULT_FRAME_BYTES).unwrap();
    output.copy_to_bytes(output.len()).into()
}

pub(super) fn name(text: &str) -> ShortStr {
    text.try_into().unwrap()
}

pub(super) fn table<const N: usize>(entries: [(&str, FieldValue); N]) -> FieldTable {
    let add = |table: FieldTableBuilder, (key, value)| table.entry(key, value);
    entries.into_iter().fold(FieldTable::builder(), add).build().unwrap()
}

pub(super) fn login(mechanism: &str, response: &[u8]) -> connection::StartOk {
    let capabilities =
        ["connection.blocked", "consumer_cancel_notify", "authentication_failure_close"];
    let capabilities = table(capabilities.map(|name| (name, true.into())));
    connection::StartOk {
        client_properties: table([("capabilities", capabilities.into())]),
        mechanism: name(mechanism),
        response: Secret::new(response.to_vec()),
        locale: name("en_US"),
    }
}

pub(super) fn tuning() -> connection::TuneOk {
    connection::TuneOk { channel_max: 8, frame_max: limits::DEFAULT_FRAME_BYTES, heartbeat: 10 }
}

pub(super) fn declare(queue: &str) -> queue::Declare {
    queue::Declare { queue: name(queue), ..Default::default() }
}

pub(super) fn delete(queue: &str) -> queue::Delete {
    queue::Delete { queue: name(queue), ..Default::default() }
}

pub(super) fn to(queue: &str) -> basic::Publish {
    basic::Publish { routing_key: name(queue), mandatory: true, ..Default::default() }
}

pub(super) fn consume(queue: &str) -> basic::Consume {
    basic::Consume { queue: name(queue), consumer_tag: name(queue), ..Default::default() }
}

pub(super) fn cancel(tag: &str) -> basic::Cancel {
    basic::Cancel { consumer_tag: name(tag), no_wait: false }
}

pub(super) fn get(queue: &str) -> basic::Get {
    basic::Get { queue: name(queue), ..Default::default() }
}

pub(super) fn qos(prefetch_count: u16) -> basic::Qos {
    basic::Qos { prefetch_count, ..Default::default() }
}

pub(super) fn ack(delivery_tag: u64, multiple: bool) -> Method {
    basic::Ack { delivery_tag, multiple }.into()
}

pub(super) fn nack(delivery_tag: u64, multiple: bool, requeue: bool) -> Method {
    basic::Nack { delivery_tag, multiple, requeue }.into()
}

pub(super) fn passive(queue: &str) -> queue::Declare {
    queue::Declare { passive: true, ..declare(queue) }
}

pub(super) fn declare_with<const N: usize>(
    queue: &str,
    arguments: [(&str, FieldValue); N],
) -> queue::Declare {
    queue::Declare { arguments: table(arguments), ..declare(queue) }
}

/// A durable queue of this type.
pub(super) fn typed<const N: usize>(
    queue: &str,
    kind: &str,
    arguments: [(&str, FieldValue); N],
) -> queue::Declare {
    let arguments = table(arguments).to_builder().entry("x-queue-type", kind).build().unwrap();
    queue::Declare { arguments, durable: true, ..declare(queue) }
}

pub(super) fn exchange(exchange: &str, kind: &str) -> exchange::Declare {
    exchange::Declare { exchange: name(exchange), kind: name(kind), ..Default::default() }
}

pub(super) fn bind(exchange: &str, key: &str, queue: &str) -> queue::Bind {
    let (exchange, routing_key, queue) = (name(exchange), name(key), name(queue));
    queue::Bind { exchange, routing_key, queue, ..Default::default() }
}

pub(super) fn unbind(bind: queue::Bind) -> queue::Unbind {
    let queue::Bind { queue, exchange, routing_key, arguments, .. } = bind;
    queue::Unbind { queue, exchange, routing_key, arguments, ..Default::default() }
}

pub(super) fn link(source: &str, key: &str, destination: &str) -> exchange::Bind {
    let (source, routing_key, destination) = (name(source), name(key), name(destination));
    exchange::Bind { source, routing_key, destination, ..Default::default() }
}

pub(super) fn via(exchange: &str, key: &str) -> basic::Publish {
    basic::Publish { exchange: name(exchange), ..to(key) }
}

pub(super) fn with(body: &str, properties: PropertiesBuilder) -> Message {
    Message::new(body.to_owned()).with_properties(properties.build().unwrap())
}

pub(super) fn with_headers<const N: usize>(
    body: &str,
    headers: [(&str, FieldValue); N],
) -> Message {
    with(body, Properties::builder().headers(table(headers)))
}

pub(super) fn array<const N: usize>(texts: [&str; N]) -> FieldValue {
    FieldArray::new(texts).unwrap().into()
}

/// `bytes` with the one occurrence of `old` replaced, to make what the codec would not write.
pub(super) fn patched(mut bytes: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    let start = bytes.windows(old.len()).position(|window| window == old).unwrap();
    bytes[start..][..old.len()].copy_from_slice(new);
    bytes
}
