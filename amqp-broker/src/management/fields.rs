//! Reads a JSON object as loosely as RabbitMQ does. An error names the field, and never quotes
//! its value, which may be a password.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use leveret_codec::{FieldTable, ShortStr};
use serde_json::{Map, Value};

use super::failure::{Failure, Result};
use super::json;

#[derive(Debug, Default)]
pub(super) struct Fields(Map<String, Value>);

/// What a field can be read as.
pub(super) trait FromJson<'a>: Sized {
    /// On failure, says what the value must be.
    fn from_json(value: &'a Value) -> Result<Self, String>;
}

/// A list of words, or one text with commas between them.
#[derive(Default)]
pub(super) struct Tags(pub(super) Vec<String>);

pub(super) struct Base64(pub(super) Vec<u8>);

impl Fields {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        match serde_json::from_str(text) {
            Ok(Value::Object(fields)) => Ok(Self(fields)),
            Ok(_) => Err("it is not a JSON object".into()),
            Err(error) => Err(format!("it is not JSON: {error}")),
        }
    }

    /// A field that is null counts as missing.
    pub(super) fn optional<'a, T: FromJson<'a>>(&'a self, key: &str) -> Result<Option<T>> {
        let value = self.0.get(key).filter(|value| !value.is_null());
        let wrong = |expected| Failure::bad_request(format!("\"{key}\" must be {expected}"));
        value.map(T::from_json).transpose().map_err(wrong)
    }

    pub(super) fn required<'a, T: FromJson<'a>>(&'a self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| Failure::bad_request(format!("\"{key}\" is missing")))
    }

    pub(super) fn or_default<'a, T: FromJson<'a> + Default>(&'a self, key: &str) -> Result<T> {
        self.optional(key).map(Option::unwrap_or_default)
    }

    /// The value that goes with the word in a field.
    pub(super) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let given: &str = self.required(key)?;
        let chosen = choices.iter().find(|(word, _)| *word == given).map(|(_, value)| *value);
        chosen.ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            Failure::bad_request(format!("\"{key}\" must be one of {}", words.join(", ")))
        })
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| !value.is_null())
    }

    /// The keys of the fields that are neither null nor empty.
    pub(super) fn keys_in_use(&self) -> impl Iterator<Item = &str> {
        let is_empty = |value: &Value| match value {
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) => fields.is_empty(),
            other => other.is_null(),
        };
        self.0.iter().filter(move |(_, value)| !is_empty(value)).map(|(key, _)| key.as_str())
    }
}

impl<'a> FromJson<'a> for &'a str {
    fn from_json(value: &'a Value) -> Result<Self, String> {
        value.as_str().ok_or_else(|| "a string".into())
    }
}

impl FromJson<'_> for ShortStr {
    fn from_json(value: &Value) -> Result<Self, String> {
        let text = value.as_str().and_then(|text| text.try_into().ok());
        text.ok_or_else(|| "a string of at most 255 bytes".into())
    }
}

impl FromJson<'_> for bool {
    fn from_json(value: &Value) -> Result<Self, String> {
        let flag = value.as_bool().or_else(|| value.as_str()?.parse().ok());
        flag.ok_or_else(|| "true or false".into())
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl FromJson<'_> for $integer {
            fn from_json(value: &Value) -> Result<Self, String> {
                let integer = value.as_i64().or_else(|| value.as_str()?.parse().ok());
                let integer = integer.and_then(|integer| Self::try_from(integer).ok());
                integer.ok_or_else(|| format!("a whole number from {} to {}", Self::MIN, Self::MAX))
            }
        }
    )*};
}
integers!(u8, u16, u32, i32, u64);

impl FromJson<'_> for Fields {
    fn from_json(value: &Value) -> Result<Self, String> {
        match value {
            Value::Object(fields) => Ok(Self(fields.clone())),
            // Erlang writes an empty table so.
            Value::Array(items) if items.is_empty() => Ok(Self::default()),
            _ => Err("an object".into()),
        }
    }
}

impl<'a> FromJson<'a> for &'a [Value] {
    fn from_json(value: &'a Value) -> Result<Self, String> {
        value.as_array().map(Vec::as_slice).ok_or_else(|| "a list".into())
    }
}

impl FromJson<'_> for FieldTable {
    fn from_json(value: &Value) -> Result<Self, String> {
        let Fields(fields) = Fields::from_json(value)?;
        json::to_table(&fields).map_err(|problem| format!("a table that AMQP can carry: {problem}"))
    }
}

impl FromJson<'_> for Tags {
    fn from_json(value: &Value) -> Result<Self, String> {
        let words: Option<Vec<_>> = match value {
            Value::Array(words) => words.iter().map(Value::as_str).collect(),
            other => other.as_str().map(|text| text.split(',').collect()),
        };
        let words = words.ok_or("a list of strings, or a string")?.into_iter().map(str::trim);
        Ok(Self(words.filter(|word| !word.is_empty()).map(str::to_owned).collect()))
    }
}

impl FromJson<'_> for Base64 {
    fn from_json(value: &Value) -> Result<Self, String> {
        // The `base64` command wraps its lines.
        let text = value.as_str().map(|text| text.replace(['\r', '\n', ' '], ""));
        let bytes = text.and_then(|text| BASE64_STANDARD.decode(text).ok());
        bytes.map(Self).ok_or_else(|| "base64".into())
    }
}
