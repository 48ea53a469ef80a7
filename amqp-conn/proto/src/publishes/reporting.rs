//! Telling somebody the fate of each message: its own holder, or else a flush, a commit or a close.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};

use tracing::Level;

use super::pending::Unreported;
use super::{BatchOutcome, Failure, Overdue, PublishHandle, Publishes};
use crate::channels::{LogicalChannel, Mode, Transaction};
use crate::context::Context;
use crate::machine::Token;
use crate::waits::WaitId;
use crate::{ChannelId, Error, PublishError, Result};

impl Publishes {
    #[inline]
    pub(crate) fn handle_confirmed(&mut self, token: Token, cx: &mut Context) {
        cx.stats.confirmed += 1;
        self.pending.resolve(token, &mut cx.waits);
    }

    pub(crate) fn handle_resolved(
        &mut self,
        token: Token,
        outcome: Result<(), PublishError>,
        cx: &mut Context,
    ) {
        let Err(cause) = outcome else { return self.handle_confirmed(token, cx) };
        cx.stats.failed += 1;
        let unreported = self.pending.fail(token, cause, &mut cx.waits);
        self.pending.resolve(token, &mut cx.waits);
        self.add_unreported(unreported, cx);
    }

    /// Takes a return on a channel that is not in confirm mode.
    pub(crate) fn handle_returned(&mut self, id: ChannelId, mode: Mode, returned: PublishError) {
        let of = self.of(id);
        if mode == Mode::Plain {
            of.sent_without_confirm = of.sent_without_confirm.saturating_sub(1);
        }
        of.failures.add(Failure::new(1, returned));
    }

    /// The outcome if it is known in full, or else the channel that it waits for.
    #[inline]
    pub(crate) fn try_outcome(
        &mut self,
        handle: &mut PublishHandle,
        cx: &mut Context,
    ) -> Result<BatchOutcome, ChannelId> {
        if !self.pending.detach_signal(handle, &mut cx.waits) {
            return Ok(BatchOutcome::ONE_CONFIRMED);
        }
        match self.pending.get(handle) {
            publish if !publish.is_resolved() => Err(publish.channel),
            _ => Ok(self.pending.take_outcome(handle, &mut cx.waits)),
        }
    }

    /// Has `wait` woken at the outcome. Gives how many messages had been published when it began.
    #[inline]
    pub(crate) fn await_outcome(
        &mut self,
        handle: &PublishHandle,
        wait: WaitId,
        cx: &Context,
    ) -> u64 {
        self.pending.get(handle).wait(wait, cx.stats.published)
    }

    /// An earlier wait that timed out while this publish was unconfirmed too.
    #[inline]
    pub(crate) fn overdue(&mut self, handle: &PublishHandle) -> Option<Overdue> {
        let publish = self.pending.get(handle);
        self.by_channel[&publish.channel]
            .overdue
            .filter(|overdue| publish.serial <= overdue.through)
    }

    pub(crate) fn note_overdue_confirm(&mut self, id: ChannelId, overdue: Overdue) {
        let of = self.of(id);
        of.overdue = of.overdue.max(Some(overdue));
    }

    /// Takes note that a flush or a close has failed for all that was sent on the channel so far.
    pub(crate) fn note_overdue_flush(&mut self, id: ChannelId, is_closing: bool) {
        self.pending.note_overdue(id);
        self.of(id).failures.note_overdue(is_closing);
    }

    pub(crate) fn give_up(
        &mut self,
        handle: &mut PublishHandle,
        cause: Error,
        cx: &mut Context,
    ) -> BatchOutcome {
        match self.pending.detach_signal(handle, &mut cx.waits) {
            true => self.pending.give_up(handle, cause, &mut cx.waits),
            false => BatchOutcome::ONE_CONFIRMED,
        }
    }

    #[inline]
    pub(crate) fn abandon(&mut self, handle: &mut PublishHandle, cx: &mut Context) {
        if self.pending.detach_signal(handle, &mut cx.waits) {
            let unreported = self.pending.abandon(handle, &mut cx.waits);
            self.add_unreported(unreported, cx);
        }
    }

    /// An error for the channel's failures that one publisher has not `reported`, or else that
    /// nobody has.
    pub(crate) fn report(
        &mut self,
        id: ChannelId,
        reported: Option<&AtomicU64>,
        cx: &mut Context,
    ) -> Result<()> {
        self.count_unawaited(|channel| channel == id, cx);
        let failures = &mut self.of(id).failures;
        failures.report(reported.map(|count| count.swap(failures.count(), Ordering::Relaxed)))
    }

    /// An error for all the failures that nobody has reported.
    pub(crate) fn report_all(&mut self, ids: &[ChannelId], cx: &mut Context) -> Result<()> {
        self.count_unawaited(|_| true, cx);
        for id in ids {
            if let Some(failure) = self.of(*id).failures.take_unreported() {
                self.stray_failures.add(failure);
            }
        }
        self.stray_failures.report(None)
    }

    pub(crate) fn has_sent_without_confirm(&self, id: ChannelId) -> bool {
        self.by_channel[&id].sent_without_confirm > 0
    }

    /// Starts the next transaction, and gives the one that has ended.
    pub(crate) fn end_transaction(&mut self, id: ChannelId) -> Transaction {
        let of = self.of(id);
        let messages = mem::take(&mut of.sent_without_confirm);
        Transaction { messages, broken_by: of.broken_transaction.take() }
    }

    /// Accounts for what was sent without confirms on a channel that has ended on the wire.
    pub(crate) fn handle_loss(
        &mut self,
        id: ChannelId,
        channel: &mut LogicalChannel,
        cause: &Error,
    ) {
        let of = self.of(id);
        if channel.mode == Mode::Transactions {
            if !channel.calls.reports_this_loss() {
                of.broken_transaction = Some(cause.clone());
            }
        } else if let count @ 1.. = mem::take(&mut of.sent_without_confirm)
            && !matches!(cause, Error::Closed)
        {
            of.failures.add(Failure::new(count, PublishError::InDoubt(cause.clone())));
        }
    }

    /// Accounts for a transaction that will never be committed.
    pub(crate) fn handle_end(&mut self, id: ChannelId) {
        if let count @ 1.. = self.end_transaction(id).messages {
            let cause = Error::invalid("its transaction was never committed");
            self.of(id).failures.add(Failure::new(count, PublishError::NotSent(cause)));
        }
    }

    pub(crate) fn remove_channel(&mut self, id: ChannelId, cx: &mut Context) {
        let unreported =
            self.by_channel.remove(&id).and_then(|mut of| of.failures.take_unreported());
        self.add_unreported(unreported.map(|failure| (id, failure)), cx);
    }

    pub(crate) fn add_failure(&mut self, id: ChannelId, failure: Failure, cx: &mut Context) {
        if let Some(of) = self.by_channel.get_mut(&id) {
            return of.failures.add(failure);
        }
        if failure.needs_warning {
            let text = format_args!("a publisher was dropped without a flush, and ");
            let error = Error::undelivered(failure.count, failure.cause.clone());
            cx.log.with_cause(Level::ERROR, id, text, &error);
        }
        self.stray_failures.add(failure);
    }

    fn count_unawaited(&mut self, wanted: impl Fn(ChannelId) -> bool, cx: &mut Context) {
        for unreported in self.pending.take_uncounted(wanted) {
            self.add_unreported(unreported, cx);
        }
    }

    #[inline]
    fn add_unreported(&mut self, unreported: Unreported, cx: &mut Context) {
        if let Some((id, failure)) = unreported {
            self.add_failure(id, failure, cx);
        }
    }
}
