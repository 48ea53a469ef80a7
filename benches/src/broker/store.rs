use std::collections::HashMap;
use std::collections::hash_map::Entry;

use leveret_codec::ShortStr;

use super::refusal::Refusal;
use crate::{Supply, Tally};

/// What connections share.
#[derive(Debug)]
pub(super) struct Store {
    pub(super) tally: Tally,
    default: Supply,
    queues: HashMap<ShortStr, Supply>,
}

impl Store {
    pub(super) fn new(default: Supply) -> Self {
        Self { tally: Tally::default(), default, queues: HashMap::new() }
    }

    /// What is left in a queue. Every queue exists.
    pub(super) fn queue(&mut self, name: &ShortStr) -> Result<&mut Supply, Refusal> {
        Ok(match self.queues.entry(name.clone()) {
            Entry::Occupied(queue) => queue.into_mut(),
            Entry::Vacant(queue) => {
                let supply = self.default.for_queue(&name.to_string());
                queue.insert(supply.ok_or_else(|| Refusal::QueueName(name.clone()))?)
            }
        })
    }

    pub(super) fn delete(&mut self, name: &ShortStr) {
        self.queues.remove(name);
    }
}
