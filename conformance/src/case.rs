//! What a case is, and the words that declare one.

use std::time::Duration;

use leveret_codec::{FieldTable, FieldValue};

use crate::verify::Check;

/// Generous, because only a case that fails waits for it.
pub(crate) const DEADLINE: Duration = Duration::from_secs(10);

/// The cases of one file. A case's id is `topic.name`.
pub(crate) struct Topic<T: 'static> {
    pub(crate) name: &'static str,
    pub(crate) cases: &'static [Case<T>],
}

/// A claim, and the script that checks it with a tester `T`.
pub(crate) struct Case<T> {
    pub(crate) claim: Claim,
    pub(crate) script: fn(&T) -> Check,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) name: &'static str,
    pub(crate) level: Level,
    /// Names from the specification's XML. One with a slash is a rule, as `element/rule`. Any
    /// other is a method or a constant, or the name of an extension.
    pub(crate) rules: Rules,
    pub(crate) statement: &'static str,
    pub(crate) deadline: Duration,
}

type Rules = &'static [&'static str];

pub(crate) const fn must(name: &'static str, rules: Rules) -> Claim {
    Claim { name, level: Level::Must, rules, statement: "", deadline: DEADLINE }
}

pub(crate) const fn should(name: &'static str, rules: Rules) -> Claim {
    Claim { level: Level::Should, ..must(name, rules) }
}

pub(crate) const fn extension(needs: Extension, name: &'static str, rules: Rules) -> Claim {
    Claim { level: Level::Extension(needs), ..must(name, rules) }
}

impl Claim {
    pub(crate) const fn says(self, statement: &'static str) -> Self {
        Self { statement, ..self }
    }

    pub(crate) const fn within_seconds(self, seconds: u64) -> Self {
        Self { deadline: Duration::from_secs(seconds), ..self }
    }

    pub(crate) const fn check<T>(self, script: fn(&T) -> Check) -> Case<T> {
        Case { claim: self, script }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    Must,
    Should,
    Extension(Extension),
}

impl Level {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Must => "MUST",
            Self::Should => "SHOULD",
            Self::Extension(_) => "extension",
        }
    }

    /// Why a case of this level does not apply to a peer that sent these properties.
    pub(crate) fn reason_to_skip(self, properties: &FieldTable) -> Option<String> {
        let Self::Extension(Extension(needed)) = self else { return None };
        let offered = match properties.get("capabilities") {
            Some(FieldValue::Table(offered)) => offered,
            _ => FieldTable::default(),
        };
        let missing = needed.iter().find(|name| offered.get(name) != Some(true.into()))?;
        Some(format!("{missing} is not advertised"))
    }
}

/// The capabilities that a peer must advertise for a case to apply.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extension(pub(crate) &'static [&'static str]);

pub(crate) const BLOCKED: Extension = Extension(&["connection.blocked"]);
pub(crate) const CANCEL_NOTIFY: Extension = Extension(&["consumer_cancel_notify"]);
pub(crate) const CONFIRMS: Extension = Extension(&["publisher_confirms"]);
pub(crate) const CONSUMER_PRIORITIES: Extension = Extension(&["consumer_priorities"]);
pub(crate) const DIRECT_REPLY_TO: Extension = Extension(&["direct_reply_to"]);
pub(crate) const EXCHANGE_BINDINGS: Extension = Extension(&["exchange_exchange_bindings"]);
pub(crate) const LOGIN_FAILURE_CLOSE: Extension = Extension(&["authentication_failure_close"]);
pub(crate) const NACK: Extension = Extension(&["basic.nack"]);
pub(crate) const PER_CONSUMER_QOS: Extension = Extension(&["per_consumer_qos"]);

/// What the client suite's contract takes for granted, so that no client is excused.
pub(crate) const ASSUMED: Extension = Extension(&[]);

/// RabbitMQ's extensions that have no capability of their own, such as TTL. A broker that
/// advertises every capability of RabbitMQ's is taken to offer these too.
pub(crate) const RABBITMQ: Extension = Extension(&[
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "consumer_priorities",
    "direct_reply_to",
    "exchange_exchange_bindings",
    "per_consumer_qos",
    "publisher_confirms",
]);
