//! The messages of one stream, and where each of its readers has got to.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use leveret_codec::{FieldTable, FieldValue};

use super::backlog::pop_shrinking;
use crate::model::arguments::parse_age;
use crate::model::{ConsumerKey, MessageRef, Retention, StoredMessage};

/// About what RabbitMQ writes to a segment beside a message's own bytes.
const RECORD_BYTES: usize = 100;

/// Its times are since 1970.
#[derive(Debug, Default)]
pub(super) struct Log {
    first_offset: u64,
    records: VecDeque<(Duration, MessageRef)>,
    /// Oldest first. Retention removes whole ones, and never the last.
    segments: VecDeque<Segment>,
    bytes: usize,
    readers: BTreeMap<ConsumerKey, Reader>,
    /// The readers that have read all there is.
    caught_up: BTreeSet<ConsumerKey>,
}

#[derive(Debug, Default)]
struct Segment {
    records: usize,
    bytes: usize,
}

#[derive(Debug)]
struct Reader {
    next_offset: u64,
    filter: Option<Filter>,
}

/// The values of `x-stream-filter-value` that a reader wants.
#[derive(Debug)]
struct Filter {
    values: BTreeSet<Vec<u8>>,
    matches_unfiltered: bool,
}

impl Log {
    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &MessageRef> {
        self.records.iter().map(|(_, stored)| stored)
    }

    /// Adds a message, and says whether it began a segment.
    pub(super) fn append(
        &mut self,
        stored: MessageRef,
        now: Duration,
        segment_bytes: usize,
    ) -> bool {
        let mut last =
            self.segments.pop_back_if(|last| last.bytes < segment_bytes).unwrap_or_default();
        let (is_new, bytes) = (last.records == 0, stored.message.size() + RECORD_BYTES);
        last.records += 1;
        last.bytes += bytes;
        self.segments.push_back(last);
        self.bytes += bytes;
        self.records.push_back((now, stored));
        is_new
    }

    pub(super) fn take_caught_up(&mut self) -> BTreeSet<ConsumerKey> {
        mem::take(&mut self.caught_up)
    }

    /// Removes the oldest segment if it is beyond what is kept, and returns its messages.
    pub(super) fn pop_excess(&mut self, keep: Retention, now: Duration) -> Option<Vec<MessageRef>> {
        let newest = self.records
            [self.segments.front().filter(|_| self.has_closed_segment())?.records - 1]
            .0;
        let is_excess = keep.max_bytes.is_some_and(|max| self.bytes > max)
            || keep.max_age.is_some_and(|max| now.saturating_sub(newest) > max);
        let oldest = self.segments.pop_front_if(|_| is_excess)?;
        self.bytes -= oldest.bytes;
        self.first_offset += oldest.records as u64;
        let records = (0..oldest.records).filter_map(|_| pop_shrinking(&mut self.records));
        Some(records.map(|(_, stored)| stored).collect())
    }

    pub(super) fn has_closed_segment(&self) -> bool {
        self.segments.len() > 1
    }

    pub(super) fn clear(&mut self) -> Vec<MessageRef> {
        mem::take(self).records.into_iter().map(|(_, stored)| stored).collect()
    }

    /// The arguments have been checked.
    pub(super) fn add_reader(&mut self, key: ConsumerKey, arguments: &FieldTable, now: Duration) {
        let next_offset = self.start(arguments.get("x-stream-offset"), now);
        self.readers.insert(key, Reader { next_offset, filter: Filter::new(arguments) });
    }

    pub(super) fn remove_reader(&mut self, key: ConsumerKey) {
        self.readers.remove(&key);
        self.caught_up.remove(&key);
    }

    /// A reader's next message and its offset. If there is none, the reader has caught up.
    pub(super) fn read(&mut self, key: ConsumerKey) -> Option<(u64, &MessageRef)> {
        let reader = self.readers.get_mut(&key)?;
        loop {
            let offset = reader.next_offset.max(self.first_offset);
            let index = usize::try_from(offset - self.first_offset).unwrap_or(usize::MAX);
            let Some((_, stored)) = self.records.get(index) else {
                self.caught_up.insert(key);
                return None;
            };
            reader.next_offset = offset + 1;
            if reader.filter.as_ref().is_none_or(|filter| filter.matches(stored)) {
                return Some((offset, stored));
            }
        }
    }

    /// An offset past the end is not clamped: messages are skipped until it is reached.
    fn start(&self, wanted: Option<FieldValue>, now: Duration) -> u64 {
        let end = self.first_offset + self.len() as u64;
        let since =
            |time| self.first_offset + self.records.partition_point(|(at, _)| *at < time) as u64;
        match wanted {
            None => end,
            Some(FieldValue::Timestamp(seconds)) => since(Duration::from_secs(seconds)),
            Some(FieldValue::String(word)) => match &word[..] {
                b"first" => self.first_offset,
                b"last" => end.saturating_sub(1),
                age => parse_age(age).map_or(end, |age| since(now.saturating_sub(age))),
            },
            Some(offset) => offset.as_i64().and_then(|it| it.try_into().ok()).unwrap_or_default(),
        }
    }
}

impl Filter {
    fn new(arguments: &FieldTable) -> Option<Self> {
        let text = |value: FieldValue| value.as_bytes().map(<[u8]>::to_vec);
        let values = match arguments.get("x-stream-filter")? {
            FieldValue::Array(values) => values.iter().filter_map(text).collect(),
            value => BTreeSet::from([text(value)?]),
        };
        let matches_unfiltered = arguments.get("x-stream-match-unfiltered") == Some(true.into());
        Some(Self { values, matches_unfiltered })
    }

    fn matches(&self, stored: &StoredMessage) -> bool {
        match stored.message.properties().header_str("x-stream-filter-value") {
            Some(value) => self.values.contains(value.as_bytes()),
            None => self.matches_unfiltered,
        }
    }
}
