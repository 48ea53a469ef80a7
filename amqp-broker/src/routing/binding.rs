//! A binding, and sets of the places that bindings lead to.

use std::collections::BTreeMap;

use bytes::Bytes;
use leveret_codec::{FieldTable, ShortStr};

use crate::model::{QueueId, Refusal, tables};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Destination {
    Queue(QueueId),
    Exchange(ShortStr),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Binding {
    pub(crate) source: ShortStr,
    pub(crate) destination: Destination,
    pub(crate) key: ShortStr,
    /// A table's entries, sorted. They tell bindings apart even where routing ignores them.
    arguments: Bytes,
}

impl Binding {
    pub(crate) fn new(
        source: &ShortStr,
        destination: Destination,
        key: &ShortStr,
        arguments: &FieldTable,
    ) -> Result<Self, Refusal> {
        let arguments = tables::sorted(arguments.iter())?.encoded_entries().clone();
        Ok(Self { source: source.detached(), destination, key: key.detached(), arguments })
    }

    pub(crate) fn arguments(&self) -> FieldTable {
        FieldTable::from_encoded_entries(self.arguments.clone()).unwrap_or_default()
    }
}

/// Destinations, each with the number of bindings that lead to it.
#[derive(Debug, Default)]
pub(super) struct Targets(BTreeMap<Destination, usize>);

impl Targets {
    pub(super) fn add(&mut self, destination: &Destination) {
        *self.0.entry(destination.clone()).or_default() += 1;
    }

    pub(super) fn remove(&mut self, destination: &Destination) {
        match self.0.get_mut(destination) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.0.remove(destination),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Destination> {
        self.0.keys()
    }
}
