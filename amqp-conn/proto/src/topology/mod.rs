//! What a connection has declared and not deleted, to be declared again after a reconnect.
//!
//! A queue that the broker names is known here by the first name that it had.

mod expiry;
mod replay;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use bytes::Bytes;
use leveret_codec::{FieldTable, Method, ShortStr, basic, queue};

use self::expiry::Expiries;
use self::replay::Replay;

#[derive(Debug, Default)]
pub(crate) struct Topology {
    /// In the order in which they must be declared.
    declared: BTreeMap<Key, Method>,
    bindings_by_source: BTreeMap<ShortStr, BTreeSet<Key>>,
    current_names: BTreeMap<ShortStr, ShortStr>,
    original_names: BTreeMap<ShortStr, ShortStr>,
    /// How many of this connection's consumers each queue has.
    consumers: BTreeMap<ShortStr, usize>,
    streams: BTreeSet<ShortStr>,
    delivery_limits: BTreeMap<ShortStr, i64>,
    expiries: Expiries,
    replay: Replay,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Entity(Entity),
    Binding { destination: Entity, source: ShortStr, routing_key: ShortStr, arguments: Bytes },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Entity {
    Exchange(ShortStr),
    Queue(ShortStr),
}

impl Topology {
    /// Takes note of a call that has succeeded.
    pub(crate) fn record(&mut self, method: &Method, reply: &Method) {
        let method = self.with_original_name(method);
        let key = match (&method, reply) {
            (Method::ExchangeDeclare(declare), _) if !declare.passive => {
                Key::Entity(Entity::Exchange(declare.exchange.clone()))
            }
            (Method::QueueDeclare(declare), Method::QueueDeclareOk(declared))
                if !declare.passive =>
            {
                Key::Entity(Entity::Queue(declared.queue.detached()))
            }
            (Method::QueueBind(bind), _) => binding(
                Entity::Queue(bind.queue.clone()),
                &bind.exchange,
                &bind.routing_key,
                &bind.arguments,
            ),
            (Method::ExchangeBind(bind), _) => {
                let destination = Entity::Exchange(bind.destination.clone());
                binding(destination, &bind.source, &bind.routing_key, &bind.arguments)
            }
            _ => return self.record_removal(&method),
        };
        if let Key::Binding { source, .. } = &key {
            self.bindings_by_source.entry(source.clone()).or_default().insert(key.clone());
        }
        self.declared.insert(key, method);
    }

    /// Takes note of a call that has succeeded, if it declares a queue with settings that matter.
    pub(crate) fn record_settings(&mut self, method: &Method, reply: &Method, now: Instant) {
        let (
            Method::QueueDeclare(declare @ queue::Declare { passive: false, .. }),
            Method::QueueDeclareOk(declared),
        ) = (method, reply)
        else {
            return;
        };
        let name = self.original_name(&declared.queue.detached());
        self.expiries.add(&name, declare, now);
        self.forget_expired(now);
        if declare.arguments.get("x-queue-type") == Some("stream".into()) {
            self.streams.insert(name.clone());
        }
        if let Some(limit) = declare.arguments.get("x-delivery-limit").and_then(|n| n.as_i64()) {
            self.delivery_limits.insert(name, limit);
        }
    }

    /// Takes note of a call that has succeeded, if it puts off a queue's expiry.
    pub(crate) fn record_use(&mut self, method: &Method, now: Instant) {
        if let Method::QueueDeclare(queue::Declare { queue, .. })
        | Method::BasicGet(basic::Get { queue, .. }) = method
        {
            self.expiries.renew(&self.original_name(queue), now);
        }
    }

    /// The delivery limit that a queue was declared with. A negative one is no limit.
    pub(crate) fn delivery_limit(&self, queue: &ShortStr) -> Option<i64> {
        self.delivery_limits.get(queue).copied()
    }

    pub(crate) fn is_stream(&self, queue: &ShortStr) -> bool {
        self.streams.contains(queue)
    }

    pub(crate) fn forget_queue(&mut self, name: &ShortStr) {
        self.forget(Key::Entity(Entity::Queue(name.clone())), true);
    }

    pub(crate) fn add_consumer(&mut self, queue: &ShortStr) {
        *self.consumers.entry(queue.clone()).or_default() += 1;
    }

    /// An auto-delete queue goes with its last consumer, and must not be brought back.
    pub(crate) fn remove_consumer(&mut self, queue: &ShortStr, has_consumed: bool, now: Instant) {
        let Some(count) = self.consumers.get_mut(queue) else { return };
        *count -= 1;
        if *count > 0 {
            return;
        }
        self.consumers.remove(queue);
        self.expiries.renew(queue, now);
        if has_consumed && self.is_auto_delete(&Entity::Queue(queue.clone())) {
            self.forget_queue(queue);
        }
    }

    pub(crate) fn has_consumers(&self, queue: &ShortStr) -> bool {
        self.consumers.contains_key(queue)
    }

    pub(crate) fn current_name(&self, queue: &ShortStr) -> ShortStr {
        self.current_names.get(queue).unwrap_or(queue).clone()
    }

    pub(crate) fn original_name(&self, queue: &ShortStr) -> ShortStr {
        self.original_names.get(queue).unwrap_or(queue).clone()
    }

    pub(crate) fn with_current_name(&self, method: &Method) -> Method {
        let mut method = method.clone();
        if let Some(name) = queue_of(&mut method) {
            *name = self.current_name(name);
        }
        method
    }

