//! Publisher confirms, and working out which publish a return belongs to.
//!
//! A return has no sequence number, and its headers may have been rewritten. All that is certain
//! is that it comes before its message's ack, with the same exchange, routing key and body. Some
//! brokers nack first and return straight afterwards, so a nack takes effect after a moment.

use std::collections::{HashMap, VecDeque, hash_map};
use std::mem;
use std::ops::Range;
use std::time::{Duration, Instant};

use leveret_codec::{Message, Method, basic, channel};

use super::returns::{Fingerprint, Routes, Suspects, Twins};
use super::{Awaited, Event, Outbox, Outstanding, Token, WireChannel, size_of_message};
use crate::{Error, PublishError, Reason, Reply, Route, Violation};

/// How long a nack waits for a return to begin.
pub(super) const NACK_DELAY: Duration = Duration::from_millis(10);

/// A channel's publishes from the oldest unresolved one on, indexed by sequence number.
#[derive(Debug)]
pub(super) struct Confirms {
    channel: WireChannel,
    ring: VecDeque<Entry>,
    /// One for each entry of the ring.
    places: VecDeque<Place>,
    /// The size of all the messages that the channel has published.
    bytes: u64,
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
    /// The nacks that are yet to take effect, and when each is due.
    nacks: VecDeque<(u64, Instant)>,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    /// Where the message ends in the connection's output.
    end: u64,
    /// The size of the channel's earlier messages.
    bytes_before: u64,
}

#[derive(Debug)]
enum Entry {
    /// Only a mandatory message can be returned, so only that is kept.
    Sent(Option<Token>, Option<Message>),
    /// Nacked, and its return may follow.
    Nacked(Option<Token>, Message),
    /// Judged, but it or one of its twins was returned.
    Held(Option<Token>),
    Resolved,
}

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Ack,
    Nack,
}

/// What a channel's end says of the publishes that it cuts off.
#[derive(Clone, Copy, Debug)]
pub(super) enum Blame {
    OnePublish,
    NoPublish,
    Unknown,
}

impl Blame {
    pub(super) fn of(close: &channel::Close, reply: &Reply) -> Self {
        let publish = Method::from(basic::Publish::default()).spec();
        match (close.class_id, close.method_id) {
            _ if reply.reason() == Some(Reason::AckTimeout) => Self::NoPublish,
            (0, _) => Self::OnePublish,
            method if method == (publish.class_id(), publish.method_id()) => Self::OnePublish,
            _ => Self::NoPublish,
        }
    }
}

