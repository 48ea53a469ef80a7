//! A header table as a list of `[key, {type: value}]`, which keeps order, repeats and types.

use std::fmt;

use leveret_codec::EncodeError;
use leveret_conn::{Decimal, FieldArray, FieldTable, FieldValue};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::text::{Base64, Text};

/// A level of tables takes three of JSON's, and the parser stops at 128.
const MAX_LISTED_DEPTH: usize = 32;

pub(super) enum Headers {
    Listed(Vec<Entry>),
    /// The wire's own bytes, for a table that the list could not give back exactly.
    Encoded(FieldTable),
}

type Entry = (Text, Value);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Value {
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal { scale: u8, digits: i32 },
    String(Text),
    Bytes(Text),
    Timestamp(u64),
    Array(Vec<Value>),
    Table(Vec<Entry>),
    Void(()),
}

impl Headers {
    pub(super) fn of(table: &FieldTable) -> Self {
        let is_exact = |entries: &Vec<Entry>| {
            build_table(entries)
                .is_ok_and(|built| built.encoded_entries() == table.encoded_entries())
        };
        list_table(table, MAX_LISTED_DEPTH)
            .filter(is_exact)
            .map_or_else(|| Self::Encoded(table.clone()), Self::Listed)
    }

    pub(super) fn into_table(self) -> Result<FieldTable, String> {
        match self {
            Self::Listed(entries) => build_table(&entries).map_err(|error| error.to_string()),
            Self::Encoded(table) => Ok(table),
        }
    }
}

fn list_table(table: &FieldTable, depth: usize) -> Option<Vec<Entry>> {
    table.iter().map(|(key, value)| Some((Text::of(&key), list_value(value, depth)?))).collect()
}

fn list_value(value: FieldValue, depth: usize) -> Option<Value> {
    Some(match value {
        FieldValue::Bool(value) => Value::Bool(value),
        FieldValue::I8(value) => Value::I8(value),
        FieldValue::U8(value) => Value::U8(value),
        FieldValue::I16(value) => Value::I16(value),
        FieldValue::U16(value) => Value::U16(value),
        FieldValue::I32(value) => Value::I32(value),
        FieldValue::U32(value) => Value::U32(value),
        FieldValue::I64(value) => Value::I64(value),
        FieldValue::F32(value) if value.is_finite() => Value::F32(value),
        FieldValue::F64(value) if value.is_finite() => Value::F64(value),
        FieldValue::Decimal(Decimal { scale, digits }) => Value::Decimal { scale, digits },
        FieldValue::String(bytes) => Value::String(Text(bytes)),
        FieldValue::Bytes(bytes) => Value::Bytes(Text(bytes)),
        FieldValue::Timestamp(seconds) => Value::Timestamp(seconds),
        FieldValue::Array(array) => {
            let depth = depth.checked_sub(1)?;
            Value::Array(array.iter().map(|value| list_value(value, depth)).collect::<Option<_>>()?)
        }
        FieldValue::Table(table) => Value::Table(list_table(&table, depth.checked_sub(1)?)?),
        FieldValue::Void => Value::Void(()),
        _ => return None,
    })
}

fn build_table(entries: &[Entry]) -> Result<FieldTable, EncodeError> {
    let mut table = FieldTable::builder();
    for (key, value) in entries {
        table = table.entry(&key.0, build_value(value)?);
    }
    table.build()
}

fn build_value(value: &Value) -> Result<FieldValue, EncodeError> {
    Ok(match *value {
        Value::Bool(value) => value.into(),
        Value::I8(value) => value.into(),
        Value::U8(value) => value.into(),
        Value::I16(value) => value.into(),
        Value::U16(value) => value.into(),
        Value::I32(value) => value.into(),
        Value::U32(value) => value.into(),
        Value::I64(value) => value.into(),
        Value::F32(value) => value.into(),
        Value::F64(value) => value.into(),
        Value::Decimal { scale, digits } => Decimal { scale, digits }.into(),
        Value::String(ref text) => FieldValue::String(text.0.clone()),
        Value::Bytes(ref text) => FieldValue::Bytes(text.0.clone()),
        Value::Timestamp(seconds) => FieldValue::Timestamp(seconds),
        Value::Array(ref values) => {
            FieldArray::new(values.iter().map(build_value).collect::<Result<Vec<_>, _>>()?)?.into()
        }
        Value::Table(ref entries) => build_table(entries)?.into(),
        Value::Void(()) => FieldValue::Void,
    })
}

impl Serialize for Headers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Listed(entries) => entries.serialize(serializer),
            Self::Encoded(table) => Base64::encode(table.encoded_entries()).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(HeadersVisitor)
    }
}

struct HeadersVisitor;

impl<'de> Visitor<'de> for HeadersVisitor {
    type Value = Headers;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of [key, {type: value}], or {\"base64\": string}")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, entries: A) -> Result<Headers, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(entries)).map(Headers::Listed)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Headers, A::Error> {
        let table = FieldTable::from_encoded_entries(Base64::decode_map(map)?);
        table.map(Headers::Encoded).map_err(de::Error::custom)
    }
}
