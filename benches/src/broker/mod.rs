//! The broker's thread and sockets. The modules below it do no I/O.

mod channel;
mod consumer;
mod refusal;
mod replies;
mod session;
mod store;
mod tls;

use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use bytes::Bytes;
use leveret_codec::ReadBuffer;
use leveret_tests::Authority;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

use self::session::Session;
use self::store::Store;
use crate::{Pace, Supply, Tally};

/// Often enough for the shortest heartbeat that a client can ask for.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// Waking for each message of a client that writes them one by one would cost the broker as much
/// as the client. So after a read this small, it pauses to let more gather.
const TRICKLE_MESSAGES: Range<u64> = 1..32;
const TRICKLE_BYTES: usize = 64 << 10;
const TRICKLE_PAUSE: Duration = Duration::from_micros(100);

/// The broker, on one thread of its own. Dropping it stops it.
#[derive(Debug)]
pub struct CountingBroker {
    url: String,
    store: Arc<Mutex<Store>>,
    _authority: Option<Authority>,
    _running: oneshot::Sender<()>,
}

impl CountingBroker {
    /// Listens on `port` of 127.0.0.1, or on a free one if that is 0.
    pub fn start(port: u16, supply: Supply, pace: Pace) -> io::Result<Self> {
        Self::spawn(port, supply, pace, None)
    }

    /// As [`start`](Self::start), but it speaks TLS. Its URL names the file of its CA.
    pub fn start_tls(port: u16, supply: Supply, pace: Pace) -> io::Result<Self> {
        Self::spawn(port, supply, pace, Some(tls::acceptor().map_err(io::Error::other)?))
    }

    fn spawn(
        port: u16,
        supply: Supply,
        pace: Pace,
        tls: Option<(TlsAcceptor, Authority)>,
    ) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (tls, authority) = tls.unzip();
        let url = match &authority {
            Some(ca) => format!("amqps://{address}?cacertfile={}", ca.certificate_file.display()),
            None => format!("amqp://{address}"),
        };
        let store = Arc::new(Mutex::new(Store::new(supply)));
        let (running, dropped) = oneshot::channel();
        let shared = Arc::clone(&store);
        thread::spawn(move || listen(listener, tls, shared, pace, dropped));
        Ok(Self { url, store, _authority: authority, _running: running })
    }

    /// Where clients connect.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// What it has handled so far.
    pub fn tally(&self) -> Tally {
        self.store.lock().unwrap().tally
    }
}

#[tokio::main(flavor = "current_thread")]
async fn listen(
    listener: std::net::TcpListener,
    tls: Option<TlsAcceptor>,
    store: Arc<Mutex<Store>>,
    pace: Pace,
    mut dropped: oneshot::Receiver<()>,
) {
    let listener = TcpListener::from_std(listener).expect("the runtime has I/O");
    loop {
        tokio::select! {
            _ = &mut dropped => return,
            accepted = listener.accept() => if let Ok((socket, _)) = accepted {
                tokio::spawn(accept(socket, tls.clone(), Arc::clone(&store), pace));
            },
        }
    }
}

async fn accept(
    mut socket: TcpStream,
    tls: Option<TlsAcceptor>,
    store: Arc<Mutex<Store>>,
    pace: Pace,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    match tls {
        Some(tls) => serve(tokio::io::split(tls.accept(socket).await?), &store, pace).await,
        None => serve(socket.split(), &store, pace).await,
    }
}

async fn serve(
    (mut reader, mut writer): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    store: &Mutex<Store>,
    pace: Pace,
) -> io::Result<()> {
    let mut is_flushed = true;
    let (mut session, mut input, mut output) = (Session::new(), ReadBuffer::new(), Bytes::new());
    let mut heartbeats = tokio::time::interval(HEARTBEAT_INTERVAL);
    loop {
        if output.is_empty() {
            // A consumer reuses its batch, unless this still points into it.
            drop(output);
            output = session.poll_output(&mut store.lock().unwrap());
        }
        if output.is_empty() && session.is_closed() {
            break;
        }
        tokio::select! {
            read = reader.read_buf(input.with_room()), if session.wants_input() => {
                let bytes = read?;
                if bytes == 0 {
                    return Ok(());
                }
                let messages = session.handle_input(input.unread(), &mut store.lock().unwrap());
                let is_trickle = TRICKLE_MESSAGES.contains(&messages) && bytes < TRICKLE_BYTES;
                if is_trickle && pace == Pace::Gathering {
                    // tokio's timer would take ten times as long.
                    thread::sleep(TRICKLE_PAUSE);
                }
            }
            flushed = write(&mut writer, &mut output), if !output.is_empty() || !is_flushed => {
                is_flushed = flushed?;
            }
            _ = heartbeats.tick(), if session.wants_heartbeats() => session.send_heartbeat(),
        }
    }
    // Closing with input unread would reset the connection, and could lose the last reply.
    writer.shutdown().await?;
    tokio::io::copy(&mut reader, &mut tokio::io::sink()).await.map(drop)
}

/// Writes some of `output`. With none left it flushes what TLS holds back, and says so.
async fn write(writer: &mut (impl AsyncWrite + Unpin), output: &mut Bytes) -> io::Result<bool> {
    match output.is_empty() {
        true => writer.flush().await.map(|()| true),
        false => writer.write_buf(output).await.map(|_| false),
    }
}
