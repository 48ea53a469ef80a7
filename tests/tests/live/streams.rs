//! Stream queues, and the places to start reading them.

use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use leveret_conn::{Queue, StreamOffset};
use tokio::time::sleep;

use crate::rig::{
    ack_next, assert_matches, eventually, header, next, on_embedded_and_each_broker, patterned,
};

#[test]
fn a_stream_is_read_from_each_kind_of_offset() {
    on_embedded_and_each_broker(async |rig| {
        let stream = rig.queue(Queue::stream).await?;
        let from = |offset| rig.connection.consumer(&stream).stream_offset(offset).open();
        // Each is confirmed before the next, and so is a chunk of its own.
        for body in ["a", "b", "c"] {
            rig.fill(&stream, [body]).await?;
        }
        // Times are in whole seconds, so a second ago is then surely after all three.
        sleep(Duration::from_millis(2500)).await;
        let a_second_ago = SystemTime::UNIX_EPOCH.elapsed()?.as_secs() - 1;

        let mut readers = Vec::new();
        for (offset, bodies) in [
            (StreamOffset::First, "a b c d e"),
            (StreamOffset::Last, "c d e"),
            (StreamOffset::Next, "d e"),
            (StreamOffset::At(1), "b c d e"),
            (StreamOffset::Age(Duration::from_secs(3600)), "a b c d e"),
            (StreamOffset::Age(Duration::from_secs(1)), "d e"),
        ] {
            readers.push((from(offset).await?, bodies));
        }
        rig.fill(&stream, ["d", "e"]).await?;
        readers.push((from(StreamOffset::Timestamp(a_second_ago)).await?, "d e"));

        for (mut reader, bodies) in readers {
            assert_eq!(ack_next(&mut reader, bodies.split(' ').count()).await?, bodies);
        }
        Ok(())
    });
}

#[test]
fn a_stream_forgets_segments_past_its_age_or_size() {
    on_embedded_and_each_broker(async |rig| {
        let limits: [fn(Queue) -> Queue; 2] =
            [|queue| queue.max_age(Duration::from_secs(1)), |queue| queue.max_length_bytes(5000)];
        for limit in limits {
            let segment = "x-stream-max-segment-size-bytes";
            let stream =
                rig.queue(|name| limit(Queue::stream(name)).argument(segment, 1000)).await?;
            eventually("the first message to go", async || {
                // Retention is applied when a segment fills.
                rig.publish("", &stream, patterned(1000)).await?;
                let reader = rig.connection.consumer(&stream).stream_offset(StreamOffset::First);
                // A reader of a segment that is being deleted may fail, and is then not needed.
                let Ok(mut reader) = reader.open().await else { return Ok(None) };
                let oldest = next(&mut reader).await?;
                let offset = header(&oldest, "x-stream-offset").and_then(|offset| offset.as_i64());
                Ok(offset.filter(|&offset| offset > 0))
            })
            .await?;
        }
        Ok(())
    });
}

/// RabbitMQ 3 closes the connection if a stream's delivery is nacked.
#[test]
fn dropped_and_rejected_deliveries_of_a_stream_only_make_room() {
    on_embedded_and_each_broker(async |rig| {
        let stream = rig.queue(Queue::stream).await?;
        let mut events = rig.connection.events();
        for body in 1..=6 {
            rig.fill(&stream, [body]).await?;
        }
        let from_first = rig.connection.consumer(&stream).stream_offset(StreamOffset::First);
        let mut reader = from_first.prefetch(1).open().await?;
        drop(next(&mut reader).await?);
        next(&mut reader).await?.reject();
        next(&mut reader).await?.requeue();
        assert_eq!(ack_next(&mut reader, 1).await?, "4");
        rig.connection.inspect_queue(&stream).await?;
        assert_matches!(events.recv().now_or_never(), None);
        Ok(())
    });
}
