//! The public API, over loopback TCP and in memory.

use std::time::Duration;

use bytes::BytesMut;
use leveret_broker::{Broker, Message, Permissions, ReplyCode};
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{
    FieldTable, Frame, FrameDecoder, Method, PROTOCOL_HEADER, Secret, ShortStr, WriteQueue, basic,
    channel, confirm, connection, queue,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, timeout};

const QUEUE: ShortStr = ShortStr::from_static("orders");

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn far_more_than_the_memory_limit_passes_through() {
    let broker = Broker::builder().memory_limit(64 << 10).start().await.unwrap();
    let (mut publisher, mut consumer) = (Client::tcp(&broker).await, Client::tcp(&broker).await);
    let body = |index: u64| format!("{index:0500}");
    let publishing = async {
        for index in 1..=5000 {
            publisher.publish(Message::new(body(index))).await;
        }
    };
    let consuming = async {
        consumer.send(1, basic::Consume { queue: QUEUE, ..Default::default() }).await;
        for delivery_tag in 1..=5000 {
            assert_eq!(consumer.body().await, body(delivery_tag));
            consumer.send(1, basic::Ack { delivery_tag, multiple: false }).await;
        }
    };
    tokio::join!(publishing, consuming);
}

#[tokio::test]
async fn shutdown_says_why_and_frees_the_port() {
    let broker = Broker::start().await.unwrap();
    let (address, mut client) = (broker.address(), Client::tcp(&broker).await);
    assert_eq!(broker.url(), format!("amqp://127.0.0.1:{}", address.port()));
    tokio::join!(broker.shutdown(), async move {
        let Method::ConnectionClose(close) = client.method().await else { panic!() };
        assert_eq!(close.reply_code, ReplyCode::CONNECTION_FORCED);
        client.send(0, connection::CloseOk).await;
        assert_eq!(client.frame().await, None);
    });
    TcpListener::bind(address).await.unwrap();
}

#[tokio::test]
async fn a_port_in_use_is_an_error() {
    let broker = Broker::start().await.unwrap();
    let error = Broker::builder().listen(broker.address()).start().await.unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::AddrInUse);
}

#[tokio::test]
async fn a_wrong_header_is_answered_before_the_stream_ends() {
    let broker = Broker::start().await.unwrap();
    let mut stream = TcpStream::connect(broker.address()).await.unwrap();
    stream.write_all(&b"GET / HTTP/1.1\r\n".repeat(10_000)).await.unwrap();
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).await.unwrap();
    assert_eq!(answer, PROTOCOL_HEADER);
}

#[tokio::test]
async fn cutting_connections_requeues_and_dropping_the_broker_cuts_them() {
    let broker = Broker::start().await.unwrap();
    let mut client = Client::tcp(&broker).await;
    client.publish(Message::new("a")).await;
    client.send(1, basic::Get { queue: QUEUE, ..Default::default() }).await;
    client.body().await;
    assert_eq!((broker.connections(), broker.queue("orders").unwrap().unacked()), (1, 1));
    broker.drop_connections();
    assert_eq!((broker.connections(), broker.messages("orders")), (0, vec![Message::new("a")]));
    assert_eq!(client.frame().await, None);

    let mut client = Client::tcp(&broker).await;
    drop(broker);
    assert_eq!(client.frame().await, None);
}

#[tokio::test(start_paused = true)]
async fn heartbeats_follow_the_paused_clock() {
    let broker = Broker::builder().start_in_memory();
    let mut client = Client::open(broker.connect_in_memory()).await;
    let start = Instant::now();
    assert_eq!(client.frame().await, Some(Frame::Heartbeat));
    assert_eq!(start.elapsed().as_secs(), 30);
    while client.frame().await.is_some() {}
    assert_eq!(start.elapsed().as_secs(), 180);
}

