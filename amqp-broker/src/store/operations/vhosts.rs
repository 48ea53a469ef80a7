//! Vhosts, and their policies.

use std::sync::Arc;

use leveret_codec::ShortStr;

use crate::model::{Caller, Overflow, Policy, QueueId, QueueType, VhostId};
use crate::routing::Vhost;
use crate::store::Store;

impl Store {
    /// In order of name.
    pub(crate) fn vhost_ids(&self) -> impl Iterator<Item = VhostId> {
        self.vhost_ids.values().copied()
    }

    pub(crate) fn find_vhost(&self, name: &[u8]) -> Option<VhostId> {
        self.vhost_ids.get(name).copied()
    }

    pub(crate) fn vhost(&self, id: VhostId) -> &Vhost {
        &self.vhosts[id.0]
    }

    pub(crate) fn vhost_mut(&mut self, id: VhostId) -> &mut Vhost {
        &mut self.vhosts[id.0]
    }

    /// `user` in a vhost, with no connection. With no user, it is the broker itself.
    pub(crate) fn caller(&self, user: Option<Vec<u8>>, vhost: VhostId) -> Caller {
        Caller { user, connection: None, vhost, vhost_name: self.vhost(vhost).name.clone() }
    }

    /// Adds a vhost, unless there is one of this name.
    pub(crate) fn add_vhost(&mut self, name: &ShortStr) -> VhostId {
        *self.vhost_ids.entry(name.detached()).or_insert_with_key(|name| {
            self.vhosts.push(Vhost::new(name.clone()));
            VhostId(self.vhosts.len() - 1)
        })
    }

    /// Deletes a vhost with all that is in it. Its connections must have been closed.
    pub(crate) fn delete_vhost(&mut self, id: VhostId) {
        for queue in self.queue_ids(id) {
            self.delete(queue);
        }
        self.drop_delayed(|vhost, _| vhost == id);
        let deleted = std::mem::take(self.vhost_mut(id));
        self.vhost_ids.remove(&deleted.name);
    }

    /// Adds or replaces a policy, or says what is wrong with it.
    pub(crate) fn set_policy(&mut self, vhost: VhostId, policy: Policy) -> Result<(), String> {
        policy.check(self.like)?;
        let policy = Arc::new(policy);
        self.vhost_mut(vhost).policies.insert(Arc::clone(&policy));
        self.follow_policy_change(vhost, &policy);
        Ok(())
    }

    /// Removes a policy, and says whether it was there.
    pub(crate) fn clear_policy(&mut self, vhost: VhostId, name: &str) -> bool {
        let removed = self.vhost_mut(vhost).policies.remove(name);
        removed.inspect(|policy| self.follow_policy_change(vhost, policy)).is_some()
    }

    /// Chooses a policy again for whatever had one of this name, or matches this one.
    fn follow_policy_change(&mut self, vhost: VhostId, changed: &Policy) {
        self.vhost_mut(vhost).follow_policy_change(changed);
        for id in self.queue_ids(vhost) {
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            if queue.policy().is_some_and(|policy| policy.name == changed.name)
                || changed.matches_queue(&queue.definition.name, queue.definition.kind)
            {
                // A classic queue applies a new limit before it reads the new `overflow`, so a
                // policy that brings both a limit and `reject-publish` drops the excess.
                let drops_head = queue.definition.kind == QueueType::Classic
                    && queue.settings.overflow == Overflow::DropHead;
                queue.set_policy(self.vhosts[vhost.0].policy_for(&queue.definition), self.like);
                queue.schedule(id, &mut self.due);
                if drops_head {
                    self.drop_excess(id);
                }
                self.touch(id);
                self.retry_dead_letters(id);
                self.apply_retention(id);
            }
        }
    }

    pub(in crate::store) fn queue_ids(&self, vhost: VhostId) -> Vec<QueueId> {
        self.vhost(vhost).queues().collect()
    }
}