    fn with_original_name(&self, method: &Method) -> Method {
        let mut method = method.clone();
        if let Some(name) = queue_of(&mut method) {
            *name = self.original_name(name);
        }
        method
    }

    /// Takes note of a call, if it deletes an exchange or removes a binding.
    pub(crate) fn record_removal(&mut self, method: &Method) {
        self.removed_by(method).into_iter().for_each(|key| self.forget(key, true));
    }

    /// Forgets what a method would remove, though the broker keeps it.
    pub(crate) fn forget_declaration(&mut self, removal: &Method) {
        self.removed_by(removal).into_iter().for_each(|key| self.forget(key, false));
    }

    fn removed_by(&self, method: &Method) -> Option<Key> {
        Some(match self.with_original_name(method) {
            Method::QueueDelete(delete) => Key::Entity(Entity::Queue(delete.queue)),
            Method::ExchangeDelete(delete) => Key::Entity(Entity::Exchange(delete.exchange)),
            Method::QueueUnbind(unbind) => {
                let destination = Entity::Queue(unbind.queue);
                binding(destination, &unbind.exchange, &unbind.routing_key, &unbind.arguments)
            }
            Method::ExchangeUnbind(unbind) => {
                let destination = Entity::Exchange(unbind.destination);
                binding(destination, &unbind.source, &unbind.routing_key, &unbind.arguments)
            }
            _ => return None,
        })
    }

    /// Forgets something with its bindings. If it `is_deleted`, so is an auto-delete exchange that
    /// has lost its last binding.
    fn forget(&mut self, key: Key, is_deleted: bool) {
        let mut gone = vec![key];
        while let Some(key) = gone.pop() {
            self.declared.remove(&key);
            self.replay.forget(&key);
            match &key {
                Key::Entity(entity) => {
                    gone.extend(self.bindings_to(entity).cloned());
                    match entity {
                        Entity::Exchange(name) => {
                            gone.extend(self.bindings_by_source.remove(name).into_iter().flatten());
                        }
                        Entity::Queue(name) => self.forget_settings(name),
                    }
                }
                Key::Binding { source, .. } => {
                    let Some(others) = self.bindings_by_source.get_mut(source) else { continue };
                    if others.remove(&key) && others.is_empty() {
                        self.bindings_by_source.remove(source);
                        let source = Entity::Exchange(source.clone());
                        let goes_too = is_deleted && self.is_auto_delete(&source);
                        gone.extend(goes_too.then_some(Key::Entity(source)));
                    }
                }
            }
        }
    }

    fn forget_settings(&mut self, queue: &ShortStr) {
        self.streams.remove(queue);
        self.delivery_limits.remove(queue);
        self.expiries.remove(queue);
        if let Some(current) = self.current_names.remove(queue) {
            self.original_names.remove(&current);
        }
    }

    fn is_auto_delete(&self, entity: &Entity) -> bool {
        match self.declared.get(&Key::Entity(entity.clone())) {
            Some(Method::QueueDeclare(declare)) => declare.auto_delete,
            Some(Method::ExchangeDeclare(declare)) => declare.auto_delete,
            _ => false,
        }
    }

    fn bindings_to<'a>(&'a self, entity: &'a Entity) -> impl Iterator<Item = &'a Key> {
        let keys = self.declared.range(Key::first_binding_to(entity)..).map(|(key, _)| key);
        keys.take_while(move |key| key.target() == entity)
    }
}

impl Key {
    fn first_binding_to(entity: &Entity) -> Self {
        let empty = ShortStr::default();
        binding(entity.clone(), &empty, &empty, &FieldTable::default())
    }

    /// What it declares, or brings messages to.
    fn target(&self) -> &Entity {
        let (Self::Entity(entity) | Self::Binding { destination: entity, .. }) = self;
        entity
    }

    /// The exchange that a binding takes messages from.
    fn source(&self) -> Option<&ShortStr> {
        match self {
            Self::Entity(_) => None,
            Self::Binding { source, .. } => Some(source),
        }
    }

    /// What must exist for it to be declared.
    fn ends(&self) -> Vec<Entity> {
        match self {
            Self::Entity(_) => Vec::new(),
            Self::Binding { destination, source, .. } => {
                vec![destination.clone(), Entity::Exchange(source.clone())]
            }
        }
    }
}

fn binding(
    destination: Entity,
    source: &ShortStr,
    routing_key: &ShortStr,
    arguments: &FieldTable,
) -> Key {
    // The broker takes the same arguments in another order for the same binding.
    let mut entries: Vec<_> = arguments.iter().collect();
    entries.sort_by(|(left, _), (right, _)| left.cmp(right));
    let sorted = entries
        .into_iter()
        .fold(FieldTable::builder(), |table, (key, value)| table.entry(key, value));
    Key::Binding {
        destination,
        source: source.clone(),
        routing_key: routing_key.clone(),
        arguments: sorted.build().as_ref().unwrap_or(arguments).encoded_entries().clone(),
    }
}

fn queue_of(method: &mut Method) -> Option<&mut ShortStr> {
    match method {
        Method::QueueDeclare(declare) => Some(&mut declare.queue),
        Method::QueueBind(bind) => Some(&mut bind.queue),
        Method::QueueUnbind(unbind) => Some(&mut unbind.queue),
        Method::QueuePurge(purge) => Some(&mut purge.queue),
        Method::QueueDelete(delete) => Some(&mut delete.queue),
        Method::BasicGet(get) => Some(&mut get.queue),
        _ => None,
    }
}
