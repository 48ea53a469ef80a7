//! Accounts for every message. It keeps runs of numbers, so its memory grows only with the faults.

use std::ops::Range;

use rangemap::RangeSet;
use serde::Serialize;

/// With more separate runs of missing or unconfirmed messages than this, the audit gives up.
pub(super) const MAX_GAPS: usize = 1_000_000;

/// Consumer `i` reads queue `i` modulo the queues, and publisher `i` sends to it.
#[derive(Debug)]
pub(super) struct Audit {
    sent: Vec<Sent>,
    /// By queue, and then by publisher.
    received: Vec<Vec<Received>>,
    /// The highest number that each consumer has had from each publisher.
    highest: Vec<Vec<u64>>,
    gaps: usize,
    duplicated: u64,
    reordered: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(super) struct Findings {
    /// Confirmed, and never received. A message counts once for each queue that should have had it.
    pub(super) lost: u64,
    /// Receipts of a message beyond the first from its queue.
    pub(super) duplicated: u64,
    /// First received after a later message of the same publisher, by the same consumer.
    pub(super) reordered: u64,
}

#[derive(Clone, Debug, Default)]
struct Sent {
    count: u64,
    /// The broker owes nothing for these, though they may arrive.
    unconfirmed: RangeSet<u64>,
}

/// What one queue has given of one publisher's messages.
#[derive(Clone, Debug, Default)]
struct Received {
    is_expected: bool,
    /// One past the highest number.
    next: u64,
    /// The numbers below `next` that have not come.
    missing: RangeSet<u64>,
}

impl Audit {
    pub(super) fn new(publishers: usize, consumers: usize, queues: usize, fanout: bool) -> Self {
        let received = |queue, publisher| Received {
            is_expected: fanout || publisher % queues == queue,
            ..Received::default()
        };
        let by_publisher = |queue| (0..publishers).map(|it| received(queue, it)).collect();
        Self {
            sent: vec![Sent::default(); publishers],
            received: (0..queues).map(by_publisher).collect(),
            highest: vec![vec![0; publishers]; consumers],
            gaps: 0,
            duplicated: 0,
            reordered: 0,
        }
    }

    /// Notes that a publisher's messages up to `count` may arrive.
    pub(super) fn send(&mut self, publisher: usize, count: u64) {
        self.sent[publisher].count = count;
    }

    pub(super) fn excuse(&mut self, publisher: usize, sequences: Range<u64>) {
        edit(&mut self.sent[publisher].unconfirmed, &mut self.gaps, |set| set.insert(sequences));
    }

    /// Notes a receipt, and answers false if no such message was sent.
    pub(super) fn receive(&mut self, consumer: usize, publisher: usize, sequence: u64) -> bool {
        if self.sent.get(publisher).is_none_or(|sent| sequence >= sent.count) {
            return false;
        }
        let queue = consumer % self.received.len();
        let Received { is_expected, next, missing } = &mut self.received[queue][publisher];
        // An exchange that was there before may copy messages to more queues than was said.
        *is_expected = true;
        if sequence > *next {
            edit(missing, &mut self.gaps, |set| set.insert(*next..sequence));
        } else if sequence < *next {
            if !missing.contains(&sequence) {
                self.duplicated += 1;
                return true;
            }
            edit(missing, &mut self.gaps, |set| set.remove(sequence..sequence + 1));
        }
        *next = (*next).max(sequence + 1);

        let highest = &mut self.highest[consumer][publisher];
        self.reordered += u64::from(sequence < *highest);
        *highest = (*highest).max(sequence);
        true
    }

    pub(super) fn is_overwhelmed(&self) -> bool {
        self.gaps > MAX_GAPS
    }

    /// What is still on its way counts as lost.
    pub(super) fn findings(&self) -> Findings {
        let pairs = self.received.iter().flat_map(|queue| queue.iter().zip(&self.sent));
        let lost = pairs.filter(|(received, _)| received.is_expected).map(|(received, sent)| {
            let tail = received.next..sent.count;
            let absent = received.missing.iter().chain([&tail]).filter(|run| !run.is_empty());
            let owed = absent.flat_map(|run| sent.unconfirmed.gaps(run));
            owed.map(|run| run.end - run.start).sum::<u64>()
        });
        Findings { lost: lost.sum(), duplicated: self.duplicated, reordered: self.reordered }
    }
}

/// Changes `set`, and keeps `gaps` the number of runs in all the sets.
fn edit(set: &mut RangeSet<u64>, gaps: &mut usize, change: impl FnOnce(&mut RangeSet<u64>)) {
    *gaps -= set.len();
    change(set);
    *gaps += set.len();
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_list_of_every_message() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut audit, mut expected) = (Audit::new(1, 2, 1, false), Findings::default());
            let (mut seen, mut by_consumer) = (HashSet::new(), [Vec::new(), Vec::new()]);
            audit.send(0, 30);
            for _ in 0..random.usize(..80) {
                let (consumer, sequence) = (random.usize(..2), random.u64(..30));
                assert!(audit.receive(consumer, 0, sequence));
                if seen.insert(sequence) {
                    let is_late = by_consumer[consumer].iter().any(|&it| it > sequence);
                    expected.reordered += u64::from(is_late);
                    by_consumer[consumer].push(sequence);
                } else {
                    expected.duplicated += 1;
                }
            }
            for sequence in 0..30 {
                match random.u8(..4) {
                    0 => audit.excuse(0, sequence..sequence + 1),
                    _ => expected.lost += u64::from(!seen.contains(&sequence)),
                }
            }
            assert_eq!(audit.findings(), expected, "seed {seed}");
        }
    }

    #[test]
    fn a_fanout_owes_every_queue_a_copy() {
        for (fanout, lost) in [(false, 0), (true, 2)] {
            let mut audit = Audit::new(1, 3, 3, fanout);
            audit.send(0, 1);
            audit.receive(0, 0, 0);
            assert_eq!(audit.findings(), Findings { lost, ..Findings::default() });
        }
    }

    #[test]
    fn a_message_that_was_never_sent_is_refused() {
        let mut audit = Audit::new(1, 1, 1, false);
        audit.send(0, 5);
        assert!(!audit.receive(0, 0, 5) && !audit.receive(0, 0, u64::MAX));
        assert!(!audit.receive(0, 1, 0));
    }

    #[test]
    fn only_open_gaps_take_memory() {
        let mut audit = Audit::new(1, 1, 1, false);
        audit.send(0, 2000);
        (0..1000).for_each(|half| assert!(audit.receive(0, 0, 2 * half + 1)));
        assert_eq!(audit.gaps, 1000);
        (0..1000).for_each(|half| assert!(audit.receive(0, 0, 2 * half)));
        assert_eq!(audit.gaps, 0);
    }
}
