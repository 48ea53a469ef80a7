//! Any checkpoint folder, as that of a job that copies a file and offers each record twice.
#![no_main]

mod stored;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use leveret_conn::Properties;
use leveret_connector::{Batch, DedupeBy, Error, FileSink, FileSource, Pipeline, Result};
use leveret_fuzz::{assert_printable, block_on};
use tempfile::TempDir;

use crate::stored::{SEGMENT_IDS, Stored, has_foreign_id};

libfuzzer_sys::fuzz_target!(|stored: Stored| {
    // In memory if possible, since the job syncs all that it writes.
    let scratch = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
    let folder = scratch.path();
    stored.write_to(folder);
    let before = contents(folder);

    let output = || fs::read_to_string(folder.join("out")).unwrap();
    let resumed = match resume(folder) {
        Ok(()) => {
            let resumed = output();
            resume(folder).expect("the job refuses a checkpoint of its own");
            assert_eq!(output(), resumed, "a finished job has written more");
            Some(resumed)
        }
        Err(error) => {
            assert!(matches!(error, Error::Checkpoint(_)), "{error}");
            assert_printable(&error.to_string());
            assert!(contents(folder) == before, "a refusal has changed a file");
            None
        }
    };
    if !stored.is_forged() {
        assert_eq!(resumed, stored.expected_output());
    }
});

fn resume(folder: &Path) -> Result<()> {
    let sink = FileSink::path(folder.join("out"))
        .dedupe_by(DedupeBy::CorrelationId)
        .dedupe_window(2 * SEGMENT_IDS);
    let job = Pipeline::new(FileSource::path(folder.join("in")), sink);
    block_on(job.transform(offer_twice).checkpoint_dir(folder).run())
}

fn offer_twice(batch: &mut Batch) -> Result<()> {
    for mut record in std::mem::take(&mut batch.records) {
        if has_foreign_id(record.origin().position()) {
            let id = Properties::builder().correlation_id(record.body()).build()?;
            record.set_message(record.message().clone().with_properties(id));
        }
        batch.records.extend([record.clone(), record]);
    }
    Ok(())
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}
