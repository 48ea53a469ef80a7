//! Field values as RabbitMQ's reply texts show them, which is as Erlang terms. Other people's tests
//! compare those texts.

use leveret_codec::{Escaped, FieldValue};

pub(crate) fn type_name(value: &FieldValue) -> &'static str {
    match value {
        FieldValue::Bool(_) => "bool",
        FieldValue::I8(_) => "byte",
        FieldValue::U8(_) => "unsignedbyte",
        FieldValue::I16(_) => "short",
        FieldValue::U16(_) => "unsignedshort",
        FieldValue::I32(_) => "signedint",
        FieldValue::U32(_) => "unsignedint",
        FieldValue::I64(_) => "long",
        FieldValue::F32(_) => "float",
        FieldValue::F64(_) => "double",
        FieldValue::Decimal(_) => "decimal",
        FieldValue::String(_) => "longstr",
        FieldValue::Bytes(_) => "binary",
        FieldValue::Timestamp(_) => "timestamp",
        FieldValue::Array(_) => "array",
        FieldValue::Table(_) => "table",
        _ => "void",
    }
}

/// Such as `5`, `true` or `<<"text">>`. What is inside an array or a table is left out.
pub(crate) fn term(value: &FieldValue) -> String {
    match value {
        FieldValue::String(text) | FieldValue::Bytes(text) => binary(text),
        FieldValue::Bool(flag) => flag.to_string(),
        FieldValue::F32(number) => format!("{:?}", f64::from(*number)),
        FieldValue::F64(number) => format!("{number:?}"),
        FieldValue::Timestamp(seconds) => seconds.to_string(),
        FieldValue::Void => "undefined".into(),
        other => other.as_i64().map_or_else(|| "[...]".into(), |integer| integer.to_string()),
    }
}

/// As [`term`], but text stands bare.
pub(crate) fn bare(value: &FieldValue) -> String {
    value.as_bytes().map_or_else(|| term(value), |text| Escaped::new(text).to_string())
}

pub(crate) fn binary(text: &[u8]) -> String {
    if text.is_empty() { "<<>>".into() } else { format!("<<\"{}\">>", Escaped::new(text)) }
}

pub(crate) fn atom(name: &str) -> String {
    if name.contains('-') { format!("'{name}'") } else { name.into() }
}
