//! One vhost: the names of its queues, its exchanges, and the bindings between them.

mod exchange;
mod headers;
mod route;
mod topic;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bytes::Bytes;
use leveret_codec::{FieldTable, ShortStr};

pub(super) use self::exchange::{Exchange, ExchangeType};
use super::refusal::Refusal;
use super::store::QueueId;
use super::tables;

#[derive(Debug)]
pub(super) struct Vhost {
    queues: BTreeMap<ShortStr, QueueId>,
    /// The default exchange is not among them.
    exchanges: BTreeMap<ShortStr, Exchange>,
    /// Every binding, by its destination.
    inbound: BTreeMap<Destination, BTreeSet<Binding>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct VhostId(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Queue,
    Exchange,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Destination {
    Queue(QueueId),
    Exchange(ShortStr),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Binding {
    source: ShortStr,
    destination: Destination,
    key: ShortStr,
    /// A table's entries, sorted. They tell bindings apart even where routing ignores them.
    arguments: Bytes,
}

impl Vhost {
    pub(super) fn new() -> Self {
        let exchanges = Exchange::predeclared().map(|exchange| (exchange.name.clone(), exchange));
        Self { queues: BTreeMap::new(), exchanges: exchanges.collect(), inbound: BTreeMap::new() }
    }

    pub(super) fn queue(&self, name: &[u8]) -> Option<QueueId> {
        self.queues.get(name).copied()
    }

    pub(super) fn add_queue(&mut self, name: ShortStr, id: QueueId) {
        self.queues.insert(name, id);
    }

    pub(super) fn remove_queue(&mut self, name: &ShortStr) {
        if let Some(id) = self.queues.remove(name) {
            self.remove(Destination::Queue(id));
        }
    }

    pub(super) fn exchange(&self, name: &ShortStr) -> Option<&Exchange> {
        self.exchanges.get(name)
    }

    pub(super) fn add_exchange(&mut self, exchange: Exchange) {
        self.exchanges.insert(exchange.name.clone(), exchange);
    }

    pub(super) fn remove_exchange(&mut self, name: ShortStr) {
        self.remove(Destination::Exchange(name));
    }

    /// Adds a binding whose two ends exist.
    pub(super) fn bind(&mut self, binding: Binding) -> Result<(), Refusal> {
        if let Some(source) = self.exchanges.get_mut(&binding.source) {
            source.bind(&binding)?;
            self.inbound.entry(binding.destination.clone()).or_default().insert(binding);
        }
        Ok(())
    }

    pub(super) fn unbind(&mut self, binding: &Binding) {
        if let Some(abandoned) = self.cut(binding) {
            self.remove(abandoned);
        }
    }

    /// Removes a destination, its bindings, and each auto-delete exchange that this leaves unused.
    fn remove(&mut self, destination: Destination) {
        let mut doomed = vec![destination];
        while let Some(destination) = doomed.pop() {
            let mut bindings = self.inbound.remove(&destination).unwrap_or_default();
            if let Destination::Exchange(name) = &destination
                && let Some(exchange) = self.exchanges.remove(name)
            {
                bindings.extend(exchange.into_bindings());
            }
            doomed.extend(bindings.iter().filter_map(|binding| self.cut(binding)));
        }
    }

    /// Forgets a binding at both ends, and returns its source if that should now delete itself.
    fn cut(&mut self, binding: &Binding) -> Option<Destination> {
        if let Some(inbound) = self.inbound.get_mut(&binding.destination) {
            inbound.remove(binding);
        }
        let source = self.exchanges.get_mut(&binding.source)?;
        let is_abandoned = source.unbind(binding) && source.auto_delete && !source.is_in_use();
        is_abandoned.then(|| Destination::Exchange(source.name.clone()))
    }
}

impl Binding {
    pub(super) fn new(
        source: &ShortStr,
        destination: Destination,
        key: &ShortStr,
        arguments: &FieldTable,
    ) -> Result<Self, Refusal> {
        let arguments = tables::sorted(arguments.iter())?.encoded_entries().clone();
        Ok(Self { source: source.detached(), destination, key: key.detached(), arguments })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Queue => "queue",
            Self::Exchange => "exchange",
        })
    }
}
