//! Any bytes, as the entries of a table, against a second reading of the format.
#![no_main]

use bytes::Bytes;
use leveret_codec::limits::MAX_NESTING;
use leveret_codec::{EncodeError, FieldTable};
use leveret_fuzz::assert_printable;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut finite = true;
    let keys = read_keys(bytes, true, 1, &mut finite);
    let table = FieldTable::from_encoded_entries(Bytes::copy_from_slice(bytes));
    let (table, keys) = match (table, keys) {
        (Ok(table), Some(keys)) => (table, keys),
        (Err(error), None) => return assert!(error.offset() <= bytes.len() as u64),
        (table, keys) => panic!("the codec read {table:?}, and the check {keys:?}"),
    };
    let entries: Vec<_> = table.iter().collect();
    assert!(entries.iter().map(|(key, _)| key.as_bytes()).eq(keys));
    assert_printable(&format!("{table:?}"));

    let add = |builder: leveret_codec::FieldTableBuilder, (key, value)| builder.entry(key, value);
    let rebuilt = table.iter().fold(FieldTable::builder(), add).build();
    if !finite {
        return assert_eq!(rebuilt, Err(EncodeError::NotFinite));
    }
    assert!(rebuilt.unwrap().iter().eq(entries.iter().cloned()));

    let Some((last, _)) = entries.last() else { return };
    let (same, others): (Vec<_>, Vec<_>) = table.iter().partition(|(key, _)| key == last);
    assert_eq!(table.get(last).as_ref(), Some(&same[0].1));
    assert!(table.to_builder().remove(last).build().unwrap().iter().eq(others));
});

/// The keys of a table, or none for an array, if it is valid at every depth.
fn read_keys<'a>(
    mut bytes: &'a [u8],
    is_table: bool,
    depth: usize,
    finite: &mut bool,
) -> Option<Vec<&'a [u8]>> {
    let mut keys = Vec::new();
    while !bytes.is_empty() {
        if is_table {
            let length = usize::from(*bytes.split_off_first()?);
            keys.push(bytes.split_off(..length)?);
        }
        let tag = *bytes.split_off_first()?;
        let length = match tag {
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'u' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            b'S' | b'x' | b'A' | b'F' => {
                u32::from_be_bytes(*bytes.split_off(..4)?.first_chunk()?) as usize
            }
            _ => return None,
        };
        let value = bytes.split_off(..length)?;
        match tag {
            b'f' => *finite &= f32::from_be_bytes(*value.first_chunk()?).is_finite(),
            b'd' => *finite &= f64::from_be_bytes(*value.first_chunk()?).is_finite(),
            b'A' | b'F' => drop(read_keys(value, tag == b'F', depth + 1, finite)?),
            _ => {}
        }
    }
    (depth <= MAX_NESTING).then_some(keys)
}
