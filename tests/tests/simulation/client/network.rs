//! Carries bytes between the client and the broker, in random pieces and with random delays.

use std::future::{pending, poll_fn};
use std::io;
use std::task::{Poll, Waker};
use std::time::Duration;

use bytes::Buf;
use leveret_broker::internals::{ConnectionId, Link};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::sleep;

use crate::client::faults::Fault;
use crate::client::ledger::Ledger;
use crate::client::tap::Tap;
use crate::client::world::{self, plan};
use crate::journal::trace;
use crate::random::{one_in, up_to};

/// How often the broker looks at a connection's timers.
const TICK: Duration = Duration::from_secs(1);

/// One connection's way through the network, for as long as the broker knows of it.
pub(crate) struct Cable {
    pub(crate) damage: Option<Damage>,
    tap: Tap,
    task: Option<Waker>,
}

/// Nothing more gets through. The kinds differ in who is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Damage {
    BothKnow,
    ClientKnows,
    NeitherKnows,
}

impl Cable {
    pub(crate) fn wake(&mut self) {
        self.task.take().into_iter().for_each(Waker::wake);
    }
}

pub(crate) fn dial() -> io::Result<DuplexStream> {
    if world::with(|world| world.faults_in_force.contains(&Fault::Outage)) {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    let (client, server) = tokio::io::duplex(plan().pipe_bytes);
    let id = world::broker(|broker, now| broker.accept(now));
    trace!("{id:?} is dialled");
    world::with(|world| {
        world.cables.insert(id, Cable { damage: None, tap: Tap::new(), task: None });
        world.ledger.backlog.restart();
    });
    tokio::spawn(async move {
        tokio::select! {
            biased;
            () = keep_time(id) => {}
            () = carry(id, server) => {}
        }
        trace!("{id:?} is gone");
        world::broker(|broker, now| broker.handle_disconnect(id, now));
        world::with(|world| world.cables.remove(&id));
    });
    Ok(client)
}

/// Ends when the broker is to hear that the link is down.
async fn carry(id: ConnectionId, mut stream: DuplexStream) {
    let (reader, writer) = tokio::io::split(&mut stream);
    let damage = tokio::select! {
        biased;
        damage = until(id, || world::with(|world| world.cables[&id].damage)) => damage,
        _ = carry_up(id, reader) => Damage::BothKnow,
        _ = carry_down(id, writer) => Damage::BothKnow,
    };
    match damage {
        Damage::BothKnow => return,
        Damage::ClientKnows => drop(stream),
        Damage::NeitherKnows => {}
    }
    pending().await
}

async fn carry_up(id: ConnectionId, mut reader: impl AsyncRead + Unpin) -> io::Result<()> {
    let mut buffer = vec![0; plan().longest_chunk];
    loop {
        until(id, || matches!(link(id), Link::Open | Link::Finishing).then_some(())).await;
        let chunk = match reader.read(&mut buffer[..chunk_size()]).await? {
            0 => return Ok(()),
            count => &buffer[..count],
        };
        world::ledger(|ledger| ledger.backlog.carried(chunk.len()));
        delay().await;
        with_tap(id, |tap, ledger| tap.client_sent(chunk, ledger));
        world::broker(|broker, now| broker.handle_input(id, chunk, now));
    }
}

async fn carry_down(id: ConnectionId, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
    loop {
        let output = until(id, || world::broker(|broker, now| broker.poll_transmit(id, now))).await;
        let mut output = with_tap(id, |tap, ledger| tap.broker_sent(output, ledger));
        while output.has_remaining() {
            delay().await;
            writer.write_all_buf(&mut (&mut output).take(chunk_size())).await?;
        }
    }
}

/// Ends when the broker has given the connection up.
async fn keep_time(id: ConnectionId) {
    while link(id) != Link::Gone {
        sleep(TICK).await;
        world::broker(|broker, now| broker.handle_timeout(id, now));
    }
}

/// Tries `attempt` now, and again whenever something changes for this cable.
async fn until<T>(id: ConnectionId, mut attempt: impl FnMut() -> Option<T>) -> T {
    poll_fn(|cx| {
        let outcome = attempt();
        world::with(|world| world.cables.get_mut(&id).unwrap().task = Some(cx.waker().clone()));
        outcome.map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

async fn delay() {
    world::stir();
    let longest = plan().longest_delay;
    if !longest.is_zero() && world::is_stormy() && one_in(4) {
        sleep(up_to(longest)).await;
    }
}

fn chunk_size() -> usize {
    fastrand::usize(1..=plan().longest_chunk)
}

fn link(id: ConnectionId) -> Link {
    world::with(|world| world.broker.link(id))
}

fn with_tap<T>(id: ConnectionId, act: impl FnOnce(&mut Tap, &mut Ledger) -> T) -> T {
    world::with(|world| act(&mut world.cables.get_mut(&id).unwrap().tap, &mut world.ledger))
}
