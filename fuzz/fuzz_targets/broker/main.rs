//! Any requests and bytes from three clients of the embedded broker, among faults, restarts and
//! the passing of time.
//!
//! The broker must write valid frames, give no delivery tag or confirm twice, account for each
//! message that it enqueues, and serve a new client afterwards with all of its memory back.
#![no_main]

mod names;
mod request;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use arbitrary::Arbitrary;
use bytes::Buf;
use leveret_broker::Like;
use leveret_broker::internals::{Config, ConnectionId, Event, Limits, Machine, SocketState};
use leveret_codec::{
    FieldTable, Frame, Method, PROTOCOL_HEADER, ReplyCode, Secret, ShortStr, WriteQueue, basic,
    channel, connection, exchange, queue,
};
use leveret_fuzz::{Reader, Steps, encode};

use crate::names::{Name, OWN_EXCHANGES};
use crate::request::{Publish, Request};
use crate::tables::Entries;

const FRAME_MAX: u32 = 8192;

/// Longer than any short delay, retry or time to live that a client asks for.
const SETTLING_TIME: Duration = Duration::from_secs(10);
/// A stream's age is looked at this often.
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Arbitrary, Debug)]
struct Setup {
    is_like_4_3: bool,
    has_ack_timeout: bool,
    /// The type and arguments of a first queue, so that one step can already enqueue a message.
    queue: (Name, Entries),
}

/// The first field picks the client, and one of its two channels.
#[derive(Arbitrary, Debug)]
enum Step<'a> {
    Request(u8, Request),
    Publish(u8, Publish),
    Bytes(u8, &'a [u8]),
    Reconnect { client: u8, handshake: bool },
    Wait { milliseconds: u16 },
    WaitAnHour,
    Fault(Fault),
}

#[derive(Arbitrary, Debug)]
enum Fault {
    Block(bool),
    Nack(bool),
    Silence(bool),
    HoldConfirms(bool),
    ReleaseConfirm { which: u8, multiple: bool },
    CloseChannels,
    CancelConsumers(Name),
    Restart,
}

struct World {
    machine: Machine,
    now: Instant,
    /// A queue may retry each second, so many hours would take too long.
    hours_left: u8,
    clients: Vec<Client>,
    /// By the broker's events, how many messages each queue holds.
    ledger: BTreeMap<ShortStr, usize>,
}

struct Client {
    id: ConnectionId,
    reader: Reader,
    channels: BTreeMap<u16, Tags>,
}

#[derive(Default)]
struct Tags {
    delivered: u64,
    confirmed: BTreeSet<u64>,
}

libfuzzer_sys::fuzz_target!(|input: (Setup, Steps<Step>)| {
    let (setup, steps) = input;
    let mut world = World::new(setup);
    for step in steps.0 {
        world.step(step);
        (0..3).for_each(|index| drop(world.read(index)));
    }
    world.sweep();
});

impl World {
    fn new(setup: Setup) -> Self {
        let mut machine = Machine::with_config(Config {
            limits: Limits { memory_bytes: 32 << 10, message_bytes: 10_000 },
            like: setup.is_like_4_3.then_some(Like::RabbitMq4_3),
            consumer_timeout: setup.has_ack_timeout.then_some(Duration::from_secs(1)),
            ..Config::default()
        });
        machine.record_events();
        let (clients, ledger) = Default::default();
        let mut world = Self { machine, now: Instant::now(), hours_left: 2, clients, ledger };
        world.clients = (0..3).map(|_| world.connect(true)).collect();
        let (kind, arguments) = setup.queue;
        let (queue, arguments) = (ShortStr::from_static("a"), arguments.of_queue(kind));
        let declare = queue::Declare { queue, durable: true, arguments, ..Default::default() };
        world.send(world.clients[0].id, 1, declare.into());
        // A stream takes no consumer without one.
        let prefetch = basic::Qos { prefetch_count: 2, ..Default::default() };
        world.send(world.clients[0].id, 1, prefetch.into());
        world
    }

