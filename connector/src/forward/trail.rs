//! The headers in which a message lists where it has been: arrays of tables, newest first.

use std::mem;

use leveret_codec::EncodeError;
use leveret_conn::{FieldArray, FieldTable, FieldTableBuilder, FieldValue, Properties};

use crate::{BadRecord, Batch, Record};

/// The entries of a trail. Anything of another type is not one.
pub(super) fn entries(headers: &FieldTable, trail: &str) -> Vec<FieldTable> {
    let Some(FieldValue::Array(array)) = headers.get(trail) else { return Vec::new() };
    let table = |value| match value {
        FieldValue::Table(entry) => Some(entry),
        _ => None,
    };
    array.iter().filter_map(table).collect()
}

/// Puts an entry at the front of a trail. A header of that name that is no array is kept under
/// `x-leveret-invalid-<name>`.
pub(super) fn extend(
    headers: &FieldTable,
    trail: &str,
    entry: FieldTable,
) -> Result<FieldTableBuilder, EncodeError> {
    let (mut builder, mut values) =
        (headers.to_builder().remove(trail), vec![FieldValue::Table(entry)]);
    match headers.get(trail) {
        Some(FieldValue::Array(earlier)) => values.extend(earlier.iter()),
        Some(other) => {
            let aside = format!("x-leveret-invalid-{trail}");
            builder = builder.set(aside, other);
        }
        None => {}
    }
    Ok(builder.entry(trail, FieldArray::new(values)?))
}

/// Gives each record of a batch the headers that `rewrite` makes of its own, drops those for which
/// it makes none, and says how many were dropped.
pub(super) fn rewrite_headers(
    batch: &mut Batch,
    mut rewrite: impl FnMut(&FieldTable, &Record) -> Result<Option<FieldTableBuilder>, EncodeError>,
) -> u64 {
    let mut rewritten = |record: &Record| -> Result<Option<Properties>, String> {
        let headers = record.properties().headers().map_err(|error| error.to_string())?;
        let replace =
            |new: FieldTableBuilder| record.properties().to_builder().headers(new.build()?).build();
        let properties = rewrite(&headers.unwrap_or_default(), record)
            .and_then(|new| new.map(replace).transpose());
        properties.map_err(|error| error.to_string())
    };
    // Neighbours mostly have the same properties, and then get the same.
    let mut memo: Option<(Record, Result<Option<Properties>, String>)> = None;
    let mut dropped = 0;
    for mut record in mem::take(&mut batch.records) {
        memo.take_if(|(seen, _)| !is_alike(seen, &record));
        match memo.get_or_insert_with(|| (record.clone(), rewritten(&record))).1.clone() {
            Ok(Some(properties)) => {
                record.set_properties(properties);
                batch.records.push(record);
            }
            Ok(None) => dropped += 1,
            Err(reason) => batch.bad.push(BadRecord::new(record, reason)),
        }
    }
    dropped
}

fn is_alike(left: &Record, right: &Record) -> bool {
    left.properties() == right.properties() && left.redelivered == right.redelivered
}
