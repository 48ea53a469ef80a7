//! Between AMQP's values and JSON's, as RabbitMQ converts them.

use std::error::Error;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use leveret_codec::{FieldArray, FieldTable, FieldValue, ShortStr};
use serde_json::{Map, Value};

use crate::model::tables;

/// JSON holds only Unicode, so other bytes are shown in base64, after a notice.
pub(super) fn text(bytes: impl AsRef<[u8]>) -> Value {
    match str::from_utf8(bytes.as_ref()) {
        Ok(text) => text.into(),
        Err(_) => format!("Not UTF-8, base64 is: {}", BASE64_STANDARD.encode(bytes)).into(),
    }
}

pub(super) fn table(table: &FieldTable) -> Value {
    let entry = |(key, field): (ShortStr, _)| {
        (String::from_utf8_lossy(key.as_bytes()).into_owned(), value(field))
    };
    table.iter().map(entry).collect()
}

fn value(field: FieldValue) -> Value {
    match field {
        FieldValue::Bool(flag) => flag.into(),
        FieldValue::F32(number) => number.into(),
        FieldValue::F64(number) => number.into(),
        FieldValue::Decimal(number) => number.to_string().parse::<f64>().ok().into(),
        FieldValue::String(bytes) | FieldValue::Bytes(bytes) => text(bytes),
        FieldValue::Timestamp(seconds) => seconds.into(),
        FieldValue::Array(array) => array.iter().map(value).collect(),
        FieldValue::Table(entries) => table(&entries),
        integer_or_void => integer_or_void.as_i64().into(),
    }
}

/// `first` with the fields of `second` added. Both are objects.
pub(super) fn merged(mut first: Value, second: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (first.as_object_mut(), second) {
        fields.extend(more);
    }
    first
}

pub(super) fn to_table(fields: &Map<String, Value>) -> Result<FieldTable, Box<dyn Error>> {
    let entry = |(key, value)| Ok((ShortStr::new("a key", key)?, to_field(value)?));
    Ok(tables::sorted(fields.iter().map(entry).collect::<Result<Vec<_>, Box<dyn Error>>>()?)?)
}

fn to_field(value: &Value) -> Result<FieldValue, Box<dyn Error>> {
    Ok(match value {
        Value::Null => return Err("it holds null".into()),
        Value::Bool(flag) => FieldValue::Bool(*flag),
        Value::Number(number) => {
            let float = || number.as_f64().filter(|_| number.is_f64()).map(FieldValue::F64);
            number.as_i64().map(FieldValue::I64).or_else(float).ok_or("a number is too large")?
        }
        Value::String(text) => text.into(),
        Value::Array(items) => {
            FieldArray::new(items.iter().map(to_field).collect::<Result<Vec<_>, _>>()?)?.into()
        }
        Value::Object(fields) => to_table(fields)?.into(),
    })
}
