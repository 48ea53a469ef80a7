//! Publisher confirms, and working out which publish a return belongs to.
//!
//! A return has no sequence number, and its headers may have been rewritten. All that is certain
//! is that it comes before its message's ack, with the same exchange, routing key and body.

use std::collections::{HashMap, VecDeque, hash_map};
use std::mem;
use std::ops::Range;
use std::time::Instant;

use bytes::Bytes;

use super::{Debt, Event, Outbox, Owed, Token};
use crate::{Error, PublishError, Reply, Route, Violation};

/// A channel's publishes from the oldest unresolved one on, indexed by sequence number.
#[derive(Debug)]
pub(super) struct Confirms {
    ring: VecDeque<Entry>,
    /// Where each of the ring's messages ends in the output.
    ends: VecDeque<u64>,
    last_answer: Option<Instant>,
    routes: Routes,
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
    /// Only a mandatory message can be returned, so only its body is kept.
    Sent(Option<Token>, Option<Bytes>),
    /// Acked, but it or one of its twins was returned.
    Held(Option<Token>),
    Resolved,
}

/// Each route, with the sequence number from which it was used. Neighbours mostly share one, and a
/// comparison costs less than a clone.
#[derive(Debug, Default)]
struct Routes(VecDeque<(u64, Route)>);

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
            ends: VecDeque::new(),
            last_answer: None,
            routes: Routes::default(),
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

    pub(super) fn debt(&self) -> Option<Owed> {
        let (debt, last_answer) = (Debt::Confirm(self.first), self.last_answer);
        self.ends.front().map(|&request| Owed { debt, request, last_answer })
    }

    #[inline]
    pub(super) fn push(
        &mut self,
        token: Option<Token>,
        route: &Route,
        returnable: Option<&Bytes>,
        end: u64,
    ) {
        self.ends.push_back(end);
        self.routes.note(self.window().end, route);
        self.ring.push_back(Entry::Sent(token, returnable.cloned()));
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
        if let Some(index) = last.checked_sub(self.first) {
            outbox.note_read(self.ends[index as usize]);
        }
        while matches!(self.ring.front(), Some(Entry::Resolved)) {
            self.ring.pop_front();
            self.first += 1;
        }
        if self.ends.len() > self.ring.len() {
            self.ends.drain(..self.ends.len() - self.ring.len());
            self.last_answer = outbox.note_answer();
        }
        self.routes.forget_before(self.first);
        outbox.emit(Event::Writable);
        Ok(())
    }

    /// Takes a return. It has no fingerprint if its body was too large to keep.
    pub(super) fn handle_return(&mut self, fingerprint: Option<&Fingerprint>, reply: Reply) {
        for sequence in self.indexed.max(self.first)..self.window().end {
            if let Entry::Sent(_, Some(body)) = &self.ring[(sequence - self.first) as usize] {
                let fingerprint = self.routes.fingerprint(sequence, body.clone());
                self.twins.entry(fingerprint).or_default().awaiting_verdict += 1;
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
        let Entry::Sent(token, body) = entry else { return };
        let (token, body) = (*token, body.take());
        let outcome = match (verdict, &self.stray_return) {
            (Verdict::Nack, _) => Err(PublishError::Nacked),
            (Verdict::Ack, Some((below, reply))) if sequence < *below && body.is_some() => {
                Err(ambiguous(reply.clone()))
            }
            (Verdict::Ack, _) => Ok(()),
        };
        let indexed = body.filter(|_| sequence < self.indexed);
        let indexed = indexed.map(|body| self.routes.fingerprint(sequence, body));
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

impl Routes {
    #[inline]
    fn note(&mut self, sequence: u64, route: &Route) {
        if self.0.back().is_none_or(|(_, latest)| latest != route) {
            self.0.push_back((sequence, route.clone()));
        }
    }

    fn forget_before(&mut self, sequence: u64) {
        while self.0.get(1).is_some_and(|&(from, _)| from <= sequence) {
            self.0.pop_front();
        }
    }

    fn fingerprint(&self, sequence: u64, body: Bytes) -> Fingerprint {
        let run = self.0.partition_point(|&(from, _)| from <= sequence) - 1;
        Fingerprint { route: self.0[run].1.clone(), body }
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
