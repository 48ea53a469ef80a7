//! Where the outcome of each publish or batch waits to be taken.

use std::collections::BTreeSet;
use std::mem;

use slab::Slab;

use super::failures::Failure;
use super::handle::PublishHandle;
use super::outcome::{BatchOutcome, main_cause};
use super::signal::{Receiver, Sender, Signals};
use crate::deadline::Timeouts;
use crate::machine::Token;
use crate::waits::{WaitId, Waits};
use crate::{ChannelId, Error, PublishError};

#[derive(Debug, Default)]
pub(super) struct PendingPublishes {
    slab: Slab<PendingPublish>,
    /// Those with failures that are not yet counted among their channel's.
    failing: BTreeSet<usize>,
    signals: Signals,
}

#[derive(Debug)]
pub(super) struct PendingPublish {
    pub(super) channel: ChannelId,
    /// How many messages had been published on the connection, up to and including its last.
    pub(super) serial: u64,
    len: usize,
    /// How many of its messages have been sent, or refused.
    next_index: usize,
    /// How many await their verdict.
    unresolved: usize,
    /// Which of a batch's messages have an outcome. A lone message needs no list.
    resolved: Box<[bool]>,
    failed: Vec<(usize, PublishError)>,
    /// How many of those are counted among the channel's failures.
    counted: usize,
    holder: Holder,
    /// Whether a flush or a close has timed out since it was made.
    was_overdue: bool,
}

#[derive(Debug)]
enum Holder {
    /// It listens to a signal, unless it has gone.
    Listening(Sender),
    Present,
    /// It has waited since the connection had published so many messages.
    Waiting(WaitId, u64),
    /// Its failures go to its channel.
    Gone,
    /// It has been told that the unresolved messages are in doubt.
    Told,
}

/// Failures that must be added to a channel's.
pub(super) type Unreported = Option<(ChannelId, Failure)>;

impl PendingPublishes {
    #[inline]
    pub(super) fn add(
        &mut self,
        channel: ChannelId,
        len: usize,
        timeouts: Timeouts,
    ) -> PublishHandle {
        let key = self.slab.insert(PendingPublish {
            channel,
            serial: 0,
            len,
            next_index: 0,
            unresolved: 0,
            resolved: if len > 1 { vec![false; len].into() } else { Box::default() },
            failed: Vec::new(),
            counted: 0,
            holder: Holder::Present,
            was_overdue: false,
        });
        PublishHandle { key: Some(key), signal: None, timeouts }
    }

    /// Adds a lone message that has just been sent, as the connection's `serial`th.
    #[inline]
    pub(super) fn add_sent(
        &mut self,
        channel: ChannelId,
        serial: u64,
        timeouts: Timeouts,
    ) -> PublishHandle {
        let (handle, (sender, receiver)) = (self.add(channel, 1, timeouts), self.signals.open());
        let publish = self.get(&handle);
        publish.note_sent(serial);
        publish.holder = Holder::Listening(sender);
        PublishHandle { signal: Some(receiver), ..handle }
    }

    /// Takes a handle off its signal, so that the session answers for it. The answer is false if the message has been confirmed and
    /// forgotten, which finishes the handle.
    #[inline]
    pub(super) fn detach_signal(&mut self, handle: &mut PublishHandle, waits: &mut Waits) -> bool {
        if handle.finish_if(handle.signal.as_ref().is_some_and(Receiver::is_confirmed)) {
            return false;
        }
        self.slab[handle.key()].refer(&mut self.signals, waits);
        true
    }

    /// Refers every holder that listens to a signal to the session, which gives its wait a deadline.
    pub(super) fn refer_all(&mut self, waits: &mut Waits) {
        self.slab.iter_mut().for_each(|(_, publish)| publish.refer(&mut self.signals, waits));
    }

    /// The token of a lone message whose entry is yet to be added.
    #[inline]
    pub(super) fn next_token(&self) -> Token {
        Token { batch: self.slab.vacant_key(), index: 0 }
    }

    #[inline]
    pub(super) fn get(&mut self, handle: &PublishHandle) -> &mut PendingPublish {
        &mut self.slab[handle.key()]
    }

    /// Takes note that the next message cannot be sent.
    pub(super) fn refuse_next(&mut self, handle: &PublishHandle, cause: Error) {
        let publish = self.get(handle);
        publish.next_index += 1;
        publish.fail(publish.next_index - 1, PublishError::NotSent(cause));
        self.failing.insert(handle.key());
    }

    /// Takes note of a message's failure, before it is [resolved](Self::resolve).
    pub(super) fn fail(
        &mut self,
        Token { batch: key, index }: Token,
        cause: PublishError,
        waits: &mut Waits,
    ) -> Unreported {
        let publish = &mut self.slab[key];
        publish.refer(&mut self.signals, waits);
        match publish.holder {
            Holder::Listening(_) | Holder::Present | Holder::Waiting(..) => {
                publish.fail(index, cause);
                self.failing.insert(key);
                None
            }
            Holder::Gone => Some((
                publish.channel,
                Failure { count: 1, cause, needs_warning: !publish.was_overdue },
            )),
            Holder::Told => None,
        }
    }

