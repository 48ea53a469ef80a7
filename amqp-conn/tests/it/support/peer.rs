use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use leveret_codec::{
    AnyMethod, Assembler, FieldTable, Frame, FrameDecoder, Message, Method, ReplyCode, Route,
    ShortStr, WriteQueue, basic, channel, confirm, connection, exchange, queue, tx,
};
use leveret_conn::{Connection, ConnectionBuilder};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;

use super::{URL, quiesce, soon};

const FRAME_MAX: u32 = 128 << 10;
const OFFER: connection::Tune =
    connection::Tune { channel_max: 2047, frame_max: FRAME_MAX, heartbeat: 0 };
/// So large that a script's writes never wait.
const PIPE_BYTES: usize = 64 << 20;

/// Where a test picks up the streams that a client opens.
pub(crate) struct Script(mpsc::UnboundedReceiver<DuplexStream>);

impl Script {
    pub(crate) fn new() -> (Self, ConnectionBuilder) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let builder = Connection::builder(URL).transport(move |_, _| {
            let (client, server) = tokio::io::duplex(PIPE_BYTES);
            let sent = sender.send(server).map_err(std::io::Error::other);
            async { sent.map(|()| client) }
        });
        (Self(receiver), builder)
    }

    /// A client with heartbeats off, its first peer, and the script for its later ones.
    pub(crate) async fn connected() -> (Self, Connection, Peer) {
        let (mut script, builder) = Self::new();
        let (connection, peer) = script.connect(builder.heartbeat(Duration::ZERO)).await;
        (script, connection, peer)
    }

    pub(crate) async fn connect(&mut self, builder: ConnectionBuilder) -> (Connection, Peer) {
        let (connection, peer) = tokio::join!(builder.connect(), self.accept());
        (connection.unwrap(), peer)
    }

    /// The next stream, after a handshake that turns heartbeats off unless the client wants them.
    pub(crate) async fn accept(&mut self) -> Peer {
        let mut peer = self.accept_silently().await;
        peer.shake_hands(OFFER).await;
        peer
    }

    pub(crate) async fn accept_silently(&mut self) -> Peer {
        let mut decoder = FrameDecoder::new();
        decoder.set_max_frame_bytes(FRAME_MAX);
        Peer {
            stream: soon(self.0.recv()).await.expect("the client dials"),
            input: BytesMut::new(),
            decoder,
            assemblers: BTreeMap::new(),
            heard: Vec::new(),
            properties: FieldTable::default(),
        }
    }
}

/// A broker that does only as it is told. It fails the test if frames are cut or out of sequence.
pub(crate) struct Peer {
    stream: DuplexStream,
    input: BytesMut,
    decoder: FrameDecoder,
    assemblers: BTreeMap<u16, Assembler>,
    /// What it has agreed to.
    pub(crate) heard: Vec<Method>,
    properties: FieldTable,
}

impl Peer {
    /// The tag of each consumer that does not ask for another.
    const TAG: ShortStr = ShortStr::from_static("tag");

    /// A client with heartbeats off, and the peer that it is connected to.
    pub(crate) async fn connected() -> (Connection, Self) {
        let (mut script, builder) = Script::new();
        script.connect(builder.heartbeat(Duration::ZERO)).await
    }

    /// The same, with a peer that says that it is this version of RabbitMQ.
    pub(crate) async fn posing_as_rabbitmq(version: &str) -> (Connection, Self) {
        let (mut script, builder) = Script::new();
        let accept = async {
            let mut peer = script.accept_silently().await;
            let properties = FieldTable::builder().entry("product", "RabbitMQ");
            peer.properties = properties.entry("version", version).build().unwrap();
            peer.shake_hands(OFFER).await;
            peer
        };
        let (connection, peer) = tokio::join!(builder.heartbeat(Duration::ZERO).connect(), accept);
        (connection.unwrap(), peer)
    }

    pub(crate) async fn shake_hands(&mut self, offer: connection::Tune) -> connection::TuneOk {
        let start = connection::Start {
            version_minor: 9,
            server_properties: self.properties.clone(),
            mechanisms: "PLAIN".into(),
            ..Default::default()
        };
        self.send(0, start).await;
        let (_, login) = self.expect("connection.start-ok").await;
        self.heard.push(login);
        self.send(0, offer).await;
        let Some((_, Method::ConnectionTuneOk(tuned))) = self.next().await else { panic!() };
        self.expect("connection.open").await;
        self.send(0, connection::OpenOk::default()).await;
        tuned
    }