impl Confirms {
    pub(super) fn new(channel: WireChannel) -> Self {
        Self {
            channel,
            ring: VecDeque::new(),
            places: VecDeque::new(),
            bytes: 0,
            last_answer: None,
            routes: Routes::default(),
            first: 1,
            judged: 1,
            indexed: 1,
            twins: HashMap::new(),
            stray_return: None,
            nacks: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn window(&self) -> Range<u64> {
        self.first..self.first + self.ring.len() as u64
    }

    /// The size of the messages in the [`window`](Self::window).
    #[inline]
    pub(super) fn window_bytes(&self) -> u64 {
        self.places.front().map_or(0, |oldest| self.bytes - oldest.bytes_before)
    }

    pub(super) fn outstanding(&self) -> Option<Outstanding> {
        let (awaited, last_answer) = (Awaited::Confirm(self.first), self.last_answer);
        self.places.front().map(|oldest| Outstanding { awaited, request: oldest.end, last_answer })
    }

    #[inline]
    pub(super) fn push(
        &mut self,
        token: Option<Token>,
        route: &Route,
        message: &Message,
        mandatory: bool,
        end: u64,
    ) {
        self.places.push_back(Place { end, bytes_before: self.bytes });
        self.bytes += size_of_message(message) as u64;
        self.routes.note(self.window().end, route);
        self.ring.push_back(Entry::Sent(token, mandatory.then(|| message.clone())));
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
        if let Some(index) = last.checked_sub(self.first) {
            outbox.note_read(self.places[index as usize].end);
        }
        let sequences = start.max(self.first)..last + 1;
        match verdict {
            Verdict::Ack => {
                self.judge_nacked(|_| true, outbox);
                sequences.for_each(|sequence| self.judge(sequence, verdict, outbox));
            }
            Verdict::Nack => sequences.for_each(|sequence| self.delay_nack(sequence, outbox)),
        }
        if multiple {
            self.judged = self.judged.max(last + 1);
        }
        self.advance(outbox);
        Ok(())
    }

    /// Lets the nacks that are due take effect.
    pub(super) fn handle_timeout(&mut self, now: Instant, outbox: &mut Outbox) {
        self.judge_nacked(|due| due <= now, outbox);
        self.advance(outbox);
    }

    /// Takes a return. It has no fingerprint if its body was too large to keep.
    pub(super) fn handle_return(&mut self, fingerprint: Option<&Fingerprint>, reply: Reply) {
        for sequence in self.indexed.max(self.first)..self.window().end {
            if let Some(message) = self.ring[(sequence - self.first) as usize].message() {
                let fingerprint = self.routes.fingerprint(sequence, message);
                self.twins.entry(fingerprint).or_default().awaiting_verdict += 1;
            }
        }
        self.indexed = self.window().end;
        match fingerprint.and_then(|fingerprint| self.twins.get_mut(fingerprint)) {
            Some(twins) => {
                let (acked, nacked, returns) = twins
                    .suspects
                    .take()
                    .map(|so_far| (so_far.acked, so_far.nacked, so_far.returns))
                    .unwrap_or_default();
                twins.suspects = Some(Suspects {
                    below: self.indexed,
                    awaiting_verdict: twins.awaiting_verdict,
                    acked,
                    nacked,
                    returns: returns + 1,
                    reply,
                });
            }
            None => self.stray_return = Some((self.indexed, reply)),
        }
    }

    /// Leaves every unresolved publish in doubt.
    pub(super) fn abandon(mut self, cause: &Error, blame: Blame, outbox: &mut Outbox) {
        self.judge_nacked(|_| true, outbox);
        let suspects = cause.reply().map(|reply| (reply, self.suspects_of(reply, blame)));
        for (index, entry) in self.ring.into_iter().enumerate() {
            if let Some(token) = entry.token() {
                let cause = match &suspects {
                    Some((reply, suspects)) if !suspects[index] => {
                        Error::Bystander((*reply).clone())
                    }
                    _ => cause.clone(),
                };
                outbox.emit(Event::Resolved(token, Err(PublishError::InDoubt(cause))));
            }
            if let Entry::Sent(_, Some(message)) = entry {
                outbox.released.push(message);
            }
        }
        outbox.released.extend(self.twins.into_keys().map(|twin| Message::new(twin.body)));
    }

    /// Which of the ring's publishes may be the one that the broker has refused.
    fn suspects_of(&self, reply: &Reply, blame: Blame) -> Vec<bool> {
        let fits = |(entry, sequence): (&Entry, u64)| {
            matches!(entry, Entry::Sent(..))
                && reply.may_be_about(self.routes.get(sequence), entry.message())
        };
        let mut suspects: Vec<_> = self.ring.iter().zip(self.window()).map(fits).collect();
        match blame {
            // If the reply seems to fit none, it has been misread.
            Blame::OnePublish if suspects.contains(&true) => {}
            Blame::OnePublish | Blame::Unknown => suspects.fill(true),
            Blame::NoPublish => suspects.fill(false),
        }
        suspects
    }

    fn advance(&mut self, outbox: &mut Outbox) {
        while matches!(self.ring.front(), Some(Entry::Resolved)) {
            self.ring.pop_front();
            self.first += 1;
        }
        if self.places.len() > self.ring.len() {
            self.places.drain(..self.places.len() - self.ring.len());
            self.last_answer = outbox.note_answer();
        }
        self.routes.forget_before(self.first);
        outbox.emit(Event::Writable(self.channel));
    }

    fn delay_nack(&mut self, sequence: u64, outbox: &mut Outbox) {
        let entry = &mut self.ring[(sequence - self.first) as usize];
        let Entry::Sent(token, message) = entry else { return };
        let Some(message) = message.take() else {
            return self.judge(sequence, Verdict::Nack, outbox);
        };
        *entry = Entry::Nacked(*token, message);
        self.nacks.push_back((sequence, outbox.now + NACK_DELAY));
    }

    #[inline]
    fn judge_nacked(&mut self, is_due: impl Fn(Instant) -> bool, outbox: &mut Outbox) {
        while let Some((sequence, _)) = self.nacks.pop_front_if(|(_, due)| is_due(*due)) {
            let entry = &mut self.ring[(sequence - self.first) as usize];
            if let Entry::Nacked(token, message) = entry {
                *entry = Entry::Sent(*token, Some(mem::take(message)));
                self.judge(sequence, Verdict::Nack, outbox);
            }
        }
    }

    #[inline]
    fn judge(&mut self, sequence: u64, verdict: Verdict, outbox: &mut Outbox) {
        let entry = &mut self.ring[(sequence - self.first) as usize];
        let Entry::Sent(token, message) = entry else { return };
        let (token, message) = (*token, message.take());
        let outcome = match (verdict, &self.stray_return) {
            (Verdict::Nack, _) => Err(PublishError::Nacked),
            (Verdict::Ack, Some((below, reply))) if sequence < *below && message.is_some() => {
                Err(ambiguous(reply.clone()))
            }
            (Verdict::Ack, _) => Ok(()),
        };
        let indexed = message.as_ref().filter(|_| sequence < self.indexed);
        let indexed = indexed.map(|message| self.routes.fingerprint(sequence, message));
        outbox.released.extend(message);
        let Some(hash_map::Entry::Occupied(mut slot)) = indexed.map(|key| self.twins.entry(key))
        else {
            return self.resolve(sequence, outcome, outbox);
        };

        let twins = slot.get_mut();
        let is_held = twins.take_verdict(sequence, verdict);
        let all_judged = twins.suspects.take_if(|suspects| suspects.awaiting_verdict == 0);
        if twins.awaiting_verdict == 0 {
            outbox.released.push(Message::new(slot.remove_entry().0.body));
        }
        if is_held {
            *entry = Entry::Held(token);
        } else {
            self.resolve(sequence, outcome, outbox);
        }
        if let Some(suspects) = all_judged {
            self.release(suspects, self.routes.get(sequence).clone(), outbox);
        }
    }

    fn release(&mut self, suspects: Suspects, route: Route, outbox: &mut Outbox) {
        let Suspects { acked, nacked, returns, reply, .. } = suspects;
        // A nacked twin may be the one that came back, so nothing is certain until all have.
        let (of_acked, of_nacked) = if returns >= acked.len() + nacked.len() {
            let returned = PublishError::Returned { reply, route };
            (returned.clone(), returned)
        } else {
            (ambiguous(reply), PublishError::Nacked)
        };
        for (sequences, failure) in [(acked, of_acked), (nacked, of_nacked)] {
            for sequence in sequences {
                self.resolve(sequence, Err(failure.clone()), outbox);
            }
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

impl Entry {
    #[inline]
    fn token(&self) -> Option<Token> {
        match *self {
            Self::Sent(token, _) | Self::Nacked(token, _) | Self::Held(token) => token,
            Self::Resolved => None,
        }
    }

    fn message(&self) -> Option<&Message> {
        match self {
            Self::Sent(_, Some(message)) | Self::Nacked(_, message) => Some(message),
            _ => None,
        }
    }
}

fn ambiguous(reply: Reply) -> PublishError {
    PublishError::InDoubt(Error::AmbiguousReturn(reply))
}
