//! The audit of a source that is a stream. Reading removes nothing, so a message counts as having
//! left it when the job's place has passed it.

use leveret_conn::StreamOffset;

use super::audit::{Audit, MessageId};
use super::plan::Job;
use super::world::plan;
use crate::journal::{has_warned, milestone};

#[derive(Default)]
pub(super) struct Stream {
    /// By offset.
    log: Vec<MessageId>,
    /// Retention has removed all before this offset.
    oldest: u64,
    /// The offset from which a new run must read. With none, that is the oldest.
    pub(super) place: Option<u64>,
    /// The offsets that this run has handed out.
    read: Vec<u64>,
    /// How many of them it has committed.
    committed: usize,
    has_gap: bool,
}

impl Stream {
    pub(super) fn append(&mut self, id: MessageId) {
        self.log.push(id);
    }

    pub(super) fn trim(&mut self) {
        self.oldest += 1;
    }

    /// Whatever the faults, nothing is handed out twice, and only what is gone is skipped.
    pub(super) fn read(&mut self, id: MessageId) {
        let offset = self.log.binary_search(&id).expect("it is in the stream") as u64;
        let due = self.next().unwrap_or(offset.min(self.oldest));
        assert!(offset >= due, "a stream repeats: offset {offset}, and not {due}");
        if offset > due {
            assert!(offset <= self.oldest, "a stream has a gap: offset {offset}, and not {due}");
            self.has_gap = true;
        }
        if self.read.is_empty() && self.place.is_some() && plan().job == Job::Host {
            milestone("stream resumed from a checkpoint");
        }
        self.read.push(offset);
    }

    /// For a run that has succeeded.
    pub(super) fn check_gap_was_reported(&self) {
        if self.has_gap {
            milestone("retention overtook the job");
            assert!(has_warned("its retention"), "nothing warns of what retention has removed");
        }
    }

    fn next(&self) -> Option<u64> {
        self.read.last().map(|last| last + 1).or(self.place)
    }
}

impl Audit {
    /// Goes back to where a new run starts, which for a shovel is the stream's beginning.
    pub(super) fn rewind(&mut self) {
        let stream = &mut self.stream;
        (stream.read, stream.committed, stream.has_gap) = Default::default();
        if plan().job == Job::Shovel {
            for &id in &stream.log {
                (self.messages[id].is_queued, self.messages[id].is_safe) = (true, false);
            }
        }
    }

    /// Takes note that the run has committed so many records in all.
    pub(super) fn committed(&mut self, records: usize) {
        for index in self.stream.committed..records {
            // What a shovel reads shows only at its destination.
            let offset =
                if plan().job == Job::Shovel { index as u64 } else { self.stream.read[index] };
            let id = self.stream.log[offset as usize];
            self.left(id);
            self.messages[id].run.has_left = true;
            if plan().job.has_transform() {
                self.stream.place = Some(offset + 1);
            }
        }
        self.stream.committed = records;
    }

    /// Takes note of the offset in a checkpoint that a host has stored, after all that it has read.
    pub(super) fn checkpointed(&mut self, stored: Option<StreamOffset>) {
        let next = self.stream.next();
        let due = next.map_or(StreamOffset::First, StreamOffset::At);
        // A reader that has not yet recognised its stream stores no offset, which means the first.
        assert_eq!(stored.unwrap_or(StreamOffset::First), due, "a checkpoint has the wrong offset");
        let covered = self.stream.read.iter().filter(|&&offset| Some(offset) >= self.stream.place);
        let covered: Vec<_> = covered.map(|&offset| self.stream.log[offset as usize]).collect();
        covered.into_iter().for_each(|id| self.left(id));
        self.stream.place = next;
    }
}
