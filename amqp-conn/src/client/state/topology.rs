//! What a connection has declared and not deleted, to be declared again after a reconnect.
//!
//! A queue that the broker names is known here by the first name that it had.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use leveret_codec::{FieldTable, Method, ShortStr};

#[derive(Debug, Default)]
pub(super) struct Topology {
    /// In the order in which they must be declared.
    declared: BTreeMap<Key, Method>,
    current_names: BTreeMap<ShortStr, ShortStr>,
    original_names: BTreeMap<ShortStr, ShortStr>,
    /// How many of this connection's consumers each queue has.
    consumers: BTreeMap<ShortStr, usize>,
    /// What is yet to be declared again.
    replay: VecDeque<Key>,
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
    pub(super) fn record(&mut self, method: &Method, reply: &Method) {
        let mut method = method.clone();
        if let Some(name) = queue_of(&mut method) {
            *name = self.original_name(name);
        }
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
            _ => return self.record_removal(method),
        };
        self.declared.insert(key, method);
    }

    pub(super) fn forget_queue(&mut self, name: &ShortStr) {
        if let Some(current) = self.current_names.remove(name) {
            self.original_names.remove(&current);
        }
        self.forget(Key::Entity(Entity::Queue(name.clone())));
    }

    pub(super) fn add_consumer(&mut self, queue: &ShortStr) {
        *self.consumers.entry(queue.clone()).or_default() += 1;
    }

    /// An auto-delete queue goes with its last consumer, and must not be brought back.
    pub(super) fn remove_consumer(&mut self, queue: &ShortStr, has_consumed: bool) {
        let Some(count) = self.consumers.get_mut(queue) else { return };
        *count -= 1;
        if *count > 0 {
            return;
        }
        self.consumers.remove(queue);
        let declared = self.declared.get(&Key::Entity(Entity::Queue(queue.clone())));
        if has_consumed
            && matches!(declared, Some(Method::QueueDeclare(declare)) if declare.auto_delete)
        {
            self.forget_queue(queue);
        }
    }

    pub(super) fn current_name(&self, queue: &ShortStr) -> ShortStr {
        self.current_names.get(queue).unwrap_or(queue).clone()
    }

    pub(super) fn original_name(&self, queue: &ShortStr) -> ShortStr {
        self.original_names.get(queue).unwrap_or(queue).clone()
    }

    pub(super) fn with_current_name(&self, method: &Method) -> Method {
        let mut method = method.clone();
        if let Some(name) = queue_of(&mut method) {
            *name = self.current_name(name);
        }
        method
    }

    pub(super) fn start_replay(&mut self) {
        self.replay = self.declared.keys().cloned().collect();
    }

    pub(super) fn is_replaying(&self) -> bool {
        !self.replay.is_empty()
    }

    /// The next method of the replay, which stays the next until it is finished.
    pub(super) fn next_step(&mut self) -> Option<Method> {
        loop {
            match self.declared.get(self.replay.front()?) {
                Some(method) => return Some(self.with_current_name(method)),
                None => self.replay.pop_front(),
            };
        }
    }

    /// Moves on, given the name in the reply. If a queue is renamed, gives its first and new names.
    pub(super) fn finish_step(&mut self, name: Option<ShortStr>) -> Option<(ShortStr, ShortStr)> {
        let (Key::Entity(Entity::Queue(original)), Some(current)) =
            (self.replay.pop_front()?, name)
        else {
            return None;
        };
        if original == current {
            return None;
        }
        if let Some(previous) = self.current_names.insert(original.clone(), current.clone()) {
            self.original_names.remove(&previous);
        }
        self.original_names.insert(current.clone(), original.clone());
        Some((original, current))
    }

    fn record_removal(&mut self, method: Method) {
        match method {
            Method::QueueDelete(delete) => self.forget_queue(&delete.queue),
            Method::ExchangeDelete(delete) => {
                self.forget(Key::Entity(Entity::Exchange(delete.exchange)))
            }
            Method::QueueUnbind(unbind) => {
                let destination = Entity::Queue(unbind.queue);
                self.forget(binding(
                    destination,
                    &unbind.exchange,
                    &unbind.routing_key,
                    &unbind.arguments,
                ));
            }
            Method::ExchangeUnbind(unbind) => {
                let destination = Entity::Exchange(unbind.destination);
                self.forget(binding(
                    destination,
                    &unbind.source,
                    &unbind.routing_key,
                    &unbind.arguments,
                ));
            }
            _ => {}
        }
    }

    /// Forgets something, and all that the broker deletes along with it.
    fn forget(&mut self, key: Key) {
        let mut gone = vec![key];
        while let Some(key) = gone.pop() {
            let was_declared = self.declared.remove(&key).is_some();
            match key {
                Key::Entity(entity) => {
                    gone.extend(self.bindings_to(&entity).cloned());
                    if let Entity::Exchange(name) = &entity {
                        gone.extend(self.bindings_from(name).cloned());
                    }
                }
                Key::Binding { source, .. } if was_declared && self.is_spent(&source) => {
                    gone.push(Key::Entity(Entity::Exchange(source)));
                }
                Key::Binding { .. } => {}
            }
        }
    }

    /// Whether this is an auto-delete exchange with no binding left.
    fn is_spent(&self, exchange: &ShortStr) -> bool {
        let declared = self.declared.get(&Key::Entity(Entity::Exchange(exchange.clone())));
        matches!(declared, Some(Method::ExchangeDeclare(declare)) if declare.auto_delete)
            && self.bindings_from(exchange).next().is_none()
    }

    fn bindings_to<'a>(&'a self, entity: &'a Entity) -> impl Iterator<Item = &'a Key> {
        let empty = ShortStr::default();
        let first = binding(entity.clone(), &empty, &empty, &FieldTable::default());
        let keys = self.declared.range(first..).map(|(key, _)| key);
        keys.take_while(
            move |key| matches!(key, Key::Binding { destination, .. } if destination == entity),
        )
    }

    fn bindings_from<'a>(&'a self, exchange: &'a ShortStr) -> impl Iterator<Item = &'a Key> {
        self.declared
            .keys()
            .filter(move |key| matches!(key, Key::Binding { source, .. } if source == exchange))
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
