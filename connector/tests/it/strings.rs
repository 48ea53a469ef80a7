//! The ends whose records are strings.

use leveret_connector::registry::{StringReader, StringSink, StringSource};
use leveret_connector::{Context, Count, Ending, Meter, OnError, Result};
use tokio::time::timeout;

use crate::support::*;

async fn with_a_bad_body() -> Rig {
    let rig = Rig::new().await;
    rig.put(JOBS, vec![record("é"), record(b"\xff"), record("z")]).await;
    rig
}

async fn open(rig: &Rig, on_error: OnError, meter: &Meter) -> StringReader {
    let source = StringSource::new(rig.source().until_empty(true)).on_error(on_error);
    source.open(Context::default().with_meter(meter.clone())).await.unwrap()
}

/// Reads to the end or to an error, and commits.
async fn finish(mut reader: StringReader) -> (Vec<String>, Result<Ending>) {
    let mut strings = Vec::new();
    let end = loop {
        if let Some(end) = reader.poll(&mut strings).await.transpose() {
            break end;
        }
    };
    reader.barrier(9);
    reader.committer().commit(9);
    reader.close().await.unwrap();
    (strings, end)
}

#[tokio::test(start_paused = true)]
async fn strings_go_through_a_queue_unchanged() {
    let rig = Rig::new().await;
    let strings = ["", "é\n", "\0"].map(str::to_owned).to_vec();
    let mut writer = StringSink::new(rig.sink_to(JOBS)).open(Context::default()).await.unwrap();
    writer.write(strings.clone()).await.unwrap();
    writer.barrier(1).await.unwrap().await.unwrap();
    assert_eq!(rig.messages(JOBS).len(), 3);
    writer.close().await.unwrap();

    let (read, end) = finish(open(&rig, OnError::Fail, &Meter::default()).await).await;
    assert_eq!((read, end.unwrap(), rig.counts().await), (strings, Ending::Finished, (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_not_utf8_fails_the_source_after_those_before_it() {
    let rig = with_a_bad_body().await;
    let (read, end) = finish(open(&rig, OnError::Fail, &Meter::default()).await).await;
    assert_fails(end, "record 2 is bad: its body is not UTF-8");
    assert_eq!((read, rig.counts().await), (vec!["é".to_owned()], (2, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_not_utf8_can_be_skipped_or_dead_lettered() {
    for dead_letters in [0, 1] {
        let (rig, meter) = (with_a_bad_body().await, Meter::default());
        let policy = if dead_letters == 0 { OnError::Skip } else { rig.dead_letters() };
        assert_eq!(finish(open(&rig, policy, &meter).await).await.0, ["é", "z"]);
        assert_eq!((rig.counts().await, meter.get(Count::Errors)), ((0, 0), 1));
        assert_eq!(rig.messages(DEAD).len(), dead_letters);
    }
}

#[tokio::test(start_paused = true)]
async fn a_barrier_does_not_cover_what_a_dropped_poll_has_not_handed_out() {
    let rig = with_a_bad_body().await;
    let mut reader = open(&rig, rig.dead_letters(), &Meter::default()).await;
    rig.block("low on memory");
    timeout(seconds(1), reader.poll(&mut Vec::new())).await.unwrap_err();
    reader.barrier(1);
    reader.committer().commit(1);
    assert_eq!(rig.counts().await, (0, 3));
    rig.unblock();
    assert_eq!(finish(reader).await.0, ["é", "z"]);
}