    /// Agrees to all that the client asks until `work` is done, and confirms nothing.
    pub(crate) async fn serve<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(soon(work));
        loop {
            tokio::select! {
                biased;
                outcome = &mut work => return outcome,
                Some((channel, method)) = self.next() => self.agree(channel, method).await,
            }
        }
    }

    /// Agrees to all that the client has to say for now, and gives that.
    pub(crate) async fn catch_up(&mut self) -> Vec<Method> {
        self.heard.clear();
        self.serve(quiesce()).await;
        std::mem::take(&mut self.heard)
    }

    /// Agrees to all that comes before the method called `name`, and leaves that unanswered.
    pub(crate) async fn serve_until(&mut self, name: &str) -> (u16, Method) {
        loop {
            let (channel, method) = soon(self.next()).await.expect("the client has more to say");
            if method.spec().name() == name {
                return (channel, method);
            }
            self.agree(channel, method).await;
        }
    }

    pub(crate) async fn expect(&mut self, name: &str) -> (u16, Method) {
        let (channel, method) = soon(self.next()).await.expect("the client has more to say");
        assert_eq!(method.spec().name(), name);
        (channel, method)
    }

    pub(crate) async fn agree(&mut self, channel: u16, method: Method) {
        if let Some(reply) = agreement(&method) {
            self.send(channel, reply).await;
        }
        self.heard.push(method);
    }

    /// The client's next method, or `None` once it has hung up.
    pub(crate) async fn next(&mut self) -> Option<(u16, Method)> {
        loop {
            while let Some(frame) = self.decoder.decode(&mut self.input).unwrap() {
                let channel = frame.channel();
                if let Some(command) =
                    self.assemblers.entry(channel).or_default().push(frame).unwrap()
                {
                    return Some((channel, command.into_method()));
                }
            }
            if self.stream.read_buf(&mut self.input).await.unwrap() == 0 {
                return None;
            }
        }
    }

    pub(crate) async fn send(&mut self, channel: u16, method: impl Into<Method>) {
        let mut output = WriteQueue::new();
        output.push_frame(&Frame::Method { channel, method: method.into() }, FRAME_MAX).unwrap();
        self.write(output).await;
    }

    pub(crate) async fn confirm(&mut self, channel: u16, delivery_tag: u64) {
        self.send(channel, basic::Ack { delivery_tag, multiple: false }).await;
    }

    pub(crate) async fn close_channel(&mut self, channel: u16, reply_code: ReplyCode) {
        self.refuse(channel, reply_code, "").await;
    }

    pub(crate) async fn refuse(&mut self, channel: u16, reply_code: ReplyCode, text: &str) {
        let reply_text = ShortStr::truncated(text);
        self.send(channel, channel::Close { reply_code, reply_text, ..Default::default() }).await;
    }

    pub(crate) async fn cancel(&mut self, channel: u16) {
        self.send(channel, basic::Cancel { consumer_tag: Self::TAG, no_wait: true }).await;
    }

    pub(crate) async fn deliver(&mut self, channel: u16, delivery_tag: u64, message: &Message) {
        let deliver =
            basic::Deliver { consumer_tag: Self::TAG, delivery_tag, ..Default::default() };
        self.write(Self::frames(channel, &deliver, message)).await;
    }

    pub(crate) fn returned(channel: u16, route: &Route, message: &Message) -> Bytes {
        let returned = basic::Return {
            reply_code: ReplyCode::NO_ROUTE,
            exchange: route.exchange(),
            routing_key: route.routing_key(),
            ..Default::default()
        };
        Self::frames(channel, &returned, message)
    }

    pub(crate) fn frames(channel: u16, method: &impl AnyMethod, message: &Message) -> Bytes {
        let mut output = WriteQueue::new();
        output.push_message(channel, method, message, FRAME_MAX).unwrap();
        output.copy_to_bytes(output.len())
    }

    pub(crate) async fn write(&mut self, mut bytes: impl Buf) {
        self.stream.write_all_buf(&mut bytes).await.unwrap();
    }
}

fn agreement(method: &Method) -> Option<Method> {
    Some(match method {
        Method::ConnectionClose(_) => connection::CloseOk.into(),
        Method::ConnectionUpdateSecret(_) => connection::UpdateSecretOk.into(),
        Method::ChannelOpen(_) => channel::OpenOk::default().into(),
        Method::ChannelClose(_) => channel::CloseOk.into(),
        Method::ConfirmSelect(_) => confirm::SelectOk.into(),
        Method::TxSelect(_) => tx::SelectOk.into(),
        Method::TxCommit(_) => tx::CommitOk.into(),
        Method::TxRollback(_) => tx::RollbackOk.into(),
        Method::ExchangeDeclare(_) => exchange::DeclareOk.into(),
        Method::QueueBind(_) => queue::BindOk.into(),
        Method::QueueDeclare(declare) => {
            queue::DeclareOk { queue: declare.queue.clone(), ..Default::default() }.into()
        }
        Method::BasicQos(_) => basic::QosOk.into(),
        Method::BasicConsume(basic::Consume { consumer_tag: tag, .. }) => {
            basic::ConsumeOk { consumer_tag: if tag.is_empty() { Peer::TAG } else { tag.clone() } }
                .into()
        }
        Method::BasicCancel(cancel) => {
            basic::CancelOk { consumer_tag: cancel.consumer_tag.clone() }.into()
        }
        _ => return None,
    })
}
