//! A job that succeeds has reached its end, whatever the link and the broker's counts suggest.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use leveret_conn::{Queue, StreamOffset};
use leveret_connector::{FileSink, Pipeline, RabbitSource};
use leveret_tests::Fault;
use tempfile::TempDir;

use super::jobs::{CLASSIC_AND_QUORUM, Seen, all, assert_each, numbers_in, run, through};
use crate::rig::{on_embedded_and_each_broker, side_by_side, soon};

/// About a third of the bytes that deliver 3,000 small messages.
const MID_FLOW: u64 = 150_000;

#[test]
fn a_stream_is_read_to_its_end_through_a_pause_or_a_cut() {
    on_embedded_and_each_broker(async |rig| {
        let stream = rig.holding(Queue::stream, 4999).await?;
        rig.fill(&stream, [4999]).await?;
        for fault in [Fault::Pause(Duration::from_secs(2)), Fault::Cut] {
            let proxy = rig.failing_after(MID_FLOW, fault);
            let read = run(RabbitSource::new(through(&proxy), &stream).until_empty(true)).await?;
            assert!(read == all(0..5000), "{} of 5000 after {fault:?}", read.len());
            assert!(!proxy.has_pending_fault());
        }
        Ok(())
    });
}

#[test]
fn a_stream_has_an_end_from_every_start() {
    const YEAR_2100: u64 = 4_102_444_800;
    on_embedded_and_each_broker(async |rig| {
        let (empty, ten) = (rig.queue(Queue::stream).await?, rig.holding(Queue::stream, 9).await?);
        rig.fill(&ten, [9]).await?;
        let cases = [
            (&empty, StreamOffset::First, 0..0),
            (&empty, StreamOffset::Last, 0..0),
            (&empty, StreamOffset::At(5), 0..0),
            (&ten, StreamOffset::First, 0..10),
            (&ten, StreamOffset::Age(Duration::from_secs(3600)), 0..10),
            (&ten, StreamOffset::At(9), 9..10),
            (&ten, StreamOffset::Last, 9..10),
            (&ten, StreamOffset::At(10), 0..0),
            (&ten, StreamOffset::At(1000), 0..0),
            (&ten, StreamOffset::Next, 0..0),
            (&ten, StreamOffset::Timestamp(YEAR_2100), 0..0),
        ];
        side_by_side(cases, async |(stream, start, expected)| {
            let read = run(rig.source(stream).stream_offset(start).until_empty(true)).await?;
            assert_eq!(read, all(expected), "from {start:?}");
            Ok(())
        })
        .await
    });
}

#[test]
fn a_shovel_moves_all_of_a_stream_whose_count_lags() {
    on_embedded_and_each_broker(async |rig| {
        let (to, from) = (rig.queue(Queue::new).await?, rig.holding(Queue::stream, 500).await?);
        soon("the shovel to end", rig.shovel_of_all(rig.broker(), &from, &to).run()).await?;
        assert_eq!(rig.take_all(&to).await?, all(0..500));
        Ok(())
    });
}

#[test]
fn a_shovel_moves_all_that_was_queued_through_a_cut() {
    on_embedded_and_each_broker(async |rig| {
        for kind in CLASSIC_AND_QUORUM {
            let (from, to) = (rig.holding(kind, 3000).await?, rig.queue(Queue::new).await?);
            let proxy = rig.failing_after(MID_FLOW, Fault::Cut);
            soon("the shovel to end", rig.shovel_of_all(through(&proxy), &from, &to).run()).await?;
            assert!(!proxy.has_pending_fault());
            rig.assert_holds_each(&to, 3000).await?;
            rig.assert_untouched(&from, 0).await?;
        }
        Ok(())
    });
}

#[test]
fn repeats_after_a_cut_do_not_count_towards_a_limit() {
    on_embedded_and_each_broker(async |rig| {
        for kind in CLASSIC_AND_QUORUM {
            let (queue, folder) = (rig.holding(kind, 3500).await?, TempDir::new()?);
            let (output, state) = (folder.path().join("output"), folder.path().join("state"));
            let proxy = rig.failing_after(MID_FLOW, Fault::Cut);
            let source = RabbitSource::new(through(&proxy), &queue).limit(3000);
            let job = Pipeline::new(source, FileSink::path(&output)).checkpoint_dir(state);
            soon("the job to end", job.run()).await?;
            assert!(!proxy.has_pending_fault());

            let written = numbers_in(&fs::read_to_string(output)?);
            let distinct = BTreeSet::from_iter(&written).len();
            assert!(distinct >= 3000, "only {distinct} were written");
            assert_each([written, rig.take_all(&queue).await?].concat(), 3500);
        }
        Ok(())
    });
}

#[test]
fn a_queue_is_not_empty_while_the_jobs_own_dead_connection_holds_messages() {
    on_embedded_and_each_broker(async |rig| {
        side_by_side(CLASSIC_AND_QUORUM, async |kind| {
            let (queue, seen) = (rig.holding(kind, 3000).await?, Seen::default());
            let proxy = rig.failing_after(MID_FLOW, Fault::ResetClient);
            // The broker lets go of the old connection when it misses its heartbeats.
            let broker = through(&proxy).heartbeat(Duration::from_secs(2));
            let job = seen.job(RabbitSource::new(broker, &queue).until_empty(true));
            soon("the job to end", job.run()).await?;
            assert!(!proxy.has_pending_fault());
            assert_each(seen.numbers(), 3000);
            Ok(())
        })
        .await
    });
}
