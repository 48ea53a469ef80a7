//! The user's calls, and what recovery must remember of them.

use std::task::{Poll, Waker, ready};

use leveret_codec::{Method, tx};

use super::Session;
use crate::channels::{Role, Transaction};
use crate::machine::{Answer, CallId, Disposition};
use crate::publishes::Failure;
use crate::waits::{Goal, Wait, WaitId};
use crate::{ChannelId, Error, Mode, PublishError, Result};

impl Session {
    /// Sends a [method](crate::machine::Machine::call) after the channel's earlier calls, and waits
    /// for the reply. What it declares or sets up is brought back after a loss.
    ///
    /// A `tx.commit` fails if one of the transaction's messages was returned. If the channel was lost
    /// during the transaction, it rolls back what is left and fails.
    pub fn poll_call(
        &mut self,
        id: ChannelId,
        method: &Method,
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<Result<Answer>> {
        self.cx.advance_to(wait.started);
        let attempt = self.try_call(id, method, wait, waker);
        let answer = self.conclude(attempt, Goal::Reply(id), self.timeout.into(), wait, waker);
        if let Some(caller) = wait.id {
            self.channels[id].calls.queue_up(caller);
        }
        let answer = ready!(answer);
        if !matches!(method, Method::TxCommit(_)) || self.channels.get(id).is_none() {
            return Poll::Ready(answer);
        }
        let delivered = self.publishes.report(id, None, &mut self.cx);
        Poll::Ready(answer.and_then(|answer| delivered.map(|()| answer)))
    }

    pub(super) fn abandon_call(&mut self, id: ChannelId, caller: WaitId) {
        if let Some(channel) = self.channels.get_mut(id) {
            channel.calls.abandon(caller, &mut self.cx.waits);
            self.finish_abandoned_call(id);
        }
    }

    pub(super) fn handle_answer(&mut self, id: ChannelId, answer: Result<Answer>) {
        if self.channels[id].role == Role::Replay {
            return self.handle_replayed(answer);
        }
        let Some(method) = self.channels[id].calls.method().cloned() else { return };
        match &answer {
            Ok(Answer::Method(reply)) => self.remember(id, &method, reply),
            Ok(Answer::Fetched(..)) => {
                self.cx.stats.delivered += 1;
                self.cx.topology.record_use(&method, self.cx.now);
            }
            // A refusal is a reply, and has removed nothing.
            Err(Error::ChannelClosed(_)) => {}
            Err(cause) if cause.is_transient() => self.assume_removed(&method),
            Err(_) => {}
        }
        let outcome = if answer.is_ok() { "is answered" } else { "has failed" };
        self.cx.log.trace(id, format_args!("{} {outcome}", method.spec().name()));
        self.channels[id].calls.handle_answer(answer, &mut self.cx.waits);
        self.finish_abandoned_call(id);
        self.publishes.wake(id, &self.channels, &mut self.cx);
    }

    fn try_call(
        &mut self,
        id: ChannelId,
        method: &Method,
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<Result<Answer>> {
        let calls = &self.channels.named(id)?.calls;
        if wait.id.is_some_and(|caller| calls.is_awaited_by(caller)) {
            let finished = self.channels[id].calls.finish(wait.id, &mut self.cx.waits);
            return finished.map_or(Poll::Pending, |(answer, _)| Poll::Ready(answer));
        }
        let wire = ready!(self.poll_wire(id))?;
        if !self.channels[id].calls.is_turn_of(wait.id) {
            return Poll::Pending;
        }
        let method = self.cx.topology.with_current_name(method);
        let transaction = match (&method, self.channels[id].mode) {
            (Method::TxCommit(_), Mode::Transactions) => self.publishes.end_transaction(id),
            (Method::TxRollback(_), Mode::Transactions) => {
                self.publishes.end_transaction(id);
                Transaction::default()
            }
            _ => Transaction::default(),
        };
        let sent =
            if transaction.broken_by.is_some() { tx::Rollback.into() } else { method.clone() };
        self.cx.log.trace(id, format_args!("sending {}", sent.spec().name()));
        self.cx.machine.call(wire, sent, Some(CallId(id.0)))?;
        let caller = self.cx.waits.enter(wait, Goal::Reply(id), self.timeout.into(), waker);
        self.channels[id].calls.start(method, transaction, caller);
        Poll::Pending
    }

    fn finish_abandoned_call(&mut self, id: ChannelId) {
        match self.channels[id].calls.finish(None, &mut self.cx.waits) {
            Some((Ok(Answer::Fetched(_, receipt)), _)) => {
                self.cx.machine.settle(receipt, Disposition::HandBack);
            }
            Some((Err(cause), uncommitted @ 1..)) => {
                let failure = Failure::new(uncommitted, PublishError::InDoubt(cause));
                self.publishes.add_failure(id, failure, &mut self.cx);
            }
            _ => {}
        }
    }

    /// A removal whose reply was lost may have been done. Recovery would then undo it, or fail for
    /// ever at a binding of what is gone.
    fn assume_removed(&mut self, method: &Method) {
        match method {
            Method::QueueDelete(delete) => {
                self.consumers.handle_deleted(&delete.queue, &mut self.cx)
            }
            other => self.cx.topology.record_removal(other),
        }
    }

    /// Notes what a call has changed, for recovery to bring back.
    fn remember(&mut self, id: ChannelId, method: &Method, reply: &Method) {
        let (channel, cx) = (&mut self.channels[id], &mut self.cx);
        match method {
            Method::ConfirmSelect(_) => channel.mode = Mode::Confirms,
            Method::TxSelect(_) if channel.mode == Mode::Plain => {
                channel.mode = Mode::Transactions;
                // What was sent before the first transaction has taken effect.
                self.publishes.end_transaction(id);
            }
            Method::BasicQos(qos) => {
                channel.shared_prefetch = (qos.prefetch_count > 0).then(|| qos.clone());
            }
            Method::BasicRecover(_) => self.consumers.handle_recovered(id, cx),
            Method::QueueDelete(delete) => self.consumers.handle_deleted(&delete.queue, cx),
            _ => {
                cx.topology.record_use(method, cx.now);
                cx.topology.record_settings(method, reply, cx.now);
                if self.reconnect.recovery.is_some_and(|recovery| recovery.restores_topology) {
                    cx.topology.record(method, reply);
                }
            }
        }
    }
}
