//! An exchange, with its bindings indexed as its type needs them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use leveret_codec::{FieldTable, FieldValue, ShortStr, exchange};

use super::binding::{Binding, Destination, Targets};
use super::hashing::{self, Ring};
use super::headers::{Headers, Pattern};
use super::topic::Trie;
use crate::model::{Like, Policy, Refusal, Resource, StoredMessage, equivalence, erlang, tables};

#[derive(Debug)]
pub(crate) struct Exchange {
    pub(crate) name: ShortStr,
    pub(crate) kind: ExchangeType,
    pub(crate) durable: bool,
    pub(crate) auto_delete: bool,
    pub(crate) internal: bool,
    pub(crate) arguments: FieldTable,
    policy: Option<Arc<Policy>>,
    /// Where a message goes that matches no binding.
    pub(super) alternate: Option<ShortStr>,
    bindings: BTreeSet<Binding>,
    index: Index,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ExchangeType {
    Direct,
    Fanout,
    Topic,
    Headers,
    ConsistentHash,
    ModulusHash,
    /// It holds a message for its `x-delay`, and then routes as its `x-delayed-type`.
    Delayed,
}

#[derive(Debug)]
enum Index {
    Direct(BTreeMap<ShortStr, Targets>),
    Fanout(Targets),
    Topic(Trie),
    Headers(BTreeMap<Binding, Pattern>),
    ConsistentHash(Ring),
    /// In order, once for each binding.
    ModulusHash(Vec<Destination>),
}

impl ExchangeType {
    pub(crate) fn all(like: Like) -> impl Iterator<Item = Self> {
        [Self::Direct, Self::Fanout, Self::Topic, Self::Headers, Self::ConsistentHash]
            .into_iter()
            .chain(like.has_modulus_exchange().then_some(Self::ModulusHash))
            .chain(like.has_delayed_exchange().then_some(Self::Delayed))
    }

    pub(crate) fn parse(name: &ShortStr, like: Like) -> Result<Self, Refusal> {
        match Self::all(like).find(|kind| *name == kind.name()) {
            Some(kind) => Ok(kind),
            None if name == "x-local-random" => {
                Err(Refusal::UnimplementedExchangeType(name.clone()))
            }
            None => Err(Refusal::UnknownExchangeType(name.clone())),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
            Self::ConsistentHash => "x-consistent-hash",
            Self::ModulusHash => "x-modulus-hash",
            Self::Delayed => "x-delayed-message",
        }
    }
}

impl Exchange {
    pub(crate) const ALTERNATE: &str = "alternate-exchange";

    pub(crate) fn new(declare: &exchange::Declare, like: Like) -> Result<Self, Refusal> {
        let kind = ExchangeType::parse(&declare.kind, like)?;
        let arguments = tables::sorted(declare.arguments.iter())?;
        let mut exchange = Self {
            name: declare.exchange.detached(),
            kind,
            durable: declare.durable,
            auto_delete: declare.auto_delete,
            internal: declare.internal,
            index: Index::new(kind, &arguments, like)?,
            arguments,
            policy: None,
            alternate: None,
            bindings: BTreeSet::new(),
        };
        exchange.set_policy(None);
        Ok(exchange)
    }

    /// RabbitMQ's log has an exchange in the default vhost only.
    pub(super) fn predeclared(has_log: bool) -> impl Iterator<Item = Self> {
        let exchanges = [
            ("amq.direct", "direct", false),
            ("amq.fanout", "fanout", false),
            ("amq.topic", "topic", false),
            ("amq.headers", "headers", false),
            ("amq.match", "headers", false),
            ("amq.rabbitmq.trace", "topic", true),
        ];
        let log = has_log.then_some(("amq.rabbitmq.log", "topic", true));
        exchanges.into_iter().chain(log).map(|(name, kind, internal)| {
            let (exchange, kind) = (ShortStr::from_static(name), ShortStr::from_static(kind));
            let declare =
                exchange::Declare { exchange, kind, durable: true, internal, ..Default::default() };
            Self::new(&declare, Like::default()).expect("it has a type, and no arguments")
        })
    }

