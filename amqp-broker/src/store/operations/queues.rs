//! Declaring, purging and deleting queues.

use leveret_codec::{FieldValue, ShortStr, queue};

use super::{check_unreserved, without_line_breaks};
use crate::model::arguments::{self, Arguments, DEAD_LETTER_EXCHANGE, QUEUE_TYPE};
use crate::model::{
    Caller, Kind, QueueDefinition, QueueId, QueueType, Refusal, Resource, Right, equivalence,
    is_reply_name, tables,
};
use crate::store::Store;

impl Store {
    /// Finds or makes a queue. Either counts as a use of it.
    pub(crate) fn declare_queue(
        &mut self,
        caller: &Caller,
        declare: &queue::Declare,
    ) -> Result<QueueId, Refusal> {
        let name = without_line_breaks(&declare.queue);
        let id = if declare.passive {
            self.authorize_passive(caller, Kind::Queue, &name)?;
            self.find_queue(caller, &name)?
        } else {
            let definition = self.define(caller, name, declare)?;
            self.ensure_queue(caller, definition)?
        };
        self.touch(id);
        Ok(id)
    }

    /// Fills in the name and the type, where a declaration leaves them to the broker.
    fn define(
        &mut self,
        caller: &Caller,
        mut name: ShortStr,
        declare: &queue::Declare,
    ) -> Result<QueueDefinition, Refusal> {
        check_unreserved(Kind::Queue, &name)?;
        let queue::Declare { exclusive, auto_delete, .. } = *declare;
        let durable = declare.durable && !exclusive;
        let default = match durable && !auto_delete {
            true => self.vhost(caller.vhost).default_queue_type,
            false => QueueType::Classic,
        };
        let default = (ShortStr::from_static(QUEUE_TYPE), default.name().into());
        let arguments = tables::sorted(declare.arguments.iter().chain([default]))?;
        // A type that is unknown is refused later, if the queue turns out to be new.
        let kind = arguments.get(QUEUE_TYPE).and_then(|name| QueueType::parse(name.as_bytes()?));
        let kind = kind.unwrap_or_default();
        if name.is_empty() {
            if kind != QueueType::Classic {
                return Err(Refusal::ServerNamed(kind));
            }
            name = ShortStr::truncated(&format!("amq.gen-{}", self.next_serial()));
        }
        let owner = caller.connection.filter(|_| exclusive);
        Ok(QueueDefinition { name, kind, durable, auto_delete, owner, arguments })
    }

    fn ensure_queue(&mut self, caller: &Caller, new: QueueDefinition) -> Result<QueueId, Refusal> {
        self.authorize(caller, Right::Configure, Kind::Queue, &new.name)?;
        let resource = caller.queue(&new.name);
        if let Some(id) = self.vhost(caller.vhost).queue(new.name.as_bytes()) {
            return self.check_repeated(&self.queue(id).definition, &new, resource).map(|()| id);
        }
        self.authorize_relay(caller, Kind::Queue, &new.name, &new.arguments, DEAD_LETTER_EXCHANGE)?;
        Arguments { table: &new.arguments, kind: new.kind, like: self.like, queue: &resource }
            .check_for_queue()?;
        if !new.durable && new.owner.is_none() && !self.like.allows_deprecated_features() {
            return Err(Refusal::TransientQueue);
        }
        if new.kind != QueueType::Classic {
            check_replicated(&new, resource)?;
        }
        Ok(self.create(caller.vhost, new))
    }

    fn check_repeated(
        &self,
        current: &QueueDefinition,
        again: &QueueDefinition,
        resource: Resource,
    ) -> Result<(), Refusal> {
        if current.owner != again.owner {
            return Err(Refusal::Locked(resource));
        }
        equivalence::field(&resource, "durable", current.durable, again.durable)?;
        equivalence::field(&resource, "auto_delete", current.auto_delete, again.auto_delete)?;
        let names = arguments::compared(current.kind, self.like);
        equivalence::arguments(&resource, names, &current.arguments, &again.arguments)
    }

