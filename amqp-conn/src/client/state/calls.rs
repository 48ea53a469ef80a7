//! The user's calls. A lane has one at a time, so abandoned ones cannot pile up.

use std::mem;
use std::task::{Poll, ready};

use leveret_codec::{Method, connection, tx};

use super::failures::Failure;
use super::lanes::{LaneId, Mode};
use super::{State, now};
use crate::machine::{Answer, CallId, Disposition};
use crate::{Error, PublishError, Result};

/// Every other call is named after its lane.
const UPDATE_SECRET: CallId = CallId(usize::MAX);

#[derive(Debug)]
pub(super) struct Call {
    method: Method,
    /// It is a commit, and has been sent as a rollback because of this loss.
    doomed_by: Option<Error>,
    /// How many messages it was to commit.
    at_stake: u64,
    answer: Option<Result<Answer>>,
    reports_next_loss: bool,
    abandoned: bool,
}

impl Call {
    /// Whether it is a commit that has just failed, and so reports the loss that comes next. It
    /// speaks for no later loss, however long its answer goes untaken.
    pub(super) fn reports_this_loss(&mut self) -> bool {
        mem::take(&mut self.reports_next_loss)
    }

    /// Whether the fate of a message sent now would depend on when this reaches the broker.
    pub(super) fn holds_up_publishing(&self) -> bool {
        use Method::{ConfirmSelect, TxCommit, TxRollback, TxSelect};
        self.answer.is_none()
            && matches!(self.method, ConfirmSelect(_) | TxSelect(_) | TxCommit(_) | TxRollback(_))
    }
}

impl State {
    pub(in crate::client) fn start_call(
        &mut self,
        id: LaneId,
        method: &Method,
    ) -> Poll<Result<()>> {
        let channel = ready!(self.poll_channel(id))?;
        let method = self.topology.with_current_name(method);
        let lane = self.lane(id);
        if lane.call.is_some() {
            return Poll::Pending;
        }
        let (at_stake, doomed_by) = match (&method, lane.mode) {
            (Method::TxCommit(_), Mode::Transactions) => lane.end_transaction(),
            (Method::TxRollback(_), Mode::Transactions) => {
                lane.end_transaction();
                (0, None)
            }
            _ => (0, None),
        };
        let sent = if doomed_by.is_some() { tx::Rollback.into() } else { method.clone() };
        self.machine.call(channel, sent, Some(id.call()))?;
        self.lane(id).call = Some(Call {
            method,
            doomed_by,
            at_stake,
            answer: None,
            reports_next_loss: false,
            abandoned: false,
        });
        Poll::Ready(Ok(()))
    }

    pub(in crate::client) fn take_answer(&mut self, id: LaneId) -> Poll<Result<Answer>> {
        match self.lane(id).call.take_if(|call| call.answer.is_some()) {
            Some(Call { answer: Some(answer), doomed_by, .. }) => {
                self.changed = true;
                Poll::Ready(doomed_by.map_or(answer, Err))
            }
            _ => Poll::Pending,
        }
    }

    pub(in crate::client) fn abandon_call(&mut self, id: LaneId) {
        let Some(call) = &mut self.lane(id).call else { return };
        call.abandoned = true;
        let at_stake = call.at_stake;
        match self.take_answer(id) {
            Poll::Ready(Ok(Answer::Fetched(_, receipt))) => {
                self.machine.settle(receipt, Disposition::HandBack);
            }
            Poll::Ready(Err(cause)) if at_stake > 0 => {
                self.add_failures(id, Failure::new(at_stake, PublishError::InDoubt(cause)));
            }
            _ => {}
        }
    }

    /// Hands the broker a new password. It refuses one by closing the connection.
    pub(in crate::client) fn update_secret(
        &mut self,
        update: connection::UpdateSecret,
    ) -> Result<()> {
        self.machine.update_secret(update, UPDATE_SECRET)?;
        self.is_updating_secret = true;
        Ok(())
    }

    pub(in crate::client) fn poll_secret_updated(&mut self) -> Poll<()> {
        if self.is_updating_secret { Poll::Pending } else { Poll::Ready(()) }
    }

    pub(super) fn handle_answer(&mut self, call: CallId, answer: Result<Answer>) {
        match LaneId(call.0) {
            _ if call == UPDATE_SECRET => self.is_updating_secret = false,
            LaneId::REPLAY => self.handle_replayed(answer),
            id => self.answer_call(id, answer),
        }
    }

    fn answer_call(&mut self, id: LaneId, answer: Result<Answer>) {
        let Some(mut call) = self.lane(id).call.take() else { return };
        match &answer {
            Ok(Answer::Method(reply)) => self.remember(id, &call.method, reply),
            Ok(Answer::Fetched(..)) => self.topology.record_use(&call.method, now()),
            // A refusal is a reply, and has removed nothing.
            Err(Error::ChannelClosed(_)) => {}
            Err(cause) if cause.is_transient() => self.assume_removed(&call.method),
            Err(_) => {}
        }
        call.reports_next_loss = matches!((&call.method, &answer), (Method::TxCommit(_), Err(_)));
        call.answer = Some(answer);
        if self.lane(id).call.insert(call).abandoned {
            self.abandon_call(id);
        }
    }

    /// A removal whose reply was lost may have been done. Recovery would then undo it, or fail for
    /// ever at a binding of what is gone.
    fn assume_removed(&mut self, method: &Method) {
        match method {
            Method::QueueDelete(delete) => self.handle_deleted(&delete.queue),
            other => self.topology.record_removal(other),
        }
    }

    /// Notes what a call has changed, for recovery to bring back.
    fn remember(&mut self, id: LaneId, method: &Method, reply: &Method) {
        let lane = self.lane(id);
        match method {
            Method::ConfirmSelect(_) => lane.mode = Mode::Confirms,
            // What was sent before the first transaction has taken effect.
            Method::TxSelect(_) if lane.mode == Mode::Plain => {
                (lane.mode, lane.unvouched) = (Mode::Transactions, 0);
            }
            Method::BasicQos(qos) => {
                lane.shared_prefetch = (qos.prefetch_count > 0).then(|| qos.clone());
            }
            Method::BasicRecover(_) => self.drop_stale_deliveries(id),
            Method::QueueDelete(delete) => self.handle_deleted(&delete.queue),
            _ => {
                self.topology.record_use(method, now());
                self.topology.record_settings(method, reply, now());
                if self.recovery.is_some_and(|recovery| recovery.restores_topology) {
                    self.topology.record(method, reply);
                }
            }
        }
    }
}