    pub(crate) fn check_repeated(
        &self,
        declare: &exchange::Declare,
        resource: &Resource,
    ) -> Result<(), Refusal> {
        let received = declare.kind.to_string();
        equivalence::field(
            resource,
            "type",
            erlang::atom(self.kind.name()),
            erlang::atom(&received),
        )?;
        equivalence::field(resource, "durable", self.durable, declare.durable)?;
        equivalence::field(resource, "auto_delete", self.auto_delete, declare.auto_delete)?;
        equivalence::field(resource, "internal", self.internal, declare.internal)?;
        equivalence::arguments(resource, [Self::ALTERNATE], &self.arguments, &declare.arguments)
    }

    pub(crate) fn policy(&self) -> Option<&Policy> {
        self.policy.as_deref()
    }

    pub(super) fn set_policy(&mut self, policy: Option<Arc<Policy>>) {
        let of_policy = || policy.as_ref()?.definition.get(Self::ALTERNATE);
        let alternate = self.arguments.get(Self::ALTERNATE).or_else(of_policy);
        self.alternate = alternate.and_then(|name| ShortStr::new("", name.as_bytes()?).ok());
        self.policy = policy;
    }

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
        let Binding { key, destination, .. } = binding;
        match &mut self.index {
            Index::Direct(keys) => keys.entry(key.clone()).or_default().add(destination),
            Index::Fanout(targets) => targets.add(destination),
            Index::Topic(trie) => trie.add(key.as_bytes(), destination),
            Index::Headers(patterns) => {
                patterns.insert(binding.clone(), Pattern::new(&binding.arguments())?);
            }
            Index::ConsistentHash(ring) => ring.add(key, destination)?,
            Index::ModulusHash(all) => {
                all.insert(all.partition_point(|it| it <= destination), destination.clone());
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
            Index::ConsistentHash(ring) => ring.remove(destination),
            Index::ModulusHash(all) => _ = all.binary_search(destination).map(|at| all.remove(at)),
        }
        true
    }

    /// Shows `found` the destination of each binding that matches, perhaps more than once.
    pub(super) fn select<'a>(
        &'a self,
        stored: &StoredMessage,
        headers: &Headers,
        found: &mut impl FnMut(&'a Destination),
    ) {
        let keys = stored.routing_keys();
        match &self.index {
            Index::Direct(bound) => {
                keys.filter_map(|key| bound.get(key)).flat_map(Targets::iter).for_each(found);
            }
            Index::Fanout(targets) => targets.iter().for_each(found),
            Index::Topic(trie) => keys.for_each(|key| trie.select(key, found)),
            Index::Headers(patterns) => patterns
                .iter()
                .filter(|(_, pattern)| pattern.matches(headers))
                .for_each(|(binding, _)| found(&binding.destination)),
            Index::ConsistentHash(ring) => ring.select(stored).into_iter().for_each(found),
            Index::ModulusHash(all) => {
                hashing::modulus(stored, all.len()).map(|at| &all[at]).into_iter().for_each(found);
            }
        }
    }
}

impl Index {
    fn new(kind: ExchangeType, arguments: &FieldTable, like: Like) -> Result<Self, Refusal> {
        Ok(match kind {
            ExchangeType::Direct => Self::Direct(BTreeMap::new()),
            ExchangeType::Fanout => Self::Fanout(Targets::default()),
            ExchangeType::Topic => Self::Topic(Trie::default()),
            ExchangeType::Headers => Self::Headers(BTreeMap::new()),
            ExchangeType::ConsistentHash => Self::ConsistentHash(Ring::new(arguments)?),
            ExchangeType::ModulusHash => Self::ModulusHash(Vec::new()),
            ExchangeType::Delayed => Self::new(delayed_type(arguments, like)?, arguments, like)?,
        })
    }
}

fn delayed_type(arguments: &FieldTable, like: Like) -> Result<ExchangeType, Refusal> {
    let refused = |rule| Refusal::Precondition(format!("Invalid argument, {rule}"));
    let name = arguments.get("x-delayed-type");
    let Some(name) = name.as_ref().and_then(FieldValue::as_str) else {
        return Err(refused("'x-delayed-type' must be an existing exchange type"));
    };
    match ExchangeType::parse(&ShortStr::truncated(name), like)? {
        ExchangeType::Delayed => {
            Err(refused("'x-delayed-message' can't be used for 'x-delayed-type'"))
        }
        kind => Ok(kind),
    }
}
