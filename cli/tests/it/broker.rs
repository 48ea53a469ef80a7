use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{Frame, FrameDecoder, Message, Method, WriteQueue, basic, channel, queue};
use rustix::process::Signal;

use crate::command::{Running, closed_pipe, leveret, run};

#[test]
fn it_serves_its_url_until_a_signal_and_then_says_goodbye() {
    for signal in [Signal::INT, Signal::TERM] {
        let mut broker = Running::start(&mut leveret(&["broker", "--listen", "127.0.0.1:0"]));
        let mut client = Client::log_in(&broker.line());
        broker.signal(signal);
        client.wait_for("connection.close");
        drop(client);
        let stopped = broker.finish(b"").exited(0);
        assert_eq!(stopped.said("nothing on disk and is not for production").stdout, "");
    }
}

#[test]
fn it_blocks_publishers_at_the_memory_limit() {
    let mut command = leveret(&["broker", "--listen", "localhost:0", "--memory-limit", "1KiB"]);
    let mut broker = Running::start(command.stderr(closed_pipe()));
    let mut client = Client::log_in(&broker.line());

    let declare = queue::Declare { queue: "q".try_into().unwrap(), ..Default::default() };
    let publish = basic::Publish { routing_key: declare.queue.clone(), ..Default::default() };
    let mut output = WriteQueue::new();
    for method in [Method::from(channel::Open::default()), declare.into()] {
        output.push_method(1, &method, DEFAULT_FRAME_BYTES).unwrap();
    }
    for _ in 0..2 {
        output.push_message(1, &publish, &Message::new(vec![0; 2048]), 4096).unwrap();
    }
    io::copy(&mut output.reader(), &mut client.socket).unwrap();
    client.wait_for("connection.blocked");
}

#[test]
fn a_taken_port_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let failed = run(&["broker", "--listen", &address], b"").exited(1);
    assert_eq!(failed.said(&format!("error: cannot listen on {address}")).stdout, "");
}

#[test]
fn a_closed_stdout_is_an_error() {
    let mut command = leveret(&["broker", "--listen", "127.0.0.1:0"]);
    let broker = Running::start(command.stdout(closed_pipe()));
    broker.finish(b"").exited(1).said("error: cannot write the URL");
}

#[test]
fn bad_flags_show_what_is_expected() {
    run(&["broker", "--listen", "5672"], b"").exited(2).said("such as 127.0.0.1:5672");
    for size in ["lots", "0", "", "5 parsecs"] {
        let args = ["broker", "--listen", "127.0.0.1:0", "--memory-limit", size];
        run(&args, b"").exited(2).said("such as 65536, 500MB or 2GiB");
    }
}

struct Client {
    socket: TcpStream,
    decoder: FrameDecoder,
    input: BytesMut,
}

impl Client {
    /// Logs in by replaying the start of what pika sent.
    fn log_in(url: &str) -> Self {
        let recording = include_bytes!("../wire/pika-blocked-rmq4.client.bin");
        let channel_open = b"\x01\0\x01\0\0\0\x05\0\x14\0\x0a";
        let end = recording.windows(channel_open.len()).position(|bytes| bytes == channel_open);

        let mut socket = TcpStream::connect(url.strip_prefix("amqp://").unwrap()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        socket.write_all(&recording[..end.unwrap()]).unwrap();
        let mut client = Self { socket, decoder: FrameDecoder::new(), input: BytesMut::new() };
        client.wait_for("connection.open-ok");
        client
    }

    fn wait_for(&mut self, name: &str) {
        loop {
            match self.decoder.decode(&mut self.input).unwrap() {
                Some(Frame::Method { method, .. }) if method.spec().name() == name => return,
                Some(_) => {}
                None => {
                    let mut byte = [0];
                    self.socket.read_exact(&mut byte).expect(name);
                    self.input.extend(byte);
                }
            }
        }
    }
}
