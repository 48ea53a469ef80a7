//! Dropping repeats by other producers' ids.

use std::fs;

use leveret_connector::conn::Properties;
use leveret_connector::{Context, Count, DedupeBy, FileSink, Pipeline, Record, Sink};

use crate::support::*;

fn with_ids(ids: impl IntoIterator<Item = usize>) -> Vec<Record> {
    let identified = |id: String| record_with(&id, Properties::builder().message_id(&id));
    ids.into_iter().map(|id| identified(id.to_string())).collect()
}

fn sink(folder: &Folder, window: usize) -> FileSink {
    FileSink::path(folder.path("out")).dedupe_by(DedupeBy::MessageId).dedupe_window(window)
}

/// One run of a consumer, on whatever the queue holds and these.
async fn consume(rig: &Rig, folder: &Folder, window: usize, records: Vec<Record>) {
    rig.put(JOBS, records).await;
    let job = Pipeline::new(rig.source().prefetch(1000).until_empty(true), sink(folder, window));
    soon(job.checkpoint_dir(folder.path("state")).run()).await.unwrap();
}

fn journal_bytes(folder: &Folder) -> u64 {
    let files = fs::read_dir(folder.path("state")).unwrap().map(Result::unwrap);
    let journal = files.filter(|file| file.file_name().to_string_lossy().starts_with("ids-"));
    journal.map(|file| file.metadata().unwrap().len()).sum()
}

#[tokio::test]
async fn only_the_chosen_property_counts_and_a_message_without_it_is_written() {
    let ids = |body, message, correlation| {
        record_with(body, Properties::builder().message_id(message).correlation_id(correlation))
    };
    let records = [
        ids("a", "1", "x"),
        ids("b", "1", "y"),
        ids("c", "2", "x"),
        ids("d", "", ""),
        ids("d", "", ""),
        record("e"),
        record("e"),
    ];
    let cases = [
        (None, "abcddee"),
        (Some(DedupeBy::MessageId), "acddee"),
        (Some(DedupeBy::CorrelationId), "abddee"),
    ];
    for (property, expected) in cases {
        let output = SharedBuffer::new();
        let sink =
            property.into_iter().fold(FileSink::stream("out", output.clone()), FileSink::dedupe_by);
        let meter = deliver(sink, records.to_vec()).await.unwrap();
        assert_eq!(text(output.bytes()).replace('\n', ""), expected);
        assert_eq!(meter.get(Count::Duplicates) as usize, records.len() - expected.len());
    }
}

#[tokio::test]
async fn the_window_is_a_count_of_ids() {
    let folder = Folder::new();
    deliver(sink(&folder, 2), with_ids([1, 2, 1, 3, 2, 1])).await.unwrap();
    assert_eq!(folder.lines("out"), ["1", "2", "3", "1"]);
    assert_fails(sink(&folder, 0).open(Context::default()).await, "option dedupe_window");
}

#[tokio::test(start_paused = true)]
async fn the_window_is_kept_across_restarts_and_its_journal_is_trimmed() {
    let (rig, folder) = (Rig::new().await, Folder::new());
    for run in 0..4 {
        let repeats = if run == 0 { 0 } else { 2000 };
        consume(&rig, &folder, 2000, with_ids(run * 3000 - repeats..(run + 1) * 3000)).await;
    }
    assert!(folder.lines("out") == numbers(0..12_000));

    consume(&rig, &folder, 2000, with_ids([10_000, 9_999])).await;
    assert_eq!(folder.lines("out")[12_000..], ["9999"]);
    let kept = journal_bytes(&folder) / 16;
    assert!((2000..5000).contains(&kept), "the journal holds {kept} ids");
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_step_forgets_no_id_and_remembers_none_that_was_cut() {
    for steps in 0.. {
        let (rig, folder, fuse) = (Rig::new().await, Folder::new(), Fuse::new(steps));
        consume(&rig, &folder, 5000, with_ids(0..1100)).await;
        consume(&rig, &folder, 5000, with_ids(1100..1120)).await;

        // The smaller window retires a file of the journal at the very first checkpoint.
        rig.put(JOBS, with_ids(1115..1124)).await;
        let source = rig.source().batch_size(6).until_empty(true);
        let job = Pipeline::new(fuse.on(source), fuse.on(sink(&folder, 10)));
        if fuse.run(job.checkpoint_dir(folder.path("state")).run()).await {
            return assert!(steps > 10 && journal_bytes(&folder) < 1024 * 16);
        }
        rig.drop_connections();
        folder.unlocked(&["out", "state/lock"]).await;
        consume(&rig, &folder, 10, with_ids(1120..1126)).await;
        assert!(folder.lines("out") == numbers(0..1126), "at {steps}");
    }
}