    fn step(&mut self, step: Step) {
        let pick = |choice: u8| (usize::from(choice % 3), u16::from(choice / 128) + 1);
        match step {
            Step::Request(choice, request) => {
                let (index, number) = pick(choice);
                let reopens = matches!(request, Request::Reopen);
                self.send(self.clients[index].id, number, request.into());
                if reopens {
                    self.send(self.clients[index].id, number, channel::Open::default().into());
                }
            }
            Step::Publish(choice, publish) => {
                let ((index, number), (method, message)) = (pick(choice), publish.build());
                let mut queue = WriteQueue::new();
                queue.push_message(number, &method, &message, FRAME_MAX).unwrap();
                let bytes = queue.copy_to_bytes(queue.len());
                self.machine.handle_input(self.clients[index].id, &bytes, self.now);
            }
            Step::Bytes(choice, bytes) => {
                self.machine.handle_input(self.clients[pick(choice).0].id, bytes, self.now)
            }
            Step::Reconnect { client, handshake } => self.reconnect(pick(client).0, handshake),
            Step::Wait { milliseconds } => self.wait(Duration::from_millis(milliseconds.into())),
            Step::WaitAnHour if self.hours_left > 0 => {
                self.hours_left -= 1;
                self.wait(HOUR);
            }
            Step::WaitAnHour => {}
            Step::Fault(fault) => self.inject(fault),
        }
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.machine.handle_expiry(self.now);
        assert!(self.machine.poll_expiry().is_none_or(|due| due > self.now));
        for Client { id, .. } in &self.clients {
            self.machine.handle_timeout(*id, self.now);
            assert!(self.machine.poll_timeout(*id).is_none_or(|due| due > self.now));
        }
    }

    fn inject(&mut self, fault: Fault) {
        let Self { machine, now, .. } = self;
        match fault {
            Fault::Block(true) => machine.block("fuzzing"),
            Fault::Block(false) => machine.unblock(*now),
            Fault::Nack(on) => machine.nack_publishes(on),
            Fault::Silence(on) => machine.go_silent(on, *now),
            Fault::HoldConfirms(on) => machine.hold_confirms(on, *now),
            Fault::ReleaseConfirm { which, multiple } => {
                if let Some(&held) = machine.held_confirms().iter().cycle().nth(which.into()) {
                    machine.release_confirm(held, multiple);
                }
            }
            Fault::CloseChannels => {
                machine.close_channels(ReplyCode::PRECONDITION_FAILED, "", *now)
            }
            Fault::Restart => machine.restart(*now),
            Fault::CancelConsumers(queue) => {
                machine.cancel_consumers(queue.of_queue().to_str().unwrap(), *now)
            }
        }
    }

    fn connect(&mut self, handshake: bool) -> Client {
        let id = self.machine.accept(self.now);
        self.machine.handle_input(id, &PROTOCOL_HEADER, self.now);
        if handshake {
            login().into_iter().for_each(|method| self.send(id, 0, method));
            (1..=2).for_each(|number| self.send(id, number, channel::Open::default().into()));
        }
        let mut reader = Reader::default();
        reader.set_max_frame_bytes(FRAME_MAX);
        Client { id, reader, channels: BTreeMap::new() }
    }

    fn reconnect(&mut self, index: usize, handshake: bool) {
        self.machine.handle_disconnect(self.clients[index].id, self.now);
        self.clients[index] = self.connect(handshake);
    }

    fn send(&mut self, id: ConnectionId, channel: u16, method: Method) {
        self.machine.handle_input(id, &encode([&Frame::Method { channel, method }]), self.now);
    }

    /// Checks all that has come for a client, which opens again whatever the broker closes.
    fn read(&mut self, index: usize) -> Vec<Method> {
        let (id, mut methods) = (self.clients[index].id, Vec::new());
        while let Some(mut output) = self.machine.poll_transmit(id, self.now) {
            for (number, command) in self.clients[index].reader.read(&mut output) {
                let method = command.into_method();
                self.clients[index].check(number, &method);
                if let Method::ChannelClose(_) = method {
                    self.send(id, number, channel::CloseOk.into());
                    self.send(id, number, channel::Open::default().into());
                }
                methods.push(method);
            }
        }
        let closed = methods.iter().any(|method| matches!(method, Method::ConnectionClose(_)));
        if closed || self.machine.socket_state(id) == SocketState::Gone {
            self.reconnect(index, true);
        }
        methods
    }

