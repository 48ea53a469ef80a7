//! The broker's thread and sockets. The modules below it do no I/O.

mod channel;
mod consumer;
mod refusal;
mod replies;
mod session;
mod store;

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use bytes::Bytes;
use leveret_codec::ReadBuffer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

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
    address: SocketAddr,
    store: Arc<Mutex<Store>>,
    _running: oneshot::Sender<()>,
}

impl CountingBroker {
    /// Listens on `port` of 127.0.0.1, or on a free one if that is 0.
    pub fn start(port: u16, supply: Supply, pace: Pace) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let store = Arc::new(Mutex::new(Store::new(supply)));
        let (running, dropped) = oneshot::channel();
        let shared = Arc::clone(&store);
        thread::spawn(move || listen(listener, shared, pace, dropped));
        Ok(Self { address, store, _running: running })
    }

    /// Where clients connect.
    pub fn url(&self) -> String {
        format!("amqp://{}", self.address)
    }

    /// What it has handled so far.
    pub fn tally(&self) -> Tally {
        self.store.lock().unwrap().tally
    }
}

#[tokio::main(flavor = "current_thread")]
async fn listen(
    listener: std::net::TcpListener,
    store: Arc<Mutex<Store>>,
    pace: Pace,
    mut dropped: oneshot::Receiver<()>,
) {
    let listener = TcpListener::from_std(listener).expect("the runtime has I/O");
    loop {
        tokio::select! {
            _ = &mut dropped => return,
            accepted = listener.accept() => if let Ok((socket, _)) = accepted {
                tokio::spawn(serve(socket, Arc::clone(&store), pace));
            },
        }
    }
}

async fn serve(mut socket: TcpStream, store: Arc<Mutex<Store>>, pace: Pace) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut reader, mut writer) = socket.split();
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
            written = writer.write_buf(&mut output), if !output.is_empty() => {
                written?;
            }
            _ = heartbeats.tick(), if session.wants_heartbeats() => session.send_heartbeat(),
        }
    }
    // Closing with input unread would reset the connection, and could lose the last reply.
    writer.shutdown().await?;
    tokio::io::copy(&mut reader, &mut tokio::io::sink()).await.map(drop)
}
