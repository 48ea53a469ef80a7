//! A machine, and the means to play its broker frame by frame.

use std::time::{Duration, Instant};

use bytes::{BufMut, BytesMut};
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
pub(super) use leveret_codec::{
    Assembler, Command, FieldTable, Frame, FrameDecoder, Message, Method, Properties, ReplyCode,
    ShortStr, WriteQueue, basic, channel, confirm, connection, queue, tx,
};

pub(super) use crate::machine::{
    Answer, CallId, ConsumerId, Disposition, Event, Machine, Receipt, Settings, Token, WireChannel,
};
pub(super) use crate::{Error, PublishError, Route, Violation};

pub(super) const SECOND: Duration = Duration::from_secs(1);
pub(super) const NOTHING: [&str; 0] = [];
/// What RabbitMQ offers.
pub(super) const OFFER: connection::Tune =
    connection::Tune { channel_max: 2047, frame_max: DEFAULT_FRAME_BYTES, heartbeat: 60 };

pub(super) struct Script {
    pub(super) machine: Machine,
    pub(super) now: Instant,
    input: BytesMut,
    decoder: FrameDecoder,
}

impl Script {
    /// Before the broker's first byte.
    pub(super) fn connecting(settings: Settings) -> Self {
        let now = Instant::now();
        let (input, decoder) = Default::default();
        Self { machine: Machine::new(settings, now), now, input, decoder }
    }

    pub(super) fn connected() -> Self {
        Self::connected_with(Settings::default())
    }

    pub(super) fn connected_with(settings: Settings) -> Self {
        let mut script = Self::connecting(settings);
        script.send(0, start("PLAIN"));
        script.send(0, OFFER);
        script.send(0, connection::OpenOk::default());
        script.forget();
        script
    }

    pub(super) fn with_channel() -> (Self, WireChannel) {
        let mut script = Self::connected();
        let id = script.channel();
        (script, id)
    }

    pub(super) fn with_confirms() -> (Self, WireChannel) {
        let (mut script, id) = Self::with_channel();
        script.round_trip(id, confirm::Select::default(), confirm::SelectOk);
        (script, id)
    }

    /// With consumer 1.
    pub(super) fn with_consumer() -> (Self, WireChannel) {
        let (mut script, id) = Self::with_channel();
        script.subscribe(id, 1, basic::Consume::default());
        (script, id)
    }

    /// Asks for a channel, and leaves the request unanswered.
    pub(super) fn open_channel(&mut self) -> Result<WireChannel, Error> {
        self.machine.open_channel()
    }

    pub(super) fn channel(&mut self) -> WireChannel {
        let id = self.open_channel().unwrap();
        self.send(id.number, channel::OpenOk::default());
        self.forget();
        id
    }

    pub(super) fn call(&mut self, id: WireChannel, method: impl Into<Method>, call: u64) {
        self.machine.call(id, method.into(), Some(CallId(call))).unwrap();
    }

    pub(super) fn round_trip(
        &mut self,
        id: WireChannel,
        request: impl Into<Method>,
        reply: impl Into<Method>,
    ) {
        self.call(id, request, 0);
        self.send(id.number, reply);
        self.forget();
    }

    pub(super) fn subscribe(&mut self, id: WireChannel, consumer: u64, consume: basic::Consume) {
        self.machine.consume(id, consume, ConsumerId(consumer)).unwrap();
        self.send(id.number, basic::ConsumeOk { consumer_tag: tag_of(consumer) });
        self.forget();
    }

    /// Publishes a mandatory message, whose token has this `index`.
    pub(super) fn publish(&mut self, id: WireChannel, body: &'static str, index: usize) {
        self.machine.publish(id, &route(), &Message::new(body), true, token(index)).unwrap();
    }

    /// Delivers to an acking consumer.
    pub(super) fn deliver(&mut self, id: WireChannel, consumer: u64, tag: u64) -> Receipt {
        self.send_message(id.number, delivery(consumer, tag), &Message::default());
        match self.events()[..] {
            [Event::Delivered(to, _, Some(receipt))] if to.0 == consumer => receipt,
            ref other => panic!("not one delivery: {other:?}"),
        }
    }

