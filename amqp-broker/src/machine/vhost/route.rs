//! From a letter to its queues, through any number of exchanges.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::headers::Headers;
use super::{Destination, Vhost};
use crate::machine::letter::Letter;
use crate::machine::store::QueueId;

/// A letter being routed. Its headers are indexed once, if any exchange asks for them.
pub(super) struct Subject<'a> {
    pub(super) letter: &'a Letter,
    headers: OnceCell<Headers>,
}

impl Subject<'_> {
    pub(super) fn headers(&self) -> &Headers {
        self.headers.get_or_init(|| self.letter.headers().iter().collect())
    }
}

impl Vhost {
    /// Fills `queues` with those that get a copy of `letter`, each once, oldest first.
    pub(crate) fn route(&self, letter: &Letter, queues: &mut Vec<QueueId>) {
        queues.clear();
        if letter.address.exchange.is_empty() {
            letter.routing_keys().for_each(|key| queues.extend(self.queue(key)));
        } else {
            self.follow_bindings(letter, queues);
        }
        queues.sort_unstable();
        queues.dedup();
    }

    /// Visits each exchange at most once, however the bindings loop.
    fn follow_bindings(&self, letter: &Letter, queues: &mut Vec<QueueId>) {
        let subject = Subject { letter, headers: OnceCell::new() };
        let (mut seen, mut waiting) = (BTreeSet::new(), Vec::new());
        let mut next = Some(&letter.address.exchange);
        while let Some(name) = next {
            let mut visit = |name| {
                if name != &letter.address.exchange && seen.insert(name) {
                    waiting.push(name);
                }
            };
            if let Some(exchange) = self.exchanges.get(name) {
                let mut has_matched = false;
                exchange.select(&subject, &mut |destination| {
                    has_matched = true;
                    match destination {
                        Destination::Queue(queue) => queues.push(*queue),
                        Destination::Exchange(name) => visit(name),
                    }
                });
                exchange.alternate.iter().filter(|_| !has_matched).for_each(visit);
            }
            next = waiting.pop();
        }
    }
}
