use std::io;
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::BytesMut;
use leveret_broker::Broker;
use leveret_codec::{Frame, FrameDecoder, Method};
use leveret_connector::conn::{Connection, ConnectionBuilder, Queue};
use leveret_connector::{RabbitSink, RabbitSource, Record};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::{deliver, quiesce, records, text};

/// The queue that [`Rig::source`] reads.
pub(crate) const JOBS: &str = "jobs";
/// The queue that [`Rig::sink`] publishes to.
pub(crate) const OUT: &str = "out";
/// The queue that [`Rig::dead_letters`] publishes to.
pub(crate) const DEAD: &str = "dead";

/// The embedded broker behind a network that can fail, and that notes what clients send.
#[derive(Clone)]
pub(crate) struct Rig(Arc<Network>);

struct Network {
    broker: Broker,
    is_down: AtomicBool,
    sent: Mutex<Vec<Method>>,
}

impl Rig {
    /// It has no queues.
    pub(crate) fn bare(broker: leveret_broker::BrokerBuilder) -> Self {
        let broker = broker.start_in_memory();
        Self(Arc::new(Network { broker, is_down: false.into(), sent: Mutex::default() }))
    }

    pub(crate) async fn with(broker: leveret_broker::BrokerBuilder) -> Self {
        let rig = Self::bare(broker);
        for queue in [JOBS, OUT, DEAD] {
            rig.declare(Queue::new(queue)).await;
        }
        rig
    }

    pub(crate) async fn new() -> Self {
        Self::with(Broker::builder()).await
    }

    /// [`JOBS`] holds this many messages, whose bodies count from 0.
    pub(crate) async fn holding(count: usize) -> Self {
        let rig = Self::new().await;
        rig.fill(JOBS, 0..count).await;
        rig
    }

    pub(crate) fn builder(&self) -> ConnectionBuilder {
        let rig = self.clone();
        Connection::builder("amqp://broker.invalid")
            .transport(move |_, _| std::future::ready(rig.dial()))
    }

    pub(crate) fn source(&self) -> RabbitSource {
        RabbitSource::new(self.builder(), JOBS)
    }

    pub(crate) fn sink(&self) -> RabbitSink {
        self.sink_to(OUT)
    }

    pub(crate) fn dead_letters(&self) -> leveret_connector::OnError {
        leveret_connector::OnError::dead_letter(self.sink_to(DEAD))
    }

    pub(crate) fn sink_to(&self, queue: &str) -> RabbitSink {
        RabbitSink::new(self.builder()).queue(queue)
    }

    pub(crate) async fn connect(&self) -> Connection {
        self.builder().recovery(None).connect().await.unwrap()
    }

    pub(crate) async fn declare(&self, queue: Queue) {
        let connection = self.connect().await;
        connection.declare_queue(queue).await.unwrap();
        connection.close().await.unwrap();
    }

    pub(crate) async fn fill(&self, queue: &str, numbers: Range<usize>) {
        self.put(queue, records(numbers)).await;
    }

    pub(crate) async fn put(&self, queue: &str, records: Vec<Record>) {
        deliver(self.sink_to(queue).keep_properties(), records).await.unwrap();
    }

    /// Cuts every connection, and refuses new ones until [`come_back`](Self::come_back).
    pub(crate) fn go_down(&self) {
        self.0.is_down.store(true, Relaxed);
        self.drop_connections();
    }

    pub(crate) fn come_back(&self) {
        self.0.is_down.store(false, Relaxed);
    }

    /// The bodies of a queue's ready messages, once nothing is in flight.
    pub(crate) async fn bodies(&self, queue: &str) -> Vec<String> {
        quiesce().await;
        self.messages(queue).iter().map(|message| text(message.body())).collect()
    }

    /// The ready and the unacked messages of [`JOBS`], once nothing is in flight.
    pub(crate) async fn counts(&self) -> (usize, usize) {
        quiesce().await;
        let queue = self.queue(JOBS).expect("the queue exists");
        (queue.ready(), queue.unacked())
    }

    /// The methods that clients have sent since this was last asked.
    pub(crate) async fn sent(&self) -> Vec<Method> {
        quiesce().await;
        std::mem::take(&mut self.0.sent.lock().unwrap())
    }

    /// The tag and the `multiple` flag of each ack among [those](Self::sent).
    pub(crate) async fn acks(&self) -> Vec<(u64, bool)> {
        let ack = |method| match method {
            Method::BasicAck(ack) => Some((ack.delivery_tag, ack.multiple)),
            _ => None,
        };
        self.sent().await.into_iter().filter_map(ack).collect()
    }

    /// How many publishes are among [those](Self::sent).
    pub(crate) async fn publishes(&self) -> usize {
        self.sent().await.iter().filter(|method| matches!(method, Method::BasicPublish(_))).count()
    }

    fn dial(&self) -> io::Result<DuplexStream> {
        if self.0.is_down.load(Relaxed) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (client, relay) = tokio::io::duplex(4 << 20);
        tokio::spawn(self.clone().relay(relay, self.connect_in_memory()));
        Ok(client)
    }

    async fn relay(self, client: DuplexStream, broker: DuplexStream) {
        let (mut from_client, mut to_client) = tokio::io::split(client);
        let (mut from_broker, mut to_broker) = tokio::io::split(broker);
        let (mut decoder, mut bytes) = (FrameDecoder::new(), BytesMut::new());
        let upstream = async {
            let mut block = vec![0; 64 << 10];
            while let Ok(count @ 1..) = from_client.read(&mut block).await {
                bytes.extend_from_slice(&block[..count]);
                while let Some(frame) = decoder.decode(&mut bytes).unwrap() {
                    if let Frame::Method { method, .. } = frame {
                        self.0.sent.lock().unwrap().push(method);
                    }
                }
                _ = to_broker.write_all(&block[..count]).await;
            }
        };
        tokio::select! {
            biased;
            () = upstream => {}
            _ = tokio::io::copy(&mut from_broker, &mut to_client) => {}
        }
    }
}

impl Deref for Rig {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.0.broker
    }
}