    pub(super) fn send(&mut self, number: u16, method: impl Into<Method>) {
        self.send_bytes(&wire(number, method));
    }

    pub(super) fn send_message(
        &mut self,
        number: u16,
        method: impl Into<Method>,
        message: &Message,
    ) {
        self.send_bytes(&message_wire(number, method, message, DEFAULT_FRAME_BYTES));
    }

    pub(super) fn send_bytes(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
        self.machine.handle_input(&mut self.input, self.now);
    }

    /// Moves the clock, stopping at each deadline that the machine asks for.
    pub(super) fn advance(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(deadline) = self.machine.poll_timeout().filter(|&deadline| deadline <= end) {
            self.now = deadline;
            self.machine.handle_timeout(deadline);
            assert_ne!(self.machine.poll_timeout(), Some(deadline), "the driver would spin");
        }
        self.now = end;
    }

    /// Reads all that the machine has written.
    pub(super) fn frames(&mut self) -> Vec<Frame> {
        let (mut output, mut bytes) = (WriteQueue::new(), BytesMut::new());
        self.machine.poll_output(&mut output, self.now);
        bytes.put(&mut output);
        let frames = std::iter::from_fn(|| self.decoder.decode(&mut bytes).unwrap()).collect();
        assert!(bytes.is_empty(), "a frame is cut");
        frames
    }

    pub(super) fn methods(&mut self) -> Vec<Method> {
        let method = |frame| match frame {
            Frame::Method { method, .. } => Some(method),
            _ => None,
        };
        self.frames().into_iter().filter_map(method).collect()
    }

    /// The methods and heartbeats written, in brief.
    pub(super) fn written(&mut self) -> Vec<String> {
        self.frames().iter().filter_map(describe_frame).collect()
    }

    pub(super) fn events(&mut self) -> Vec<Event> {
        std::iter::from_fn(|| self.machine.poll_event()).collect()
    }

    /// The events in brief, without those that are only hints.
    pub(super) fn reported(&mut self) -> Vec<String> {
        self.events().iter().filter_map(describe_event).collect()
    }

    pub(super) fn forget(&mut self) {
        self.frames();
        self.events();
    }

    /// A measure of all that the machine holds. Only the alternate form shows the channels.
    pub(super) fn footprint(&self) -> usize {
        format!("{:#?}", self.machine).lines().count()
    }

    pub(super) fn death(&self) -> &Error {
        self.machine.close_cause().expect("the connection has ended")
    }

    pub(super) fn is_alive(&self) -> bool {
        self.machine.close_cause().is_none()
    }
}

pub(super) fn wire(number: u16, method: impl Into<Method>) -> Vec<u8> {
    let mut queue = WriteQueue::new();
    queue.push_method(number, &method.into(), u32::MAX).unwrap();
    drained(queue)
}

pub(super) fn message_wire(
    number: u16,
    method: impl Into<Method>,
    message: &Message,
    frame_max: u32,
) -> Vec<u8> {
    let mut queue = WriteQueue::new();
    queue.push_message(number, &method.into(), message, frame_max).unwrap();
    drained(queue)
}

pub(super) const HEARTBEAT: &[u8] = b"\x08\0\0\0\0\0\0\xce";

fn drained(queue: WriteQueue) -> Vec<u8> {
    let mut bytes = Vec::new();
    bytes.put(queue);
    bytes
}

pub(super) fn text(text: &str) -> ShortStr {
    text.try_into().unwrap()
}

pub(super) fn route() -> Route {
    Route::queue("q").unwrap()
}

pub(super) fn token(index: usize) -> Option<Token> {
    Some(Token { batch: 0, index })
}

pub(super) fn tag_of(consumer: u64) -> ShortStr {
    text(&format!("ctag-{consumer}"))
}

pub(super) fn start(mechanisms: &'static str) -> connection::Start {
    connection::Start { version_minor: 9, mechanisms: mechanisms.into(), ..Default::default() }
}

pub(super) fn delivery(consumer: u64, delivery_tag: u64) -> basic::Deliver {
    basic::Deliver { consumer_tag: tag_of(consumer), delivery_tag, ..Default::default() }
}