    /// Ends every fault and client. What the ledger then shows must be there for a new client.
    fn sweep(mut self) {
        self.machine.drop_connections(self.now);
        self.inject(Fault::Silence(false));
        self.inject(Fault::Block(false));
        self.wait(SETTLING_TIME);
        self.reconnect(0, true);
        self.read(0);
        // These may hold delayed messages.
        for exchange in OWN_EXCHANGES.map(ShortStr::from_static) {
            let delete = exchange::Delete { exchange, no_wait: true, ..Default::default() };
            self.send(self.clients[0].id, 1, delete.into());
        }
        // Deleting one queue can send another's dead letters on to a third.
        let mut deleted = BTreeSet::new();
        self.update_ledger();
        while let Some((name, &held)) = self.ledger.iter().find(|(it, _)| !deleted.contains(*it)) {
            let name = name.clone();
            if held > 0 {
                assert_eq!(self.count(&name), held, "queue {name}");
            }
            let delete = queue::Delete { queue: name.clone(), ..Default::default() };
            self.send(self.clients[0].id, 1, delete.into());
            assert!(matches!(self.read(0)[..], [Method::QueueDeleteOk(_)]), "queue {name}");
            deleted.insert(name);
            self.update_ledger();
        }
        assert!(self.ledger.values().all(|&held| held == 0), "{:?}", self.ledger);
        assert_eq!(self.machine.memory_used(), 0);
    }

    fn count(&mut self, queue: &ShortStr) -> usize {
        let inspect = queue::Declare { queue: queue.clone(), passive: true, ..Default::default() };
        self.send(self.clients[0].id, 1, inspect.into());
        match &self.read(0)[..] {
            [Method::QueueDeclareOk(found)] => found.message_count as usize,
            other => panic!("queue {queue}: {other:?}"),
        }
    }

    fn update_ledger(&mut self) {
        while let Some(event) = self.machine.poll_event() {
            match event {
                Event::Enqueued { queue, .. } => *self.ledger.entry(queue).or_default() += 1,
                Event::Removed { queue, .. } => {
                    let held = self.ledger.entry(queue).or_default();
                    *held = held.checked_sub(1).expect("what is removed was enqueued");
                }
                _ => {}
            }
        }
    }
}

impl Client {
    fn check(&mut self, number: u16, method: &Method) {
        assert!(method.spec().sent_by_server(), "{method:?}");
        let tags = self.channels.entry(number).or_default();
        match *method {
            Method::ChannelOpenOk(_) => *tags = Tags::default(),
            Method::BasicDeliver(basic::Deliver { delivery_tag, .. })
            | Method::BasicGetOk(basic::GetOk { delivery_tag, .. }) => {
                tags.delivered += 1;
                assert_eq!(delivery_tag, tags.delivered);
            }
            Method::BasicAck(basic::Ack { delivery_tag, multiple })
            | Method::BasicNack(basic::Nack { delivery_tag, multiple, .. }) => {
                assert!(tags.confirmed.insert(delivery_tag), "{delivery_tag} was confirmed twice");
                tags.confirmed.extend(if multiple { 1..delivery_tag } else { 0..0 });
            }
            _ => {}
        }
    }
}

fn login() -> [Method; 3] {
    let wanted = FieldTable::builder()
        .entry("consumer_cancel_notify", true)
        .entry("connection.blocked", true);
    let client_properties = FieldTable::builder().entry("capabilities", wanted.build().unwrap());
    let start_ok = connection::StartOk {
        client_properties: client_properties.build().unwrap(),
        mechanism: ShortStr::from_static("PLAIN"),
        response: Secret::new("\0guest\0guest"),
        locale: ShortStr::from_static("en_US"),
    };
    let tune_ok = connection::TuneOk { channel_max: 2, frame_max: FRAME_MAX, heartbeat: 30 };
    let open = connection::Open { virtual_host: ShortStr::from_static("/"), ..Default::default() };
    [start_ok.into(), tune_ok.into(), open.into()]
}
