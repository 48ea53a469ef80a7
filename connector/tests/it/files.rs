//! Files and streams as ends, without stored checkpoints.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use leveret_connector::{
    Batch, Context, FileSink, FileSource, Format, Pipeline, Reader, Result, Sink, Source, Writer,
};

use crate::support::*;

#[tokio::test]
async fn an_existing_output_is_appended_to_on_a_line_of_its_own() {
    let cases = [
        ("", Format::Lines, "new\n"),
        ("old\n", Format::Lines, "old\nnew\n"),
        ("old", Format::Lines, "old\nnew\n"),
        ("old", Format::Raw, "oldnew"),
    ];
    for (before, format, after) in cases {
        let folder = Folder::new();
        let sink = || FileSink::path(folder.path("out")).format(format);
        folder.write("out", before);
        deliver(sink(), vec![]).await.unwrap();
        assert_eq!(folder.read("out"), before);
        deliver(sink(), vec![record("new")]).await.unwrap();
        assert_eq!(folder.read("out"), after);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_named() {
    let (folder, context) = (Folder::new(), Context::default);
    assert_fails(FileSource::path(folder.path("absent")).open(context()).await, "absent");
    assert_fails(FileSink::path(folder.path("absent/out")).open(context()).await, "absent/out");
    assert_fails(read_records(FileSource::path(folder.path(""))).await.1, "cannot read");

    let _first = writer(FileSink::path(folder.path("out"))).await;
    let second = FileSink::path(folder.path("out")).open(context()).await;
    assert_fails(second, "out: another process is using it");
}

#[cfg(unix)]
#[tokio::test]
async fn a_flush_fails_if_the_output_has_been_deleted() {
    let folder = Folder::new();
    let (mut writer, _) = writer(FileSink::path(folder.path("out"))).await;
    fs::remove_file(folder.path("out")).unwrap();
    writer.write(records(0..1)).await.unwrap();
    assert_fails(writer.close().await, "it has been deleted");
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_or_a_closed_pipe_leaves_what_was_not_written_in_the_queue() {
    for (room, failure) in [(0, ErrorKind::BrokenPipe), (1001, ErrorKind::StorageFull)] {
        let (rig, output) = (Rig::holding(1000).await, SharedBuffer::failing(room, failure));
        let job =
            Pipeline::new(rig.source().prefetch(20), FileSink::stream("output", output.clone()));
        assert_fails(soon(job.run()).await, &format!("cannot write to output: {failure}"));

        let (written, left) = (text(output.bytes()).matches('\n').count(), rig.bodies(JOBS).await);
        let acked = 1000 - left.len();
        assert!(acked <= written && written <= acked + 20, "{acked} acked, {written} written");
        assert_eq!(left, numbers(acked..1000));
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_goes_through_a_queue_to_a_file_unchanged() {
    let (rig, folder) = (Rig::new().await, Folder::new());
    let input = folder.write("in", numbers(0..20_000).join("\n") + "\n");
    soon(Pipeline::new(FileSource::path(input), rig.sink_to(JOBS)).run()).await.unwrap();
    assert!(rig.messages(JOBS)[0].properties().message_id().is_none());
    let source = rig.source().prefetch(4000).until_empty(true);
    soon(Pipeline::new(source, FileSink::path(folder.path("out"))).run()).await.unwrap();
    assert!(folder.read("in") == folder.read("out"));
}

#[cfg(unix)]
#[test]
fn only_the_null_device_is_said_to_discard() {
    let folder = Folder::new();
    std::os::unix::fs::symlink("/dev/null", folder.path("link")).unwrap();
    assert!(FileSink::path("/dev/null").discards());
    assert!(FileSink::path(folder.path("link")).discards());
    for path in ["/dev/urandom".into(), folder.write("out", ""), folder.path("absent")] {
        assert!(!FileSink::path(path).discards());
    }
}

struct Panicking;

impl Read for Panicking {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        panic!("a bug in a reader")
    }
}

impl Write for Panicking {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        panic!("a bug in a writer")
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_reader_that_panics_fails_the_job() {
    for (format, whole) in [(Format::Lines, &["one"][..]), (Format::Raw, &[])] {
        let source = FileSource::stream("input", b"one\ntw".chain(Panicking)).format(format);
        let shelf = Shelf::default();
        let outcome = soon(Pipeline::new(source, shelf.clone()).run()).await;
        assert_fails(outcome, "cannot read input: its reader panicked");
        assert_eq!(shelf.bodies(), whole);
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_panics_fails_the_job_and_nothing_is_acked() {
    let rig = Rig::holding(10).await;
    let job = Pipeline::new(rig.source(), FileSink::stream("output", Panicking));
    assert_fails(soon(job.run()).await, "cannot write to output: its writer panicked");
    assert_eq!(rig.bodies(JOBS).await, numbers(0..10));
}

const LINE: &str = "one whole line\n";
/// Far more than is read ahead.
const LINES: usize = 100_000;

/// Reads a file that is changed early in the load, and checks that every line comes whole.
async fn read_through(change: impl FnOnce(&Path) -> io::Result<()>) -> Result<usize> {
    let folder = Folder::new();
    let path = folder.write("in", LINE.repeat(LINES));
    let (mut reader, mut batch) = (reader(FileSource::path(&path)).await, Batch::default());
    while batch.is_empty() {
        reader.poll(&mut batch).await?;
    }
    change(&path).unwrap();
    let mut polled = Ok(None);
    while let Ok(None) = polled {
        polled = reader.poll(&mut batch).await;
    }
    assert_eq!(bodies(&batch.records).iter().find(|body| *body != LINE.trim_end()), None);
    polled.map(|_| batch.len())
}

#[tokio::test]
async fn an_input_that_is_cut_short_or_written_anew_gives_an_error_and_no_torn_line() {
    for length in [0, 1_000_000] {
        let cut = read_through(|path| File::options().write(true).open(path)?.set_len(length));
        assert_fails(cut.await, "in: it was cut short during the load");
    }
    let other = "other\n".repeat(3 * LINES);
    let anew =
        read_through(|path| File::options().write(true).open(path)?.write_all(other.as_bytes()));
    assert_fails(anew.await, "in: it was written anew during the load");
}

#[tokio::test]
async fn an_input_may_grow_or_be_removed_while_it_is_read() {
    let grown =
        read_through(|path| File::options().append(true).open(path)?.write_all(LINE.as_bytes()));
    assert_eq!(grown.await.unwrap(), LINES + 1);
    assert_eq!(read_through(|path| fs::remove_file(path)).await.unwrap(), LINES);
}
