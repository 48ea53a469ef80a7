//! Any messages, built from values, written in parts and read back.
#![no_main]

use arbitrary::Arbitrary;
use bytes::{Buf, Bytes};
use leveret_codec::{
    Assembler, Command, Decimal, EncodeError, FieldArray, FieldTable, FieldValue, Message,
    Properties, ShortStr, WriteQueue, basic,
};
use leveret_fuzz::{decode, encode};

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    frame_max: u8,
    piece: u16,
    publishes: Vec<Publish<'a>>,
}

#[derive(Arbitrary, Debug)]
struct Publish<'a> {
    channel: u16,
    mandatory: bool,
    /// The body takes about this many frames, give or take this many bytes.
    body: (u8, i8),
    /// How much of the queue is written afterwards.
    written: u16,
    priority: Option<u8>,
    timestamp: Option<u64>,
    message_id: Option<&'a [u8]>,
    routing_key: &'a [u8],
    headers: Option<Vec<(&'a [u8], Value<'a>)>>,
    /// Headers that are then set one at a time.
    edits: Vec<(&'a [u8], Value<'a>)>,
}

#[derive(Arbitrary, Debug)]
enum Value<'a> {
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal(u8, i32),
    String(&'a [u8]),
    Zeros(u16),
    Timestamp(u64),
    Array(Vec<Value<'a>>),
    Table(Vec<(&'a [u8], Value<'a>)>),
    Void,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let frame_max = 4096 + u32::from(input.frame_max) * 16;
    let (mut queue, mut wire, mut sent) = (WriteQueue::new(), Vec::new(), Vec::new());
    for publish in input.publishes.iter().take(8) {
        let Ok((method, message)) = build(publish, frame_max) else { continue };
        let before = queue.len();
        match queue.push_message(publish.channel, &method, &message, frame_max) {
            Ok(()) => sent.push((publish.channel, Command::Message(method.into(), message))),
            Err(_) => {
                assert!(message.properties().encoded_len() + 20 > frame_max as usize);
                assert_eq!(queue.len(), before, "a refused message left bytes behind");
            }
        }
        wire.extend_from_slice(&queue.copy_to_bytes(queue.len().min(publish.written.into())));
    }
    wire.extend_from_slice(&queue.copy_to_bytes(queue.len()));

    let (frames, error) = decode(&wire, 16 + usize::from(input.piece));
    assert_eq!(error, None);
    assert!(frames.iter().all(|frame| encode([frame]).len() <= frame_max as usize));
    let mut assembler = Assembler::default();
    let received = frames
        .into_iter()
        .filter_map(|frame| Some((frame.channel(), assembler.push(frame).unwrap()?)));
    assert_eq!(received.collect::<Vec<_>>(), sent);
});

fn build(publish: &Publish, frame_max: u32) -> Result<(basic::Publish, Message), EncodeError> {
    let headers = publish.headers.as_deref().map(table).transpose()?;
    let mut builder = Properties::builder();
    builder = headers.iter().fold(builder, |builder, headers| builder.headers(headers.clone()));
    builder = publish.priority.into_iter().fold(builder, |builder, value| builder.priority(value));
    builder =
        publish.timestamp.into_iter().fold(builder, |builder, value| builder.timestamp(value));
    builder = publish.message_id.into_iter().fold(builder, |builder, id| builder.message_id(id));
    let properties = builder.build();
    assert_eq!(properties.is_err(), publish.message_id.is_some_and(|id| id.len() > 255));

    let properties = properties?;
    assert_eq!(properties.headers(), Ok(headers));
    assert_eq!(
        (properties.priority(), properties.timestamp()),
        (publish.priority, publish.timestamp)
    );
    assert_eq!(properties.message_id().as_ref().map(ShortStr::as_bytes), publish.message_id);

    let (frames, extra) = publish.body;
    let length =
        (usize::from(frames % 4) * (frame_max as usize - 8)).saturating_add_signed(extra.into());
    let body = Bytes::from(b"0123456789abc".repeat(length / 13 + 1)).slice(..length);
    let routing_key = ShortStr::new("the routing key", publish.routing_key)?;
    let method = basic::Publish { routing_key, mandatory: publish.mandatory, ..Default::default() };
    let message = Message::new(body).with_properties(properties);
    Ok((method, publish.edits.iter().take(8).try_fold(message, edit)?))
}

/// Setting a header gives what rebuilding the table would.
fn edit(message: Message, (key, new): &(&[u8], Value)) -> Result<Message, EncodeError> {
    let (before, new) = (message.properties().clone(), value(new)?);
    let headers = before.headers().unwrap().unwrap_or_default().to_builder();
    let headers = headers.remove(key).entry(key, new.clone()).build();
    let expected = headers.and_then(|headers| before.to_builder().headers(headers).build());

    let edited = message.with_header(key, new.clone());
    assert_eq!(edited.as_ref().map(Message::properties), expected.as_ref());
    assert!(edited.iter().all(|edited| edited.properties().header(key).as_ref() == Some(&new)));
    edited
}

fn table(entries: &[(&[u8], Value)]) -> Result<FieldTable, EncodeError> {
    let values = entries.iter().map(|(_, one)| value(one)).collect::<Result<Vec<_>, _>>()?;
    let pairs = || entries.iter().map(|(key, _)| key.to_vec()).zip(values.iter().cloned());
    let table = pairs()
        .fold(FieldTable::builder(), |table, (key, value)| table.entry(key, value))
        .build()?;
    assert!(table.iter().map(|(key, value)| (key.as_bytes().to_vec(), value)).eq(pairs()));
    Ok(table)
}

fn value(one: &Value) -> Result<FieldValue, EncodeError> {
    Ok(match *one {
        Value::Bool(value) => value.into(),
        Value::I8(value) => value.into(),
        Value::U8(value) => value.into(),
        Value::I16(value) => value.into(),
        Value::U16(value) => value.into(),
        Value::I32(value) => value.into(),
        Value::U32(value) => value.into(),
        Value::I64(value) => value.into(),
        Value::F32(value) => value.into(),
        Value::F64(value) => value.into(),
        Value::Decimal(scale, digits) => Decimal { scale, digits }.into(),
        Value::String(text) => FieldValue::String(Bytes::copy_from_slice(text)),
        Value::Zeros(length) => FieldValue::Bytes(vec![0; usize::from(length / 8)].into()),
        Value::Timestamp(seconds) => FieldValue::Timestamp(seconds),
        Value::Array(ref items) => {
            let values = items.iter().map(value).collect::<Result<Vec<_>, _>>()?;
            let array = FieldArray::new(values.clone())?;
            assert!(array.iter().eq(values));
            array.into()
        }
        Value::Table(ref entries) => table(entries)?.into(),
        Value::Void => FieldValue::Void,
    })
}
