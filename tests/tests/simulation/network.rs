//! Carries bytes between a client and a broker, in pieces and with delays that a simulation chooses.

use std::future::{pending, poll_fn};
use std::io;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use bytes::{BufMut, BytesMut};
use leveret_broker::internals::{ConnectionId, Machine, SocketState};
use leveret_codec::WriteQueue;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::sleep;

use crate::journal::trace;

/// How often the broker looks at a connection's timers, at the least.
pub(crate) const TICK: Duration = Duration::from_secs(1);

/// One connection, as its simulation keeps it for as long as the broker knows of it.
pub(crate) trait Path: Copy + std::fmt::Debug + Send + Sync + 'static {
    /// Acts on the broker at its far end.
    fn broker<T>(self, act: impl FnOnce(&mut Machine, ConnectionId, Instant) -> T) -> T;
    fn health<T>(self, act: impl FnOnce(&mut Health) -> T) -> T;
    /// No timer that the broker sets from now on is due sooner.
    fn shortest_timer(self) -> Duration {
        TICK
    }
    /// The size of the next piece.
    fn chunk_size(self) -> usize;
    /// How much it takes from the broker ahead of what the client has got.
    fn buffer_bytes(self) -> usize;
    /// Takes as long as so many bytes do on their way.
    fn travel(self, direction: Direction, bytes: usize) -> impl Future<Output = ()> + Send;
    /// Gives the broker what the client sent.
    fn deliver(self, bytes: &[u8]);
    /// Turns the broker's output into what the client is to get.
    fn tap(self, output: WriteQueue) -> WriteQueue;
    fn forget(self);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    ToBroker,
    ToClient,
}

#[derive(Default)]
pub(crate) struct Health {
    pub(crate) damage: Option<Damage>,
    task: Option<Waker>,
}

/// Nothing more gets through. The kinds differ in who is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Damage {
    BothKnow,
    ClientKnows,
    BrokerKnows,
    NeitherKnows,
}

impl Health {
    pub(crate) fn cut(&mut self, damage: Damage) {
        self.damage.get_or_insert(damage);
        self.wake();
    }

    pub(crate) fn wake(&mut self) {
        self.task.take().into_iter().for_each(Waker::wake);
    }
}

/// Gives the client's end, which takes `pipe_bytes` before a write has to wait.
pub(crate) fn open(path: impl Path, pipe_bytes: usize) -> DuplexStream {
    trace!("{path:?} is dialled");
    let (client, server) = tokio::io::duplex(pipe_bytes);
    tokio::spawn(async move {
        let left_open = tokio::select! {
            biased;
            () = keep_time(path) => None,
            left_open = carry(path, server) => left_open,
        };
        trace!("{path:?} is gone");
        path.broker(|broker, id, now| broker.handle_disconnect(id, now));
        path.forget();
        if let Some(mut stream) = left_open {
            let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
        }
    });
    client
}

/// Tries `attempt` now, and again whenever something changes for this path.
pub(crate) async fn until<T>(path: impl Path, mut attempt: impl FnMut() -> Option<T>) -> T {
    poll_fn(|cx| {
        let outcome = attempt();
        path.health(|health| health.task = Some(cx.waker().clone()));
        outcome.map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

/// Ends when the broker is to hear that the link is down, with the stream if the client is not to.
async fn carry(path: impl Path, mut stream: DuplexStream) -> Option<DuplexStream> {
    let (reader, writer) = tokio::io::split(&mut stream);
    let damage = tokio::select! {
        biased;
        damage = until(path, || path.health(|health| health.damage)) => damage,
        _ = carry_up(path, reader) => Damage::BothKnow,
        _ = carry_down(path, writer) => Damage::BothKnow,
    };
    match damage {
        Damage::BothKnow => return None,
        Damage::BrokerKnows => return Some(stream),
        Damage::ClientKnows => drop(stream),
        Damage::NeitherKnows => {}
    }
    pending().await
}

async fn carry_up(path: impl Path, mut reader: impl AsyncRead + Unpin) -> io::Result<()> {
    let mut chunk = Vec::new();
    loop {
        until(path, || {
            matches!(link(path), SocketState::Open | SocketState::Finishing).then_some(())
        })
        .await;
        chunk.clear();
        let most = path.chunk_size();
        chunk.reserve(most);
        let count = reader.read_buf(&mut (&mut chunk).limit(most)).await?;
        path.travel(Direction::ToBroker, count).await;
        match count {
            0 => return Ok(()),
            _ => path.deliver(&chunk),
        }
    }
}

async fn carry_down(path: impl Path, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut buffer = BytesMut::new();
    loop {
        until(path, || {
            while buffer.len() <= path.buffer_bytes()
                && let Some(output) = path.broker(|broker, id, now| broker.poll_transmit(id, now))
            {
                buffer.put(path.tap(output));
            }
            (!buffer.is_empty()).then_some(())
        })
        .await;
        let chunk = buffer.split_to(path.chunk_size().min(buffer.len()));
        path.travel(Direction::ToClient, chunk.len()).await;
        writer.write_all(&chunk).await?;
    }
}

/// Ends when the broker has given the connection up.
async fn keep_time(path: impl Path) {
    while link(path) != SocketState::Gone {
        let until_due = path.broker(|broker, _, now| broker.poll_expiry().map(|due| due - now));
        sleep(until_due.unwrap_or(TICK).min(TICK).min(path.shortest_timer())).await;
        path.broker(|broker, id, now| broker.handle_timeout(id, now));
    }
}

fn link(path: impl Path) -> SocketState {
    path.broker(|broker, id, _| broker.socket_state(id))
}
