//! What the tests share.

mod folder;
mod fuse;
#[path = "../../../../amqp-conn/tests/it/support/logs.rs"]
mod logs;
mod relay;
mod rig;
mod shelf;
mod slow;

use std::fmt::Display;
use std::ops::Range;
use std::time::Duration;

use leveret_connector::conn::{FieldTable, FieldValue, Message, Properties, PropertiesBuilder};
use leveret_connector::{
    BackgroundWriter, Batch, Context, Meter, Reader, Record, Result, Sink, Source, Writer,
};
use proptest::test_runner::{Config, RngSeed};
use tokio::time::sleep;

pub(crate) use self::folder::{Folder, SharedBuffer, read_records};
pub(crate) use self::fuse::Fuse;
pub(crate) use self::logs::Logs;
pub(crate) use self::relay::{Direction, Relay};
pub(crate) use self::rig::{DEAD, JOBS, OUT, Rig};
pub(crate) use self::shelf::Shelf;
pub(crate) use self::slow::Slow;

pub(crate) async fn reader<S: Source>(source: S) -> S::Reader {
    source.open(Context::default()).await.unwrap()
}

pub(crate) async fn writer(
    sink: impl Sink<Writer = BackgroundWriter>,
) -> (BackgroundWriter, Meter) {
    let meter = Meter::default();
    (sink.open(Context::default().with_meter(meter.clone())).await.unwrap(), meter)
}

/// Opens a sink, writes the records and closes it.
pub(crate) async fn deliver(sink: impl Sink, records: Vec<Record>) -> Result<Meter> {
    let meter = Meter::default();
    let mut writer = sink.open(Context::default().with_meter(meter.clone())).await?;
    writer.write(records).await?;
    soon(writer.close()).await.map(|_| meter)
}

pub(crate) async fn poll(reader: &mut impl Reader) -> Vec<Record> {
    let mut batch = Batch::default();
    reader.poll(&mut batch).await.unwrap();
    batch.records
}

/// Polls until a poll finds nothing.
pub(crate) async fn drain(reader: &mut impl Reader) -> Vec<Record> {
    let mut records = Vec::new();
    while let found @ [_, ..] = &poll(reader).await[..] {
        records.extend_from_slice(found);
    }
    records
}

/// Fails where `work` would hang. It goes by the real clock, since the paused one runs ahead while
/// a thread is at work.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    let began = std::time::Instant::now();
    let overdue = async {
        while began.elapsed() < seconds(120) {
            sleep(seconds(1)).await;
        }
    };
    tokio::select! {
        biased;
        done = work => done,
        () = overdue => panic!("it hangs"),
    }
}

pub(crate) async fn until(mut holds: impl FnMut() -> bool) {
    soon(async {
        while !holds() {
            sleep(millis(10)).await;
        }
    })
    .await;
}

/// The paused clock moves only when every task is idle.
pub(crate) async fn quiesce() {
    sleep(millis(1)).await;
}

/// For a property test, which cannot be `async`.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() }
}

#[track_caller]
pub(crate) fn assert_fails<T>(outcome: Result<T, impl Display>, with: &str) {
    let Err(error) = outcome else { panic!("it did not fail with {with:?}") };
    assert!(error.to_string().contains(with), "\"{error}\" lacks {with:?}");
}

pub(crate) fn numbers(range: Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// The numbers among these, once each and in order.
pub(crate) fn distinct(mut numbers: Vec<String>) -> Vec<String> {
    numbers.sort_by_key(|number| number.parse::<usize>().unwrap());
    numbers.dedup();
    numbers
}

pub(crate) fn records(range: Range<usize>) -> Vec<Record> {
    numbers(range).iter().map(record).collect()
}

pub(crate) fn record(body: impl AsRef<[u8]>) -> Record {
    record_with(body, Properties::builder())
}

pub(crate) fn record_with(body: impl AsRef<[u8]>, properties: PropertiesBuilder) -> Record {
    Record::new(Message::new(body.as_ref().to_vec()).with_properties(properties.build().unwrap()))
}

pub(crate) fn with_header(key: &str, value: impl Into<FieldValue>) -> PropertiesBuilder {
    Properties::builder().headers(FieldTable::builder().entry(key, value).build().unwrap())
}

pub(crate) fn header(message: &Message, key: &str) -> Option<FieldValue> {
    message.properties().headers().unwrap()?.get(key)
}

pub(crate) fn bodies(records: &[Record]) -> Vec<String> {
    records.iter().map(|record| text(record.body())).collect()
}

pub(crate) fn text(bytes: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(bytes.as_ref()).into_owned()
}

pub(crate) const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}
