use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The record numbers that have been written of each load, as ranges from first to last. A load
/// takes one range once its gaps are filled, so a repeat is known however late it comes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Loads(BTreeMap<String, BTreeMap<u64, u64>>);

impl Loads {
    /// Whether this record is new.
    pub(super) fn insert(&mut self, load: &str, record: u64) -> bool {
        let ranges = match self.0.get_mut(load) {
            Some(ranges) => ranges,
            None => self.0.entry(load.to_owned()).or_default(),
        };
        let first = match ranges.range(..=record).next_back() {
            Some((_, &last)) if record <= last => return false,
            Some((&first, &last)) if last + 1 == record => first,
            _ => record,
        };
        let after = record.checked_add(1).and_then(|next| ranges.remove(&next));
        ranges.insert(first, after.unwrap_or(record));
        true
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
        assert_eq!(loads.0["a"], BTreeMap::from([(1, 200)]));
    }
}
