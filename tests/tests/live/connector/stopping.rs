//! A source that ends in order costs no message a delivery.

use leveret_conn::Queue;
use leveret_connector::{AckMode, Context, Count, Ending, Meter, Reader, Source};

use super::jobs::{CLASSIC_AND_QUORUM, Seen, all, run, sorted, take};
use crate::rig::{eventually, on_embedded_and_each_broker};

#[test]
fn two_hundred_individual_acks_on_a_quorum_queue_outlast_a_prompt_exit() {
    on_embedded_and_each_broker(async |rig| {
        let queue = rig.holding(Queue::quorum, 200).await?;
        let source = || rig.source(&queue).ack_mode(AckMode::Individual);
        let mut reader = source().open(Context::default()).await?;
        take(&mut reader, 200).await?;
        reader.barrier(1);
        reader.committer().commit(1);
        reader.close().await?;
        rig.assert_untouched(&queue, 0).await?;

        // With a limit, no wait for quiet comes between the last acks and the close.
        rig.fill(&queue, 0..300).await?;
        assert_eq!(run(source().prefetch(100).limit(300)).await?, all(0..300));
        rig.assert_untouched(&queue, 0).await
    });
}

#[test]
fn a_stop_in_mid_flow_on_a_quorum_queue_redelivers_nothing() {
    on_embedded_and_each_broker(async |rig| {
        for (ack_mode, parallelism) in [(AckMode::Cumulative, 1), (AckMode::Individual, 3)] {
            let (queue, seen) = (rig.holding(Queue::quorum, 4000).await?, Seen::default());
            let source = rig.source(&queue).prefetch(50).ack_mode(ack_mode);
            let job = seen.job(source.parallelism(parallelism)).max_rate(2000.0);
            let under_way =
                eventually("a flow", async || Ok((seen.numbers().len() > 300).then_some(())));
            assert_eq!(job.run_until(async { _ = under_way.await }).await?, Ending::Stopped);

            let moved = seen.numbers().len() as u32;
            rig.until_ready(&queue, 4000 - moved).await?;
            assert_eq!(sorted(seen.numbers()), all(0..moved), "none is lost, but some went back");
            rig.assert_untouched(&queue, 4000 - moved).await?;
        }
        Ok(())
    });
}

#[test]
fn a_limit_moves_exactly_that_many_and_no_other_is_delivered() {
    const PREFETCH: u32 = 16;
    on_embedded_and_each_broker(async |rig| {
        for kind in CLASSIC_AND_QUORUM {
            for parallelism in [1, 3] {
                // Were one run to touch a message that it left, the next would find it marked.
                let (queue, mut moved) = (rig.holding(kind, 200).await?, 0);
                for limit in [0, 1, PREFETCH, 2 * PREFETCH, 5 * PREFETCH + 1] {
                    let source = rig.source(&queue).prefetch(PREFETCH as u16).limit(limit.into());
                    let (seen, meter) = (Seen::default(), Meter::default());
                    seen.job(source.parallelism(parallelism)).meter(meter.clone()).run().await?;
                    assert_eq!(sorted(seen.numbers()), all(moved..moved + limit));
                    assert_eq!(meter.get(Count::Redelivered), 0);
                    moved += limit;
                }
                rig.assert_untouched(&queue, 200 - moved).await?;
            }
        }
        Ok(())
    });
}
