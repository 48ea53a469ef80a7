//! Which messages have been handed out, which of them are committed, and when to ack those.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use leveret_conn::{Acker, Receipt};
use tokio::time::Instant;

use super::AckMode;
use crate::Meter;

#[derive(Clone, Debug)]
pub(super) struct SharedLedger(Arc<Mutex<Ledger>>);

/// Records are numbered from 1 as they are handed out, and a checkpoint is such a number.
#[derive(Debug)]
pub(super) struct Ledger {
    accounts: BTreeMap<AccountId, Account>,
    last_account: u64,
    ack_mode: AckMode,
    handed_out: u64,
    /// No checkpoint covers a record after this one.
    ceiling: u64,
    /// By id, the last record that each covers, and when it was taken.
    barriers: BTreeMap<u64, (u64, Instant)>,
    committed: u64,
    limit: Option<Limit>,
    meter: Meter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct AccountId(u64);

/// One subscription.
#[derive(Debug)]
struct Account {
    acker: Acker,
    phase: Phase,
    window: u16,
    /// Whether a limit must hold its acks back. Reading a stream past the limit costs nothing.
    is_rationed: bool,
    /// How many deliveries the broker has been allowed, and how many have come.
    allowed: u64,
    received: u64,
    acked: u64,
    /// Handed out and not acked, with their numbers.
    receipts: VecDeque<(u64, Receipt)>,
    /// Since when it has held a message and acked none.
    waiting_since: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Consuming,
    /// An ack would let in a delivery that the cancel might catch in flight.
    Cancelling,
    Cancelled,
}

#[derive(Debug)]
struct Limit {
    /// How many more messages may be taken.
    wanted: u64,
    /// How many more the broker may be allowed to send: by a new window, or by an ack.
    credit: u64,
}

impl SharedLedger {
    pub(super) fn new(ack_mode: AckMode, limit: Option<u64>, meter: Meter) -> Self {
        Self(Arc::new(Mutex::new(Ledger {
            accounts: BTreeMap::new(),
            last_account: 0,
            ack_mode,
            handed_out: 0,
            ceiling: u64::MAX,
            barriers: BTreeMap::new(),
            committed: 0,
            limit: limit.map(|wanted| Limit { wanted, credit: wanted }),
            meter,
        })))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ledger {
    /// The prefetch that a new subscription may have, up to `wanted`. It may be none.
    pub(super) fn reserve_window(&mut self, wanted: u16) -> u16 {
        let Some(limit) = &mut self.limit else { return wanted };
        let window = limit.credit.min(wanted.into());
        limit.credit -= window;
        window as u16
    }

    pub(super) fn refund(&mut self, deliveries: u64) {
        if let Some(limit) = &mut self.limit {
            limit.credit += deliveries;
        }
        self.settle();
    }

    pub(super) fn open_account(&mut self, acker: Acker, window: u16, is_stream: bool) -> AccountId {
        self.last_account += 1;
        let account = Account {
            acker,
            phase: Phase::Consuming,
            window,
            is_rationed: !is_stream,
            allowed: window.into(),
            received: 0,
            acked: 0,
            receipts: VecDeque::new(),
            waiting_since: None,
        };
        self.accounts.insert(AccountId(self.last_account), account);
        AccountId(self.last_account)
    }

    /// Counts deliveries, and says how many of them are within the limit.
    pub(super) fn receive(&mut self, id: AccountId, deliveries: usize) -> usize {
        let mut count = deliveries as u64;
        if let Some(limit) = &mut self.limit {
            count = count.min(limit.wanted);
            limit.wanted -= count;
        }
        if let Some(account) = self.accounts.get_mut(&id) {
            account.received += count;
            account.waiting_since.get_or_insert_with(Instant::now);
        }
        count as usize
    }

    pub(super) fn has_reached_limit(&self) -> bool {
        self.limit.as_ref().is_some_and(|limit| limit.wanted == 0)
    }

    /// Numbers these deliveries, and gives the number of the first.
    pub(super) fn hand_out(
        &mut self,
        id: AccountId,
        receipts: impl ExactSizeIterator<Item = Option<Receipt>>,
    ) -> u64 {
        let first = self.handed_out + 1;
        self.handed_out += receipts.len() as u64;
        if let Some(account) = self.accounts.get_mut(&id) {
            let numbered = (first..).zip(receipts);
            account
                .receipts
                .extend(numbered.filter_map(|(number, receipt)| Some((number, receipt?))));
        }
        first
    }

    pub(super) fn withhold(&mut self, from: u64) {
        self.ceiling = self.ceiling.min(from.saturating_sub(1));
    }

    /// Covers what has been handed out, up to `last`, and gives the number of the last covered.
    pub(super) fn barrier(&mut self, id: u64, last: u64) -> u64 {
        let covered = self.handed_out.min(self.ceiling).min(last);
        // If an id is used twice, its commit may be meant for the first.
        self.barriers.entry(id).or_insert((covered, Instant::now()));
        covered
    }

    pub(super) fn commit(&mut self, id: u64) {
        let Some(&(covered, taken_at)) = self.barriers.get(&id) else { return };
        self.meter.committed(covered.saturating_sub(self.committed), taken_at.elapsed());
        self.committed = self.committed.max(covered);
        self.barriers.retain(|_, (covered, _)| *covered > self.committed);
        self.settle();
    }

    pub(super) fn abort(&mut self, id: u64) {
        self.barriers.remove(&id);
    }

    /// Whether half of some subscription's window is covered by no checkpoint that may yet commit.
    pub(super) fn wants_checkpoint(&self) -> bool {
        let covered =
            self.barriers.values().fold(self.committed, |most, &(last, _)| most.max(last));
        self.accounts.values().any(|account| {
            (account.receipts.len() - account.held_through(covered)) * 2 >= account.window.into()
        })
    }

    /// Whether a subscription under a limit should end before the limit is reached. One that has
    /// had its share may keep a single-active queue from the rest, and acks that are held back for
    /// longer than `patience` may be too late.
    pub(super) fn should_release(&self, id: AccountId, patience: Duration) -> bool {
        let (Some(limit), Some(account)) = (&self.limit, self.accounts.get(&id)) else {
            return false;
        };
        let has_had_share = limit.credit == 0 && account.received >= account.allowed;
        let is_overdue = account.held_through(self.committed) > 0
            && account.waiting_since.is_some_and(|since| since.elapsed() >= patience);
        account.is_rationed && (has_had_share || is_overdue)
    }

    pub(super) fn holds_nothing(&self, id: AccountId) -> bool {
        self.accounts.get(&id).is_none_or(|account| account.received == account.acked)
    }

    pub(super) fn waiting_since(&self) -> Option<Instant> {
        self.accounts.values().filter_map(|account| account.waiting_since).min()
    }

    pub(super) fn begin_cancel(&mut self, id: AccountId) {
        if let Some(account) = self.accounts.get_mut(&id) {
            account.phase = Phase::Cancelling;
        }
    }

    pub(super) fn finish_cancel(&mut self, id: AccountId) {
        let Some(account) = self.accounts.get_mut(&id) else { return };
        account.phase = Phase::Cancelled;
        let unused = account.allowed.saturating_sub(account.received);
        self.refund(unused);
    }

    /// Lets go of every channel, which requeues what is not acked.
    pub(super) fn close(&mut self) {
        self.accounts.clear();
        self.meter.abandoned(self.handed_out - self.committed);
        self.committed = self.handed_out;
    }

    fn settle(&mut self) {
        self.accounts.retain(|_, account| {
            let committed = account.held_through(self.committed);
            match (account.phase, &mut self.limit) {
                (Phase::Cancelling, _) => {}
                (Phase::Cancelled, _) => account.ack(committed, AckMode::Cumulative),
                (Phase::Consuming, Some(limit)) if account.is_rationed => {
                    let count = limit.credit.min(committed as u64);
                    limit.credit -= count;
                    account.allowed += count;
                    account.ack(count as usize, self.ack_mode);
                }
                (Phase::Consuming, _) => account.ack(committed, self.ack_mode),
            }
            account.phase != Phase::Cancelled || account.received > account.acked
        });
    }
}

impl Account {
    /// How many of its unacked records have numbers up to `last`.
    fn held_through(&self, last: u64) -> usize {
        self.receipts.partition_point(|(number, _)| *number <= last)
    }

    fn ack(&mut self, count: usize, mode: AckMode) {
        if count == 0 {
            return;
        }
        let mut receipts = self.receipts.drain(..count).map(|(_, receipt)| receipt);
        match mode {
            AckMode::Individual => receipts.for_each(|receipt| _ = self.acker.ack_alone(receipt)),
            AckMode::Cumulative => {
                _ = receipts.next_back().map(|last| self.acker.ack_through(last))
            }
        }
        self.acked += count as u64;
        self.waiting_since = (self.received > self.acked).then(Instant::now);
    }
}
