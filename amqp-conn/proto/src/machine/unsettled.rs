use std::collections::VecDeque;

use leveret_codec::basic;

use super::ConsumerId;
use crate::Violation;

/// A channel's deliveries that the owner has yet to settle, and the acks that are yet to be written.
///
/// Tags are kept as runs, so a window of deliveries that is settled in order takes one entry.
#[derive(Debug)]
pub(super) struct Unsettled {
    /// In ascending order.
    open: VecDeque<Run>,
    /// The first and last tag of each range whose acks are yet to be written.
    acked: Vec<(u64, u64)>,
    /// How many tags the ranges in `acked` hold.
    unwritten_acks: u64,
    last_tag: u64,
    merging: bool,
}

#[derive(Clone, Copy, Debug)]
struct Run {
    first: u64,
    last: u64,
    consumer: Option<ConsumerId>,
}

impl Unsettled {
    pub(super) fn new() -> Self {
        Self {
            open: VecDeque::new(),
            acked: Vec::new(),
            unwritten_acks: 0,
            last_tag: 0,
            merging: true,
        }
    }

    #[inline]
    pub(super) fn insert(
        &mut self,
        tag: u64,
        consumer: Option<ConsumerId>,
    ) -> Result<(), Violation> {
        if tag <= self.last_tag {
            return Err(Violation::ReusedTag(tag));
        }
        self.last_tag = tag;
        match self.open.back_mut() {
            Some(run) if run.last + 1 == tag && run.consumer == consumer => run.last = tag,
            _ => self.open.push_back(Run { first: tag, last: tag, consumer }),
        }
        Ok(())
    }

    pub(super) fn contains(&self, tag: u64) -> bool {
        self.position(tag).is_some()
    }

    /// Whether the tag was there to remove.
    #[inline]
    pub(super) fn remove(&mut self, tag: u64) -> bool {
        let Some(index) = self.position(tag) else { return false };
        let run = &mut self.open[index];
        match (tag == run.first, tag == run.last) {
            (true, true) => drop(self.open.remove(index)),
            (true, false) => run.first += 1,
            (false, true) => run.last -= 1,
            (false, false) => {
                let after = Run { first: tag + 1, ..*run };
                run.last = tag - 1;
                self.open.insert(index + 1, after);
            }
        }
        true
    }

    /// Notes that the tags `first` to `last`, which have been removed, are to be acked.
    #[inline]
    pub(super) fn queue_ack(&mut self, first: u64, last: u64) {
        self.unwritten_acks += last - first + 1;
        match self.acked.last_mut() {
            Some((_, end)) if *end == first - 1 => *end = last,
            _ => self.acked.push((first, last)),
        }
    }

    pub(super) fn ack_through(&mut self, tag: u64, consumer: Option<ConsumerId>) {
        let mut kept = Vec::new();
        while let Some(run) = self.open.pop_front_if(|run| run.first <= tag) {
            if run.consumer != consumer {
                kept.push(run);
                continue;
            }
            self.queue_ack(run.first, run.last.min(tag));
            if run.last > tag {
                self.open.push_front(Run { first: tag + 1, ..run });
            }
        }
        kept.into_iter().rev().for_each(|run| self.open.push_front(run));
    }

    #[inline]
    pub(super) fn unwritten_acks(&self) -> u64 {
        self.unwritten_acks
    }

    /// Gives the frames for the unwritten acks: one for all those below the oldest open tag, and one
    /// each for the rest, which a multiple ack could not reach without taking an open tag along.
    pub(super) fn take_acks(&mut self, mut send: impl FnMut(basic::Ack)) {
        let oldest_open = self.open.front().map(|run| run.first);
        let mut prefix_end = None;
        self.unwritten_acks = 0;
        for (first, last) in self.acked.drain(..) {
            if self.merging && oldest_open.is_none_or(|oldest| last < oldest) {
                prefix_end = prefix_end.max(Some(last));
            } else {
                (first..=last)
                    .for_each(|delivery_tag| send(basic::Ack { delivery_tag, multiple: false }));
            }
        }
        if let Some(delivery_tag) = prefix_end {
            send(basic::Ack { delivery_tag, multiple: true });
        }
    }

    pub(super) fn stop_merging(&mut self) {
        self.merging = false;
    }

    /// Forgets the open tags, which the broker is about to requeue.
    pub(super) fn clear(&mut self) {
        self.open.clear();
    }

    #[inline]
    fn position(&self, tag: u64) -> Option<usize> {
        let index = self.open.partition_point(|run| run.last < tag);
        self.open.get(index).is_some_and(|run| run.first <= tag).then_some(index)
    }
}
