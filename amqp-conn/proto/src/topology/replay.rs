//! Declaring the topology again, one step at a time.

use std::collections::BTreeSet;

use leveret_codec::{Method, Route, ShortStr};

use super::{Entity, Key, Topology};

#[derive(Debug, Default)]
pub(super) struct Replay {
    /// The steps that must be tried before any channel is reopened.
    due: BTreeSet<Key>,
    /// The steps that have failed, or need one that has. Each stays until it succeeds.
    failed: BTreeSet<Key>,
    /// The steps of another attempt at those, which hold up no channel.
    retrying: BTreeSet<Key>,
    /// The step that awaits its reply.
    step: Option<Key>,
    /// The steps that are done, and would do no harm if done again.
    done: BTreeSet<Key>,
    /// The queues that were left out.
    postponed: BTreeSet<ShortStr>,
    /// The exchanges whose messages could miss a queue, for want of a binding that has failed.
    held: BTreeSet<ShortStr>,
}

impl Replay {
    pub(super) fn forget(&mut self, key: &Key) {
        self.failed.remove(key);
        self.done.remove(key);
    }

    fn unqueue(&mut self, key: &Key) {
        self.due.remove(key);
        self.retrying.remove(key);
    }
}

impl Topology {
    pub(crate) fn replay_all(&mut self) {
        self.replay = Replay { due: self.declared.keys().cloned().collect(), ..Replay::default() };
    }

    /// Takes a queue and its bindings out of the replay, because it may have been deleted on purpose.
    pub(crate) fn postpone(&mut self, queue: &ShortStr) {
        let entity = Entity::Queue(queue.clone());
        let bindings: Vec<_> = self.bindings_to(&entity).cloned().collect();
        for key in bindings.into_iter().chain([Key::Entity(entity)]) {
            self.replay.due.remove(&key);
        }
        self.replay.postponed.insert(queue.clone());
    }

    /// Given a queue that exists, puts its bindings back in the replay if it was postponed, and says
    /// whether it was.
    pub(crate) fn replay_postponed(&mut self, queue: &ShortStr) -> bool {
        let was_postponed = self.replay.postponed.remove(queue);
        if was_postponed {
            let bindings: Vec<_> =
                self.bindings_to(&Entity::Queue(queue.clone())).cloned().collect();
            self.replay.due.extend(bindings);
        }
        was_postponed
    }

    /// Adds an auto-delete queue to the replay, with all that may have gone along with it.
    pub(crate) fn replay_if_auto_delete(&mut self, queue: &ShortStr) {
        let (mut gone, mut steps) = (vec![Entity::Queue(queue.clone())], BTreeSet::new());
        while let Some(entity) = gone.pop() {
            if !self.is_auto_delete(&entity) || !steps.insert(Key::Entity(entity.clone())) {
                continue;
            }
            for key in self.bindings_to(&entity) {
                steps.insert(key.clone());
                if let Key::Binding { source, .. } = key {
                    gone.push(Entity::Exchange(source.clone()));
                }
            }
        }
        self.replay.due.extend(steps);
    }

    /// Whether channels must wait for the replay.
    pub(crate) fn is_replaying(&self) -> bool {
        !self.replay.due.is_empty()
    }

    pub(crate) fn has_steps(&self) -> bool {
        self.is_replaying() || !self.replay.retrying.is_empty()
    }

    pub(crate) fn has_failed_steps(&self) -> bool {
        !self.replay.failed.is_empty()
    }

    /// Whether the declaration of this queue, or of one of its bindings, has failed.
    pub(crate) fn is_failing(&self, queue: &ShortStr) -> bool {
        let (failed, queue) = (&self.replay.failed, Entity::Queue(queue.clone()));
        let binding = failed.range(Key::first_binding_to(&queue)..).next();
        binding.is_some_and(|key| *key.target() == queue) || failed.contains(&Key::Entity(queue))
    }

    /// Works out which exchanges lead to a failed binding, directly or through other exchanges.
    pub(crate) fn update_held_exchanges(&mut self) {
        let mut sources: Vec<_> =
            self.replay.failed.iter().filter_map(Key::source).cloned().collect();
        self.replay.held.clear();
        while let Some(name) = sources.pop() {
            if self.replay.held.insert(name.clone()) {
                sources.extend(
                    self.bindings_to(&Entity::Exchange(name)).filter_map(Key::source).cloned(),
                );
            }
        }
    }

