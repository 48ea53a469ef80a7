//! The `tx` class: publishes and settlements that wait for a commit.

use std::collections::VecDeque;
use std::mem;
use std::ops::ControlFlow;

use leveret_codec::{ShortStr, tx};

use super::Channel;
use super::confirms::Outcome;
use super::settle::Unacked;
use crate::machine::outbox::Outbox;
use crate::model::{MessageRef, QueueId, Refusal, cost, is_reply_name};
use crate::store::{Settlement, Store};

#[derive(Debug, Default)]
pub(super) struct Transaction {
    publishes: VecDeque<Publish>,
    /// Each with its delivery tag.
    settlements: Vec<(u64, Unacked, Settlement)>,
    /// What `publishes` count for against the memory limit.
    bytes: u64,
    commit: Option<Commit>,
}

/// As on RabbitMQ, it was routed when it came, by the bindings of that moment.
#[derive(Debug)]
struct Publish {
    stored: MessageRef,
    queues: Box<[(QueueId, ShortStr)]>,
    mandatory: bool,
}

/// How a commit that is under way has fared.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Commit {
    Whole,
    Partial,
}

impl Transaction {
    pub(super) fn publish(
        &mut self,
        stored: MessageRef,
        queues: &[QueueId],
        mandatory: bool,
        store: &mut Store,
    ) {
        let queues: Box<[_]> =
            queues.iter().map(|&id| (id, store.queue(id).definition.name.clone())).collect();
        let list_bytes = size_of_val(&*queues) as u64;
        store.memory.charge(list_bytes);
        self.bytes += cost(&stored, 1) + list_bytes;
        self.publishes.push_back(Publish { stored, queues, mandatory });
    }

    pub(super) fn settle(&mut self, tag: u64, unacked: Unacked, settlement: Settlement) {
        self.settlements.push((tag, unacked, settlement));
    }

    fn next_publish(&mut self, store: &mut Store) -> Option<Publish> {
        let publish = self.publishes.pop_front()?;
        store.memory.refund(size_of_val(&*publish.queues) as u64);
        Some(publish)
    }
}

impl Channel {
    /// The memory that its uncommitted publishes take, if it has any.
    pub(crate) fn uncommitted_bytes(&self) -> Option<u64> {
        self.transaction.as_ref().map(|transaction| transaction.bytes).filter(|&bytes| bytes > 0)
    }

    pub(super) fn select_transactions(&mut self, outbox: &mut Outbox) -> Result<(), Refusal> {
        if self.confirms.is_selected() {
            return Err(Refusal::ModeSwitch { from: "confirm", to: "tx" });
        }
        self.transaction.get_or_insert_default();
        outbox.method(self.number, &tx::SelectOk);
        Ok(())
    }

    pub(super) fn begin_commit(&mut self) -> Result<(), Refusal> {
        self.transaction.as_mut().ok_or(Refusal::NotTransactional)?.commit = Some(Commit::Whole);
        Ok(())
    }

    pub(crate) fn is_committing(&self) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| transaction.commit.is_some())
    }

    /// Commits one publish, or else the rest. Consumers get their turn between the steps, so that
    /// a length limit judges each message as it would outside a transaction.
    pub(crate) fn continue_commit(
        &mut self,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> ControlFlow<Result<(), Refusal>> {
        let mut transaction = self.transaction.take().unwrap_or_default();
        if let Some(publish) = transaction.next_publish(store) {
            let enqueued = self.commit_publish(publish, store, outbox);
            if matches!(enqueued, Ok(Outcome::Nack)) {
                transaction.commit = Some(Commit::Partial);
            }
            self.transaction = Some(transaction);
            return match enqueued {
                Ok(_) => ControlFlow::Continue(()),
                Err(refusal) => ControlFlow::Break(Err(refusal)),
            };
        }
        let is_partial = transaction.commit == Some(Commit::Partial);
        let has_settlements = !transaction.settlements.is_empty();
        for (tag, unacked, settlement) in transaction.settlements.drain(..) {
            self.apply(tag, unacked, settlement, store);
        }
        if is_partial && has_settlements {
            // What they freed is delivered before the channel closes.
            self.transaction = Some(transaction);
            return ControlFlow::Continue(());
        }
        self.transaction = Some(Transaction::default());
        if is_partial {
            return ControlFlow::Break(Err(Refusal::PartialCommit));
        }
        outbox.method(self.number, &tx::CommitOk);
        ControlFlow::Break(Ok(()))
    }

    /// On RabbitMQ, a queue that has since been replaced refuses the message, and one that has
    /// just been deleted ends the connection.
    fn commit_publish(
        &self,
        Publish { stored, queues, mandatory }: Publish,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<Outcome, Refusal> {
        let mut is_whole = true;
        for (id, name) in queues.iter().filter(|(_, name)| !is_reply_name(name)) {
            let Some(current) = store.vhost(self.caller.vhost).queue(name.as_bytes()) else {
                store.memory.release(stored);
                let vhost = self.caller.vhost_name.clone();
                return Err(Refusal::Vanished { vhost, queue: name.clone() });
            };
            is_whole &= current == *id;
        }
        let queues: Vec<_> = queues.iter().map(|(id, _)| *id).collect();
        let outcome = self.enqueue(stored, &queues, mandatory, store, outbox);
        Ok(if is_whole { outcome } else { Outcome::Nack })
    }

    pub(super) fn roll_back(
        &mut self,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        self.transaction.as_ref().ok_or(Refusal::NotTransactional)?;
        self.abandon_transaction(store);
        outbox.method(self.number, &tx::RollbackOk);
        Ok(())
    }

    /// Drops the publishes. What was settled is unacked again, and stays with the client.
    pub(super) fn abandon_transaction(&mut self, store: &mut Store) {
        let Some(mut transaction) = self.transaction.as_mut().map(mem::take) else { return };
        while let Some(publish) = transaction.next_publish(store) {
            store.memory.release(publish.stored);
        }
        self.unacked.extend(transaction.settlements.into_iter().map(|(tag, held, _)| (tag, held)));
    }
}
