//! Publisher confirms, and working out which publish a return belongs to.
//!
//! A return has no sequence number, and its headers may have been rewritten. All that is certain
//! is that it comes before its message's ack, with the same exchange, routing key and body.

use std::collections::{HashMap, VecDeque, hash_map};
use std::mem;
use std::ops::Range;

use bytes::Bytes;

use super::{Event, Outbox, Token};
use crate::{Error, PublishError, Reply, Route, Violation};

/// A channel's publishes from the oldest unresolved one on, indexed by sequence number.
#[derive(Debug)]
pub(super) struct Confirms {
    ring: VecDeque<Entry>,
    /// The sequence number of the ring's front.
    first: u64,
    /// The publishes below this number have had the broker's verdict.
    judged: u64,
    /// The publishes below this number are counted in `twins`. Only a return extends it, so a
    /// channel that has no returns hashes nothing.
    indexed: u64,
    twins: HashMap<Fingerprint, Twins>,
    /// A return that matched nothing casts doubt on every mandatory publish below this number.
    stray_return: Option<(u64, Reply)>,
}

#[derive(Debug)]
enum Entry {
    /// Only a mandatory message can be returned, so only that has a fingerprint.
    Sent(Option<Token>, Option<Fingerprint>),
    /// Acked, but it or one of its twins was returned.
    Held(Option<Token>),
    Resolved,
}

/// What a return shows of its message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint {
    pub(super) route: Route,
    pub(super) body: Bytes,
}

/// The publishes that have one fingerprint.
#[derive(Debug, Default)]
struct Twins {
    awaiting_verdict: usize,
    suspects: Option<Suspects>,
}

/// The twins that were in flight when one came back. Once all have a verdict, counting their
/// returns shows whether every one came back, or only some that cannot be named.
#[derive(Debug)]
struct Suspects {
    /// Their sequence numbers are below this.
    below: u64,
    awaiting_verdict: usize,
    held: Vec<u64>,
    returns: usize,
    reply: Reply,
}

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Ack,
    Nack,
}

impl Confirms {
    pub(super) fn new() -> Self {
        Self {
            ring: VecDeque::new(),
            first: 1,
            judged: 1,
            indexed: 1,
            twins: HashMap::new(),
            stray_return: None,
        }
    }

    #[inline]
    pub(super) fn window(&self) -> Range<u64> {
        self.first..self.first + self.ring.len() as u64
    }

    #[inline]
    pub(super) fn push(&mut self, token: Option<Token>, fingerprint: Option<Fingerprint>) {
        self.ring.push_back(Entry::Sent(token, fingerprint));
    }

    pub(super) fn handle_verdict(
        &mut self,
        tag: u64,
        multiple: bool,
        verdict: Verdict,
        outbox: &mut Outbox,
    ) -> Result<(), Violation> {
        let next = self.window().end;
        let last = if multiple && tag == 0 { next - 1 } else { tag };
        if last >= next {
            return Err(Violation::UnknownConfirm(tag));
        }
        let start = if multiple { self.judged } else { last };
        for sequence in start.max(self.first)..last + 1 {
            self.judge(sequence, verdict, outbox);
        }
        if multiple {
            self.judged = self.judged.max(last + 1);
        }
        while matches!(self.ring.front(), Some(Entry::Resolved)) {
            self.ring.pop_front();
            self.first += 1;
        }
        outbox.emit(Event::Writable);
        Ok(())
    }

