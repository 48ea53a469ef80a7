//! Telling a repeat from a new message, so that repeats do not count towards a limit.
//!
//! An ack has no reply, so when a channel is lost nobody knows whether its last acks arrived. If one
//! did not, or the broker has crashed since, its message comes again, and only its content tells it
//! from one that is new.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use leveret_conn::Envelope;

/// So many bytes at each end of a body stand for all of it.
const SAMPLE_BYTES: usize = 128;
/// A classic queue that crashes forgets the acks that it has not stored, which may be those of many
/// windows.
const WINDOWS_KEPT: usize = 256;
const FEWEST_KEPT: usize = 1 << 14;
const MOST_KEPT: usize = 1 << 18;
/// More than the windows of any one reader are likely to hold.
const MOST_REDELIVERIES_KEPT: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Fingerprint {
    hash: u64,
    has_id: bool,
}

/// A message, and which arrival it was.
type Arrival = (Fingerprint, u64);

/// Which of a subscription's messages to know again. A new message that is taken for a repeat leaves
/// the job waiting for one too many.
#[derive(Clone, Copy, Debug)]
pub(super) enum Expect {
    All,
    /// Those that have no twin among the others, which could not be told from a third like it.
    Distinct,
    /// Those that are distinct and have a `message-id`.
    Identified,
}

/// A subscription's latest arrivals.
#[derive(Debug)]
pub(super) struct Recent {
    /// Each with whether it was a redelivery.
    arrivals: VecDeque<(Arrival, bool)>,
    capacity: usize,
}

#[derive(Debug, Default)]
pub(super) struct Repeats {
    arrivals: u64,
    /// How many messages with each fingerprint may come again, because their acks may be lost.
    expected: HashMap<Fingerprint, usize>,
    /// The redeliveries that counted as new. One split can get a repeat before another notices its
    /// loss.
    unexplained: BTreeSet<Arrival>,
}

impl Recent {
    pub(super) fn new(window: u16) -> Self {
        Self {
            arrivals: VecDeque::new(),
            capacity: (usize::from(window) * WINDOWS_KEPT).clamp(FEWEST_KEPT, MOST_KEPT),
        }
    }

    pub(super) fn keep_latest(&mut self, count: usize) {
        self.arrivals.drain(..self.len().saturating_sub(count));
    }

    /// Takes out those of the latest `count` that have a `message-id`, and no twin among them.
    pub(super) fn take_identified(&mut self, count: usize) -> Self {
        let latest = self.arrivals.split_off(self.len().saturating_sub(count));
        let alike = count_alike(&latest);
        let (identified, others): (VecDeque<_>, _) =
            latest.into_iter().partition(|((print, _), _)| print.has_id && alike[print] == 1);
        self.arrivals.extend(others);
        Self { arrivals: identified, capacity: count }
    }

    pub(super) fn len(&self) -> usize {
        self.arrivals.len()
    }
}

impl Repeats {
    /// Takes note of an arrival, and says whether it is a repeat that was expected.
    pub(super) fn arrive(&mut self, envelope: &Envelope, recent: &mut Recent) -> bool {
        self.arrivals += 1;
        let arrival = (fingerprint(envelope), self.arrivals);
        if recent.len() == recent.capacity {
            recent.arrivals.pop_front();
        }
        recent.arrivals.push_back((arrival, envelope.redelivered()));
        if !envelope.redelivered() {
            return false;
        }
        if let Some(left @ 1..) = self.expected.get_mut(&arrival.0) {
            *left -= 1;
            return true;
        }
        if self.unexplained.len() == MOST_REDELIVERIES_KEPT {
            self.unexplained.clear();
        }
        self.unexplained.insert(arrival);
        false
    }

    /// Expects a subscription's messages again, but for the last `unacked`, and says how many have
    /// come already.
    pub(super) fn expect(&mut self, recent: &mut Recent, unacked: usize, which: Expect) -> u64 {
        let arrivals = std::mem::take(&mut recent.arrivals);
        let alike = count_alike(&arrivals);
        let mut have_come = 0;
        let oldest = arrivals.front().map_or(0, |&((_, number), _)| number);
        for ((print, number), was_redelivered) in arrivals.into_iter().rev().skip(unacked) {
            let is_expected = match which {
                Expect::All => true,
                Expect::Distinct => alike[&print] == 1,
                Expect::Identified => alike[&print] == 1 && print.has_id,
            };
            if !is_expected {
                continue;
            }
            // A first delivery can wait in the client while another split takes in its repeat.
            let after = if was_redelivered { number } else { oldest };
            let later = (print, after + 1)..=(print, u64::MAX);
            match self.unexplained.extract_if(later, |_| true).next() {
                Some(_) => have_come += 1,
                None => *self.expected.entry(print).or_default() += 1,
            }
        }
        have_come
    }
}

fn count_alike(arrivals: &VecDeque<(Arrival, bool)>) -> HashMap<Fingerprint, usize> {
    let mut alike = HashMap::new();
    arrivals.iter().for_each(|&((print, _), _)| *alike.entry(print).or_default() += 1);
    alike
}

/// Headers are left out, since a quorum queue changes them with each delivery.
fn fingerprint(envelope: &Envelope) -> Fingerprint {
    let body = envelope.body();
    let sample = body.len().min(SAMPLE_BYTES);
    let (head, tail) = (&body[..sample], &body[body.len() - sample..]);
    let id = envelope.properties().message_id();
    let hash = FixedState::default().hash_one((body.len(), head, tail, &id));
    Fingerprint { hash, has_id: id.is_some() }
}

#[cfg(test)]
mod tests {
    use leveret_conn::{Message, Properties, Route};

    use super::*;

    fn delivery(id: &str, redelivered: bool) -> Envelope {
        let message =
            Message::from_parts(Properties::builder().message_id(id).build().unwrap(), "");
        Envelope::new(Route::queue("jobs").unwrap(), message).with_redelivered(redelivered)
    }

    #[test]
    fn a_repeat_is_known_even_if_it_was_taken_in_before_its_first_delivery() {
        let (mut repeats, mut lost, mut other) =
            (Repeats::default(), Recent::new(2), Recent::new(2));
        repeats.arrive(&delivery("1", false), &mut lost);
        repeats.arrive(&delivery("1", true), &mut other);
        repeats.arrive(&delivery("2", true), &mut other);
        repeats.arrive(&delivery("2", false), &mut lost);
        assert_eq!(repeats.expect(&mut lost, 0, Expect::Distinct), 2);
    }

    #[test]
    fn twins_stay_behind_when_the_identified_are_taken() {
        let (mut repeats, mut recent) = (Repeats::default(), Recent::new(3));
        ["1", "2", "2"].iter().for_each(|id| _ = repeats.arrive(&delivery(id, false), &mut recent));
        assert_eq!((recent.take_identified(3).len(), recent.len()), (1, 2));
    }
}
