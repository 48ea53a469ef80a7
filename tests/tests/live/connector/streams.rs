//! Where a stream is read from.

use std::fs;
use std::time::{Duration, SystemTime};

use leveret_conn::{Connection, Queue, StreamOffset};
use leveret_connector::{
    Context, FileSink, Pipeline, QueueType, RabbitSource, Reader, Source, Split,
};
use leveret_tests::Proxy;
use tempfile::TempDir;
use tokio::time::sleep;

use super::jobs::{all, numbers, padded, run, take, through};
use crate::log::Log;
use crate::rig::{Outcome, Rig, eventually, next, on_each_broker, on_embedded_and_each_broker};

/// Waits for the start of the next second, and gives it.
async fn next_second() -> Outcome<u64> {
    let now = SystemTime::UNIX_EPOCH.elapsed()?;
    sleep(Duration::from_millis((1010 - now.subsec_millis()).into())).await;
    Ok(now.as_secs() + 1)
}

#[test]
fn a_stream_starts_at_each_form_of_offset() {
    on_embedded_and_each_broker(async |rig| {
        let stream = rig.holding(Queue::stream, 5).await?;
        let between = next_second().await?;
        rig.fill(&stream, 5..9).await?;
        rig.fill(&stream, [9]).await?;

        let starts = [
            (StreamOffset::First, 0),
            (StreamOffset::At(3), 3),
            (StreamOffset::Age(Duration::from_secs(3600)), 0),
            (StreamOffset::Timestamp(between), 5),
            (StreamOffset::Last, 9),
            (StreamOffset::Next, 10),
        ];
        let mut readers = Vec::new();
        for (offset, first) in starts {
            let source = rig.source(&stream).stream_offset(offset);
            readers.push((source.open(Context::default()).await?, offset, first));
        }
        rig.fill(&stream, [10]).await?;
        for (mut reader, offset, first) in readers {
            let read = take(&mut reader, 11 - first as usize).await?;
            assert_eq!(numbers(&read), all(first..11), "from {offset:?}");
        }
        Ok(())
    });
}

#[test]
fn a_stream_is_known_without_being_told_and_has_one_reader_whatever_the_parallelism() {
    on_embedded_and_each_broker(async |rig| {
        let stream = rig.holding(Queue::stream, 700).await?;
        assert_eq!(run(rig.source(&stream).parallelism(3).limit(700)).await?, all(0..700));

        let created = rig.name();
        let source = rig.source(&created).queue_type(QueueType::Stream).until_empty(true);
        assert_eq!(run(source).await?, all(0..0));
        Ok(rig.connection.declare_queue(Queue::stream(created)).await.map(drop)?)
    });
}

#[test]
fn a_stream_read_to_99_resumes_at_100_after_a_reconnect() {
    on_embedded_and_each_broker(async |rig| {
        let (stream, proxy) = (rig.holding(Queue::stream, 100).await?, Proxy::start(&rig.url));
        let source = RabbitSource::new(Connection::builder(proxy.url()), &stream);
        let mut reader = source.open(Context::default()).await?;
        assert_eq!(numbers(&take(&mut reader, 100).await?), all(0..100));
        proxy.cut_connections();
        rig.fill(&stream, 100..150).await?;
        assert_eq!(numbers(&take(&mut reader, 50).await?), all(100..150));
        assert_eq!(
            Split::held_in(&reader.barrier(1))?[0].stream_offset(),
            Some(StreamOffset::At(150))
        );
        Ok(())
    });
}

#[test]
fn a_stream_read_to_99_resumes_at_100_after_a_restart_at_any_parallelism() {
    on_embedded_and_each_broker(async |rig| {
        let (stream, folder) = (rig.holding(Queue::stream, 150).await?, TempDir::new()?);
        let (output, state) = (folder.path().join("output"), folder.path().join("state"));
        for (parallelism, limit, total) in [(1, 100, 100), (3, 20, 120), (1, 30, 150)] {
            let source = rig.source(&stream).parallelism(parallelism).limit(limit);
            Pipeline::new(source, FileSink::path(&output)).checkpoint_dir(&state).run().await?;
            let expected: String = (0..total).map(|number| format!("{number}\n")).collect();
            assert_eq!(fs::read_to_string(&output)?, expected);
        }
        Ok(())
    });
}

#[test]
fn a_start_of_next_skips_nothing_that_is_written_while_the_job_is_down() {
    on_embedded_and_each_broker(async |rig| {
        let stream = rig.holding(Queue::stream, 5).await?;
        next_second().await?;
        let source = || rig.source(&stream).stream_offset(StreamOffset::Next);
        let state = source().open(Context::default().durable(None)).await?.barrier(0);
        rig.fill(&stream, 5..8).await?;
        let mut restored = source().open(Context::default().durable(Some(state))).await?;
        assert_eq!(numbers(&take(&mut restored, 3).await?), all(5..8));
        Ok(())
    });
}

#[test]
fn a_start_of_next_neither_replays_nor_skips_after_a_reconnect_before_the_first_message() {
    on_embedded_and_each_broker(async |rig| {
        let (stream, proxy) = (rig.holding(Queue::stream, 5).await?, Proxy::start(&rig.url));
        let source = RabbitSource::new(through(&proxy), &stream).stream_offset(StreamOffset::Next);
        let mut reader = source.open(Context::default()).await?;
        proxy.refuse_for(Duration::MAX);
        proxy.cut_connections();
        rig.fill(&stream, 5..8).await?;
        proxy.stop_refusing();
        assert_eq!(numbers(&take(&mut reader, 3).await?), all(5..8));
        Ok(())
    });
}

/// The broker begins each segment with a record of its own, which takes an offset.
fn with_small_segments(name: String) -> Queue {
    Queue::stream(name).argument("x-stream-max-segment-size-bytes", 1000)
}

async fn offset_at(rig: &Rig, stream: &str, start: StreamOffset) -> Outcome<u64> {
    let mut consumer = rig.connection.consumer(stream).stream_offset(start).open().await?;
    Ok(next(&mut consumer).await?.stream_offset().ok_or("a delivery without an offset")?)
}

#[test]
fn offsets_that_jump_with_nothing_removed_bring_no_warning_and_hide_no_end() {
    on_each_broker(async |rig| {
        let stream = rig.queue(with_small_segments).await?;
        for number in 0..6 {
            rig.fill(&stream, [padded(number, 2000)]).await?;
        }
        assert_eq!(rig.take_all(&stream).await?, all(0..6));
        rig.fill(&stream, [6]).await?;
        assert!(offset_at(rig, &stream, StreamOffset::Last).await? > 6, "no offset has jumped");
        assert_eq!(Log::warnings(), "");
        Ok(())
    });
}

#[test]
fn a_start_that_retention_has_removed_brings_a_warning() {
    on_embedded_and_each_broker(async |rig| {
        let stream = rig.queue(|name| with_small_segments(name).max_length_bytes(3000)).await?;
        eventually("the first messages to go", async || {
            rig.fill(&stream, [padded(0, 2000)]).await?;
            Ok((offset_at(rig, &stream, StreamOffset::First).await? > 10).then_some(()))
        })
        .await?;
        run(rig.source(&stream).stream_offset(StreamOffset::At(1)).limit(1)).await?;
        assert!(Log::warnings().contains("retention"));
        Ok(())
    });
}
