//! The sink's task: it keeps a window of parcels in flight, and answers barriers in their order.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use leveret_conn::Connection;
use tokio::sync::mpsc;

use super::RabbitSink;
use super::address::Addresser;
use super::parcel::{Deadline, Failure, Letter, Parcel, Post, weight};
use super::repair::Repairer;
use crate::background::{Command, Reply, WorkerInbox};
use crate::{BadRecord, Meter, Record, Result, State};

/// A window is sent in this many parcels, so that it is refilled before it is empty.
const PARCELS_IN_WINDOW: usize = 4;

pub(super) struct Courier {
    post: Post,
    addresser: Addresser,
    repairer: Repairer,
    state: State,
    confirm_timeout: Option<Duration>,
    window: Load,

    backlog: VecDeque<Letter>,
    /// Each with the barriers that follow it.
    in_flight: VecDeque<(Parcel, Vec<Reply>)>,
    load: Load,
    closer: Option<Reply>,
}

#[derive(Clone, Copy, Default)]
struct Load {
    messages: usize,
    bytes: usize,
}

impl Courier {
    pub(super) async fn open(
        sink: RabbitSink,
        connection: Connection,
        state: State,
        meter: Meter,
    ) -> Result<Self> {
        let mut addresser = Addresser::new(&sink)?;
        addresser.login = connection.peer().user().map(Bytes::copy_from_slice);
        Ok(Self {
            post: Post::open(connection, meter.clone()).await?,
            addresser,
            repairer: Repairer::open(&sink, meter).await?,
            state,
            confirm_timeout: sink.confirm_timeout,
            window: Load { messages: sink.max_unconfirmed, bytes: sink.max_unconfirmed_bytes },
            backlog: VecDeque::new(),
            in_flight: VecDeque::new(),
            load: Load::default(),
            closer: None,
        })
    }

    pub(super) async fn run(mut self, mut inbox: WorkerInbox) {
        let delivered = tokio::select! {
            biased;
            _ = &mut inbox.writer_gone => return,
            delivered = self.deliver(&mut inbox.commands) => delivered,
        };
        if let Err(error) = delivered {
            return inbox.failure.set(error);
        }
        // Every record is confirmed, so a close that goes wrong loses nothing.
        let _ = self.repairer.close().await;
        let _ = self.post.connection.close().await;
        if let Some(closer) = self.closer {
            let _ = closer.send(self.state);
        }
    }

    async fn deliver(&mut self, commands: &mut mpsc::Receiver<Command>) -> Result<()> {
        loop {
            let takes_commands = self.backlog.is_empty() && self.closer.is_none();
            let sendable = self.sendable();
            let oldest = self.in_flight.front_mut();
            let heard = async { Some(self.post.hear(&mut oldest?.0).await) };
            tokio::select! {
                biased;
                Some(failures) = heard => self.finish_oldest(failures).await?,
                () = async {}, if sendable > 0 => self.send(sendable).await,
                Some(command) = commands.recv(), if takes_commands => self.take(command).await?,
                else => return Ok(()),
            }
        }
    }

    async fn take(&mut self, command: Command) -> Result<()> {
        match (command, self.in_flight.back_mut()) {
            (Command::Write(records), _) => return self.address(records).await,
            (Command::Flush(_, reply), Some((_, barriers))) => barriers.push(reply),
            (Command::Flush(_, reply), None) => _ = reply.send(self.state.clone()),
            (Command::Close(reply), _) => self.closer = Some(reply),
        }
        Ok(())
    }

    async fn address(&mut self, records: Vec<Record>) -> Result<()> {
        let mut bad = Vec::new();
        for mut record in records {
            match self.addresser.address(&mut record) {
                Ok(route) => self.backlog.push_back(Letter {
                    route,
                    message: record.message,
                    origin: record.origin,
                }),
                Err(reason) => bad.push(BadRecord::new(record, reason)),
            }
        }
        if bad.is_empty() {
            return Ok(());
        }
        // The others are delivered first, as they are when it is the broker that finds one bad.
        let diverted = self.repairer.divert_bad(bad).await;
        while diverted.is_err() && !(self.backlog.is_empty() && self.in_flight.is_empty()) {
            match (self.sendable(), self.in_flight.front_mut()) {
                (0, Some((oldest, _))) => {
                    let failures = self.post.hear(oldest).await;
                    self.finish_oldest(failures).await?;
                }
                (count, _) => self.send(count).await,
            }
        }
        diverted
    }

    /// How many letters of the backlog make the next parcel, if there is room for that.
    fn sendable(&self) -> usize {
        let most = self.backlog.len().min(self.window.messages.div_ceil(PARCELS_IN_WINDOW));
        if self.load.messages + most > self.window.messages || self.load.bytes >= self.window.bytes
        {
            return 0;
        }
        let mut room = self.window.bytes.div_ceil(PARCELS_IN_WINDOW);
        let fits = |letter: &&Letter| {
            let had_room = room > 0;
            room = room.saturating_sub(weight(&letter.message));
            had_room
        };
        self.backlog.iter().take(most).take_while(fits).count()
    }

    async fn send(&mut self, count: usize) {
        let parcel = self
            .post
            .send(self.backlog.drain(..count), Deadline::after(self.confirm_timeout))
            .await;
        self.load.messages += parcel.len();
        self.load.bytes += parcel.bytes;
        self.in_flight.push_back((parcel, Vec::new()));
    }

    /// After a failure nothing new is sent until all that is in flight has been delivered.
    async fn finish_oldest(&mut self, mut failures: Vec<Failure>) -> Result<()> {
        let mut finished = 1;
        if !failures.is_empty() {
            finished = self.in_flight.len();
            for (parcel, _) in self.in_flight.iter_mut().skip(1) {
                failures.extend(self.post.hear(parcel).await);
            }
            self.repairer.repair(&mut self.post, failures, self.in_flight[0].0.deadline).await?;
        }
        for (parcel, barriers) in self.in_flight.drain(..finished) {
            self.load.messages -= parcel.len();
            self.load.bytes -= parcel.bytes;
            barriers.into_iter().for_each(|reply| _ = reply.send(self.state.clone()));
        }
        Ok(())
    }
}
