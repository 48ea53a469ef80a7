//! What a queue is declared with.

use std::fmt::Display;

use leveret_codec::{FieldValue, ShortStr, queue};

use crate::machine::ConnectionId;
use crate::machine::refusal::Refusal;

#[derive(Debug)]
pub(crate) struct Settings {
    /// The only connection that may use an exclusive queue.
    pub(crate) owner: Option<ConnectionId>,
    /// Only compared: nothing outlives the broker.
    durable: bool,
    pub(super) auto_delete: bool,
    max_length: Option<u64>,
    overflow: Option<Overflow>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Overflow {
    DropHead,
    RejectPublish,
}

impl Settings {
    pub(crate) fn new(declare: &queue::Declare, by: ConnectionId) -> Result<Self, Refusal> {
        let mut settings = Self {
            owner: declare.exclusive.then_some(by),
            durable: declare.durable && !declare.exclusive,
            auto_delete: declare.auto_delete,
            max_length: None,
            overflow: None,
        };
        for (argument, value) in declare.arguments.iter() {
            settings.apply(&declare.queue, argument, &value)?;
        }
        Ok(settings)
    }

    fn apply(
        &mut self,
        queue: &ShortStr,
        argument: ShortStr,
        value: &FieldValue,
    ) -> Result<(), Refusal> {
        let invalid = |expected| Refusal::InvalidArgument {
            queue: queue.clone(),
            argument: argument.clone(),
            expected,
        };
        match argument.as_bytes() {
            b"x-max-length" => {
                let length = value.as_i64().and_then(|length| length.try_into().ok());
                self.max_length = Some(length.ok_or_else(|| invalid("a non-negative integer"))?);
            }
            b"x-overflow" => {
                self.overflow = Some(match value.as_str() {
                    Some("drop-head") => Overflow::DropHead,
                    Some("reject-publish") => Overflow::RejectPublish,
                    Some("reject-publish-dlx") => {
                        return Err(Refusal::Unimplemented("dead-lettering"));
                    }
                    _ => return Err(invalid("drop-head or reject-publish")),
                });
            }
            b"x-queue-type" => match value.as_str() {
                Some("classic") => {}
                Some(kind @ ("quorum" | "stream")) => {
                    return Err(Refusal::UnimplementedName(
                        "queue type",
                        ShortStr::truncated(kind),
                    ));
                }
                _ => return Err(invalid("classic, quorum or stream")),
            },
            // These choose how and where RabbitMQ stores a queue, which no client can observe.
            b"x-queue-mode"
            | b"x-queue-version"
            | b"x-queue-leader-locator"
            | b"x-queue-master-locator" => {}
            [b'x', b'-', ..] => return Err(Refusal::UnimplementedName("queue argument", argument)),
            _ => {}
        }
        Ok(())
    }

    /// Checks that a queue with these settings may be declared again with `new`.
    pub(crate) fn check_equivalent(&self, new: &Self, queue: &ShortStr) -> Result<(), Refusal> {
        if self.owner != new.owner {
            return Err(Refusal::Locked(queue.clone()));
        }
        let mut pairs = self.described().into_iter().zip(new.described());
        let Some(((argument, current), (_, received))) = pairs.find(|(old, new)| old != new) else {
            return Ok(());
        };
        Err(Refusal::Inequivalent { queue: queue.clone(), argument, received, current })
    }

    /// Whether a queue of this length refuses another message.
    pub(super) fn rejects_at(&self, length: usize) -> bool {
        self.overflow == Some(Overflow::RejectPublish) && self.is_too_long(length + 1)
    }

    /// Whether a queue of this length must lose its oldest message.
    pub(super) fn drops_at(&self, length: usize) -> bool {
        self.overflow != Some(Overflow::RejectPublish) && self.is_too_long(length)
    }

    fn is_too_long(&self, length: usize) -> bool {
        self.max_length.is_some_and(|max| length as u64 > max)
    }

    fn described(&self) -> [(&'static str, String); 4] {
        let overflow = self.overflow.map(|overflow| match overflow {
            Overflow::DropHead => "drop-head",
            Overflow::RejectPublish => "reject-publish",
        });
        [
            ("durable", quoted(Some(self.durable))),
            ("auto_delete", quoted(Some(self.auto_delete))),
            ("x-max-length", quoted(self.max_length)),
            ("x-overflow", quoted(overflow)),
        ]
    }
}

fn quoted(value: Option<impl Display>) -> String {
    value.map_or_else(|| "none".into(), |value| format!("'{value}'"))
}