    /// Takes a return. It has no fingerprint if its body was too large to keep.
    pub(super) fn handle_return(&mut self, fingerprint: Option<&Fingerprint>, reply: Reply) {
        for entry in self.ring.range(self.indexed.saturating_sub(self.first) as usize..) {
            if let Entry::Sent(_, Some(fingerprint)) = entry {
                self.twins.entry(fingerprint.clone()).or_default().awaiting_verdict += 1;
            }
        }
        self.indexed = self.window().end;
        match fingerprint.and_then(|fingerprint| self.twins.get_mut(fingerprint)) {
            Some(twins) => {
                let (held, returns) = twins
                    .suspects
                    .take()
                    .map(|so_far| (so_far.held, so_far.returns))
                    .unwrap_or_default();
                twins.suspects = Some(Suspects {
                    below: self.indexed,
                    awaiting_verdict: twins.awaiting_verdict,
                    held,
                    returns: returns + 1,
                    reply,
                });
            }
            None => self.stray_return = Some((self.indexed, reply)),
        }
    }

    /// Leaves every unresolved publish in doubt.
    pub(super) fn abandon(self, cause: &Error, outbox: &mut Outbox) {
        for token in self.ring.iter().filter_map(Entry::token) {
            outbox.emit(Event::Resolved(token, Err(PublishError::InDoubt(cause.clone()))));
        }
    }

    #[inline]
    fn judge(&mut self, sequence: u64, verdict: Verdict, outbox: &mut Outbox) {
        let entry = &mut self.ring[(sequence - self.first) as usize];
        let Entry::Sent(token, fingerprint) = entry else { return };
        let (token, fingerprint) = (*token, fingerprint.take());
        let outcome = match (verdict, &self.stray_return) {
            (Verdict::Nack, _) => Err(PublishError::Nacked),
            (Verdict::Ack, Some((below, reply))) if sequence < *below && fingerprint.is_some() => {
                Err(ambiguous(reply.clone()))
            }
            (Verdict::Ack, _) => Ok(()),
        };
        let indexed = fingerprint.filter(|_| sequence < self.indexed);
        let Some(hash_map::Entry::Occupied(mut slot)) = indexed.map(|key| self.twins.entry(key))
        else {
            return self.resolve(sequence, outcome, outbox);
        };

        let twins = slot.get_mut();
        let is_held = twins.take_verdict(sequence, verdict);
        let all_judged = twins.suspects.take_if(|suspects| suspects.awaiting_verdict == 0);
        if twins.awaiting_verdict == 0 {
            slot.remove();
        }
        if is_held {
            *entry = Entry::Held(token);
        } else {
            self.resolve(sequence, outcome, outbox);
        }
        if let Some(suspects) = all_judged {
            self.release(suspects, outbox);
        }
    }

    fn release(&mut self, suspects: Suspects, outbox: &mut Outbox) {
        let Suspects { held, returns, reply, .. } = suspects;
        let all_returned = returns >= held.len();
        let failure =
            if all_returned { PublishError::Returned { reply } } else { ambiguous(reply) };
        for sequence in held {
            self.resolve(sequence, Err(failure.clone()), outbox);
        }
    }

    #[inline]
    fn resolve(&mut self, sequence: u64, outcome: Result<(), PublishError>, outbox: &mut Outbox) {
        let entry = mem::replace(&mut self.ring[(sequence - self.first) as usize], Entry::Resolved);
        if let Some(token) = entry.token() {
            outbox.emit(Event::Resolved(token, outcome));
        }
    }
}

impl Twins {
    /// Whether the publish must be held, because it may be one that came back.
    fn take_verdict(&mut self, sequence: u64, verdict: Verdict) -> bool {
        self.awaiting_verdict -= 1;
        let Some(suspects) = self.suspects.as_mut().filter(|suspects| sequence < suspects.below)
        else {
            return false;
        };
        suspects.awaiting_verdict -= 1;
        let is_acked = matches!(verdict, Verdict::Ack);
        suspects.held.extend(is_acked.then_some(sequence));
        is_acked
    }
}

impl Entry {
    #[inline]
    fn token(&self) -> Option<Token> {
        match *self {
            Self::Sent(token, _) | Self::Held(token) => token,
            Self::Resolved => None,
        }
    }
}

fn ambiguous(reply: Reply) -> PublishError {
    PublishError::InDoubt(Error::AmbiguousReturn(reply))
}
