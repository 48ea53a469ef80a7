//! A connection that tasks share: they fill one buffer, and one task writes and reads.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use leveret_codec::connection;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::Notify;
use tokio::task;

use crate::frames::{self, Input};
use crate::wire::{CHANNEL, Wire};

pub(crate) struct Outbox {
    state: Mutex<State>,
    filled: Notify,
}

struct State {
    bytes: Vec<u8>,
    channels: Vec<Unconfirmed>,
}

#[derive(Clone, Default)]
struct Unconfirmed {
    /// The number before the first of `tasks`. One queue confirms in order.
    confirmed: u64,
    tasks: VecDeque<Arc<Notify>>,
}

pub(crate) struct Reader {
    socket: OwnedReadHalf,
    input: Input,
}

/// Runs `work` on the connection, beside the loop that writes, and then closes it.
pub(crate) async fn share<T>(
    Wire { socket, input, .. }: Wire,
    channels: usize,
    work: impl AsyncFnOnce(&Arc<Outbox>, &mut Reader) -> Result<T>,
) -> Result<T> {
    socket.set_nonblocking(true)?;
    let (socket, writer) = TcpStream::from_std(socket)?.into_split();
    let state = State { bytes: Vec::new(), channels: vec![Unconfirmed::default(); channels] };
    let outbox = Arc::new(Outbox { state: Mutex::new(state), filled: Notify::new() });
    let work = async {
        let mut reader = Reader { socket, input };
        let outcome = work(&outbox, &mut reader).await?;
        outbox.send(&[&frames::method(0, connection::Close::default())?], None);
        let closed = frames::method(0, connection::CloseOk)?;
        while reader.frame().await? != closed {}
        Ok(outcome)
    };
    tokio::select! {
        biased;
        outcome = work => outcome,
        failure = outbox.write_to(writer) => failure,
    }
}

impl Outbox {
    /// Queues `frames`. For a message, `waiter` is its channel and the task to wake at its confirm.
    pub(crate) fn send(&self, frames: &[&[u8]], waiter: Option<(u16, Arc<Notify>)>) {
        let mut state = self.state.lock().unwrap();
        let was_empty = state.bytes.is_empty();
        frames.iter().for_each(|part| state.bytes.extend_from_slice(part));
        if let Some((channel, task)) = waiter {
            state.channel(channel).tasks.push_back(task);
        }
        drop(state);
        if was_empty {
            self.filled.notify_one();
        }
    }

    /// Wakes each task at its confirm. It returns only if it fails.
    pub(crate) async fn read_confirms(&self, reader: &mut Reader) -> Result<()> {
        let mut confirmed = Vec::new();
        loop {
            let (channel, number) = frames::confirm(reader.frame().await?)?;
            self.state.lock().unwrap().channel(channel).confirm(number, &mut confirmed);
            confirmed.drain(..).for_each(|task| task.notify_one());
        }
    }

    async fn write_to<T>(&self, mut socket: OwnedWriteHalf) -> Result<T> {
        let mut bytes = Vec::new();
        loop {
            self.filled.notified().await;
            // A task that is woken runs next, so without this each write would hold one message.
            task::yield_now().await;
            mem::swap(&mut bytes, &mut self.state.lock().unwrap().bytes);
            socket.write_all(&bytes).await?;
            bytes.clear();
        }
    }
}

impl State {
    fn channel(&mut self, id: u16) -> &mut Unconfirmed {
        &mut self.channels[usize::from(id - CHANNEL)]
    }
}

impl Unconfirmed {
    fn confirm(&mut self, number: u64, tasks: &mut Vec<Arc<Notify>>) {
        while self.confirmed < number {
            tasks.extend(self.tasks.pop_front());
            self.confirmed += 1;
        }
    }
}

impl Reader {
    /// The next frame, with its framing.
    pub(crate) async fn frame(&mut self) -> Result<&[u8]> {
        loop {
            if let Some(length) = self.input.next_length() {
                return Ok(self.input.take(length));
            }
            let read = self.socket.read(self.input.room()).await?;
            self.input.filled(read)?;
        }
    }
}
