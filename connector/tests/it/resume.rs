//! Jobs that store their checkpoints: resuming a load, and exactly once into a file.

use std::fs;
use std::io::{self, Cursor};

use leveret_codec::Method;
use leveret_connector::conn::Properties;
use leveret_connector::{
    Count, FileSink, FileSource, Format, Meter, Pipeline, Record, Result, Sink, Source,
};

use crate::support::*;

/// Runs a job with its checkpoints in `state`.
async fn run(folder: &Folder, source: impl Source, sink: impl Sink) -> Result<Meter> {
    let (job, meter) = (Pipeline::new(source, sink), Meter::default());
    soon(job.checkpoint_dir(folder.path("state")).meter(meter.clone()).run()).await.map(|()| meter)
}

async fn consume(rig: &Rig, folder: &Folder) -> Result<Meter> {
    run(folder, rig.source().until_empty(true), FileSink::path(folder.path("out"))).await
}

/// The records of a new load of these lines.
async fn load(lines: &[String]) -> Vec<Record> {
    let (folder, shelf) = (Folder::new(), Shelf::default());
    run(&folder, FileSource::path(folder.write("in", lines.join("\n"))), shelf.clone())
        .await
        .unwrap();
    shelf.records()
}

fn ids(records: &[Record]) -> Vec<String> {
    records.iter().map(|record| record.properties().message_id().unwrap().to_string()).collect()
}

/// Lines of which many are equal.
fn repetitive(count: usize) -> Vec<String> {
    (0..count).map(|number| (number % 7).to_string()).collect()
}

#[tokio::test(start_paused = true)]
async fn each_load_numbers_its_records_under_an_id_of_its_own() {
    let lines = ["same", "", "same"].map(str::to_owned);
    let (first, second) = (ids(&load(&lines).await), ids(&load(&lines).await));
    let (name, _) = first[0].split_once(':').unwrap();
    assert_eq!(name.strip_prefix("leveret-load-").map(str::len), Some(64));
    assert_eq!(first, [format!("{name}:1"), format!("{name}:2")]);
    assert!(!second[0].starts_with(name));
}

