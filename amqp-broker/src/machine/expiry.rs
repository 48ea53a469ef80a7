//! What happens when time passes, apart from any one connection's heartbeats and timeouts.

use std::time::{Duration, Instant};

use super::Machine;
use crate::model::ConnectionId;
use crate::store::Timer;

/// How long transactions that can never be committed may keep every publisher blocked.
const DEADLOCK_GRACE: Duration = Duration::from_secs(10);

impl Machine {
    /// When to call [`handle_expiry`](Self::handle_expiry). Any call may change it.
    pub fn poll_expiry(&self) -> Option<Instant> {
        self.store.clock.next_due()
    }

    /// Expires the messages, queues and deliveries whose time has come. An early call is harmless,
    /// and every call that takes the time does this first.
    pub fn handle_expiry(&mut self, now: Instant) {
        let mut has_fired = false;
        while let Some(timer) = self.store.clock.advance(now) {
            match timer {
                Timer::Queue(queue) => self.store.handle_queue_timer(queue),
                Timer::Delayed(serial) => self.store.end_delay(serial),
                Timer::Unused(queue) => _ = self.store.delete(queue),
                Timer::Unacked(connection, channel) => self.check_unacked(connection, channel),
                Timer::Deadlock => self.break_deadlock(),
            }
            self.dispatch();
            has_fired = true;
        }
        if has_fired {
            self.catch_up(now);
        }
    }

    fn check_unacked(&mut self, id: ConnectionId, channel: u16) {
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.check_unacked(channel, &mut self.store);
            self.changed.insert(id);
        }
    }

    /// Notes that a connection was blocked in the middle of a transaction.
    pub(super) fn suspect_deadlock(&mut self) {
        if self.deadlock_timer.is_none() {
            let due = self.store.clock.now() + DEADLOCK_GRACE;
            self.store.clock.set(Timer::Deadlock, &mut self.deadlock_timer, Some(due));
        }
    }

    /// A blocked connection's commit is not read. If such transactions alone keep the alarm up,
    /// no consumer can end it, so the largest are given up.
    fn break_deadlock(&mut self) {
        self.deadlock_timer = None;
        let mut transactions = Vec::new();
        for id in &self.blocked {
            let open = self.connections.get(id).into_iter().flat_map(|it| it.transactions());
            transactions.extend(open.map(|(channel, bytes)| (bytes, *id, channel)));
        }
        transactions.sort_unstable();
        let mut stuck = transactions.iter().map(|(bytes, ..)| bytes).sum();
        while self.store.memory.stays_low_with(stuck)
            && let Some((bytes, id, channel)) = transactions.pop()
            && let Some(connection) = self.connections.get_mut(&id)
        {
            connection.give_up_transaction(channel, &mut self.store);
            self.changed.insert(id);
            stuck -= bytes;
        }
    }
}
