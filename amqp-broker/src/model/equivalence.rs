//! Comparing a declaration with what is already declared under its name.

use std::fmt::Display;

use leveret_codec::{FieldTable, FieldValue};

use super::erlang;
use super::refusal::{Refusal, Resource};

pub(crate) fn field<T: PartialEq + Display>(
    resource: &Resource,
    name: &'static str,
    current: T,
    received: T,
) -> Result<(), Refusal> {
    if current == received {
        return Ok(());
    }
    Err(inequivalent(resource, name, format!("'{current}'"), format!("'{received}'")))
}

/// Compares the arguments with these names, in this order. Others may differ.
pub(crate) fn arguments(
    resource: &Resource,
    names: impl IntoIterator<Item = &'static str>,
    current: &FieldTable,
    received: &FieldTable,
) -> Result<(), Refusal> {
    for name in names {
        let (current, received) = match (current.get(name), received.get(name)) {
            (None, None) => continue,
            (Some(current), Some(received)) if is_same(&current, &received) => continue,
            (Some(current), Some(received)) => (quoted(&current), quoted(&received)),
            (current, received) => (with_type(current), with_type(received)),
        };
        return Err(inequivalent(resource, name, current, received));
    }
    Ok(())
}

/// An integer's width does not matter, but 1 is not "1".
fn is_same(a: &FieldValue, b: &FieldValue) -> bool {
    a == b
        || a.as_i64().is_some_and(|a| b.as_i64() == Some(a))
        || a.as_bytes().is_some_and(|a| b.as_bytes() == Some(a))
}

fn quoted(value: &FieldValue) -> String {
    format!("'{}'", erlang::bare(value))
}

fn with_type(value: Option<FieldValue>) -> String {
    value.map_or("none".into(), |value| {
        format!("the value {} of type '{}'", quoted(&value), erlang::type_name(&value))
    })
}

fn inequivalent(
    resource: &Resource,
    argument: &'static str,
    current: String,
    received: String,
) -> Refusal {
    Refusal::Inequivalent { resource: resource.clone(), argument, received, current }
}
