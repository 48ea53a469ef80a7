use std::time::Duration;

use leveret_conn::Queue;
use leveret_connector::{Context, Error, Peek, Source};
use leveret_tests::Fault;

use super::jobs::{Seen, all, run, sorted, through};
use crate::rig::{assert_matches, next, on_embedded_and_each_broker, soon};

#[test]
fn a_peek_at_a_classic_queue_or_a_stream_leaves_it_in_order() {
    on_embedded_and_each_broker(async |rig| {
        for kind in [Queue::classic, Queue::stream] {
            let queue = rig.holding(kind, 10).await?;
            assert_eq!(run(Peek::new(rig.broker(), &queue, 4)).await?, all(0..4));
            assert_eq!(run(rig.source(&queue).limit(10)).await?, all(0..10));
        }
        Ok(())
    });
}

#[test]
fn a_peek_at_a_quorum_queue_is_refused_unless_it_is_forced() {
    on_embedded_and_each_broker(async |rig| {
        let queue = rig.holding(Queue::quorum, 10).await?;
        let peek = Peek::new(rig.broker(), &queue, 4);
        let refusal = peek.clone().open(Context::default()).await.unwrap_err();
        assert_matches!(refusal, Error::QuorumPeek { .. });
        rig.assert_untouched(&queue, 10).await?;

        rig.fill(&queue, 10..20).await?;
        assert_eq!(run(peek.force(true)).await?, all(10..14));
        assert_eq!(sorted(run(rig.source(&queue).limit(10)).await?), all(10..20));
        Ok(())
    });
}

#[test]
fn a_forced_peek_keeps_a_quorum_queue_in_order() {
    on_embedded_and_each_broker(async |rig| {
        // Without a delivery limit, RabbitMQ 3 puts what comes back behind the rest.
        let limited: fn(_) -> _ = |name| Queue::quorum(name).delivery_limit(20);
        for (kind, count) in [(limited, 12), (limited, 5), (Queue::quorum, 12)] {
            let queue = rig.holding(kind, 12).await?;
            let peek = Peek::new(rig.broker(), &queue, count).force(true);
            assert_eq!(run(peek).await?, all(0..count.into()));
            rig.until_ready(&queue, 12).await?;
            assert_eq!(rig.take_all(&queue).await?, all(0..12), "after a peek at {count}");
        }
        Ok(())
    });
}

#[test]
fn a_peek_at_a_short_stream_shows_all_of_it_through_a_pause() {
    on_embedded_and_each_broker(async |rig| {
        let stream = rig.queue(Queue::stream).await?;
        assert_eq!(run(Peek::new(rig.broker(), &stream, 1000)).await?, all(0..0));

        rig.fill(&stream, 0..499).await?;
        rig.fill(&stream, [499]).await?;
        let proxy = rig.failing_after(20_000, Fault::Pause(Duration::from_secs(3)));
        let shown = run(Peek::new(through(&proxy), &stream, 1000)).await?;
        assert!(shown == all(0..500), "{} of 500 were shown", shown.len());
        assert!(!proxy.has_pending_fault());
        Ok(())
    });
}

#[test]
fn a_peek_at_a_queue_that_serves_only_another_consumer_says_so() {
    on_embedded_and_each_broker(async |rig| {
        let queue =
            rig.holding(|name| Queue::quorum(name).single_active_consumer(true), 10).await?;
        let mut active = rig.connection.consumer(&queue).prefetch(1).open().await?;
        let _held = next(&mut active).await?;

        let peek = Seen::default().job(Peek::new(rig.broker(), &queue, 4).force(true));
        assert_matches!(soon("the peek to end", peek.run()).await, Err(Error::Standby { .. }));
        Ok(())
    });
}