    #[inline]
    pub(super) fn resolve(&mut self, Token { batch: key, index }: Token, waits: &mut Waits) {
        let publish = &mut self.slab[key];
        publish.unresolved -= 1;
        publish.mark_resolved(index);
        match publish.holder {
            _ if publish.unresolved > 0 => {}
            Holder::Present => {}
            Holder::Waiting(wait, _) => waits.wake(wait),
            Holder::Listening(_) | Holder::Gone | Holder::Told => {
                if let Holder::Listening(sender) = self.slab.remove(key).holder {
                    self.signals.confirm(sender, &mut waits.wakers);
                }
            }
        }
    }

    /// The outcome so far, in which the unresolved messages are in doubt with this `cause`. Later
    /// news of them is ignored.
    pub(super) fn give_up(
        &mut self,
        handle: &mut PublishHandle,
        cause: Error,
        waits: &mut Waits,
    ) -> BatchOutcome {
        let PendingPublish { unresolved, resolved, failed, .. } = self.get(handle);
        let indices = (0..).filter(|&index| resolved.get(index) != Some(&true)).take(*unresolved);
        failed.extend(indices.map(|index| (index, PublishError::InDoubt(cause.clone()))));
        self.take_outcome(handle, waits)
    }

    #[inline]
    pub(super) fn take_outcome(
        &mut self,
        handle: &mut PublishHandle,
        waits: &mut Waits,
    ) -> BatchOutcome {
        let PendingPublish { len, next_index, failed, .. } = self.get(handle);
        let never_offered = || PublishError::NotSent(Error::invalid("its batch was not finished"));
        failed.extend((*next_index..*len).map(|index| (index, never_offered())));
        BatchOutcome::new(*len, self.leave(handle, Holder::Told, waits))
    }

    #[inline]
    pub(super) fn abandon(&mut self, handle: &mut PublishHandle, waits: &mut Waits) -> Unreported {
        let unreported = self.get(handle).take_uncounted();
        self.leave(handle, Holder::Gone, waits);
        unreported
    }

    pub(super) fn note_overdue(&mut self, channel: ChannelId) {
        self.slab.iter_mut().for_each(|(_, one)| one.was_overdue |= one.channel == channel);
    }

    /// Takes the failures that nobody has awaited yet, of the channels that are `wanted`.
    pub(super) fn take_uncounted(&mut self, wanted: impl Fn(ChannelId) -> bool) -> Vec<Unreported> {
        let keys: Vec<_> =
            self.failing.extract_if(.., |&key| wanted(self.slab[key].channel)).collect();
        keys.into_iter().map(|key| self.slab[key].take_uncounted()).collect()
    }

    #[inline]
    fn leave(
        &mut self,
        handle: &mut PublishHandle,
        holder: Holder,
        waits: &mut Waits,
    ) -> Vec<(usize, PublishError)> {
        let key = handle.key();
        let publish = &mut self.slab[key];
        if let Holder::Waiting(wait, _) = mem::replace(&mut publish.holder, holder) {
            waits.leave(wait);
        }
        let failed = mem::take(&mut publish.failed);
        if publish.unresolved == 0 {
            self.slab.remove(key);
        }
        if !failed.is_empty() {
            self.failing.remove(&key);
        }
        handle.key = None;
        failed
    }
}

impl PendingPublish {
    #[inline]
    pub(super) fn is_resolved(&self) -> bool {
        self.unresolved == 0
    }

    /// The indices of the messages that are yet to be sent.
    #[inline]
    pub(super) fn unsent(&self) -> std::ops::Range<usize> {
        self.next_index..self.len
    }

    /// Takes note that the next message has been sent, as the connection's `serial`th.
    #[inline]
    pub(super) fn note_sent(&mut self, serial: u64) {
        (self.next_index, self.unresolved) = (self.next_index + 1, self.unresolved + 1);
        self.serial = serial;
    }

    /// Has `wait` woken at the outcome. Gives how many messages had been `published` when the
    /// holder began to wait.
    #[inline]
    pub(super) fn wait(&mut self, wait: WaitId, published: u64) -> u64 {
        let before = if let Holder::Waiting(_, before) = self.holder { before } else { published };
        self.holder = Holder::Waiting(wait, before);
        before
    }

    #[inline]
    fn refer(&mut self, signals: &mut Signals, waits: &mut Waits) {
        self.holder = match mem::replace(&mut self.holder, Holder::Present) {
            Holder::Listening(sender) => match signals.refer(sender, &mut waits.wakers) {
                true => Holder::Present,
                false => Holder::Gone,
            },
            other => other,
        };
    }

    fn fail(&mut self, index: usize, cause: PublishError) {
        self.mark_resolved(index);
        self.failed.push((index, cause));
    }

    #[inline]
    fn mark_resolved(&mut self, index: usize) {
        if let Some(resolved) = self.resolved.get_mut(index) {
            *resolved = true;
        }
    }

    #[inline]
    fn take_uncounted(&mut self) -> Unreported {
        let uncounted = &self.failed[mem::replace(&mut self.counted, self.failed.len())..];
        let (count, needs_warning) = (uncounted.len() as u64, !self.was_overdue);
        main_cause(uncounted).map(|cause| (self.channel, Failure { count, cause, needs_warning }))
    }
}