    #[inline]
    pub(crate) fn has_held_exchanges(&self) -> bool {
        !self.replay.held.is_empty()
    }

    /// Whether a publish must wait. The exchange's other queues would confirm it, and so hide that
    /// one queue never got it.
    #[inline]
    pub(crate) fn is_held(&self, route: &Route) -> bool {
        self.has_held_exchanges() && self.holds_exchange_of(route)
    }

    #[cold]
    fn holds_exchange_of(&self, route: &Route) -> bool {
        self.replay.held.contains(&route.exchange())
    }

    /// The next method of the replay, which stays in it until it is finished.
    pub(crate) fn next_step(&mut self) -> Option<Method> {
        while let Some(key) = self.replay.due.first().or(self.replay.retrying.first()).cloned() {
            if let Some(method) = self.declared.get(&key) {
                if !key.ends().into_iter().any(|end| self.replay.failed.contains(&Key::Entity(end)))
                {
                    self.replay.step = Some(key);
                    return Some(self.with_current_name(method));
                }
                self.replay.failed.insert(key.clone());
            }
            self.replay.unqueue(&key);
        }
        if !self.has_failed_steps() {
            self.replay.done.clear();
        }
        None
    }

    /// Leaves the step that awaits its reply for a later attempt.
    pub(crate) fn fail_step(&mut self) {
        let Some(step) = self.replay.step.take() else { return };
        self.replay.unqueue(&step);
        self.replay.failed.extend(self.declared.contains_key(&step).then_some(step));
    }

    /// Starts another attempt at the failed steps. A binding may have failed because one of its ends
    /// has gone since it was declared, so those are declared again, with their other bindings.
    pub(crate) fn retry_failed(&mut self) {
        let Replay { failed, retrying, done, .. } = &mut self.replay;
        let ends: BTreeSet<_> = failed.iter().flat_map(Key::ends).collect();
        let is_touched = |key: &Key| {
            ends.contains(key.target()) || key.ends().iter().any(|end| ends.contains(end))
        };
        retrying.extend(done.extract_if(.., is_touched).chain(failed.iter().cloned()));
    }

    /// Forgets the step that awaits its reply, and gives the queues that depend on it.
    pub(crate) fn abandon_step(&mut self) -> BTreeSet<ShortStr> {
        let step = self.replay.step.take();
        self.abandon(step)
    }

    /// Forgets the failed steps, and gives the queues that depend on them.
    pub(crate) fn abandon_failed(&mut self) -> BTreeSet<ShortStr> {
        let failed = std::mem::take(&mut self.replay.failed);
        self.abandon(failed)
    }

    fn abandon(&mut self, steps: impl IntoIterator<Item = Key>) -> BTreeSet<ShortStr> {
        let mut queues = BTreeSet::new();
        for step in steps {
            let bindings = match &step {
                Key::Entity(Entity::Exchange(name)) => self.bindings_by_source.get(name),
                _ => None,
            };
            for key in bindings.into_iter().flatten().chain([&step]) {
                if let Entity::Queue(queue) = key.target() {
                    queues.insert(queue.clone());
                }
            }
            self.forget(step, false);
        }
        queues
    }

    /// Moves on, given the name in the reply. If a queue is renamed, gives its first and new names.
    pub(crate) fn finish_step(&mut self, name: Option<ShortStr>) -> Option<(ShortStr, ShortStr)> {
        let step = self.replay.step.take()?;
        self.replay.unqueue(&step);
        self.replay.failed.remove(&step);
        let (original, current) = match (step, name) {
            (Key::Entity(Entity::Queue(original)), Some(name)) if name != original => {
                (original, name)
            }
            (step, _) => {
                self.replay.done.insert(step);
                return None;
            }
        };
        if let Some(previous) = self.current_names.insert(original.clone(), current.clone()) {
            self.original_names.remove(&previous);
        }
        self.original_names.insert(current.clone(), original.clone());
        Some((original, current))
    }
}
