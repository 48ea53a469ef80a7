//! A link to the embedded broker that can be slow, paused or cut, and that can change what is said.

use std::collections::HashMap;
use std::future::{pending, ready};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use leveret_codec::{Frame, FrameDecoder, Method, ReplyCode, ShortStr, WriteQueue, channel};
use leveret_connector::conn::{Connection, ConnectionBuilder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::{broadcast, mpsc, watch};
use tokio::time::sleep;

use super::Rig;

/// A slow link passes its bytes on in this many pieces a second.
const PIECES_A_SECOND: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    ToBroker,
    ToClient,
}

/// Each setting applies at once, to all connections made with [`builder`](Self::builder). The rig's
/// own connections do not pass through it.
#[derive(Clone)]
pub(crate) struct Relay {
    rig: Rig,
    network: watch::Sender<Network>,
    cuts: broadcast::Sender<Cut>,
    filters: Arc<Mutex<Vec<Filter>>>,
}

type Filter = Box<dyn FnMut(Direction, Frame, &mut Link) -> Option<Frame> + Send>;

#[derive(Clone, Copy, Default)]
struct Network {
    /// In bytes a second, by direction.
    rates: [Option<usize>; 2],
    is_paused: bool,
    is_down: bool,
}

#[derive(Clone, Copy)]
enum Cut {
    BothSides,
    ClientSide,
}

impl Relay {
    pub(crate) fn to(rig: &Rig) -> Self {
        let (network, cuts) = (watch::Sender::default(), broadcast::Sender::new(16));
        Self { rig: rig.clone(), network, cuts, filters: Arc::default() }
    }

    pub(crate) fn builder(&self) -> ConnectionBuilder {
        let relay = self.clone();
        Connection::builder("amqp://relay.invalid").transport(move |_, _| ready(relay.dial()))
    }

    /// The sender's writes still succeed at once, and wait in a buffer that has no limit.
    pub(crate) fn limit_rate(&self, direction: Direction, bytes_a_second: usize) {
        self.network
            .send_modify(|network| network.rates[direction as usize] = Some(bytes_a_second));
    }

    /// While it is paused nothing arrives, and nothing is lost.
    pub(crate) fn pause(&self, is_paused: bool) {
        self.network.send_modify(|network| network.is_paused = is_paused);
    }

    /// Ends every connection, with what is in its buffers.
    pub(crate) fn cut(&self) {
        _ = self.cuts.send(Cut::BothSides);
    }

    /// Ends every connection for its client. The broker's side stays open and silent, until a
    /// [`cut`](Self::cut) or until the broker gives it up.
    pub(crate) fn cut_client_side(&self) {
        _ = self.cuts.send(Cut::ClientSide);
    }

    pub(crate) fn refuse_connections(&self, is_down: bool) {
        self.network.send_modify(|network| network.is_down = is_down);
    }

    /// Passes each frame through `filter` as it enters the relay, after any earlier filter. What
    /// that returns goes on, behind any frames that it has [sent](Link::send).
    pub(crate) fn filter(
        &self,
        filter: impl FnMut(Direction, Frame, &mut Link) -> Option<Frame> + Send + 'static,
    ) {
        self.filters.lock().unwrap().push(Box::new(filter));
    }

    pub(crate) fn clear_filters(&self) {
        self.filters.lock().unwrap().clear();
    }

    /// Answers the client's methods that `is_refused` picks by closing their channel.
    pub(crate) fn refuse(
        &self,
        code: ReplyCode,
        text: &str,
        mut is_refused: impl FnMut(&Method) -> bool + Send + 'static,
    ) {
        let text = text.to_owned();
        self.filter(move |direction, frame, link| match &frame {
            Frame::Method { channel, method }
                if direction == Direction::ToBroker && is_refused(method) =>
            {
                link.close_channel(*channel, code, &text);
                None
            }
            _ => Some(frame),
        });
    }

    /// Has the broker give this name as its product, with the version of a recent RabbitMQ.
    pub(crate) fn pose_as(&self, product: &'static str) {
        self.filter(move |_, mut frame, _| {
            if let Frame::Method { method: Method::ConnectionStart(start), .. } = &mut frame {
                let others =
                    start.server_properties.to_builder().remove("product").remove("version");
                let posed = others.entry("product", product).entry("version", "4.2.0");
                start.server_properties = posed.build().unwrap();
            }
            Some(frame)
        });
    }

