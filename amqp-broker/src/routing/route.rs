//! From a message to its queues, through any number of exchanges.

use std::collections::BTreeSet;

use leveret_codec::{FieldValue, ShortStr};

use super::binding::Destination;
use super::exchange::ExchangeType;
use super::headers::Headers;
use super::vhost::Vhost;
use crate::model::{QueueId, StoredMessage};

/// An `x-delayed-message` exchange that is to route a message later.
#[derive(Debug)]
pub(crate) struct Delay {
    pub(crate) exchange: ShortStr,
    pub(crate) millis: u32,
}

impl Vhost {
    /// Fills `queues` with those that get a copy from `exchange` now, each once, oldest first.
    pub(crate) fn route(
        &self,
        exchange: &ShortStr,
        stored: &StoredMessage,
        queues: &mut Vec<QueueId>,
    ) -> Vec<Delay> {
        queues.clear();
        let mut delays = Vec::new();
        if exchange.is_empty() {
            stored.routing_keys().for_each(|key| queues.extend(self.queue(key)));
        } else {
            self.follow_bindings(exchange, stored, queues, &mut delays);
        }
        queues.sort_unstable();
        queues.dedup();
        delays
    }

    /// Visits each exchange at most once, however the bindings loop.
    fn follow_bindings(
        &self,
        start: &ShortStr,
        stored: &StoredMessage,
        queues: &mut Vec<QueueId>,
        delays: &mut Vec<Delay>,
    ) {
        let headers = Headers::of(stored);
        let (mut seen, mut waiting) = (BTreeSet::new(), Vec::new());
        let mut next = Some(start);
        while let Some(name) = next {
            let mut visit = |name| {
                if name != start && seen.insert(name) {
                    waiting.push(name);
                }
            };
            if let Some(exchange) = self.exchange(name) {
                let mut has_matched = false;
                if exchange.kind == ExchangeType::Delayed
                    && let Some(millis) = headers.get("x-delay").and_then(delay_millis)
                {
                    // As with the plugin, a message that is held counts as unroutable for now.
                    delays.push(Delay { exchange: exchange.name.clone(), millis });
                } else {
                    exchange.select(stored, &headers, &mut |destination| {
                        has_matched = true;
                        match destination {
                            Destination::Queue(queue) => queues.push(*queue),
                            Destination::Exchange(name) => visit(name),
                        }
                    });
                }
                exchange.alternate.iter().filter(|_| !has_matched).for_each(visit);
            }
            next = waiting.pop();
        }
    }
}

/// A delay that is not positive, or is too long for an Erlang timer, is none.
fn delay_millis(value: &FieldValue) -> Option<u32> {
    let millis = match *value {
        FieldValue::F32(number) => number as i64,
        FieldValue::F64(number) => number as i64,
        _ => value.as_i64().or_else(|| value.as_str()?.parse().ok())?,
    };
    millis.try_into().ok().filter(|&millis| millis > 0)
}
