//! Any bytes, as the entries of a table, against a second reading of the format.
#![no_main]

use bytes::Bytes;
use leveret_codec::limits::MAX_NESTING;
use leveret_codec::{EncodeError, FieldTable, Frame, Properties};
use leveret_fuzz::{assert_printable, decode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut finite = true;
    let keys = read_keys(bytes, true, 1, &mut finite);
    let table = FieldTable::from_encoded_entries(Bytes::copy_from_slice(bytes));
    set_header(bytes, table.as_ref().ok());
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

/// Reads and sets one header of a received message whose headers are these bytes.
fn set_header(bytes: &[u8], table: Option<&FieldTable>) {
    let Some(properties) = received(bytes) else { return };
    // The key of the first entry, where there is one.
    let key = bytes.split_first().and_then(|(&length, rest)| rest.get(..length.into()));
    let key = key.unwrap_or(b"key");
    let found = properties.header(key);
    assert_eq!(properties.header_str(key), found.as_ref().and_then(|value| value.as_str()));
    assert_eq!(properties.header_i64(key), found.as_ref().and_then(|value| value.as_i64()));

    let edited = properties.to_builder().header(key, "new").build();
    let Some(table) = table else { return assert_eq!(edited, Err(EncodeError::MalformedHeaders)) };
    // By their text, since NaN differs from itself.
    assert_eq!(format!("{found:?}"), format!("{:?}", table.get(key)));
    let expected = table.to_builder().remove(key).entry(key, "new").build();
    assert_eq!(edited, expected.and_then(|table| properties.to_builder().headers(table).build()));
}

/// Properties with these bytes as their headers and a priority after them, if they fit a frame.
fn received(headers: &[u8]) -> Option<Properties> {
    let long = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let payload = [&[0, 60, 0, 0][..], &[0; 8], &[0x28, 0], &long(headers), &[7]].concat();
    let wire = [&[2, 0, 1][..], &long(&payload), &[0xCE]].concat();
    match decode(&wire, wire.len()).0.pop()? {
        Frame::Header { properties, .. } => Some(properties),
        other => panic!("not a header: {other:?}"),
    }
}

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
