//! Declaring the topology again, one step at a time.

use std::collections::BTreeSet;

use leveret_codec::{Method, ShortStr};

use super::{Entity, Key, Topology};

#[derive(Debug, Default)]
pub(super) struct Replay {
    due: BTreeSet<Key>,
    /// The step that awaits its reply.
    step: Option<Key>,
    /// The steps that are done, and would do no harm if done again.
    done: BTreeSet<Key>,
    /// The queues that were left out.
    postponed: BTreeSet<ShortStr>,
}

impl Topology {
    pub(in crate::client::state) fn replay_all(&mut self) {
        self.replay = Replay { due: self.declared.keys().cloned().collect(), ..Replay::default() };
    }

    /// Takes a queue and its bindings out of the replay, because it may have been deleted on purpose.
    pub(in crate::client::state) fn postpone(&mut self, queue: &ShortStr) {
        let entity = Entity::Queue(queue.clone());
        let bindings: Vec<_> = self.bindings_to(&entity).cloned().collect();
        for key in bindings.into_iter().chain([Key::Entity(entity)]) {
            self.replay.due.remove(&key);
        }
        self.replay.postponed.insert(queue.clone());
    }

    /// Given a queue that exists, puts its bindings back in the replay if it was postponed, and says
    /// whether it was.
    pub(in crate::client::state) fn replay_postponed(&mut self, queue: &ShortStr) -> bool {
        let was_postponed = self.replay.postponed.remove(queue);
        if was_postponed {
            let bindings: Vec<_> =
                self.bindings_to(&Entity::Queue(queue.clone())).cloned().collect();
            self.replay.due.extend(bindings);
        }
        was_postponed
    }

    /// Adds an auto-delete queue to the replay, with all that may have gone along with it.
    pub(in crate::client::state) fn replay_if_auto_delete(&mut self, queue: &ShortStr) {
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

    pub(in crate::client::state) fn rewind_replay(&mut self) {
        self.replay.due.append(&mut self.replay.done);
    }

    pub(in crate::client::state) fn is_replaying(&self) -> bool {
        !self.replay.due.is_empty()
    }

    /// The next method of the replay, which stays in it until it is finished.
    pub(in crate::client::state) fn next_step(&mut self) -> Option<Method> {
        while let Some(key) = self.replay.due.first() {
            if let Some(method) = self.declared.get(key) {
                self.replay.step = Some(key.clone());
                return Some(self.with_current_name(method));
            }
            self.replay.due.pop_first();
        }
        self.replay.done.clear();
        None
    }

    /// Moves on, given the name in the reply. If a queue is renamed, gives its first and new names.
    pub(in crate::client::state) fn finish_step(
        &mut self,
        name: Option<ShortStr>,
    ) -> Option<(ShortStr, ShortStr)> {
        let step = self.replay.step.take()?;
        self.replay.due.remove(&step);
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
