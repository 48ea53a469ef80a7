use leveret_codec::FieldArray;

use super::prelude::*;
use crate::wire::{every_field_type, every_property};

pub(super) const CASES: Cases = &[
    must("every-type", &["table"])
        .says("Headers may hold every field type")
        .check(|t| reads_past(t, every_field_type())),
    must("signed-integers", &["table"])
        .says("Signed integers of 8 to 64 bits keep their sign")
        .check(|t| {
            reads(t, &[(-8i8).into(), (-1600i16).into(), (-70_000).into(), (-(1i64 << 40)).into()])
        }),
    must("unsigned-integers", &["table"])
        .says("Unsigned integers of 8 to 32 bits keep their top bit")
        .check(|t| reads(t, &[u8::MAX.into(), u16::MAX.into(), u32::MAX.into()])),
    must("not-text", &["longstr"])
        .says("A string header need not be UTF-8")
        .check(|t| reads_past(t, entry("text", FieldValue::String(vec![0xFF, 0xFE].into())))),
    must("far-timestamp", &["timestamp"])
        .says("A timestamp header may lie outside any calendar")
        .check(|t| reads_past(t, entry("time", FieldValue::Timestamp(i64::MAX as u64)))),
    must("nested", &["table"]).says("Tables and arrays may nest, or be empty").check(|t| {
        let leaves = table([("table", table([]).into()), ("array", FieldArray::default().into())]);
        let deeper = |inner, _| FieldArray::new([inner]).map(|array| entry("deeper", array));
        reads_past(t, (0..8).try_fold(leaves, deeper)?)
    }),
    must("odd-keys", &["shortstr"])
        .says("A header's key may be empty, or take 255 bytes")
        .check(|t| reads_past(t, table([("", 1.into()), (&"k".repeat(255), 2.into())]))),
    must("all-properties", &["basic"])
        .says("A message may have all 14 properties")
        .check(|t| passes_on(t, message("a", every_property("someone")))),
    must("binary-property", &["shortstr"])
        .says("A correlation id need not be UTF-8")
        .check(|t| passes_on(t, message("a", Properties::builder().correlation_id([0xFF, 0xFE])))),
    extension(ASSUMED, "over-frame-size", &["frame-header"])
        .says("A header frame may be larger than agreed, as RabbitMQ sends them")
        .check(|t| reads_past(t, entry("padding", " ".repeat(20_000)))),
];

/// The header `check` comes last, so it is found only if all before it were read rightly.
fn reads_past(t: &ClientTester, headers: FieldTable) -> Check {
    let mut client = t.consuming(1)?;
    client.deliver(&with_headers("a", headers.to_builder().entry("check", 42).build()?));
    client.says("check 42")?;
    client.got("a")?;
    client.finishes()
}

fn reads(t: &ClientTester, integers: &[FieldValue]) -> Check {
    let mut client = t.consuming(integers.len())?;
    for value in integers {
        client.deliver(&with_headers("a", entry("check", value.clone())));
        client.says(&format!("check {}", value.as_i64().unwrap_or_default()))?;
        client.got("a")?;
    }
    client.finishes()
}

fn passes_on(t: &ClientTester, message: Message) -> Check {
    let mut client = t.consuming(1)?;
    client.deliver(&message);
    client.got(message.body())?;
    client.finishes()
}
