//! Each option of a queue takes effect.

use std::time::Duration;

use leveret_conn::{
    Connection, DeleteIf, Exchange, Overflow, Properties, PublishError, Queue, ReplyCode,
};

use crate::rig::{
    Outcome, Rig, ack_next, assert_matches, assert_refused, assert_says, body, eventually, header,
    next, on_embedded_and_each_broker, text, text_with,
};

const BRIEF: Duration = Duration::from_millis(50);

#[test]
fn each_kind_of_queue_is_of_its_type() {
    on_embedded_and_each_broker(async |rig| {
        let kinds: [fn(String) -> Queue; 3] = [Queue::classic, Queue::quorum, Queue::stream];
        for (index, kind) in kinds.into_iter().enumerate() {
            let queue = rig.queue(kind).await?;
            rig.fill(&queue, ["kept"]).await?;
            rig.connection.declare_queue(kind(queue.clone())).await?;

            let next_kind = kinds[(index + 1) % 3](queue);
            let refusal = rig.connection.declare_queue(next_kind).await.unwrap_err();
            assert_says(&refusal, "x-queue-type");
            assert_says(&refusal, ["classic", "quorum", "stream"][index]);
        }
        Ok(())
    });
}

#[test]
fn a_queue_is_counted_purged_and_deleted_on_condition() {
    on_embedded_and_each_broker(async |rig| {
        let (connection, queue) = (&rig.connection, rig.queue(Queue::classic).await?);
        let refuses = async |only| {
            let deleted = connection.delete_queue_if(&queue, only).await;
            assert_refused(deleted, ReplyCode::PRECONDITION_FAILED);
        };
        rig.fill(&queue, 1..=3).await?;
        refuses(DeleteIf::Empty).await;
        refuses(DeleteIf::EmptyAndUnused).await;
        assert_eq!(connection.purge_queue(&queue).await?, 3);

        let consumer = connection.consumer(&queue).open().await?;
        let info = connection.inspect_queue(&queue).await?;
        assert_eq!((info.ready(), info.consumers()), (0, 1));
        refuses(DeleteIf::Unused).await;
        refuses(DeleteIf::EmptyAndUnused).await;
        consumer.close().await?;

        rig.fill(&queue, 1..=2).await?;
        assert_eq!(connection.delete_queue_if(&queue, DeleteIf::Unused).await?, 2);
        assert_refused(connection.inspect_queue(&queue).await, ReplyCode::NOT_FOUND);

        let queue = rig.queue(Queue::classic).await?;
        rig.fill(&queue, 1..=4).await?;
        assert_eq!(connection.delete_queue(&queue).await?, 4);
        Ok(())
    });
}

#[test]
fn exclusive_and_temporary_queues_belong_to_one_connection_and_end_with_it() {
    on_embedded_and_each_broker(async |rig| {
        for queue in [Queue::new(rig.name()).exclusive(true), Queue::temporary()] {
            let owner = Connection::connect(&rig.url).await?;
            let queue = owner.declare_queue(queue).await?.name().to_string();
            let stranger = rig.connection.consumer(&queue).open().await;
            assert_refused(stranger, ReplyCode::RESOURCE_LOCKED);
            owner.close().await?;
            rig.until_gone(&queue).await?;
        }
        Ok(())
    });
}

#[test]
fn auto_delete_and_expiring_queues_go_when_unused() {
    on_embedded_and_each_broker(async |rig| {
        let fleeting = rig.queue(|name| Queue::new(name).auto_delete(true)).await?;
        rig.connection.consumer(&fleeting).open().await?.close().await?;
        rig.until_gone(&fleeting).await?;

        // Inspecting a queue would count as using it, and publishing does not.
        let expiring = rig.queue(|name| Queue::classic(name).expires(BRIEF)).await?;
        eventually("the queue to expire", async || {
            let fate = rig.publish("", &expiring, text("anyone?")).await;
            Ok(matches!(fate, Err(PublishError::Returned { .. })).then_some(()))
        })
        .await
    });
}

#[test]
fn a_message_dies_at_the_queues_ttl_or_its_own() {
    on_embedded_and_each_broker(async |rig| {
        let (queue, dead) = dead_lettering(rig, |name| Queue::new(name).message_ttl(BRIEF)).await?;
        rig.fill(&queue, ["stale"]).await?;
        assert_died(rig, &dead, "stale", "expired").await?;

        let (queue, dead) = dead_lettering(rig, Queue::new).await?;
        rig.publish("", &queue, text_with("brief", Properties::builder().expiration("50"))).await?;
        assert_died(rig, &dead, "brief", "expired").await
    });
}

