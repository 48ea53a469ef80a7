//! A job does no harm to the messages that it does not take.

use leveret_conn::Queue;
use leveret_connector::{DeleteAfter, Error, RabbitSource, Shovel};

use super::jobs::{CLASSIC_AND_QUORUM, Seen, all, assert_each, padded, sorted};
use crate::log::Log;
use crate::rig::{Outcome, assert_matches, next, on_each_broker, side_by_side, soon, until};

fn auto_delete(name: String) -> Queue {
    Queue::new(name).auto_delete(true)
}

#[test]
fn a_limit_is_refused_where_it_would_delete_the_rest_of_an_auto_delete_queue() {
    on_each_broker(async |rig| {
        let (queue, seen) = (rig.holding(auto_delete, 10).await?, Seen::default());
        let ended = soon("the job to end", seen.job(rig.source(&queue).limit(1)).run()).await;
        rig.assert_untouched(&queue, 10).await?;
        assert_matches!(ended, Err(Error::AutoDelete { ready: 10, limit: 1, .. }));
        Ok(())
    });
}

#[test]
fn a_shovel_of_some_of_an_auto_delete_queue_is_refused_and_one_of_all_is_not() {
    on_each_broker(async |rig| {
        let (from, to) = (rig.holding(auto_delete, 10).await?, rig.queue(Queue::new).await?);
        let shovel = Shovel::from_queue(rig.broker(), &from, rig.broker()).dest_queue(&to);
        let ended = soon("a refusal", shovel.delete_after(DeleteAfter::Count(3)).run()).await;
        rig.until_ready(&from, 10).await?;
        assert_matches!(ended, Err(Error::AutoDelete { ready: 10, limit: 3, .. }));

        soon("the shovel to end", rig.shovel_of_all(rig.broker(), &from, &to).run()).await?;
        assert_eq!(rig.take_all(&to).await?, all(0..10));
        Ok(())
    });
}

#[test]
fn an_auto_delete_queue_of_many_windows_is_read_to_its_end_before_it_goes() {
    on_each_broker(async |rig| {
        let queue = rig.holding(auto_delete, 1000).await?;
        assert_eq!(rig.take_all(&queue).await?, all(0..1000));
        rig.until_gone(&queue).await
    });
}

#[test]
fn restarts_over_an_oversized_message_spend_only_its_own_deliveries() {
    on_each_broker(async |rig| {
        let queue = rig.holding(|name| Queue::quorum(name).delivery_limit(20), 300).await?;
        rig.fill(&queue, [padded(1000, 5000)]).await?;
        rig.fill(&queue, 300..1000).await?;

        let source = RabbitSource::new(rig.broker().max_message_bytes(1000), &queue);
        let (seen, mut failures) = (Seen::default(), 0);
        let job = || seen.job(source.clone().until_empty(true));
        while let Err(failure) = soon("a run to end", job().run()).await {
            assert!(failure.to_string().contains("5000 bytes"), "{failure}");
            failures += 1;
            assert!(failures <= 21, "the queue has not dropped the message");
        }
        assert_each(seen.numbers(), 1000);
        assert!(Log::warnings().contains("drops"), "no warning came before the drop");
        Ok(())
    });
}

#[test]
fn a_standby_consumer_says_why_it_waits_and_takes_over_in_its_turn() {
    on_each_broker(async |rig| {
        side_by_side(CLASSIC_AND_QUORUM, async |kind| {
            let queue = rig.queue(|name| kind(name).single_active_consumer(true)).await?;
            rig.fill(&queue, 0..10).await?;
            let mut active = rig.connection.consumer(&queue).prefetch(1).open().await?;
            next(&mut active).await?.ack();
            next(&mut active).await?.ack();

            let explains = |line: &str| line.contains(&queue) && line.contains("another consumer");
            let hand_over = async {
                until("the reason", || Log::warnings().lines().any(explains)).await?;
                Outcome::Ok(active.close().await?)
            };
            let seen = Seen::default();
            let job = seen.job(rig.source(&queue).limit(8)).run();
            let (Ok(()), ended) = tokio::join!(hand_over, job);
            ended?;
            assert_eq!(sorted(seen.numbers()), all(2..10));
            Ok(())
        })
        .await
    });
}
