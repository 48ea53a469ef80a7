//! The sink's task: it keeps a window of batches in flight, and answers barriers in their order.

use std::collections::VecDeque;

use bytes::Bytes;
use leveret_conn::{Connection, Status};
use tokio::sync::mpsc;

use super::RabbitSink;
use super::address::Addresser;
use super::batch::{BatchPublisher, InFlightBatch};
use super::failure::Failure;
use super::outgoing::Outgoing;
use super::resend::Resender;
use crate::background::{Command, Reply, WorkerInbox};
use crate::meter::ConnectionWatcher;
use crate::{BadRecord, Meter, Record, Result, State};

pub(super) struct SinkTask {
    publisher: BatchPublisher,
    addresser: Addresser,
    resender: Resender,
    state: State,

    backlog: VecDeque<Outgoing>,
    /// Each with the barriers that follow it.
    in_flight: VecDeque<(InFlightBatch, Vec<Reply>)>,
    close_reply: Option<Reply>,
}

impl SinkTask {
    pub(super) async fn open(
        sink: RabbitSink,
        connection: Connection,
        state: State,
        meter: Meter,
    ) -> Result<Self> {
        let mut addresser = Addresser::new(&sink)?;
        addresser.login = connection.peer().user().map(Bytes::copy_from_slice);
        Ok(Self {
            publisher: BatchPublisher::open(&sink, connection, meter.clone()).await?,
            addresser,
            resender: Resender::open(&sink, meter).await?,
            state,
            backlog: VecDeque::new(),
            in_flight: VecDeque::new(),
            close_reply: None,
        })
    }

    pub(super) async fn run(mut self, mut inbox: WorkerInbox, _watcher: ConnectionWatcher) {
        let delivered = tokio::select! {
            biased;
            _ = &mut inbox.writer_gone => return,
            delivered = self.deliver(&mut inbox.commands) => delivered,
        };
        if let Err(error) = delivered {
            return inbox.failure.set(error);
        }
        // Every record is confirmed, so a close that goes wrong loses nothing.
        let _ = self.resender.close().await;
        let _ = self.publisher.connection.close().await;
        if let Some(reply) = self.close_reply {
            let _ = reply.send(self.state);
        }
    }

    async fn deliver(&mut self, commands: &mut mpsc::Receiver<Command>) -> Result<()> {
        loop {
            let takes_commands = self.backlog.is_empty() && self.close_reply.is_none();
            // A failure makes room too. Asking for room first means that the failure is seen below.
            let sendable = self.sendable();
            tokio::select! {
                biased;
                Some(failures) = self.await_oldest() => self.finish_oldest(failures).await?,
                () = async {}, if sendable > 0 => self.send(sendable).await,
                Some(command) = commands.recv(), if takes_commands => self.handle(command).await?,
                else => return Ok(()),
            }
        }
    }

    async fn handle(&mut self, command: Command) -> Result<()> {
        match (command, self.in_flight.back_mut()) {
            (Command::Write(records), _) => return self.address(records).await,
            (Command::Flush(_, reply), Some((_, barriers))) => barriers.push(reply),
            (Command::Flush(_, reply), None) => match self.publisher.connection.status() {
                Status::Closed(cause) => return Err(cause.into()),
                _ => _ = reply.send(self.state.clone()),
            },
            (Command::Close(reply), _) => self.close_reply = Some(reply),
        }
        Ok(())
    }

    async fn address(&mut self, records: Vec<Record>) -> Result<()> {
        let mut bad = Vec::new();
        for mut record in records {
            match self.addresser.address(&mut record) {
                Ok(route) => self.backlog.push_back(Outgoing::new(record, route)),
                Err(reason) => bad.push(BadRecord::new(record, reason)),
            }
        }
        if bad.is_empty() {
            return Ok(());
        }
        let diverted = self.resender.divert_bad(bad).await;
        if diverted.is_err() {
            // The others are delivered first, as they are when it is the broker that finds one bad.
            self.deliver_backlog().await?;
        }
        diverted
    }

    async fn deliver_backlog(&mut self) -> Result<()> {
        loop {
            let sendable = self.sendable();
            tokio::select! {
                biased;
                Some(failures) = self.await_oldest() => self.finish_oldest(failures).await?,
                () = async {}, if sendable > 0 => self.send(sendable).await,
                else => return Ok(()),
            }
        }
    }

    /// How many messages of the backlog make the next batch, if there is room for that. A batch that
    /// waited for room would get it when an older one fails, and so overtake the resends.
    fn sendable(&self) -> usize {
        let size = self.publisher.next_batch(&self.backlog);
        let may_go =
            size.messages > 0 && (self.in_flight.is_empty() || self.publisher.has_room_for(size));
        if may_go { size.messages } else { 0 }
    }

    async fn send(&mut self, count: usize) {
        let batch = self.publisher.send(self.backlog.drain(..count)).await;
        self.in_flight.push_back((batch, Vec::new()));
    }

    /// The failures of the oldest batch in flight, if there is one.
    async fn await_oldest(&mut self) -> Option<Vec<Failure>> {
        let is_only_batch = self.in_flight.len() == 1;
        let (oldest, _) = self.in_flight.front_mut()?;
        Some(self.publisher.failures(oldest, is_only_batch).await)
    }

    /// After a failure nothing new is sent until all that is in flight has been delivered.
    async fn finish_oldest(&mut self, failures: Vec<Failure>) -> Result<()> {
        let mut finished = 1;
        if !failures.is_empty() {
            finished = self.in_flight.len();
            let later = self.in_flight.iter_mut().skip(1).map(|(batch, _)| batch);
            self.resender.resolve(&mut self.publisher, failures, later.collect()).await?;
        }
        for (_, barriers) in self.in_flight.drain(..finished) {
            barriers.into_iter().for_each(|reply| _ = reply.send(self.state.clone()));
        }
        Ok(())
    }
}