    /// Removes the ready messages, and counts them.
    pub(crate) fn purge_queue(
        &mut self,
        caller: &Caller,
        name: &ShortStr,
    ) -> Result<usize, Refusal> {
        let id = self.readable_queue(caller, name)?;
        if self.queue(id).definition.kind == QueueType::Stream {
            let stream = caller.queue(name);
            let text = format!("queue.purge not supported by stream queues {stream}");
            return Err(Refusal::Unsupported(text));
        }
        let mut count = self.purge(id);
        if self.like.purges_withheld() {
            count += self.queue(id).withheld();
            self.drop_withheld(id);
        }
        Ok(count)
    }

    /// Counts the ready messages that went with it. A queue that is missing is no error.
    pub(crate) fn delete_queue(
        &mut self,
        caller: &Caller,
        delete: &queue::Delete,
    ) -> Result<usize, Refusal> {
        let name = without_line_breaks(&delete.queue);
        self.authorize(caller, Right::Configure, Kind::Queue, &name)?;
        let id = match self.find_queue(caller, &name) {
            Err(Refusal::NotFound(_)) => return Ok(0),
            found => found?,
        };
        let (queue, resource) = (self.queue(id), caller.queue(&name));
        match queue.definition.kind {
            QueueType::Classic if delete.if_empty && queue.state().ready() > 0 => {
                Err(Refusal::NotEmpty(resource))
            }
            QueueType::Classic if delete.if_unused && queue.state().consumers() > 0 => {
                Err(Refusal::InUse(resource))
            }
            QueueType::Quorum if delete.if_unused || delete.if_empty => {
                let flag = if delete.if_unused { "if-unused" } else { "if-empty" };
                Err(Refusal::Unsupported(format!(
                    "cannot delete {resource}. queue.delete operations with {flag} flag set are \
                     not supported by quorum queues"
                )))
            }
            _ => Ok(self.delete(id)),
        }
    }

    /// The queue called `name`, if the caller may take messages from it.
    pub(crate) fn readable_queue(
        &self,
        caller: &Caller,
        name: &ShortStr,
    ) -> Result<QueueId, Refusal> {
        self.authorize(caller, Right::Read, Kind::Queue, name)?;
        self.find_queue(caller, name)
    }

    /// The queue called `name`, unless it is another connection's.
    pub(crate) fn find_queue(&self, caller: &Caller, name: &ShortStr) -> Result<QueueId, Refusal> {
        let found = self.vhost(caller.vhost).queue(name.as_bytes());
        let Some(id) = found.filter(|_| !is_reply_name(name)) else {
            return Err(Refusal::NotFound(caller.queue(name)));
        };
        match self.queue(id).definition.owner {
            owner @ Some(_) if owner != caller.connection => {
                Err(Refusal::Locked(caller.queue(name)))
            }
            _ => Ok(id),
        }
    }
}

/// What quorum queues and streams ask of a declaration.
fn check_replicated(queue: &QueueDefinition, resource: Resource) -> Result<(), Refusal> {
    let properties = [
        (queue.auto_delete, "auto-delete"),
        (queue.owner.is_some(), "exclusive-owner"),
        (!queue.durable, "non-durable"),
    ];
    if let Some((_, property)) = properties.into_iter().find(|(is_set, _)| *is_set) {
        return Err(Refusal::InvalidProperty(property, resource));
    }
    let sizes = [
        (
            "x-stream-max-segment-size-bytes",
            0..=arguments::MAX_SEGMENT_BYTES,
            "Exceeded max value for",
        ),
        ("x-stream-filter-size-bytes", 16..=255, "Invalid value for "),
    ];
    for (name, range, complaint) in sizes.into_iter().filter(|_| queue.kind == QueueType::Stream) {
        let is_in_range = |size: FieldValue| size.as_i64().is_some_and(|it| range.contains(&it));
        if !queue.arguments.get(name).is_none_or(is_in_range) {
            return Err(Refusal::Precondition(format!("{complaint} {name}")));
        }
    }
    Ok(())
}
