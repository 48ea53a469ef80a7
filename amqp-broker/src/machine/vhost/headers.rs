//! What a binding of a headers exchange asks of a message.

use std::collections::BTreeMap;

use leveret_codec::{FieldTable, FieldValue, ShortStr};

use crate::machine::refusal::Refusal;

pub(super) type Headers = BTreeMap<ShortStr, FieldValue>;

#[derive(Debug)]
pub(super) struct Pattern {
    needs_all: bool,
    wanted: Vec<(ShortStr, FieldValue)>,
}

impl Pattern {
    pub(super) fn new(arguments: &FieldTable) -> Result<Self, Refusal> {
        let FieldValue::String(mode) = arguments.get("x-match").unwrap_or_else(|| "all".into())
        else {
            return Err(Refusal::InvalidMatch);
        };
        let (needs_all, with_x) = match &mode[..] {
            b"all" => (true, false),
            b"any" => (false, false),
            b"all-with-x" => (true, true),
            b"any-with-x" => (false, true),
            _ => return Err(Refusal::InvalidMatch),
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
