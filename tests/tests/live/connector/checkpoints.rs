//! Nothing is acked until its checkpoint commits.

use std::time::Duration;

use leveret_conn::{Connection, Queue};
use leveret_connector::{Context, RabbitSource, Reader, Record, Source};
use leveret_tests::Proxy;

use super::jobs::{CLASSIC_AND_QUORUM, Seen, all, numbers, run, sorted, take};
use crate::rig::{Outcome, eventually, on_each_broker, soon};

#[test]
fn a_barrier_that_is_aborted_or_cut_short_by_a_crash_redelivers_everything() {
    on_each_broker(async |rig| {
        for (kind, crashes) in
            CLASSIC_AND_QUORUM.into_iter().flat_map(|kind| [(kind, false), (kind, true)])
        {
            let (queue, proxy) = (rig.holding(kind, 50).await?, Proxy::start(&rig.url));
            let source = RabbitSource::new(Connection::builder(proxy.url()).recovery(None), &queue);
            let mut reader = source.open(Context::default()).await?;
            take(&mut reader, 50).await?;
            reader.barrier(1);
            if crashes {
                proxy.cut_connections();
            } else {
                reader.committer().abort(1);
            }
            reader.committer().commit(1);
            reader.close().await?;

            let again = take(&mut rig.source(&queue).open(Context::default()).await?, 50).await?;
            assert_eq!(sorted(numbers(&again)), all(0..50));
            assert!(again.iter().all(Record::redelivered));
        }
        Ok(())
    });
}

#[test]
fn a_commit_redelivers_nothing_that_it_covers_and_all_that_came_after_its_barrier() {
    on_each_broker(async |rig| {
        for (kind, later) in CLASSIC_AND_QUORUM.into_iter().flat_map(|kind| [(kind, 0), (kind, 10)])
        {
            let queue = rig.holding(kind, 50).await?;
            let mut reader = rig.source(&queue).open(Context::default()).await?;
            take(&mut reader, 50).await?;
            reader.barrier(1);
            rig.fill(&queue, 50..50 + later).await?;
            take(&mut reader, later as usize).await?;
            reader.committer().commit(1);
            reader.close().await?;

            rig.until_ready(&queue, later).await?;
            assert_eq!(
                sorted(run(rig.source(&queue).until_empty(true)).await?),
                all(50..50 + later)
            );
        }
        Ok(())
    });
}

#[test]
fn an_existing_quorum_or_ttl_queue_is_read_with_the_default_options() {
    on_each_broker(async |rig| {
        let with_ttl: fn(_) -> _ = |name| Queue::new(name).message_ttl(Duration::from_secs(600));
        for kind in [Queue::quorum, with_ttl] {
            let queue = rig.holding(kind, 600).await?;
            assert_eq!(run(rig.source(&queue).until_empty(true)).await?, all(0..600));
            rig.assert_untouched(&queue, 0).await?;
        }
        Ok(())
    });
}

#[test]
fn four_readers_share_a_queue_and_killing_one_loses_nothing() {
    on_each_broker(async |rig| {
        let (queue, proxy) = (rig.queue(Queue::quorum).await?, Proxy::start(&rig.url));
        let doomed = RabbitSource::new(Connection::builder(proxy.url()).recovery(None), &queue);
        let mut doomed = doomed.prefetch(20).open(Context::default()).await?;

        let seen = [(); 3].map(|()| Seen::default());
        let total = || seen.iter().flat_map(Seen::numbers).collect::<Vec<_>>();
        let until_all =
            || eventually("every message", async || Ok((total().len() >= 2000).then_some(())));
        let survivor = async |seen: &Seen| {
            let job = seen.job(rig.source(&queue).prefetch(20));
            job.run_until(async { _ = until_all().await }).await
        };
        let kill = async {
            let consumers = async || {
                Ok((rig.connection.inspect_queue(&queue).await?.consumers() == 4).then_some(()))
            };
            eventually("four consumers", consumers).await?;
            rig.fill(&queue, 0..2000).await?;
            take(&mut doomed, 20).await?;
            doomed.barrier(1);
            proxy.cut_connections();
            Outcome::Ok(())
        };
        let survivors = futures_util::future::try_join_all(seen.iter().map(survivor));
        let (ended, Ok(())) = soon("the readers", async { tokio::join!(survivors, kill) }).await;
        ended?;

        assert_eq!(sorted(total()), all(0..2000));
        assert!(seen.iter().all(|seen| !seen.numbers().is_empty()));
        rig.assert_untouched(&queue, 0).await
    });
}
