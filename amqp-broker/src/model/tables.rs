//! Field tables as RabbitMQ passes them on: parsed, sorted by key, and written again.

use leveret_codec::{EncodeError, FieldArray, FieldTable, FieldValue, ShortStr};

/// Whether a value holds no NaN or infinity, which RabbitMQ cannot parse.
pub(crate) fn is_finite(value: &FieldValue) -> bool {
    match value {
        FieldValue::F32(number) => number.is_finite(),
        FieldValue::F64(number) => number.is_finite(),
        FieldValue::Array(array) => array.iter().all(|value| is_finite(&value)),
        FieldValue::Table(table) => table.iter().all(|(_, value)| is_finite(&value)),
        _ => true,
    }
}

/// A new table of `entries`, in order of key. The first entry with each key wins.
pub(crate) fn sorted(
    entries: impl IntoIterator<Item = (ShortStr, FieldValue)>,
) -> Result<FieldTable, EncodeError> {
    let mut entries: Vec<_> = entries.into_iter().collect();
    entries.sort_by(|(a, _), (b, _)| a.cmp(b));
    entries.dedup_by(|(a, _), (b, _)| a == b);
    rewritten(entries, &|leaf| leaf)
}

/// Whether the table may hold the type tag `L`, which is passed on as `l`.
pub(crate) fn may_be_respelled(table: &FieldTable) -> bool {
    table.encoded_entries().contains(&b'L')
}

/// Writes a value again, with `change` applied to all within it that is no table or array.
pub(crate) fn map_leaves(
    value: FieldValue,
    change: &impl Fn(FieldValue) -> FieldValue,
) -> Result<FieldValue, EncodeError> {
    Ok(match value {
        FieldValue::Table(table) => rewritten(table.iter(), change)?.into(),
        FieldValue::Array(array) => {
            let values = array.iter().map(|value| map_leaves(value, change));
            FieldArray::new(values.collect::<Result<Vec<_>, _>>()?)?.into()
        }
        leaf => change(leaf),
    })
}

fn rewritten(
    entries: impl IntoIterator<Item = (ShortStr, FieldValue)>,
    change: &impl Fn(FieldValue) -> FieldValue,
) -> Result<FieldTable, EncodeError> {
    let mut table = FieldTable::builder();
    for (key, value) in entries {
        table = table.entry(key, map_leaves(value, change)?);
    }
    table.build()
}
