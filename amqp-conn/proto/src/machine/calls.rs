use std::collections::VecDeque;
use std::time::Instant;

use leveret_codec::{Method, basic, confirm, exchange, queue};

use super::{Answer, Awaited, CallId, ConsumerId, Event, Outbox, Outstanding};
use crate::{Error, Violation};

/// One channel's synchronous methods. A reply does not name its request, so one is sent at a time.
#[derive(Debug, Default)]
pub(super) struct Calls {
    in_flight: Option<Call>,
    waiting: VecDeque<Call>,
    answered: u64,
    /// The place in the output of the call in flight.
    request: u64,
    last_answer: Option<Instant>,
}

#[derive(Debug)]
pub(super) struct Call {
    pub(super) method: Method,
    pub(super) purpose: Purpose,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    Request(Option<CallId>),
    Consume(ConsumerId),
    Cancel(ConsumerId),
}

impl Calls {
    pub(super) fn push(&mut self, call: Call) {
        self.waiting.push_back(call);
    }

    /// The call that is to be sent now, if there is one and its turn has come.
    pub(super) fn start_next(&mut self, outbox: &Outbox) -> Option<&mut Call> {
        if self.in_flight.is_some() {
            return None;
        }
        (self.in_flight, self.request) = (self.waiting.pop_front(), outbox.published());
        self.in_flight.as_mut()
    }

    /// Takes back the call that was just started, because there is no longer a need to send it.
    pub(super) fn withdraw(&mut self) {
        self.in_flight = None;
    }

    pub(super) fn in_flight(&self) -> Option<&Method> {
        self.in_flight.as_ref().map(|call| &call.method)
    }

    pub(super) fn outstanding(&self) -> Option<Outstanding> {
        let Self { answered, request, last_answer, .. } = *self;
        self.in_flight.as_ref().map(|_| Outstanding {
            awaited: Awaited::Reply(answered),
            request,
            last_answer,
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.is_none() && self.waiting.is_empty()
    }

    pub(super) fn take_answered(
        &mut self,
        reply: &Method,
        outbox: &mut Outbox,
    ) -> Result<Call, Violation> {
        let answered =
            self.in_flight.take_if(|call| call.method.spec().is_answered_by(reply.spec()));
        self.answered += 1;
        outbox.note_read(self.request);
        self.last_answer = outbox.note_answer();
        answered.ok_or(Violation::Unexpected(reply.spec().name()))
    }

    pub(super) fn fail_all(&mut self, cause: &Error, outbox: &mut Outbox) {
        for call in self.in_flight.take().into_iter().chain(self.waiting.drain(..)) {
            call.finish(Err(cause.clone()), outbox);
        }
    }
}

impl Call {
    pub(super) fn finish(self, outcome: Result<Answer, Error>, outbox: &mut Outbox) {
        if let Purpose::Request(Some(id)) = self.purpose {
            outbox.emit(Event::Answered(id, outcome));
        }
    }
}

/// Refuses a method that gets no reply, or whose effect the machine would not know of.
pub(super) fn check_is_call(method: &Method) -> Result<(), Error> {
    use Method::*;
    match method {
        ExchangeDeclare(exchange::Declare { no_wait: false, .. })
        | ExchangeDelete(exchange::Delete { no_wait: false, .. })
        | ExchangeBind(exchange::Bind { no_wait: false, .. })
        | ExchangeUnbind(exchange::Unbind { no_wait: false, .. })
        | QueueDeclare(queue::Declare { no_wait: false, .. })
        | QueueBind(queue::Bind { no_wait: false, .. })
        | QueuePurge(queue::Purge { no_wait: false, .. })
        | QueueDelete(queue::Delete { no_wait: false, .. })
        | ConfirmSelect(confirm::Select { no_wait: false })
        | BasicGet(basic::Get { no_ack: false, .. })
        | QueueUnbind(_)
        | ChannelFlow(_)
        | BasicQos(_)
        | BasicRecover(_)
        | TxSelect(_)
        | TxCommit(_)
        | TxRollback(_) => Ok(()),
        _ => Err(Error::invalid(format!("this {} cannot be sent as a call", method.spec().name()))),
    }
}
