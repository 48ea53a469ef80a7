//! The builders against a plain model that keeps each property and each header apart.

use bytes::BufMut;
use leveret_codec::{
    FieldTable, FieldValue, Frame, Message, Properties, PropertiesBuilder, WriteQueue,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Builder = PropertiesBuilder;
type TextSetter = fn(Builder, Vec<u8>) -> Builder;

const HEADERS: usize = 2;
const DELIVERY_MODE: usize = 3;
const TEXTS: [(usize, TextSetter); 10] = [
    (0, Builder::content_type),
    (1, Builder::content_encoding),
    (5, Builder::correlation_id),
    (6, Builder::reply_to),
    (7, Builder::expiration),
    (8, Builder::message_id),
    (10, Builder::kind),
    (11, Builder::user_id),
    (12, Builder::app_id),
    (13, Builder::cluster_id),
];
const REMOVERS: [fn(Builder) -> Builder; 14] = [
    Builder::without_content_type,
    Builder::without_content_encoding,
    Builder::without_headers,
    Builder::without_delivery_mode,
    Builder::without_priority,
    Builder::without_correlation_id,
    Builder::without_reply_to,
    Builder::without_expiration,
    Builder::without_message_id,
    Builder::without_timestamp,
    Builder::without_kind,
    Builder::without_user_id,
    Builder::without_app_id,
    Builder::without_cluster_id,
];
const KEYS: [&str; 4] = ["", "a", "ab", "attempt"];

#[derive(Clone, Debug)]
enum Step {
    Text(usize, Vec<u8>),
    DeliveryMode(u8),
    Priority(u8),
    Timestamp(u64),
    Headers(Vec<TableStep>),
    Header(&'static str, Value),
    Unset(usize),
    /// Builds, and goes on from the result.
    Rebuild,
    /// The same, through a persistent message.
    ThroughPersistent,
}

#[derive(Clone, Debug)]
enum TableStep {
    Entry(&'static str, Value),
    Set(&'static str, Value),
    Remove(&'static str),
    Rebuild,
}

#[derive(Clone, Debug)]
enum Value {
    Text(String),
    Number(i32),
    Float(f32),
    EmptyTable,
}

type Entries = Vec<(&'static str, Value)>;

#[derive(Default)]
struct Model {
    values: [Option<Vec<u8>>; 14],
    headers: Entries,
}

impl Value {
    fn real(&self) -> FieldValue {
        match self {
            Self::Text(text) => text.into(),
            Self::Number(number) => (*number).into(),
            Self::Float(number) => (*number).into(),
            Self::EmptyTable => FieldTable::default().into(),
        }
    }

    fn encoded(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => [b"S", &long(text.as_bytes())[..]].concat(),
            Self::Number(number) => [b"I", &number.to_be_bytes()[..]].concat(),
            Self::Float(number) => [b"f", &number.to_be_bytes()[..]].concat(),
            Self::EmptyTable => b"F\0\0\0\0".to_vec(),
        }
    }
}

impl Model {
    fn apply(&mut self, step: &Step, builder: Builder) -> Builder {
        let (index, value, builder) = match step.clone() {
            Step::Text(which, text) => {
                let (index, set) = TEXTS[which];
                (index, Some(short(&text)), set(builder, text))
            }
            Step::DeliveryMode(mode) => (3, Some(vec![mode]), builder.delivery_mode(mode)),
            Step::Priority(priority) => (4, Some(vec![priority]), builder.priority(priority)),
            Step::Timestamp(time) => (9, Some(time.to_be_bytes().into()), builder.timestamp(time)),
            Step::Headers(steps) => {
                let table;
                (self.headers, table) = build_table(steps);
                (HEADERS, Some(long(&encode(&self.headers))), builder.headers(table))
            }
            Step::Header(key, value) => {
                self.headers.retain(|entry| entry.0 != key);
                self.headers.push((key, value.clone()));
                (HEADERS, Some(long(&encode(&self.headers))), builder.header(key, value.real()))
            }
            Step::Unset(index) => {
                self.headers.retain(|_| index != HEADERS);
                (index, None, REMOVERS[index](builder))
            }
            Step::Rebuild => return builder.build().unwrap().to_builder(),
            Step::ThroughPersistent => {
                let message = Message::persistent("").with_properties(builder.build().unwrap());
                let mode = self.values[DELIVERY_MODE].clone().or(Some(vec![2]));
                (DELIVERY_MODE, mode, message.properties().to_builder())
            }
        };
        self.values[index] = value;
        builder
    }

    fn encoded(&self) -> Vec<u8> {
        let flags = self.values.iter().fold(0, |flags, it| flags << 1 | u16::from(it.is_some()));
        let values = self.values.iter().flatten().flatten().copied();
        (flags << 2).to_be_bytes().into_iter().chain(values).collect()
    }
}

fn build_table(steps: Vec<TableStep>) -> (Entries, FieldTable) {
    let (mut entries, mut builder) = (Entries::new(), FieldTable::builder());
    for step in steps {
        if let TableStep::Set(key, _) | TableStep::Remove(key) = step {
            entries.retain(|entry| entry.0 != key);
        }
        if let TableStep::Set(key, value) | TableStep::Entry(key, value) = &step {
            entries.push((key, value.clone()));
        }
        builder = match step {
            TableStep::Entry(key, value) => builder.entry(key, value.real()),
            TableStep::Set(key, value) => builder.set(key, value.real()),
            TableStep::Remove(key) => builder.remove(key),
            TableStep::Rebuild => builder.build().unwrap().to_builder(),
        };
    }
    (entries, builder.build().unwrap())
}

fn short(bytes: &[u8]) -> Vec<u8> {
    [&[bytes.len() as u8], bytes].concat()
}

fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn encode(entries: &Entries) -> Vec<u8> {
    let parts = entries.iter().flat_map(|(key, value)| [short(key.as_bytes()), value.encoded()]);
    parts.flatten().collect()
}

fn on_the_wire(properties: &Properties) -> Vec<u8> {
    let (mut queue, mut wire) = (WriteQueue::new(), Vec::new());
    let frame = Frame::Header { channel: 1, body_size: 0, properties: properties.clone() };
    queue.push_frame(&frame, u32::MAX).unwrap();
    wire.put(queue);
    wire[19..wire.len() - 1].to_vec()
}

fn key() -> impl Strategy<Value = &'static str> {
    proptest::sample::select(&KEYS[..])
}

fn value() -> impl Strategy<Value = Value> {
    let text = |most| vec(b'a'..=b'z', 0..most).prop_map(|text| String::from_utf8(text).unwrap());
    prop_oneof![
        text(10).prop_map(Value::Text),
        text(600).prop_map(Value::Text),
        any::<i32>().prop_map(Value::Number),
        (-1e9f32..1e9).prop_map(Value::Float),
        Just(Value::EmptyTable),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let table_step = prop_oneof![
        3 => (key(), value()).prop_map(|(key, value)| TableStep::Entry(key, value)),
        1 => (key(), value()).prop_map(|(key, value)| TableStep::Set(key, value)),
        1 => key().prop_map(TableStep::Remove),
        1 => Just(TableStep::Rebuild),
    ];
    let text = prop_oneof![vec(any::<u8>(), 0..8), vec(any::<u8>(), 0..=255)];
    prop_oneof![
        5 => (0..TEXTS.len(), text).prop_map(|(which, text)| Step::Text(which, text)),
        1 => (0..4u8).prop_map(Step::DeliveryMode),
        1 => any::<u8>().prop_map(Step::Priority),
        1 => any::<u64>().prop_map(Step::Timestamp),
        1 => vec(table_step, 0..8).prop_map(Step::Headers),
        4 => (key(), value()).prop_map(|(key, value)| Step::Header(key, value)),
        4 => (0..REMOVERS.len()).prop_map(Step::Unset),
        1 => Just(Step::Rebuild),
        1 => Just(Step::ThroughPersistent),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_order_of_steps_gives_the_bytes_of_the_model(steps in vec(step(), 0..30)) {
        let (mut model, mut builder) = (Model::default(), Properties::builder());
        let mut built = Vec::new();
        for step in &steps {
            builder = model.apply(step, builder);
            built.push((builder.clone().build().unwrap(), model.encoded()));
        }
        // Compared only now, to show that later builders left earlier results alone.
        for (properties, expected) in built {
            prop_assert_eq!(properties.is_empty(), expected == [0, 0]);
            prop_assert_eq!(on_the_wire(&properties), expected);
        }
        let properties = builder.build().unwrap();
        for key in KEYS {
            let value = model.headers.iter().find(|entry| entry.0 == key).map(|it| it.1.real());
            prop_assert_eq!(properties.header_str(key), value.as_ref().and_then(|it| it.as_str()));
            prop_assert_eq!(properties.header_i64(key), value.as_ref().and_then(|it| it.as_i64()));
            prop_assert_eq!(properties.header(key), value);
        }
    }
}

#[test]
fn a_value_that_is_kept_is_not_overwritten_by_the_next() {
    let kept = ["one", "two", "three"].map(|text| {
        let value = FieldValue::from(text);
        let table = FieldTable::builder().entry("k", value.clone()).build().unwrap();
        Properties::builder().headers(table.clone()).header("other", "text").build().unwrap();
        (text, value, table)
    });
    for (text, value, table) in kept {
        assert_eq!((value.as_str(), table.get("k")), (Some(text), Some(value.clone())));
    }
}

#[test]
fn the_first_mistake_is_the_one_reported() {
    let long = "x".repeat(256);
    let builder = Properties::builder().app_id("a").header(&long, 1).header("k", 1).kind(&long);
    let error = builder.without_app_id().build().unwrap_err();
    assert_eq!(error.to_string(), "a table key takes 256 bytes, over the limit of 255");
}

#[test]
fn builders_work_while_a_thread_is_ending() {
    struct BuildsOnDrop;
    impl Drop for BuildsOnDrop {
        fn drop(&mut self) {
            let table = FieldTable::builder().entry("k", "v").build().unwrap();
            let properties = Properties::builder().headers(table).build().unwrap();
            assert_eq!(properties.header_str("k"), Some("v"));
        }
    }
    thread_local!(static LAST: BuildsOnDrop = const { BuildsOnDrop });
    // Thread-locals are dropped in reverse order of first use, so the codec's go first.
    std::thread::spawn(|| LAST.with(|_| drop(BuildsOnDrop))).join().unwrap();
}
