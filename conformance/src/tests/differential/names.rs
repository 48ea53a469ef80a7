//! The requests that operations stand for, under one broker's names.

use leveret_codec::{FieldTable, FieldValue, Method, exchange, queue};
use serde_json::{Value, json};

use super::operations::*;
use super::replies::typed;
use crate::broker::requests::*;
use crate::wire::table;

/// What the names start with. It differs between brokers.
pub(super) struct Names(pub(super) String);

impl Names {
    pub(super) fn declaration(&self, index: usize, kind: QueueKind) -> queue::Declare {
        use QueueKind::*;
        let length = |limit: i32| ("x-max-length", FieldValue::from(limit));
        let reject = ("x-overflow", "reject-publish".into());
        let (type_name, mut arguments) = match kind {
            Plain | AutoDelete => ("classic", vec![]),
            Priorities => ("classic", vec![("x-max-priority", 2.into())]),
            DropHead => ("classic", vec![length(2)]),
            RejectPublish => ("classic", vec![length(2), reject]),
            Quorum => ("quorum", vec![]),
            QuorumDeliveryLimit => ("quorum", vec![("x-delivery-limit", 1.into())]),
            QuorumNoDeliveryLimit => ("quorum", vec![("x-delivery-limit", (-1).into())]),
            QuorumDropHead => ("quorum", vec![length(2)]),
            // With any other limit, RabbitMQ treats a channel that is new to the queue differently.
            QuorumRejectPublish => (
                "quorum",
                vec![length(0), reject, ("x-dead-letter-strategy", "at-least-once".into())],
            ),
            Stream => ("stream", vec![]),
        };
        if index == 0 && type_name != "stream" {
            arguments.push(("x-dead-letter-exchange", "".into()));
            arguments.push(("x-dead-letter-routing-key", self.queue(DEAD_LETTERS).into()));
        }
        let auto_delete = matches!(kind, AutoDelete);
        queue::Declare { auto_delete, ..typed(&self.queue(index), type_name, arguments) }
    }

    pub(super) fn binding(&self, q: &str, binding: &Binding, is_added: bool) -> Method {
        let (x, key) = (self.exchange(binding.source), binding.key);
        let arguments = flags(0b11).to_builder().entry("x-match", binding.x_match).build().unwrap();
        match (binding.destination.map(|n| self.exchange(n)), is_added) {
            (None, true) => queue::Bind { arguments, ..bind(q, &x, key) }.into(),
            (None, false) => queue::Unbind { arguments, ..unbind(q, &x, key) }.into(),
            (Some(to), true) => exchange::Bind { arguments, ..bind_exchange(&to, &x, key) }.into(),
            (Some(to), false) => {
                exchange::Unbind { arguments, ..unbind_exchange(&to, &x, key) }.into()
            }
        }
    }

    pub(super) fn queue(&self, number: usize) -> String {
        format!("{}q{number}", self.0)
    }

    pub(super) fn exchange(&self, number: usize) -> String {
        format!("{}x{number}", self.0)
    }

    pub(super) fn policy_name(&self, name: &str) -> String {
        format!("{}p{name}", self.0)
    }

    pub(super) fn policy(&self, index: usize, policy: &Policy) -> Value {
        let definition = match policy.effect {
            Effect::DropHead => json!({"max-length": 1}),
            // The mode keeps it from quorum queues, which may go on refusing after it has gone.
            Effect::RejectPublish => {
                json!({"max-length": 0, "overflow": "reject-publish", "queue-mode": "default"})
            }
            Effect::DeliveryLimit => json!({"delivery-limit": 0}),
            Effect::DeadLetters => json!({
                "dead-letter-exchange": "",
                "dead-letter-routing-key": self.queue(DEAD_LETTERS),
            }),
            Effect::Alternate => json!({"alternate-exchange": self.exchange(0)}),
        };
        let all = format!("^{}(?!q{DEAD_LETTERS})", self.0);
        json!({
            "name": self.policy_name(policy.name),
            "pattern": if policy.is_narrow { self.queue(index) } else { all },
            "apply-to": policy.apply_to,
            "priority": policy.name.parse::<u8>().unwrap(),
            "definition": definition,
        })
    }

    pub(super) fn definitions(
        &self,
        index: usize,
        kind: QueueKind,
        binding: &Binding,
        policy: &Policy,
    ) -> Value {
        let (declare, queue) = (self.declaration(index, kind), self.queue(index));
        let arguments: Value = (declare.arguments.iter())
            .map(|(key, value)| {
                (key.to_string(), value.as_str().map_or(json!(value.as_i64()), Value::from))
            })
            .collect();
        json!({
            "policies": [self.policy(index, policy)],
            "queues": [
                {"name": queue, "durable": true, "auto_delete": declare.auto_delete, "arguments": arguments},
            ],
            "exchanges": [{"name": self.exchange(binding.source), "type": "topic", "durable": false}],
            "bindings": [{
                "source": self.exchange(binding.source),
                "destination": queue,
                "destination_type": "queue",
                "routing_key": binding.key,
                "arguments": {"x-match": binding.x_match},
            }],
        })
    }
}

/// The headers `one` and `two`, as the two lowest bits say.
pub(super) fn flags(bits: u8) -> FieldTable {
    let names = [(1, "one"), (2, "two")].into_iter().filter(|(bit, _)| bits & bit != 0);
    table(names.map(|(_, name)| (name, true.into())))
}
