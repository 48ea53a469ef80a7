use leveret_codec::Decimal;

use super::prelude::*;
use crate::wire::{every_field_type, every_property};

pub(super) const CASES: Cases = &[
    must("all-properties", &["basic"])
        .says("All 14 properties arrive as they were sent")
        .check(|t| keeps(t, message("a", every_property(&t.target.user)))),
    must("no-properties", &["basic"])
        .says("A message sent without properties arrives without any")
        .check(|t| keeps(t, Message::new("a"))),
    must("some-properties", &["basic"])
        .says("Properties that are not neighbours, and empty ones, arrive as they were sent")
        .check(|t| {
            keeps(t, message("a", Properties::builder().content_type("").priority(0).app_id("app")))
        }),
    must("longest-strings", &["shortstr"])
        .says("A property and a header's key may take 255 bytes")
        .check(|t| {
            let long = "k".repeat(255);
            keeps(t, message("a", Properties::builder().message_id(&long).headers(entry(&long, 1))))
        }),
    must("booleans", &["table"])
        .says("Boolean headers keep their type and value")
        .check(|t| keeps_values(t, [true.into(), false.into()])),
    must("signed-integers", &["table"])
        .says("Signed headers of 8 to 64 bits keep their type and value")
        .check(|t| {
            keeps_values(t, [i8::MIN.into(), i16::MIN.into(), i32::MIN.into(), i64::MIN.into()])
        }),
    must("unsigned-integers", &["table"])
        .says("Unsigned headers of 8 to 32 bits keep their type and value")
        .check(|t| keeps_values(t, [u8::MAX.into(), u16::MAX.into(), u32::MAX.into()])),
    must("floats", &["table"])
        .says("Floating-point headers keep their type and value")
        .check(|t| keeps_values(t, [0.1f32.into(), f64::MIN_POSITIVE.into()])),
    must("decimal", &["table"])
        .says("A decimal header keeps its scale and digits")
        .check(|t| keeps_values(t, [Decimal { scale: 3, digits: 12_500 }.into()])),
    must("strings", &["longstr"]).says("String headers may be empty, long, or not UTF-8").check(
        |t| {
            let binary = FieldValue::String(vec![0xFF, 0, 0xFE].into());
            keeps_values(t, ["".into(), "é".repeat(500).into(), binary])
        },
    ),
    must("byte-array", &["table"])
        .says("A byte array header keeps its type and value")
        .check(|t| keeps_values(t, [FieldValue::Bytes(vec![0, 0xCE, 0xFF].into())])),
    must("timestamps", &["timestamp"])
        .says("Timestamp headers keep all 64 bits")
        .check(|t| keeps_values(t, [0, 1 << 40].map(FieldValue::Timestamp))),
    must("void", &["table"])
        .says("A header with no value is kept")
        .check(|t| keeps_values(t, [FieldValue::Void])),
    must("arrays", &["table"]).says("Arrays may be empty, or mix types").check(|t| {
        let mixed = FieldArray::new([FieldValue::from(1), "two".into(), entry("3", 3).into()])?;
        keeps_values(t, [FieldArray::default().into(), mixed.into()])
    }),
    must("nested-tables", &["table"]).says("Tables may be empty, or nest").check(|t| {
        let deep = (0..8).fold(entry("leaf", 1), |inner, _| entry("branch", inner));
        keeps_values(t, [table([]).into(), deep.into()])
    }),
    must("in-a-method", &["table"]).says("A method's table may hold every field type").check(|t| {
        let login = connection::StartOk { client_properties: every_field_type(), ..t.start_ok() };
        t.open(&t.greeted()?.0, login, |tuning| tuning)
    }),
    must("unknown-type", &["syntax-error"])
        .says("An unknown field type in a method's table is a connection error with a code")
        .check(|t| {
            let ch = t.channel()?;
            let arguments = entry("key", FieldValue::Void);
            let mut payload = raw::payload(queue::Declare { arguments, ..passive(&t.name()) });
            payload.pop();
            payload.push(b'?');
            ch.conn.transport().send_bytes(&raw::frame(raw::METHOD, ch.id, &payload));
            ch.reacts_with_any(&[501, 502].map(ConnectionError))
                .or_known(Disconnect, JUST_DISCONNECTS)
        }),
];

fn keeps(t: &BrokerTester, sent: Message) -> Check {
    same("the properties", t.channel()?.round_trip(&sent)?.properties(), sent.properties())
}

/// A broker may reorder headers, so each is looked up.
fn keeps_values<const N: usize>(t: &BrokerTester, values: [FieldValue; N]) -> Check {
    let sent = || ["a", "b", "c", "d"].into_iter().zip(values.clone());
    let received = t.channel()?.round_trip(&with_headers("a", table(sent())))?;
    sent().try_for_each(|(key, value)| same("a header", header(&received, key)?, Some(value)))
}
