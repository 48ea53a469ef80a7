use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;

/// Each checkpoint holds all the ranges, so neither years of loads nor a load that is shared with
/// other consumers, and so is full of gaps, may add to them without end.
const MOST_LOADS: usize = 4096;
const MOST_RANGES: usize = 65_536;

/// The record numbers that have been written of each load, the one that was last seen last. A load
/// takes one range once its gaps are filled, so a repeat is known however late it comes.
#[derive(Debug, Default)]
pub(super) struct Loads(VecDeque<(String, RangeInclusiveSet<u64>)>);

/// As a checkpoint holds them, with each range from first to last.
pub(super) type StoredLoads = Vec<(String, BTreeMap<u64, u64>)>;

impl Loads {
    /// `None` unless each range runs upwards and ends before the next, as any run leaves them.
    pub(super) fn restore(stored: StoredLoads) -> Option<Self> {
        let restore = |(id, ranges): (String, BTreeMap<u64, u64>)| {
            let is_in_order = ranges.iter().all(|(first, last)| first <= last)
                && ranges.values().zip(ranges.keys().skip(1)).all(|(last, next)| last < next);
            is_in_order
                .then(|| (id, ranges.into_iter().map(|(first, last)| first..=last).collect()))
        };
        stored.into_iter().map(restore).collect::<Option<_>>().map(Self)
    }

    pub(super) fn to_stored(&self) -> StoredLoads {
        let ends = |range: &RangeInclusive<u64>| (*range.start(), *range.end());
        self.0.iter().map(|(id, ranges)| (id.clone(), ranges.iter().map(ends).collect())).collect()
    }

    /// Whether this record is new.
    pub(super) fn insert(&mut self, load: &str, record: u64) -> bool {
        let known = self.0.iter().rposition(|(id, _)| id == load).and_then(|at| self.0.remove(at));
        let (id, mut ranges) = known.unwrap_or_else(|| (load.to_owned(), RangeInclusiveSet::new()));
        let is_new = !ranges.contains(&record);
        ranges.insert(record..=record);
        self.0.push_back((id, ranges));
        is_new
    }

    /// Forgets the oldest of what is over the limits. A repeat of that would be written again.
    pub(super) fn trim(&mut self) {
        self.0.drain(..self.0.len().saturating_sub(MOST_LOADS));
        let mut total: usize = self.0.iter().map(|(_, ranges)| ranges.len()).sum();
        for (_, ranges) in &mut self.0 {
            while total > MOST_RANGES
                && let Some(first) = ranges.first().cloned()
            {
                ranges.remove(first);
                total -= 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn knows_each_repeat_and_joins_ranges_in_any_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut loads, mut seen) = (Loads::default(), BTreeSet::new());
        while seen.len() < 200 {
            let record = random.u64(1..=200);
            assert_eq!(loads.insert("a", record), seen.insert(record));
        }
        assert!(loads.insert("b", u64::MAX));
        assert!([u64::MAX - 1, 1, 0].map(|record| loads.insert("b", record)) == [true; 3]);
        assert_eq!(loads.to_stored()[0].1, BTreeMap::from([(1, 200)]));
        assert_eq!(loads.to_stored()[1].1, BTreeMap::from([(0, 1), (u64::MAX - 1, u64::MAX)]));
    }

    #[test]
    fn forgets_the_load_that_was_seen_longest_ago() {
        let mut loads = Loads::default();
        (0..=MOST_LOADS).for_each(|load| _ = loads.insert(&load.to_string(), 1));
        loads.insert("0", 2);
        loads.trim();
        assert_eq!(["0", "1", "2"].map(|load| loads.insert(load, 1)), [false, true, false]);
    }

    #[test]
    fn forgets_the_first_ranges_of_a_load_that_is_full_of_gaps() {
        let mut loads = Loads::default();
        (0..=MOST_RANGES as u64).for_each(|half| _ = loads.insert("a", 2 * half + 1));
        loads.trim();
        assert_eq!([1, 3].map(|record| loads.insert("a", record)), [true, false]);
    }
}
