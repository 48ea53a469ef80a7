//! The user's calls. A lane has one at a time, so abandoned ones cannot pile up.

use std::task::{Poll, ready};

use leveret_codec::{Method, tx};

use super::State;
use super::lanes::{LaneId, Mode};
use crate::machine::{Answer, CallId, Disposition};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Call {
    method: Method,
    /// It was a commit, and has been sent as a rollback because of this loss.
    doomed_by: Option<Error>,
    answer: Option<Result<Answer>>,
    abandoned: bool,
}

impl Call {
    pub(super) fn is_failed_commit(&self) -> bool {
        matches!((&self.method, &self.answer), (Method::TxCommit(_), Some(Err(_))))
    }
}

impl State {
    pub(in crate::client) fn start_call(
        &mut self,
        id: LaneId,
        method: &Method,
    ) -> Poll<Result<()>> {
        let channel = ready!(self.poll_channel(id))?;
        if self.lane(id).call.is_some() {
            return Poll::Pending;
        }
        let (mut method, mut doomed_by) = (self.topology.with_current_name(method), None);
        if let Method::TxCommit(_) | Method::TxRollback(_) = method {
            let lane = self.lane(id);
            if lane.mode == Mode::Transactions {
                lane.unvouched = 0;
            }
            doomed_by =
                lane.broken_transaction.take().filter(|_| matches!(method, Method::TxCommit(_)));
        }
        if doomed_by.is_some() {
            method = tx::Rollback.into();
        }
        match method.clone() {
            Method::ConnectionUpdateSecret(update) => {
                self.machine.update_secret(update, CallId(id.0))
            }
            method => self.machine.call(channel, method, Some(CallId(id.0))),
        }?;
        self.lane(id).call = Some(Call { method, doomed_by, answer: None, abandoned: false });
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
        if let Some(call) = &mut self.lane(id).call {
            call.abandoned = true;
        }
        if let Poll::Ready(Ok(Answer::Fetched(_, receipt))) = self.take_answer(id) {
            self.machine.settle(receipt, Disposition::Requeue);
        }
    }

    pub(super) fn handle_answer(&mut self, call: CallId, answer: Result<Answer>) {
        let id = LaneId(call.0);
        if id == LaneId::REPLAY {
            return self.handle_replayed(answer);
        }
        let Some(mut call) = self.lane(id).call.take() else { return };
        if let Ok(Answer::Method(reply)) = &answer {
            self.remember(id, &call.method, reply);
        }
        call.answer = Some(answer);
        if self.lane(id).call.insert(call).abandoned {
            self.abandon_call(id);
        }
    }

    /// Notes what a call has changed, for recovery to bring back.
    fn remember(&mut self, id: LaneId, method: &Method, reply: &Method) {
        match method {
            Method::ConfirmSelect(_) => self.lane(id).mode = Mode::Confirms,
            Method::TxSelect(_) => self.lane(id).mode = Mode::Transactions,
            Method::BasicQos(qos) => {
                self.lane(id).shared_prefetch = (qos.prefetch_count > 0).then(|| qos.clone());
            }
            Method::BasicRecover(_) => self.drop_stale_deliveries(id),
            _ if self.recovery.is_some_and(|recovery| recovery.restores_topology) => {
                self.topology.record(method, reply);
            }
            _ => {}
        }
    }
}