#[tokio::test(start_paused = true)]
async fn faults_take_effect_and_end() {
    let broker = Broker::builder().start_in_memory();
    let mut client = Client::open(broker.connect_in_memory()).await;
    let hour = Duration::from_secs(3600);
    client.send(1, confirm::Select { no_wait: true }).await;

    broker.go_silent(true);
    broker.nack_publishes(true);
    client.publish(Message::new("a")).await;
    assert!(timeout(hour, client.frame()).await.is_err());
    broker.go_silent(false);
    assert!(matches!(client.method().await, Method::BasicNack(_)));
    broker.nack_publishes(false);

    broker.block("for a test");
    client.publish(Message::new("b")).await;
    assert!(timeout(hour, client.method()).await.is_err());
    broker.unblock();
    assert!(matches!(client.method().await, Method::BasicAck(_)));
    assert_eq!(broker.messages("orders"), [Message::new("b")]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_does_not_wait_long_for_a_client_that_never_answers() {
    let broker = Broker::builder().start_in_memory();
    let _client = Client::open(broker.connect_in_memory()).await;
    timeout(Duration::from_secs(2), broker.shutdown()).await.unwrap();
}

#[tokio::test]
async fn a_thousand_connections_are_served_whatever_others_send() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let broker = Broker::start().await.unwrap();
    let mut consumers = Vec::new();
    for _ in 0..1000 {
        let mut consumer = Client::tcp(&broker).await;
        consumer.send(1, basic::Consume { queue: QUEUE, ..Default::default() }).await;
        assert!(matches!(consumer.method().await, Method::BasicConsumeOk(_)));
        consumers.push(consumer);
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..50 {
        let mut broken = Client::tcp(&broker).await;
        let bytes: Vec<_> = (0..1000).map(|_| rng.u8(..)).collect();
        broken.stream.write_all(&bytes).await.unwrap();
        while broken.frame().await.is_some() {}
    }
    assert_eq!(broker.connections(), 1000);
    for index in 0..1000 {
        consumers[0].publish(Message::new(index.to_string())).await;
        assert_eq!(consumers[index].body().await, index.to_string());
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_expires_on_time_though_no_client_speaks() {
    let broker = Broker::builder().start_in_memory();
    let mut client = Client::open(broker.connect_in_memory()).await;
    let arguments = FieldTable::builder()
        .entry("x-message-ttl", 5000)
        .entry("x-dead-letter-exchange", "")
        .entry("x-dead-letter-routing-key", QUEUE);
    let (queue, arguments) = (ShortStr::from_static("delay"), arguments.build().unwrap());
    client.send(1, queue::Declare { queue: queue.clone(), arguments, ..Default::default() }).await;
    client.send(1, basic::Consume { queue: QUEUE, ..Default::default() }).await;
    client.publish_to(queue, Message::new("a")).await;
    let start = Instant::now();
    assert_eq!(client.body().await, "a");
    assert_eq!(start.elapsed().as_secs(), 5);
}

#[tokio::test(start_paused = true)]
async fn the_builder_sets_users_vhosts_and_the_consumer_timeout() {
    let broker = Broker::builder()
        .user("guest", "guest")
        .permit("guest", "test", Permissions::all())
        .consumer_timeout(Duration::from_secs(7))
        .start_in_memory();
    let mut client = Client::enter(broker.connect_in_memory(), "test").await;
    client.publish(Message::new("a")).await;
    client.send(1, basic::Get { queue: QUEUE, ..Default::default() }).await;
    client.body().await;
    assert!(matches!(client.method().await, Method::ChannelClose(_)));
    assert_eq!(broker.messages_in("test", "orders"), [Message::new("a")]);
    assert_eq!(
        (broker.queue("orders"), broker.queue_in("test", "orders").unwrap().ready()),
        (None, 1)
    );
}

/// An open connection with channel 1, that has declared `QUEUE`.
struct Client<S> {
    stream: S,
    input: BytesMut,
    decoder: FrameDecoder,
}

impl Client<TcpStream> {
    async fn tcp(broker: &Broker) -> Self {
        let stream = TcpStream::connect(broker.address()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self::open(stream).await
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Client<S> {
    async fn open(stream: S) -> Self {
        Self::enter(stream, "/").await
    }

    async fn enter(mut stream: S, vhost: &'static str) -> Self {
        stream.write_all(&PROTOCOL_HEADER).await.unwrap();
        let mut client = Self { stream, input: BytesMut::new(), decoder: FrameDecoder::new() };
        let (mechanism, response) = (ShortStr::from_static("PLAIN"), Secret::new("\0guest\0guest"));
        let (frame_max, virtual_host) = (DEFAULT_FRAME_BYTES, ShortStr::from_static(vhost));
        client.send(0, connection::StartOk { mechanism, response, ..Default::default() }).await;
        client.send(0, connection::TuneOk { channel_max: 1, frame_max, heartbeat: 60 }).await;
        client.send(0, connection::Open { virtual_host, ..Default::default() }).await;
        client.send(1, channel::Open::default()).await;
        client.send(1, queue::Declare { queue: QUEUE, ..Default::default() }).await;
        while !matches!(client.method().await, Method::QueueDeclareOk(_)) {}
        client
    }

    async fn send(&mut self, channel: u16, method: impl Into<Method>) {
        let mut output = WriteQueue::new();
        output.push_method(channel, &method.into(), DEFAULT_FRAME_BYTES).unwrap();
        self.stream.write_all_buf(&mut output).await.unwrap();
    }

    async fn publish(&mut self, message: Message) {
        self.publish_to(QUEUE, message).await;
    }

    async fn publish_to(&mut self, routing_key: ShortStr, message: Message) {
        let mut output = WriteQueue::new();
        let publish = basic::Publish { routing_key, ..Default::default() };
        output.push_message(1, &publish, &message, DEFAULT_FRAME_BYTES).unwrap();
        self.stream.write_all_buf(&mut output).await.unwrap();
    }

    /// The next frame, or `None` at the end of the stream.
    async fn frame(&mut self) -> Option<Frame> {
        loop {
            if let Some(frame) = self.decoder.decode(&mut self.input).unwrap() {
                return Some(frame);
            }
            self.input.reserve(4096);
            if self.stream.read_buf(&mut self.input).await.unwrap() == 0 {
                return None;
            }
        }
    }

    async fn method(&mut self) -> Method {
        loop {
            if let Frame::Method { method, .. } = self.frame().await.unwrap() {
                return method;
            }
        }
    }

    async fn body(&mut self) -> bytes::Bytes {
        loop {
            if let Frame::Body { chunk, .. } = self.frame().await.unwrap() {
                return chunk;
            }
        }
    }
}
