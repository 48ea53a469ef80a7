//! A client that says exactly what a test tells it to.

use std::fmt::Debug;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use leveret_codec::limits::MIN_FRAME_BYTES;
use leveret_codec::{
    Assembler, Command, Frame, FrameDecoder, Message, Method, PROTOCOL_HEADER, WriteQueue, basic,
    channel, connection,
};

pub(crate) struct Client {
    pub(crate) socket: TcpStream,
    /// The channel that it sends on.
    pub(crate) channel: u16,
    pub(crate) output: WriteQueue,
    input: BytesMut,
    decoder: FrameDecoder,
}

impl Client {
    /// Logs in, and opens channel 1.
    pub(crate) fn open(url: &str) -> Self {
        let mut client = Self::dial(url);
        client.socket.write_all(&PROTOCOL_HEADER).unwrap();
        client.expect::<connection::Start>();
        let offer: connection::Tune = client.call(connection::StartOk::default());
        let (channel_max, frame_max) = (offer.channel_max, MIN_FRAME_BYTES);
        client.send(connection::TuneOk { channel_max, frame_max, heartbeat: 1 });
        client.socket.write_all(&client.output.copy_to_bytes(client.output.len())).unwrap();
        client.send(connection::Open::default());
        assert_ne!(client.frame(), Frame::Heartbeat, "open-ok must come first");
        client.open_next_channel();
        client
    }

    pub(crate) fn dial(url: &str) -> Self {
        let socket = TcpStream::connect(url.strip_prefix("amqp://").unwrap()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut decoder = FrameDecoder::new();
        decoder.set_max_frame_bytes(MIN_FRAME_BYTES);
        Self { socket, channel: 0, output: WriteQueue::new(), input: BytesMut::new(), decoder }
    }

    pub(crate) fn open_next_channel(&mut self) {
        self.channel += 1;
        self.call::<channel::OpenOk>(channel::Open::default());
    }

    /// Queues a method, to be written when the client next waits.
    pub(crate) fn send(&mut self, method: impl Into<Method>) {
        self.output.push_method(self.channel, &method.into(), MIN_FRAME_BYTES).unwrap();
    }

    pub(crate) fn publish(&mut self, size: usize) {
        let (publish, message) = (basic::Publish::default(), Message::new(vec![0; size]));
        self.output.push_message(self.channel, &publish, &message, MIN_FRAME_BYTES).unwrap();
    }

    pub(crate) fn call<T: TryFrom<Method, Error: Debug>>(
        &mut self,
        method: impl Into<Method>,
    ) -> T {
        self.send(method);
        self.expect()
    }

    pub(crate) fn expect<T: TryFrom<Method, Error: Debug>>(&mut self) -> T {
        match self.receive() {
            (_, Command::Method(method)) => method.try_into().unwrap(),
            other => panic!("expected a method, not {other:?}"),
        }
    }

    /// The tag and the body size of each of the next `count` deliveries.
    pub(crate) fn deliveries(&mut self, count: usize) -> Vec<(u64, usize)> {
        let next = |_| match self.receive() {
            (_, Command::Message(Method::BasicDeliver(deliver), message)) => {
                (deliver.delivery_tag, message.body().len())
            }
            other => panic!("expected a delivery, not {other:?}"),
        };
        (0..count).map(next).collect()
    }

    /// The next command, and its channel.
    pub(crate) fn receive(&mut self) -> (u16, Command) {
        let mut assembler = Assembler::default();
        loop {
            let frame = self.frame();
            let channel = frame.channel();
            if frame != Frame::Heartbeat
                && let Some(command) = assembler.push(frame).unwrap()
            {
                return (channel, command);
            }
        }
    }

    pub(crate) fn frame(&mut self) -> Frame {
        self.socket.write_all(&self.output.copy_to_bytes(self.output.len())).unwrap();
        loop {
            if let Some(frame) = self.decoder.decode(&mut self.input).unwrap() {
                return frame;
            }
            let mut block = [0; 16 << 10];
            let count = self.socket.read(&mut block).unwrap();
            assert!(count > 0, "the broker has closed the connection");
            self.input.extend_from_slice(&block[..count]);
        }
    }
}

pub(crate) fn consume(queue: &str) -> basic::Consume {
    basic::Consume { queue: queue.try_into().unwrap(), ..Default::default() }
}
