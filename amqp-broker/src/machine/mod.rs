//! The broker as a state machine, with no sockets, clocks or tasks.
//!
//! A [`Connection`] turns bytes into commands for its channels, which change the [`Store`].
//! A channel never reaches into another connection: the store notes what has become due, and
//! the machine hands that out after each command.

mod admin;
mod channel;
mod connection;
mod controls;
mod expiry;
mod outbox;
mod probes;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use leveret_codec::WriteQueue;

pub(crate) use self::channel::{ChannelView, ConsumerView};
use self::connection::Connection;
pub(crate) use self::connection::ConnectionView;
pub use self::probes::HeldConfirm;
use crate::model::{Config, ConnectionId, Event, Moment, Refusal};
use crate::store::Store;

/// A whole broker. The same calls always give the same results.
///
/// Any call may give any connection output, or change its [`SocketState`] or its timeout. Beside
/// the timeout of each connection, the machine has one of its own: see [`Machine::poll_expiry`].
/// A call about a connection that is gone does nothing.
#[derive(Debug)]
pub struct Machine {
    store: Store,
    connections: BTreeMap<ConnectionId, Connection>,
    accepted: u64,
    /// Connections that published during an alarm, longest waiting first.
    blocked: VecDeque<ConnectionId>,
    deadlock_timer: Option<Moment>,
    changed: BTreeSet<ConnectionId>,
    silent: bool,
    shut_down: bool,
}

/// What to do with a connection's socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SocketState {
    /// Read and write.
    Open,
    /// Only write: the connection is blocked, or has not taken its replies.
    Paused,
    /// Neither read nor write.
    Silent,
    /// Write what is left, then end the stream. Input is discarded.
    Finishing,
    /// Close it now.
    Gone,
}

impl Machine {
    /// A broker with no queues and no connections, for `guest` on vhost `/`.
    #[cfg(feature = "internals")]
    pub fn new(limits: crate::model::Limits) -> Self {
        Self::with_config(Config { limits, ..Config::default() })
    }

    /// A broker with no queues and no connections.
    pub fn with_config(config: Config) -> Self {
        Self {
            store: Store::new(config),
            connections: BTreeMap::new(),
            accepted: 0,
            blocked: VecDeque::new(),
            deadlock_timer: None,
            changed: BTreeSet::new(),
            silent: false,
            shut_down: false,
        }
    }

    /// Adds a connection whose socket has just opened.
    pub fn accept(&mut self, now: Instant) -> ConnectionId {
        self.handle_expiry(now);
        self.accepted += 1;
        let id = ConnectionId(self.accepted);
        if !self.shut_down {
            self.connections.insert(id, Connection::new(id, now));
        }
        id
    }

    /// Takes bytes from the client. Those that come while the socket is not to be read are kept for later.
    pub fn handle_input(&mut self, id: ConnectionId, bytes: &[u8], now: Instant) {
        self.handle_expiry(now);
        let Some(connection) = self.connections.get_mut(&id) else { return };
        connection.receive(bytes, now);
        self.read(id, now);
        self.catch_up(now);
    }

    /// Notes that the socket has closed or failed.
    pub fn handle_disconnect(&mut self, id: ConnectionId, now: Instant) {
        self.handle_expiry(now);
        self.remove(id);
        self.changed.remove(&id);
        self.catch_up(now);
    }

    /// Does what was due at [`poll_timeout`](Self::poll_timeout). An early call is harmless.
    pub fn handle_timeout(&mut self, id: ConnectionId, now: Instant) {
        self.handle_expiry(now);
        if self.silent {
            return;
        }
        let Some(connection) = self.connections.get_mut(&id) else { return };
        self.changed.insert(id);
        if connection.has_expired(now) {
            self.store.events.record(|| Event::TimedOut { connection: id });
            self.remove(id);
            self.catch_up(now);
        } else {
            connection.beat(now);
        }
    }