#[tokio::test(start_paused = true)]
async fn a_load_resumes_after_its_checkpoint_with_the_same_ids() {
    let (folder, first, second) = (Folder::new(), Shelf::default(), Shelf::default());
    let input = folder.write("in", numbers(0..20_000).join("\n"));
    let source = || FileSource::path(&input);
    first.fail_flushes_from(2);
    assert_fails(run(&folder, source(), first.clone()).await, "the shelf has broken");

    let resumed =
        run(&folder, source(), second.clone()).await.unwrap().get(Count::Resumed) as usize;
    assert!(resumed == first.barriers()[1] && second.bodies() == numbers(resumed..20_000));
    assert!(second.records().starts_with(&first.records()[resumed..]));

    let again = run(&folder, source(), Shelf::default()).await.unwrap();
    assert_eq!([Count::Resumed, Count::RecordsIn].map(|count| again.get(count)), [20_000, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_load_stops_at_a_bad_line_each_time_and_repeats_nothing() {
    let (folder, shelf) = (Folder::new(), Shelf::default());
    let input = folder.write("in", "{\"dump\":1,\"body\":\"a\"}\nbad\n{\"dump\":1,\"body\":\"b\"}");
    for _ in 0..2 {
        let source = FileSource::path(&input).format(Format::Dump);
        assert_fails(run(&folder, source, shelf.clone()).await, "line 2 is bad");
    }
    assert_eq!(shelf.bodies(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_of_the_consumer_at_any_step_leaves_each_line_once() {
    let lines = repetitive(12);
    let loaded = load(&lines).await;
    for steps in 0.. {
        let (rig, folder) = (Rig::new().await, Folder::new());
        rig.put(JOBS, [&loaded[..8], &loaded[3..]].concat()).await;
        folder.write("out", "before");

        let (fuse, source) =
            (Fuse::new(steps), rig.source().prefetch(6).batch_size(4).until_empty(true));
        let job = Pipeline::new(fuse.on(source), fuse.on(FileSink::path(folder.path("out"))));
        if fuse.run(job.checkpoint_dir(folder.path("state")).run()).await {
            return assert!(steps > 20, "the job took only {steps} steps");
        }
        rig.drop_connections();
        folder.unlocked(&["out", "state/lock"]).await;
        folder.write("state/checkpoint.new", "leveret-checkp");

        consume(&rig, &folder).await.unwrap();
        assert_eq!(folder.read("out"), format!("before\n{}\n", lines.join("\n")), "at {steps}");
        assert_eq!(rig.counts().await, (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_of_the_publisher_at_any_step_leaves_each_line_once() {
    let (lines, mut repeats) = (repetitive(1100), 0);
    for steps in 0.. {
        let (rig, folder, fuse) = (Rig::new().await, Folder::new(), Fuse::new(steps));
        let input = folder.write("in", lines.join("\n") + "\n");
        let job = Pipeline::new(fuse.on(FileSource::path(&input)), fuse.on(rig.sink_to(JOBS)));
        if fuse.run(job.checkpoint_dir(folder.path("state")).run()).await {
            return assert!(steps > 10 && repeats > 0, "{steps} steps made {repeats} repeats");
        }
        folder.unlocked(&["state/lock"]).await;
        run(&folder, FileSource::path(&input), rig.sink_to(JOBS)).await.unwrap();

        let elsewhere = Folder::new();
        repeats += consume(&rig, &elsewhere).await.unwrap().get(Count::Duplicates);
        assert!(elsewhere.lines("out") == lines, "at {steps}");
    }
}

#[tokio::test(start_paused = true)]
async fn whole_windows_of_late_repeats_are_acked_and_the_next_record_arrives() {
    let (rig, folder, loaded) = (Rig::new().await, Folder::new(), load(&numbers(0..601)).await);
    rig.put(JOBS, loaded[..600].to_vec()).await;
    consume(&rig, &folder).await.unwrap();
    rig.put(JOBS, loaded).await;
    assert_eq!(consume(&rig, &folder).await.unwrap().get(Count::Duplicates), 600);
    assert_eq!((folder.lines("out"), rig.counts().await), (numbers(0..601), (0, 0)));
    let is_refusal =
        |method: &Method| matches!(method, Method::BasicNack(_) | Method::BasicReject(_));
    assert!(!rig.sent().await.iter().any(is_refusal));
}

#[tokio::test(start_paused = true)]
async fn neither_a_foreign_id_nor_a_redelivery_makes_a_duplicate() {
    let (rig, folder, ours) = (Rig::new().await, Folder::new(), ids(&load(&numbers(0..1)).await));
    let near_misses =
        ["order:1".to_owned(), ours[0].replace(":", ":0"), ours[0].replace(":", "0:")];
    let twice = near_misses.iter().chain(&near_misses);
    rig.put(JOBS, twice.map(|id| record_with("a", Properties::builder().message_id(id))).collect())
        .await;
    drain(&mut reader(rig.source()).await).await;
    assert_eq!(consume(&rig, &folder).await.unwrap().get(Count::Redelivered), 6);
    assert_eq!(folder.lines("out").len(), 6);
}

#[tokio::test(start_paused = true)]
async fn an_end_that_cannot_be_read_again_or_cut_back_is_refused() {
    let folder = Folder::new();
    let pipe = FileSource::stream("stdin", Cursor::new("a"));
    assert_fails(run(&folder, pipe, Shelf::default()).await, "stdin is not a regular file");
    let directory = FileSource::path(folder.path(""));
    assert_fails(run(&folder, directory, Shelf::default()).await, "is not a regular file");
    let file = FileSource::path(folder.write("in", "a"));
    assert_fails(
        run(&folder, file, FileSink::stream("stdout", io::sink())).await,
        "stdout is not a regular file",
    );
}

#[tokio::test(start_paused = true)]
async fn a_load_is_refused_if_its_input_format_or_destination_has_changed() {
    let (rig, folder) = (Rig::new().await, Folder::new());
    let source = |contents| FileSource::path(folder.write("in", contents));
    run(&folder, source("a\nb\n"), rig.sink()).await.unwrap();
    for changed in ["a\nc\n", "a\nb\nc\n", ""] {
        assert_fails(run(&folder, source(changed), rig.sink()).await, "in has changed");
    }
    assert_fails(
        run(&folder, source("a\nb\n").format(Format::Raw), rig.sink()).await,
        "another format",
    );
    assert_fails(run(&folder, source("a\nb\n"), rig.sink_to(JOBS)).await, "another queue");
    assert_fails(run(&folder, rig.source(), rig.sink()).await, "the state of the file source");
    run(&folder, source("a\nb\n"), rig.sink()).await.unwrap();
    assert_eq!(rig.bodies(OUT).await, ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_load_fails_if_its_input_changes_under_it() {
    let folder = Folder::new();
    let input = folder.write("in", numbers(0..100_000).join("\n"));
    let job = Pipeline::new(FileSource::path(&input), Shelf::default());
    let job =
        job.transform(move |_| fs::write(&input, "new").map_err(leveret_connector::Error::other));
    assert_fails(job.checkpoint_dir(folder.path("state")).run().await, "changed during the load");
}

#[tokio::test(start_paused = true)]
async fn a_second_job_on_the_same_checkpoints_is_refused() {
    let (rig, folder) = (Rig::holding(1).await, Folder::new());
    let second = async {
        until(|| rig.messages(OUT).len() == 1).await;
        assert_fails(consume(&rig, &folder).await, "state: another process is using it");
    };
    let first = Pipeline::new(rig.source(), rig.sink()).checkpoint_dir(folder.path("state"));
    first.run_until(second).await.unwrap();
    assert!(!folder.path("out").exists());
}
