//! Files and streams as ends, without stored checkpoints.

use std::fs;
use std::io::ErrorKind;

use leveret_connector::{Context, FileSink, FileSource, Format, Pipeline, Sink, Source, Writer};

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