    /// Takes all that is waiting for the client. This makes room for more deliveries, so call it
    /// only once the last batch is written.
    pub fn poll_transmit(&mut self, id: ConnectionId, now: Instant) -> Option<WriteQueue> {
        self.handle_expiry(now);
        if self.silent {
            return None;
        }
        let output = self.connections.get_mut(&id)?.transmit(&mut self.store, now)?;
        self.read(id, now);
        self.catch_up(now);
        Some(output)
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_timeout(&self, id: ConnectionId) -> Option<Instant> {
        self.connections.get(&id).filter(|_| !self.silent)?.next_timeout()
    }

    /// A connection whose output, socket state or timeout may have changed. A driver that polls every
    /// connection anyway need not call this.
    pub fn poll_changed(&mut self) -> Option<ConnectionId> {
        self.changed.pop_first()
    }

    /// What to do with the connection's socket now.
    pub fn socket_state(&self, id: ConnectionId) -> SocketState {
        match self.connections.get(&id) {
            None => SocketState::Gone,
            Some(_) if self.silent => SocketState::Silent,
            Some(connection) => connection.socket_state(),
        }
    }

    /// Closes every connection with code 320, and accepts no more.
    pub fn shut_down(&mut self, now: Instant) {
        self.shut_down = true;
        self.silent = false;
        self.for_each_connection(now, |connection, store| {
            connection.close(&Refusal::Shutdown, None, store, now);
        });
    }

    /// Changes the store from outside any connection, and hands out what that makes due.
    pub(crate) fn operate<T>(&mut self, now: Instant, change: impl FnOnce(&mut Store) -> T) -> T {
        self.handle_expiry(now);
        let result = change(&mut self.store);
        self.catch_up(now);
        result
    }

    /// Handles as much of a connection's input as it may now.
    fn read(&mut self, id: ConnectionId, now: Instant) {
        if self.silent {
            return;
        }
        while let Some(connection) = self.connections.get_mut(&id) {
            let was_blocked = connection.is_blocked();
            if connection.read(&mut self.store, now).is_break() {
                if connection.is_blocked() && !was_blocked {
                    self.blocked.push_back(id);
                    if connection.transactions().next().is_some() {
                        self.suspect_deadlock();
                    }
                }
                self.changed.insert(id);
                return;
            }
            self.dispatch();
        }
    }

    /// Does all that the last change made possible.
    fn catch_up(&mut self, now: Instant) {
        self.dispatch();
        while self.store.memory.alarm().is_none()
            && let Some(id) = self.blocked.pop_front()
        {
            if let Some(connection) = self.connections.get_mut(&id) {
                connection.unblock(now);
                self.read(id, now);
                self.dispatch();
            }
        }
    }

    /// Sends consumers the cancels and deliveries that are due.
    fn dispatch(&mut self) {
        while let Some(consumer) = self.store.next_cancelled() {
            if let Some(connection) = self.connections.get_mut(&consumer.connection) {
                connection.cancel(consumer, &mut self.store);
                self.changed.insert(consumer.connection);
            }
        }
        while let Some(consumer) = self.store.next_turn() {
            if let Some(connection) = self.connections.get_mut(&consumer.connection) {
                connection.deliver(consumer, &mut self.store);
                self.changed.insert(consumer.connection);
            }
        }
    }

    fn remove(&mut self, id: ConnectionId) {
        if let Some(mut connection) = self.connections.remove(&id) {
            connection.release(&mut self.store);
            self.blocked.retain(|blocked| *blocked != id);
            self.changed.insert(id);
        }
    }

    /// Changes every connection before any of them acts on the result.
    fn for_each_connection(
        &mut self,
        now: Instant,
        mut change: impl FnMut(&mut Connection, &mut Store),
    ) {
        self.handle_expiry(now);
        self.connections.values_mut().for_each(|connection| change(connection, &mut self.store));
        self.dispatch();
        for id in self.connection_ids() {
            self.changed.insert(id);
            self.read(id, now);
        }
        self.catch_up(now);
    }

    fn connection_ids(&self) -> Vec<ConnectionId> {
        self.connections.keys().copied().collect()
    }
}
