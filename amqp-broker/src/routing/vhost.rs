//! One vhost: the names of its queues, its exchanges, the bindings between them, and its policies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use leveret_codec::ShortStr;

use super::binding::{Binding, Destination};
use super::exchange::Exchange;
use crate::model::{
    DEFAULT_VHOST, Policies, Policy, QueueDefinition, QueueId, QueueType, Refusal, is_reply_name,
};

#[derive(Debug, Default)]
pub(crate) struct Vhost {
    pub(crate) name: ShortStr,
    /// Of a durable queue that is declared with none.
    pub(crate) default_queue_type: QueueType,
    pub(crate) policies: Policies,
    queues: BTreeMap<ShortStr, QueueId>,
    /// The default exchange is not among them.
    exchanges: BTreeMap<ShortStr, Exchange>,
    /// Every binding, by its destination.
    inbound: BTreeMap<Destination, BTreeSet<Binding>>,
}

impl Vhost {
    pub(crate) fn new(name: ShortStr) -> Self {
        let exchanges = Exchange::predeclared(name == DEFAULT_VHOST);
        let exchanges = exchanges.map(|exchange| (exchange.name.clone(), exchange)).collect();
        Self { name, exchanges, ..Self::default() }
    }

    /// In order of name. Those of direct reply-to are left out.
    pub(crate) fn queues(&self) -> impl Iterator<Item = QueueId> {
        self.queues.iter().filter(|(name, _)| !is_reply_name(name)).map(|(_, id)| *id)
    }

    /// In order of name.
    pub(crate) fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.exchanges.values()
    }

    pub(crate) fn bindings_to(&self, destination: &Destination) -> impl Iterator<Item = &Binding> {
        self.inbound.get(destination).into_iter().flatten()
    }

    pub(crate) fn policy_for(&self, queue: &QueueDefinition) -> Option<Arc<Policy>> {
        let is_real = !is_reply_name(&queue.name);
        self.policies.best(|policy| is_real && policy.matches_queue(&queue.name, queue.kind))
    }

    /// Chooses a policy again for each exchange that had one of this name, or matches this one.
    pub(crate) fn follow_policy_change(&mut self, changed: &Policy) {
        for (name, exchange) in &mut self.exchanges {
            if exchange.policy().is_some_and(|policy| policy.name == changed.name)
                || changed.matches_exchange(name)
            {
                exchange.set_policy(self.policies.best(|policy| policy.matches_exchange(name)));
            }
        }
    }

    pub(crate) fn queue(&self, name: &[u8]) -> Option<QueueId> {
        self.queues.get(name).copied()
    }

    pub(crate) fn add_queue(&mut self, name: ShortStr, id: QueueId) {
        self.queues.insert(name, id);
    }

    pub(crate) fn remove_queue(&mut self, name: &ShortStr) {
        if let Some(id) = self.queues.remove(name) {
            self.remove(Destination::Queue(id));
        }
    }

    pub(crate) fn exchange(&self, name: &ShortStr) -> Option<&Exchange> {
        self.exchanges.get(name)
    }

    pub(crate) fn add_exchange(&mut self, mut exchange: Exchange) {
        exchange.set_policy(self.policies.best(|policy| policy.matches_exchange(&exchange.name)));
        self.exchanges.insert(exchange.name.clone(), exchange);
    }

    pub(crate) fn remove_exchange(&mut self, name: ShortStr) {
        self.remove(Destination::Exchange(name));
    }

    /// Adds a binding whose two ends exist.
    pub(crate) fn bind(&mut self, binding: Binding) -> Result<(), Refusal> {
        if let Some(source) = self.exchanges.get_mut(&binding.source) {
            source.bind(&binding)?;
            self.inbound.entry(binding.destination.clone()).or_default().insert(binding);
        }
        Ok(())
    }

    pub(crate) fn unbind(&mut self, binding: &Binding) {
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
