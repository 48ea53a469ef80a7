//! A session, its clock, and a broker that does only what a test says.

use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{array, io, iter};

use bytes::{BufMut, BytesMut};
use leveret_proto::codec::{
    Frame, FrameDecoder, Method, ShortStr, WriteQueue, basic, channel, confirm, connection, queue,
};
use leveret_proto::machine::{Event, Machine, Settings};
use leveret_proto::{
    Answer, ChannelId, Config, Effects, Error, Message, Mode, PublishHandle, PublishOptions,
    Publisher, Result, Route, Session, Wait,
};

use crate::task::Task;

pub(crate) struct Rig {
    pub(crate) session: Session,
    pub(crate) now: Instant,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(Config::default())
    }

    pub(crate) fn with(config: Config) -> Self {
        let now = Instant::now();
        Self { session: Session::new(logged_in(now), config, now), now }
    }

    pub(crate) fn tasks<const N: usize>(&self) -> [Task; N] {
        array::from_fn(|_| Task::new(self.now))
    }

    /// Runs the effects, and says how often each task has been woken since this was last asked.
    pub(crate) fn wakes<const N: usize>(&mut self, tasks: &[Task; N]) -> [usize; N] {
        let mut effects = Effects::default();
        self.session.poll_effects(&mut effects);
        effects.run();
        tasks.each_ref().map(Task::take_wakes)
    }

    /// The methods that the session has written since this was last asked, with their channels.
    pub(crate) fn written(&mut self) -> Vec<(u16, Method)> {
        let (mut output, mut bytes) = (WriteQueue::new(), BytesMut::new());
        self.session.poll_output(&mut output, self.now);
        bytes.put(output);
        self.session.handle_written(0, self.now);
        let mut decoder = FrameDecoder::new();
        iter::from_fn(|| decoder.decode(&mut bytes).unwrap())
            .filter_map(|frame| match frame {
                Frame::Method { channel, method } => Some((channel, method)),
                _ => None,
            })
            .collect()
    }

    pub(crate) fn receive(&mut self, channel: u16, method: impl Into<Method>) {
        self.session.handle_input(&mut encode(channel, method), self.now);
    }

    /// Agrees to every request until none is left. It confirms nothing.
    pub(crate) fn answer_all(&mut self) {
        while self.session.has_output() {
            for (number, request) in self.written() {
                reply_to(request).into_iter().for_each(|reply| self.receive(number, reply));
            }
        }
    }

    /// Confirms one message of the first channel.
    pub(crate) fn ack(&mut self, delivery_tag: u64) {
        self.written();
        self.receive(1, basic::Ack { delivery_tag, multiple: false });
    }

    pub(crate) fn open(&mut self, mode: Mode) -> ChannelId {
        let id = self.session.open_channel(mode, self.now).unwrap();
        self.answer_all();
        id
    }

    /// Opens a channel, for a publisher with this window.
    pub(crate) fn publisher(&mut self, messages: usize, bytes: usize) -> Publisher {
        let (channel, mut options) = (self.open(Mode::Confirms), PublishOptions::default());
        (options.max_unconfirmed, options.max_unconfirmed_bytes) = (messages, bytes);
        self.session.publisher(channel, options)
    }

    /// Publishes a body of this size, for which there must be room.
    pub(crate) fn publish(&mut self, publisher: &Publisher, size: usize) -> PublishHandle {
        self.session.try_publish(publisher, &route(), &message(size)).unwrap().unwrap()
    }

    pub(crate) fn poll_publish(
        &mut self,
        publisher: &Publisher,
        size: usize,
        Task { wait, waker, .. }: &mut Task,
    ) -> Poll<Result<PublishHandle>> {
        self.session.poll_publish(publisher, &route(), &message(size), wait, waker)
    }

    pub(crate) fn poll_call(
        &mut self,
        channel: ChannelId,
        method: &Method,
        Task { wait, waker, .. }: &mut Task,
    ) -> Poll<Result<Answer>> {
        self.session.poll_call(channel, method, wait, waker)
    }

    /// The error of an operation that must fail at its first poll.
    #[track_caller]
    pub(crate) fn refusal<T>(
        &mut self,
        poll: impl FnOnce(&mut Session, &mut Wait, &Waker) -> Poll<Result<T>>,
    ) -> Error {
        let mut wait = Wait::new(self.now);
        let Poll::Ready(Err(error)) = poll(&mut self.session, &mut wait, Waker::noop()) else {
            panic!("it was not refused");
        };
        assert!(!wait.is_pending());
        error
    }

    pub(crate) fn cut(&mut self) {
        self.session.handle_disconnect(Error::io(io::Error::other("cut")), self.now);
    }

    /// Moves the clock to the session's next timeout.
    pub(crate) fn tick(&mut self) {
        let due = self.session.poll_timeout().expect("the session lives");
        self.pass(due.saturating_duration_since(self.now));
    }

    pub(crate) fn pass(&mut self, time: Duration) {
        self.now += time;
        self.session.handle_timeout(self.now);
        let is_ahead = self.session.poll_timeout().is_none_or(|due| due > self.now);
        assert!(is_ahead, "a driver would spin");
    }
}

/// A machine that has just opened, without heartbeats.
pub(crate) fn logged_in(now: Instant) -> Machine {
    let mut settings = Settings::default();
    settings.heartbeat = Some(0);
    let mut machine = Machine::new(settings, now);
    let start =
        connection::Start { version_minor: 9, mechanisms: "PLAIN".into(), ..Default::default() };
    let (tune, open) = (connection::Tune::default(), connection::OpenOk::default());
    for method in [Method::from(start), tune.into(), open.into()] {
        machine.poll_output(&mut WriteQueue::new(), now);
        machine.handle_input(&mut encode(0, method), now);
    }
    assert!(matches!(machine.poll_event(), Some(Event::Opened)));
    machine
}

pub(crate) fn route() -> Route {
    Route::queue("q").unwrap()
}

pub(crate) fn message(size: usize) -> Message {
    Message::new(vec![0; size])
}

pub(crate) fn declare(name: &str) -> Method {
    queue::Declare { queue: ShortStr::truncated(name), ..Default::default() }.into()
}

fn reply_to(request: Method) -> Option<Method> {
    Some(match request {
        Method::ChannelOpen(_) => channel::OpenOk::default().into(),
        Method::ChannelClose(_) => channel::CloseOk.into(),
        Method::ConnectionClose(_) => connection::CloseOk.into(),
        Method::ConfirmSelect(_) => confirm::SelectOk.into(),
        Method::BasicQos(_) => basic::QosOk.into(),
        Method::BasicConsume(_) => {
            basic::ConsumeOk { consumer_tag: ShortStr::truncated("c") }.into()
        }
        Method::BasicCancel(basic::Cancel { consumer_tag, .. }) => {
            basic::CancelOk { consumer_tag }.into()
        }
        Method::QueueDeclare(queue::Declare { queue, .. }) => {
            queue::DeclareOk { queue, ..Default::default() }.into()
        }
        _ => return None,
    })
}

fn encode(channel: u16, method: impl Into<Method>) -> BytesMut {
    let (mut frames, mut bytes) = (WriteQueue::new(), BytesMut::new());
    frames.push_method(channel, &method.into(), u32::MAX).unwrap();
    bytes.put(frames);
    bytes
}
