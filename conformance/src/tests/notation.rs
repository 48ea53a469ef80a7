//! Traces and failures are written in the protocol's words, and never in Rust's debug syntax.

use std::fs;
use std::path::Path;

use leveret_codec::FieldValue;

use crate::Report;
use crate::show::Show;
use crate::wire::{every_field_type, every_property};

#[test]
fn nothing_outside_the_tests_formats_with_debug() {
    fn check(path: &Path) -> usize {
        if path.ends_with("tests") {
            return 0;
        }
        if let Ok(entries) = fs::read_dir(path) {
            return entries.map(|entry| check(&entry.unwrap().path())).sum();
        }
        assert!(!fs::read_to_string(path).unwrap().contains("?}"), "{}", path.display());
        1
    }
    assert!(check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")) > 50);
}

#[test]
fn every_field_type_shows_its_type() {
    assert_eq!(
        Some(FieldValue::from(every_field_type())).show(),
        "{array: [int32 1, \"two\"], bool: true, bytes: bytes 0x00ceff, decimal: decimal 3.14, \
         f32: float 1.5, f64: double -2.25, i16: int16 -32768, i32: int32 -2147483648, \
         i64: int64 -9223372036854775808, i8: int8 -128, string: \"text\", \
         table: {inner: int32 1}, timestamp: timestamp 1700000000, u16: uint16 65535, \
         u32: uint32 4294967295, u8: uint8 255, void: void}"
    );
}

#[test]
fn properties_show_by_their_names_even_when_empty() {
    let text = every_property("me").content_type("").build().unwrap().show();
    let start = r#"content-type="" content-encoding="identity" headers={key: "value"} delivery"#;
    assert!(text.starts_with(start), "{text}");
}

#[track_caller]
pub(super) fn assert_no_debug_syntax(report: &Report) {
    let text = report.to_text();
    for mark in ["Some(", "None", "(b\"", "=b\"", "Bool(", "I32(", "I64(", "String(", " { ", "\\u{"]
    {
        assert!(!text.contains(mark), "{mark} is in:\n{text}");
    }
}
