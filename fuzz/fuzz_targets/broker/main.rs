//! Any requests and bytes from three clients of the embedded broker, among faults and timeouts.
//!
//! The broker must write valid frames, give no delivery tag or confirm twice, account for each
//! message that it enqueues, and serve a new client afterwards with all of its memory back.
#![no_main]

mod request;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use arbitrary::Arbitrary;
use bytes::Buf;
use leveret_broker::internals::{ConnectionId, Event, Limits, Machine, SocketState};
use leveret_codec::{
    FieldTable, Frame, Method, PROTOCOL_HEADER, ReplyCode, Secret, ShortStr, WriteQueue, basic,
    channel, connection, queue,
};
use leveret_fuzz::{Reader, Steps, encode};

use crate::request::{Name, Publish, Request};

const FRAME_MAX: u32 = 8192;

/// The first field picks the client, and one of its two channels.
#[derive(Arbitrary, Debug)]
enum Step<'a> {
    Request(u8, Request),
    Publish(u8, Publish),
    Bytes(u8, &'a [u8]),
    Reconnect { client: u8, handshake: bool },
    Wait { milliseconds: u16 },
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
}

struct World {
    machine: Machine,
    now: Instant,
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

libfuzzer_sys::fuzz_target!(|steps: Steps<Step>| {
    let machine = Machine::new(Limits { memory_bytes: 32 << 10, message_bytes: 10_000 });
    let mut world =
        World { machine, now: Instant::now(), clients: Vec::new(), ledger: BTreeMap::new() };
    world.machine.record_events();
    world.clients = (0..3).map(|_| world.connect(true)).collect();
    // So that one step can already enqueue a message.
    let declare =
        queue::Declare { queue: ShortStr::from_static("a"), durable: true, ..Default::default() };
    world.send(world.clients[0].id, 1, declare.into());
    for step in steps.0 {
        world.step(step);
        (0..3).for_each(|index| drop(world.read(index)));
    }
    world.sweep();
});

impl World {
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
            Step::Wait { milliseconds } => {
                self.now += Duration::from_millis(milliseconds.into());
                self.machine.handle_expiry(self.now);
                assert!(self.machine.poll_expiry().is_none_or(|due| due > self.now));
                for Client { id, .. } in &self.clients {
                    self.machine.handle_timeout(*id, self.now);
                    assert!(self.machine.poll_timeout(*id).is_none_or(|due| due > self.now));
                }
            }
            Step::Fault(fault) => self.inject(fault),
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
        self.reconnect(0, true);
        self.read(0);
        self.update_ledger();
        for (name, held) in self.ledger.clone() {
            let delete = queue::Delete { queue: name.clone(), ..Default::default() };
            self.send(self.clients[0].id, 1, delete.into());
            let reply = queue::DeleteOk { message_count: held as u32 };
            assert_eq!(self.read(0), [reply.into()], "queue {name}");
        }
        self.update_ledger();
        assert!(self.ledger.values().all(|&held| held == 0), "{:?}", self.ledger);
        assert_eq!(self.machine.memory_used(), 0);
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
