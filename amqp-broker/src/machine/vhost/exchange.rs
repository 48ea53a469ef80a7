//! An exchange, with its bindings indexed as its type needs them.

use std::collections::{BTreeMap, BTreeSet};

use leveret_codec::{FieldTable, ShortStr, exchange};

use super::headers::Pattern;
use super::route::Subject;
use super::topic::Trie;
use super::{Binding, Destination};
use crate::machine::arguments::{Arguments, Declaration};
use crate::machine::refusal::{Refusal, Resource};

const ALTERNATE: &str = "alternate-exchange";

#[derive(Debug)]
pub(crate) struct Exchange {
    pub(crate) name: ShortStr,
    pub(crate) internal: bool,
    /// Where a message goes that matches no binding.
    pub(crate) alternate: Option<ShortStr>,
    pub(super) auto_delete: bool,
    declaration: Declaration,
    bindings: BTreeSet<Binding>,
    index: Index,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ExchangeType {
    Direct,
    Fanout,
    Topic,
    Headers,
}

#[derive(Debug)]
enum Index {
    Direct(BTreeMap<ShortStr, Targets>),
    Fanout(Targets),
    Topic(Trie),
    Headers(BTreeMap<Binding, Pattern>),
}

impl ExchangeType {
    pub(crate) fn parse(name: &ShortStr) -> Result<Self, Refusal> {
        Ok(match name.as_bytes() {
            b"direct" => Self::Direct,
            b"fanout" => Self::Fanout,
            b"topic" => Self::Topic,
            b"headers" => Self::Headers,
            b"x-local-random" => {
                return Err(Refusal::UnimplementedName("exchange type", name.clone()));
            }
            _ => return Err(Refusal::UnknownExchangeType(name.clone())),
        })
    }
}

impl Exchange {
    pub(crate) fn new(declare: &exchange::Declare, resource: &Resource) -> Result<Self, Refusal> {
        Ok(Self {
            name: declare.exchange.detached(),
            internal: declare.internal,
            alternate: Arguments { table: &declare.arguments, resource }.name(ALTERNATE)?,
            auto_delete: declare.auto_delete,
            declaration: declaration(declare),
            bindings: BTreeSet::new(),
            index: match ExchangeType::parse(&declare.kind)? {
                ExchangeType::Direct => Index::Direct(BTreeMap::new()),
                ExchangeType::Fanout => Index::Fanout(Targets::default()),
                ExchangeType::Topic => Index::Topic(Trie::default()),
                ExchangeType::Headers => Index::Headers(BTreeMap::new()),
            },
        })
    }

    pub(super) fn predeclared() -> impl Iterator<Item = Self> {
        let exchanges = [
            ("amq.direct", "direct", false),
            ("amq.fanout", "fanout", false),
            ("amq.topic", "topic", false),
            ("amq.headers", "headers", false),
            ("amq.match", "headers", false),
            ("amq.rabbitmq.log", "topic", true),
            ("amq.rabbitmq.trace", "topic", true),
        ];
        exchanges.into_iter().map(|(name, kind, internal)| {
            let (exchange, kind) = (ShortStr::from_static(name), ShortStr::from_static(kind));
            let declare =
                exchange::Declare { exchange, kind, durable: true, internal, ..Default::default() };
            Self::new(&declare, &Resource::default()).expect("it has a type, and no arguments")
        })
    }

    pub(crate) fn check_repeated(
        &self,
        declare: &exchange::Declare,
        resource: Resource,
    ) -> Result<(), Refusal> {
        self.declaration.check_repeated(&declaration(declare), resource)
    }

    /// Whether it is the source of any binding.
    pub(crate) fn is_in_use(&self) -> bool {
        !self.bindings.is_empty()
    }

    pub(super) fn into_bindings(self) -> BTreeSet<Binding> {
        self.bindings
    }

    pub(super) fn bind(&mut self, binding: &Binding) -> Result<(), Refusal> {
        if self.bindings.contains(binding) {
            return Ok(());
        }
        let Binding { key, destination, arguments, .. } = binding;
        match &mut self.index {
            Index::Direct(keys) => keys.entry(key.clone()).or_default().add(destination),
            Index::Fanout(targets) => targets.add(destination),
            Index::Topic(trie) => trie.add(key.as_bytes(), destination),
            Index::Headers(patterns) => {
                let arguments = FieldTable::from_encoded_entries(arguments.clone());
                let pattern = Pattern::new(&arguments.map_err(Refusal::BadHeaders)?)?;
                patterns.insert(binding.clone(), pattern);
            }
        }
        self.bindings.insert(binding.clone());
        Ok(())
    }

    /// Removes a binding, and says whether it was there.
    pub(super) fn unbind(&mut self, binding: &Binding) -> bool {
        if !self.bindings.remove(binding) {
            return false;
        }
        let Binding { key, destination, .. } = binding;
        match &mut self.index {
            Index::Direct(keys) => {
                let targets = keys.entry(key.clone()).or_default();
                targets.remove(destination);
                if targets.is_empty() {
                    keys.remove(key);
                }
            }
            Index::Fanout(targets) => targets.remove(destination),
            Index::Topic(trie) => trie.remove(key.as_bytes(), destination),
            Index::Headers(patterns) => _ = patterns.remove(binding),
        }
        true
    }

    /// Shows `found` the destination of each binding that matches, perhaps more than once.
    pub(super) fn select<'a>(&'a self, subject: &Subject, found: &mut impl FnMut(&'a Destination)) {
        let keys = subject.letter.routing_keys();
        match &self.index {
            Index::Direct(bound) => {
                keys.filter_map(|key| bound.get(key)).flat_map(Targets::iter).for_each(found);
            }
            Index::Fanout(targets) => targets.iter().for_each(found),
            Index::Topic(trie) => keys.for_each(|key| trie.select(key, found)),
            Index::Headers(patterns) => patterns
                .iter()
                .filter(|(_, pattern)| pattern.matches(subject.headers()))
                .for_each(|(binding, _)| found(&binding.destination)),
        }
    }
}

fn declaration(declare: &exchange::Declare) -> Declaration {
    Declaration::default()
        .field("type", &declare.kind)
        .field("durable", declare.durable)
        .field("auto_delete", declare.auto_delete)
        .field("internal", declare.internal)
        .arguments(&[ALTERNATE], &declare.arguments)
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