#[test]
fn a_full_queue_does_as_its_overflow_says() {
    on_embedded_and_each_broker(async |rig| {
        let limits: [fn(Queue) -> Queue; 2] =
            [|queue| queue.max_length(2), |queue| queue.max_length_bytes(7)];
        for limit in limits {
            for (overflow, nacks, kept, dies) in [
                (Overflow::DropHead, false, "two six", Some("one")),
                (Overflow::RejectPublish, true, "one two", None),
                (Overflow::RejectPublishDeadLetter, true, "one two", Some("six")),
            ] {
                let limited = |name| limit(Queue::classic(name)).overflow(overflow);
                let (queue, dead) = dead_lettering(rig, limited).await?;
                rig.fill(&queue, ["one", "two"]).await?;

                let third = rig.publish("", &queue, text("six")).await;
                assert_eq!(
                    matches!(third, Err(PublishError::Nacked { .. })),
                    nacks,
                    "{overflow:?}"
                );
                assert_eq!(rig.drain(&queue).await?, kept, "{overflow:?}");
                match dies {
                    Some(victim) => assert_died(rig, &dead, victim, "maxlen").await?,
                    None => assert_eq!(rig.drain(&dead).await?, ""),
                }
            }
        }
        Ok(())
    });
}

#[test]
fn a_rejected_message_is_dead_lettered() {
    on_embedded_and_each_broker(async |rig| {
        let (queue, dead) = dead_lettering(rig, Queue::new).await?;
        rig.fill(&queue, ["bad"]).await?;
        let mut consumer = rig.connection.consumer(&queue).open().await?;
        next(&mut consumer).await?.reject();
        assert_died(rig, &dead, "bad", "rejected").await
    });
}

#[test]
fn a_quorum_queue_gives_up_at_its_delivery_limit() {
    on_embedded_and_each_broker(async |rig| {
        let (queue, dead) =
            dead_lettering(rig, |name| Queue::quorum(name).delivery_limit(2)).await?;
        rig.fill(&queue, ["poison"]).await?;
        let mut consumer = rig.connection.consumer(&queue).open().await?;
        for earlier in 0..3 {
            let delivery = next(&mut consumer).await?;
            let count = header(&delivery, "x-delivery-count").and_then(|count| count.as_i64());
            assert_eq!(count.unwrap_or(0), earlier);
            delivery.requeue();
        }
        assert_died(rig, &dead, "poison", "delivery_limit").await
    });
}

#[test]
fn a_priority_queue_delivers_the_most_urgent_first() {
    on_embedded_and_each_broker(async |rig| {
        let queue = rig.queue(|name| Queue::classic(name).max_priority(5)).await?;
        for priority in [1, 5, 0, 9, 3] {
            let properties = Properties::builder().priority(priority);
            rig.publish("", &queue, text_with(priority, properties)).await?;
        }
        // 9 counts as the highest, which is 5.
        assert_eq!(rig.drain(&queue).await?, "5 9 3 1 0");
        Ok(())
    });
}

#[test]
fn a_single_active_consumer_gets_everything_until_it_leaves() {
    on_embedded_and_each_broker(async |rig| {
        let queue = rig.queue(|name| Queue::new(name).single_active_consumer(true)).await?;
        let mut active = rig.connection.consumer(&queue).open().await?;
        let mut standby = rig.connection.consumer(&queue).open().await?;
        rig.fill(&queue, 1..=4).await?;
        assert_eq!(ack_next(&mut active, 4).await?, "1 2 3 4");

        active.close().await?;
        rig.fill(&queue, [5]).await?;
        assert_eq!(ack_next(&mut standby, 1).await?, "5");
        Ok(())
    });
}

#[test]
fn a_free_form_argument_replaces_a_typed_one() {
    on_embedded_and_each_broker(async |rig| {
        let limited = |name| Queue::classic(name).max_length(100).argument("x-max-length", 1);
        let queue = rig.queue(limited).await?;
        rig.fill(&queue, 1..=3).await?;
        assert_eq!(rig.drain(&queue).await?, "3");

        let malformed = Queue::new(rig.name()).argument("x-max-length", "many");
        assert_matches!(
            rig.connection.declare_queue(malformed).await,
            Err(error) if error.to_string().contains("x-max-length")
        );
        Ok(())
    });
}

/// A queue, and the queue of its dead letters, which only their new routing key reaches.
async fn dead_lettering(rig: &Rig, named: impl Fn(String) -> Queue) -> Outcome<(String, String)> {
    let exchange = rig.exchange(Exchange::direct).await?;
    let dead = rig.bound_queue(&exchange, "dead").await?;
    let queue = |name| named(name).dead_letter_exchange(&exchange).dead_letter_routing_key("dead");
    Ok((rig.queue(queue).await?, dead))
}

async fn assert_died(rig: &Rig, dead: &str, victim: &str, reason: &str) -> Outcome {
    let letter = rig.take(dead).await?;
    assert_eq!(body(&letter), victim);
    assert_eq!(header(&letter, "x-first-death-reason"), Some(reason.into()));
    Ok(())
}
