//! A backup and its restoration, judged by another client.

use leveret_conn::Queue;
use leveret_connector::{FileSink, FileSource, Format, Pipeline, RabbitSink};
use leveret_tests::pika_python;
use tempfile::TempDir;

use crate::rig::{Outcome, on_each_broker};

const PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/peers/dump_peer.py");

fn pika(arguments: [&str; 3]) -> Outcome {
    let output = pika_python().ok_or("no Python")?.arg(PEER).args(arguments).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

#[test]
fn a_restored_dump_has_the_body_every_property_and_each_headers_type() {
    if pika_python().is_none() {
        return;
    }
    on_each_broker(async |rig| {
        let (old, new) = (rig.queue(Queue::new).await?, rig.queue(Queue::new).await?);
        let folder = TempDir::new()?;
        let path = folder.path().join("dump");
        pika(["send", &rig.url, &old])?;

        let backup = FileSink::path(&path).format(Format::Dump);
        Pipeline::new(rig.source(&old).until_empty(true), backup).run().await?;
        let restore = RabbitSink::new(rig.broker()).queue(&new).keep_properties();
        Pipeline::new(FileSource::path(&path).format(Format::Dump), restore).run().await?;
        pika(["check", &rig.url, &new])
    });
}
