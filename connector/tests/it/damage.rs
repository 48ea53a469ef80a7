//! Checkpoints and outputs that are not as they were left.

use std::fs;

use leveret_connector::conn::Properties;
use leveret_connector::{DedupeBy, Error, FileSink, FileSource, Format, Pipeline, Result};
use sha2::{Digest, Sha256};

use crate::support::*;

const WRITTEN: &str = "a\nb\n";
/// With what a crash has left after the checkpoint.
const CRASHED: &str = "a\nb\nunsettled";

/// Copies `in` to `out`, with each body for an id, and so with every kind of stored file.
fn job(folder: &Folder) -> Pipeline<FileSource, FileSink> {
    let sink = FileSink::path(folder.path("out")).dedupe_by(DedupeBy::CorrelationId);
    let job = Pipeline::new(FileSource::path(folder.path("in")), sink);
    job.checkpoint_dir(folder.path("state")).transform(|batch| {
        for record in &mut batch.records {
            let id = Properties::builder().correlation_id(record.body()).build()?;
            record.set_message(record.message().clone().with_properties(id));
        }
        Ok(())
    })
}

async fn finished() -> Folder {
    let folder = Folder::new();
    folder.write("in", WRITTEN);
    job(&folder).run().await.unwrap();
    folder
}

async fn crashed() -> Folder {
    let (folder, fuse) = (finished().await, Fuse::new(3));
    let sink = FileSink::path(folder.path("out")).dedupe_by(DedupeBy::CorrelationId);
    let again = Pipeline::new(fuse.on(FileSource::path(folder.path("in"))), fuse.on(sink));
    assert!(!fuse.run(again.checkpoint_dir(folder.path("state")).run()).await);
    folder.unlocked(&["out", "state/lock"]).await;
    folder.append("out", "unsettled");
    folder
}

#[track_caller]
fn assert_refused(outcome: Result<()>, name: &str) {
    assert!(matches!(outcome, Err(Error::Checkpoint(_))), "{outcome:?}");
    assert_fails(outcome, name);
}

#[tokio::test]
async fn every_truncation_and_every_changed_byte_is_refused_by_name() {
    let folder = crashed().await;
    for name in ["state/checkpoint", "state/ids-0"] {
        let whole = fs::read(folder.path(name)).unwrap();
        for at in 0..whole.len() {
            let flipped = |bits: u8| [&whole[..at], &[whole[at] ^ bits], &whole[at + 1..]].concat();
            for damaged in [whole[..at].to_vec(), flipped(0x01), flipped(0x20), flipped(0x80)] {
                folder.write(name, damaged);
                assert_refused(job(&folder).run().await, &format!("{name} is damaged"));
            }
        }
        fs::remove_file(folder.path(name)).unwrap();
        assert_refused(job(&folder).run().await, name);
        assert_eq!(folder.read("out"), CRASHED);
        folder.write(name, whole);
    }
    job(&folder).run().await.unwrap();
    assert_eq!(folder.read("out"), WRITTEN);
}

#[tokio::test]
async fn a_state_that_no_run_could_leave_is_refused_though_its_checksum_fits() {
    let cases = [
        (r#""length":4"#, r#""length":5"#, "out is not its output"),
        (r#""ids":2"#, r#""ids":3"#, "ids-0 is damaged"),
        (r#""number":0"#, r#""number":18446744073709551615"#, "wrongly numbered"),
        (r#""recent_ids":["#, r#""recent_ids":[{"number":0,"ids":0,"sha256":""},"#, "numbered"),
        (r#""loads":[]"#, r#""loads":[["a",{"2":1}]]"#, "out of order"),
        (r#""loads":[]"#, r#""loads":[["a",{"1":9,"2":3}]]"#, "out of order"),
        ("leveret-load-", "leveret-load-0", "the id of its load is malformed"),
    ];
    for (sound, forged, problem) in cases {
        let folder = finished().await;
        let quoted = |json: &str| json.replace('"', "\\\"");
        let body = folder.lines("state/checkpoint")[1].replace(&quoted(sound), &quoted(forged));
        let checksum = hex::encode(Sha256::digest(&body));
        folder.write("state/checkpoint", format!("leveret-checkpoint 1 {checksum}\n{body}"));
        assert_refused(job(&folder).run().await, problem);
        assert_eq!(folder.read("out"), WRITTEN);
    }
}

#[tokio::test]
async fn a_changed_input_is_refused_before_the_output_is_cut_back() {
    let folder = crashed().await;
    folder.append("in", "c\n");
    assert_refused(job(&folder).run().await, "in has changed");
    folder.unlocked(&["out"]).await;
    assert_eq!(folder.read("out"), CRASHED);
}

#[tokio::test]
async fn an_output_that_is_not_the_checkpoints_own_is_refused_and_left_alone() {
    let folder = crashed().await;
    for changed in ["a\nc\nunsettled", "a\n", ""] {
        folder.write("out", changed);
        assert_refused(job(&folder).run().await, "out is not its output");
        assert_eq!(folder.read("out"), changed);
    }
    // Another file that starts the same way has its own reasons for what follows.
    fs::rename(folder.write("other", CRASHED), folder.path("out")).unwrap();
    assert_refused(job(&folder).run().await, "out is not its output");
    assert_eq!(folder.read("out"), CRASHED);

    fs::remove_file(folder.path("out")).unwrap();
    assert_refused(job(&folder).run().await, "out is not its output");
    assert!(!folder.path("out").exists());
}

#[tokio::test]
async fn what_was_added_after_an_orderly_end_is_never_cut() {
    let folder = finished().await;
    folder.append("out", "mine\n");
    assert_refused(job(&folder).run().await, "out is not its output");
    assert_eq!(folder.read("out"), "a\nb\nmine\n");
}

#[tokio::test]
async fn a_sink_with_other_settings_is_refused() {
    let folder = crashed().await;
    let sink = || FileSink::path(folder.path("out"));
    let cases = [
        (sink().dedupe_by(DedupeBy::CorrelationId).format(Format::Dump), "another format"),
        (sink().dedupe_by(DedupeBy::MessageId), "another dedupe_by"),
        (sink(), "another dedupe_by"),
    ];
    for (sink, problem) in cases {
        let job = Pipeline::new(FileSource::path(folder.path("in")), sink);
        assert_refused(job.checkpoint_dir(folder.path("state")).run().await, problem);
    }
    assert_eq!(folder.read("out"), CRASHED);
}

#[tokio::test(start_paused = true)]
async fn a_second_writer_to_the_output_fails_the_job_with_nothing_acked_or_cut() {
    let (rig, folder) = (Rig::new().await, Folder::new());
    let job = Pipeline::new(rig.source(), FileSink::path(folder.path("out")));
    let intrude = async {
        until(|| folder.path("state/checkpoint").exists()).await;
        folder.append("out", "mine\n");
        rig.fill(JOBS, 0..3).await;
    };
    let (failed, ()) = tokio::join!(soon(job.checkpoint_dir(folder.path("state")).run()), intrude);
    assert_fails(failed, "something else has written to it");
    assert_eq!((&*folder.lines("out")[0], rig.counts().await), ("mine", (3, 0)));
}
