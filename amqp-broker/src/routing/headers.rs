//! What a binding of a headers exchange asks of a message.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use leveret_codec::{FieldTable, FieldValue, ShortStr};

use crate::model::{Refusal, StoredMessage, erlang};

/// The headers of a message being routed. They are indexed once, if any exchange asks for them.
pub(super) struct Headers<'a> {
    stored: &'a StoredMessage,
    index: OnceCell<BTreeMap<ShortStr, FieldValue>>,
}

impl<'a> Headers<'a> {
    pub(super) fn of(stored: &'a StoredMessage) -> Self {
        Self { stored, index: OnceCell::new() }
    }

    pub(super) fn get(&self, key: impl AsRef<[u8]>) -> Option<&FieldValue> {
        self.index.get_or_init(|| self.stored.headers().iter().collect()).get(key.as_ref())
    }
}

#[derive(Debug)]
pub(super) struct Pattern {
    needs_all: bool,
    wanted: Vec<(ShortStr, FieldValue)>,
}

impl Pattern {
    pub(super) fn new(arguments: &FieldTable) -> Result<Self, Refusal> {
        let mode = arguments.get("x-match").unwrap_or_else(|| "all".into());
        let refused = |text| Err(Refusal::Precondition(format!("Invalid x-match field {text}")));
        let (kind, term) = (erlang::type_name(&mode), erlang::term(&mode));
        let FieldValue::String(mode) = mode else {
            return refused(format!("type {kind} (value {term}); expected longstr"));
        };
        let (needs_all, with_x) = match &mode[..] {
            b"all" => (true, false),
            b"any" => (false, false),
            b"all-with-x" => (true, true),
            b"any-with-x" => (false, true),
            _ => {
                return refused(format!(
                    "value {term}; expected all, any, all-with-x, or any-with-x"
                ));
            }
        };
        let counts =
            |key: &ShortStr| key != "x-match" && (with_x || !key.as_bytes().starts_with(b"x-"));
        Ok(Self { needs_all, wanted: arguments.iter().filter(|(key, _)| counts(key)).collect() })
    }

    pub(super) fn matches(&self, headers: &Headers) -> bool {
        let is_met = |(key, wanted): &(ShortStr, FieldValue)| {
            headers.get(key).is_some_and(|value| satisfies(value, wanted))
        };
        if self.needs_all { self.wanted.iter().all(is_met) } else { self.wanted.iter().any(is_met) }
    }
}

fn satisfies(value: &FieldValue, wanted: &FieldValue) -> bool {
    match (value, wanted) {
        (_, FieldValue::Void) => true,
        (FieldValue::F32(narrow), FieldValue::F64(wide))
        | (FieldValue::F64(wide), FieldValue::F32(narrow)) => f64::from(*narrow) == *wide,
        _ if wanted.as_i64().is_some() => value.as_i64() == wanted.as_i64(),
        _ if wanted.as_bytes().is_some() => value.as_bytes() == wanted.as_bytes(),
        _ => value == wanted,
    }
}