    fn dial(&self) -> io::Result<DuplexStream> {
        if self.network.borrow().is_down {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (theirs, ours) = tokio::io::duplex(4 << 20);
        tokio::spawn(self.clone().serve(ours, self.rig.connect_in_memory(), self.cuts.subscribe()));
        Ok(theirs)
    }

    async fn serve(
        self,
        mut client: DuplexStream,
        mut broker: DuplexStream,
        mut cuts: broadcast::Receiver<Cut>,
    ) {
        let cut = tokio::select! {
            biased;
            cut = cuts.recv() => cut,
            () = self.connect(&mut client, &mut broker) => return,
        };
        drop(client);
        if let Ok(Cut::ClientSide) = cut {
            let full_cut = async { while let Ok(Cut::ClientSide) = cuts.recv().await {} };
            let mut nowhere = tokio::io::sink();
            tokio::select! {
                biased;
                () = full_cut => {}
                _ = tokio::io::copy(&mut broker, &mut nowhere) => {}
            }
        }
    }

    /// Ends when one side has hung up, and the other has been sent all that came before that.
    async fn connect(&self, client: &mut DuplexStream, broker: &mut DuplexStream) {
        let (from_client, to_client) = tokio::io::split(client);
        let (from_broker, to_broker) = tokio::io::split(broker);
        let (broker_buffer, for_broker) = mpsc::unbounded_channel();
        let (client_buffer, for_client) = mpsc::unbounded_channel();
        let buffers = [broker_buffer, client_buffer];
        let link = Mutex::new(Link { buffers, closing: HashMap::new() });
        tokio::select! {
            biased;
            () = self.receive(Direction::ToBroker, from_client, &link) => {}
            () = self.receive(Direction::ToClient, from_broker, &link) => {}
            _ = self.transmit(Direction::ToBroker, for_broker, to_broker) => {}
            _ = self.transmit(Direction::ToClient, for_client, to_client) => {}
        }
    }

    async fn receive(
        &self,
        direction: Direction,
        mut sender: impl AsyncRead + Unpin,
        link: &Mutex<Link>,
    ) {
        let (mut decoder, mut bytes) = (FrameDecoder::new(), BytesMut::new());
        while let Ok(1..) = sender.read_buf(&mut bytes).await {
            let (mut link, mut filters) = (link.lock().unwrap(), self.filters.lock().unwrap());
            while let Some(frame) = decoder.decode(&mut bytes).unwrap() {
                let frame = link.unless_closing(direction, frame);
                let pass =
                    |frame: Option<_>, filter: &mut Filter| filter(direction, frame?, &mut link);
                if let Some(frame) = filters.iter_mut().fold(frame, pass) {
                    link.send(direction, frame);
                }
            }
            bytes.reserve(64 << 10);
        }
        _ = link.lock().unwrap().buffers[direction as usize].send(None);
        pending().await
    }

    async fn transmit(
        &self,
        direction: Direction,
        mut buffer: mpsc::UnboundedReceiver<Option<Bytes>>,
        mut receiver: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut network = self.network.subscribe();
        let mut allowance = 0;
        while let Some(Some(mut bytes)) = buffer.recv().await {
            while !bytes.is_empty() {
                let rate = network.borrow().rates[direction as usize];
                if let (Some(rate), 0) = (rate, allowance) {
                    sleep(Duration::from_secs(1) / PIECES_A_SECOND as u32).await;
                    allowance = rate.div_ceil(PIECES_A_SECOND);
                }
                _ = network.wait_for(|network| !network.is_paused).await;
                let count = rate.map_or(bytes.len(), |_| bytes.len().min(allowance));
                allowance = allowance.saturating_sub(count);
                receiver.write_all(&bytes.split_to(count)).await?;
            }
        }
        Ok(())
    }
}

/// One connection, as a [filter](Relay::filter) sees it.
pub(crate) struct Link {
    /// By direction. `None` is the sender's hanging up.
    buffers: [mpsc::UnboundedSender<Option<Bytes>>; 2],
    /// The channels that the relay is closing, with what their client is to be told.
    closing: HashMap<u16, channel::Close>,
}

impl Link {
    /// Adds a frame, which no filter sees.
    pub(crate) fn send(&mut self, direction: Direction, frame: Frame) {
        let mut bytes = WriteQueue::new();
        bytes.push_frame(&frame, u32::MAX).unwrap();
        _ = self.buffers[direction as usize].send(Some(bytes.copy_to_bytes(bytes.len())));
    }

    pub(crate) fn send_method(
        &mut self,
        direction: Direction,
        channel: u16,
        method: impl Into<Method>,
    ) {
        self.send(direction, Frame::Method { channel, method: method.into() });
    }

    /// Closes a channel on both sides. The client first gets the answers to all that it has sent
    /// so far, and what it sends from now on is dropped, as a broker would drop it.
    pub(crate) fn close_channel(&mut self, channel: u16, reply_code: ReplyCode, text: &str) {
        let reply_text = ShortStr::truncated(text);
        let close = channel::Close { reply_code, reply_text, ..Default::default() };
        self.send_method(Direction::ToBroker, channel, close.clone());
        self.closing.insert(channel, close);
    }

    /// Plays each side's part in the closing of a channel, and lets other frames through.
    fn unless_closing(&mut self, direction: Direction, frame: Frame) -> Option<Frame> {
        use Direction::{ToBroker, ToClient};
        let channel = frame.channel();
        let Some(close) = self.closing.get(&channel).cloned() else { return Some(frame) };
        let Frame::Method { method, .. } = &frame else {
            return (direction == ToClient).then_some(frame);
        };
        match (direction, method) {
            (ToClient, Method::ChannelCloseOk(_)) => self.send_method(ToClient, channel, close),
            (ToClient, Method::ChannelClose(_)) => {
                self.send_method(ToBroker, channel, channel::CloseOk);
            }
            (ToClient, _) => return Some(frame),
            (ToBroker, Method::ChannelCloseOk(_)) => _ = self.closing.remove(&channel),
            (ToBroker, Method::ChannelClose(_)) => {
                self.send_method(ToClient, channel, channel::CloseOk);
            }
            (ToBroker, _) => {}
        }
        None
    }
}
