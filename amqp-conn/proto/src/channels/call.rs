//! A channel's synchronous methods. It takes one at a time, so abandoned ones cannot pile up.

use std::mem;

use leveret_codec::Method;

use crate::machine::Answer;
use crate::waits::{WaitId, WaitQueue, Waits};
use crate::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Calls {
    /// It stays until its caller has taken the answer.
    current: Option<Call>,
    /// Those who wait to send one.
    pub(super) callers: WaitQueue,
}

#[derive(Debug)]
struct Call {
    method: Method,
    /// The transaction that it commits. Any other call has an empty one.
    transaction: Transaction,
    /// Absent if the call has been abandoned.
    caller: Option<WaitId>,
    answer: Option<Result<Answer>>,
    reports_next_loss: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Transaction {
    pub(crate) messages: u64,
    /// The loss that has cut it short, so that it can only be rolled back.
    pub(crate) broken_by: Option<Error>,
}

impl Calls {
    /// Whether this caller, or else a new one, may send now.
    pub(crate) fn is_turn_of(&self, caller: Option<WaitId>) -> bool {
        self.current.is_none()
            && self.callers.first().is_none_or(|(first, ())| Some(first) == caller)
    }

    pub(crate) fn is_awaited_by(&self, caller: WaitId) -> bool {
        self.current.as_ref().is_some_and(|call| call.caller == Some(caller))
    }

    /// Puts a caller in the queue, unless its call has been sent.
    pub(crate) fn queue_up(&mut self, caller: WaitId) {
        if !self.is_awaited_by(caller) {
            self.callers.insert(caller, ());
        }
    }

    pub(crate) fn start(&mut self, method: Method, transaction: Transaction, caller: WaitId) {
        self.callers.remove(caller);
        let caller = Some(caller);
        self.current =
            Some(Call { method, transaction, caller, answer: None, reports_next_loss: false });
    }

    pub(crate) fn method(&self) -> Option<&Method> {
        self.current.as_ref().map(|call| &call.method)
    }

    pub(crate) fn handle_answer(&mut self, answer: Result<Answer>, waits: &mut Waits) {
        let Some(call) = &mut self.current else { return };
        call.reports_next_loss = matches!((&call.method, &answer), (Method::TxCommit(_), Err(_)));
        call.answer = Some(answer);
        call.caller.into_iter().for_each(|caller| waits.wake(caller));
    }

    /// Ends the call if it is answered and belongs to this caller, or to none. Gives the result, and
    /// how many messages it was to commit.
    pub(crate) fn finish(
        &mut self,
        caller: Option<WaitId>,
        waits: &mut Waits,
    ) -> Option<(Result<Answer>, u64)> {
        let Call { answer, transaction, .. } =
            self.current.take_if(|call| call.caller == caller && call.answer.is_some())?;
        self.wake_next(waits);
        Some((transaction.broken_by.map_or(answer?, Err), transaction.messages))
    }

    /// Takes note that a caller has gone, before or after sending.
    pub(crate) fn abandon(&mut self, caller: WaitId, waits: &mut Waits) {
        self.callers.remove(caller);
        if let Some(call) = &mut self.current {
            call.caller.take_if(|waiting| *waiting == caller);
        }
        self.wake_next(waits);
    }

    pub(crate) fn wake_next(&self, waits: &mut Waits) {
        if let (None, Some((next, ()))) = (&self.current, self.callers.first()) {
            waits.wake(next);
        }
    }

    /// Whether a commit has just failed, and so reports the loss that comes next. It speaks for no
    /// later loss, however long its answer goes untaken.
    pub(crate) fn reports_this_loss(&mut self) -> bool {
        self.current.as_mut().is_some_and(|call| mem::take(&mut call.reports_next_loss))
    }

    /// Whether the fate of a message sent now would depend on when the call reaches the broker.
    pub(crate) fn holds_up_publishing(&self) -> bool {
        use Method::{ConfirmSelect, TxCommit, TxRollback, TxSelect};
        self.current.as_ref().is_some_and(|Call { method, answer, .. }| {
            answer.is_none()
                && matches!(method, ConfirmSelect(_) | TxSelect(_) | TxCommit(_) | TxRollback(_))
        })
    }
}