pub(super) fn ack(delivery_tag: u64) -> basic::Ack {
    basic::Ack { delivery_tag, multiple: false }
}

pub(super) fn ack_up_to(delivery_tag: u64) -> basic::Ack {
    basic::Ack { delivery_tag, multiple: true }
}

/// The return of a message that was published to [`route`].
pub(super) fn no_route() -> basic::Return {
    let (reply_code, reply_text) = (ReplyCode::NO_ROUTE, text("NO_ROUTE"));
    basic::Return { reply_code, reply_text, exchange: text(""), routing_key: text("q") }
}

pub(super) fn close_channel(code: u16) -> channel::Close {
    channel::Close { reply_code: ReplyCode(code), reply_text: text("why"), ..Default::default() }
}

pub(super) fn close_connection(code: u16) -> connection::Close {
    connection::Close { reply_code: ReplyCode(code), reply_text: text("why"), ..Default::default() }
}

fn describe_frame(frame: &Frame) -> Option<String> {
    let (channel, method) = match frame {
        Frame::Method { channel, method } => (channel, method),
        Frame::Heartbeat => return Some("heartbeat".to_owned()),
        _ => return None,
    };
    let detail = match method {
        Method::BasicAck(ack) if ack.multiple => format!(" ..={}", ack.delivery_tag),
        Method::BasicAck(basic::Ack { delivery_tag, .. })
        | Method::BasicNack(basic::Nack { delivery_tag, multiple: false, requeue: true })
        | Method::BasicReject(basic::Reject { delivery_tag, requeue: false }) => {
            format!(" {delivery_tag}")
        }
        Method::BasicCancel(cancel) => format!(" {}", cancel.consumer_tag),
        Method::ConnectionClose(close) => format!(" {}", close.reply_code),
        _ => String::new(),
    };
    Some(format!("{channel} {}{detail}", method.spec().name()))
}

fn describe_event(event: &Event) -> Option<String> {
    Some(match event {
        Event::Idle(_) | Event::Writable(_) => return None,
        Event::SecretUpdated => "secret updated".to_owned(),
        Event::Opened => "opened".to_owned(),
        Event::Answered(CallId(id), outcome) => match outcome {
            Ok(Answer::Method(method)) => format!("call {id}: {}", method.spec().name()),
            Ok(Answer::Fetched(envelope, _)) => {
                format!("call {id}: {}", envelope.body().escape_ascii())
            }
            Err(error) => format!("call {id}: {}", cause(error)),
        },
        Event::Subscribed(ConsumerId(id), _) => format!("consumer {id}: started"),
        Event::Unsubscribed(ConsumerId(id)) => format!("consumer {id}: stopped"),
        Event::Delivered(ConsumerId(id), envelope, _) => {
            format!("consumer {id}: {}", envelope.body().escape_ascii())
        }
        Event::Undeliverable(ConsumerId(id), error, _) => {
            format!("consumer {id}: {}", cause(error))
        }
        Event::Resolved(Token { index, .. }, outcome) => match outcome {
            Ok(()) => format!("publish {index}: confirmed"),
            Err(PublishError::Nacked) => format!("publish {index}: nacked"),
            Err(PublishError::Returned { .. }) => format!("publish {index}: returned"),
            Err(PublishError::InDoubt(error)) => {
                format!("publish {index}: in doubt, {}", cause(error))
            }
            Err(other) => panic!("the machine never reports {other:?}"),
        },
        Event::Returned(id, returned) => {
            format!("channel {}: returned {}", { id.number }, returned.code().unwrap())
        }
        Event::Blocked(reason) => format!("blocked: {reason}"),
        Event::Unblocked => "unblocked".to_owned(),
        Event::ChannelClosed(id, error) => format!("channel {}: {}", { id.number }, cause(error)),
        Event::Closed(error) => format!("connection: {}", cause(error)),
    })
}

/// The broker's code, or else the name of the variant.
fn cause(error: &Error) -> String {
    let variant = || format!("{error:?}").chars().take_while(char::is_ascii_alphabetic).collect();
    error.code().map_or_else(variant, |code| code.to_string())
}
