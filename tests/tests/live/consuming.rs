//! Consumers, `get`, and the ways to settle.

use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{FutureExt, TryStreamExt};
use leveret_conn::{Connection, Consumer, Error, Properties, Queue, ReplyCode, Route};

use crate::rig::{
    ack_next, assert_matches, assert_refused, body, eventually, next, on_each_broker, patterned,
    soon, text, text_with,
};

#[test]
fn get_fetches_one_message_and_recover_requeues_it() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        assert!(rig.channel.get(&queue).await?.is_none());
        rig.fill(&queue, ["only"]).await?;
        let first = rig.channel.get(&queue).await?.ok_or("the queue is empty")?;
        assert!(!first.redelivered() && first.is_unsettled());

        rig.channel.recover().await?;
        assert!(!first.is_unsettled());
        // Were this written, the broker would close the channel.
        first.ack();
        assert!(rig.take(&queue).await?.redelivered());
        Ok(rig.channel.close().await?)
    });
}

#[test]
fn only_acked_and_rejected_deliveries_leave_the_queue() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        rig.fill(&queue, ["acked", "requeued", "rejected", "dropped", "unread"]).await?;
        let mut consumer = rig.connection.consumer(&queue).open().await?;
        next(&mut consumer).await?.ack();
        next(&mut consumer).await?.requeue();
        next(&mut consumer).await?.reject();
        drop(next(&mut consumer).await?);
        consumer.close().await?;

        rig.until_ready(&queue, 3).await?;
        let left = rig.drain(&queue).await?;
        let mut left: Vec<_> = left.split(' ').collect();
        left.sort_unstable();
        assert_eq!(left, ["dropped", "requeued", "unread"]);
        Ok(())
    });
}

#[test]
fn receipts_settle_once_in_any_order() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        rig.fill(&queue, 0..6).await?;
        let mut events = rig.connection.events();
        let mut consumer = rig.connection.consumer(&queue).open().await?;
        let mut batch = Vec::new();
        while batch.len() < 6 {
            soon("deliveries", consumer.recv_many_split(&mut batch, 6)).await?;
        }
        let receipts: Vec<_> = batch.into_iter().filter_map(|(_, receipt)| receipt).collect();

        let acker = consumer.acker();
        assert!(acker.ack_alone(receipts[3]) && acker.reject(receipts[1]));
        assert!(!acker.ack(receipts[3]) && !acker.requeue(receipts[1]));
        assert!(acker.ack_through(receipts[3]) && acker.ack(receipts[5]));
        consumer.close().await?;

        rig.until_ready(&queue, 1).await?;
        assert_eq!(rig.drain(&queue).await?, "4");
        assert_matches!(events.recv().now_or_never(), None);
        Ok(())
    });
}

#[test]
fn a_burst_of_acks_on_a_quorum_queue_outlasts_the_close() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::quorum).await?;
        rig.fill(&queue, 0..200).await?;
        let connection = Connection::connect(&rig.url).await?;
        let mut consumer = connection.consumer(&queue).open().await?;
        let mut batch = Vec::new();
        while batch.len() < 200 {
            soon("deliveries", consumer.recv_many(&mut batch, 200)).await?;
        }
        batch.into_iter().for_each(|delivery| delivery.ack());
        connection.close().await?;

        eventually("the consumer to go", async || {
            Ok((rig.connection.inspect_queue(&queue).await?.consumers() == 0).then_some(()))
        })
        .await?;
        assert_eq!(rig.drain(&queue).await?, "");
        Ok(())
    });
}

#[test]
fn prefetch_limits_each_consumer_and_shared_prefetch_their_sum() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        rig.fill(&queue, 0..20).await?;
        let _alone = rig.connection.consumer(&queue).prefetch(3).open().await?;
        rig.until_ready(&queue, 17).await?;

        let queue = rig.queue(Queue::classic).await?;
        rig.channel.set_shared_prefetch(5).await?;
        let sharing = || rig.channel.consumer(&queue).prefetch(4).open();
        let _both = [sharing().await?, sharing().await?];
        rig.fill(&queue, 0..20).await?;
        rig.until_ready(&queue, 15).await
    });
}

#[test]
fn the_consumer_of_higher_priority_gets_all_that_it_has_room_for() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        let mut low = rig.connection.consumer(&queue).open().await?;
        let mut high = rig.connection.consumer(&queue).priority(10).prefetch(3).open().await?;
        rig.fill(&queue, 1..=5).await?;
        assert_eq!(ack_next(&mut low, 2).await?, "4 5");
        assert_eq!(ack_next(&mut high, 3).await?, "1 2 3");
        Ok(())
    });
}

#[test]
fn an_exclusive_consumer_has_its_tag_and_shuts_others_out() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        let only = rig.connection.consumer(&queue).tag("only").exclusive(true).open().await?;
        assert_eq!(only.tag(), "only");
        assert_refused(rig.connection.consumer(&queue).open().await, ReplyCode::ACCESS_REFUSED);
        assert_refused(rig.connection.consumer(rig.name()).open().await, ReplyCode::NOT_FOUND);
        Ok(())
    });
}

#[test]
fn what_came_before_a_cancel_is_still_handed_over() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        rig.fill(&queue, 0..500).await?;
        let mut consumer = rig.connection.consumer(&queue).prefetch(500).open().await?;
        consumer.cancel().await?;
        let mut handed_over = 0;
        while let Some(delivery) = consumer.try_next().await? {
            assert_eq!(body(&delivery), handed_over.to_string());
            delivery.ack();
            handed_over += 1;
        }
        consumer.close().await?;
        rig.until_ready(&queue, 500 - handed_over).await
    });
}

#[test]
fn deleting_a_queue_cancels_its_consumers() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        let consumers = [rig.connection.consumer(&queue), rig.channel.consumer(&queue)];
        let consumers = try_join_all(consumers.map(|c| c.open())).await?;
        let other = Connection::connect(&rig.url).await?;
        other.delete_queue(&queue).await?;
        for mut consumer in consumers {
            assert_matches!(
                soon("the cancel", consumer.recv()).await,
                Err(Error::Cancelled { queue: name, .. }) if name == *queue
            );
        }
        Ok(())
    });
}

#[test]
fn a_no_ack_consumer_takes_messages_for_good_up_to_its_cap() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        let consumer = rig.connection.consumer(&queue).no_ack(true).max_buffered_bytes(25_000);
        let mut consumer = consumer.open().await?;
        rig.fill(&queue, ["once"]).await?;
        drop(next(&mut consumer).await?);

        eventually("the consumer to be cancelled", async || {
            rig.publish("", &queue, patterned(10_000)).await?;
            Ok((rig.connection.inspect_queue(&queue).await?.consumers() == 0).then_some(()))
        })
        .await?;
        let end = loop {
            match consumer.recv().await {
                Ok(Some(delivery)) => assert_eq!(delivery.body().len(), 10_000),
                end => break end,
            }
        };
        assert_matches!(end, Err(Error::FellBehind { limit: 25_000, .. }));
        Ok(())
    });
}

#[test]
fn flow_can_be_resumed_but_rabbitmq_refuses_to_pause() {
    on_each_broker(async |rig| {
        rig.channel.set_flow(true).await?;
        assert_refused(rig.channel.set_flow(false).await, ReplyCode::NOT_IMPLEMENTED);
        Ok(rig.channel.set_flow(true).await?)
    });
}

#[test]
fn a_direct_reply_reaches_the_channel_that_asked() {
    on_each_broker(async |rig| {
        let service = rig.queue(Queue::new).await?;
        let mut replies =
            rig.publisher.channel().consumer(Consumer::DIRECT_REPLY_TO).open().await?;
        let properties = Properties::builder().reply_to(Consumer::DIRECT_REPLY_TO);
        rig.publish("", &service, text_with("ping", properties)).await?;

        let reply_to = rig.take(&service).await?.properties().reply_to().ok_or("no reply-to")?;
        let server = Connection::connect(&rig.url).await?;
        let replier = server.publisher().mandatory(false).open().await?;
        replier.publish(&Route::queue(reply_to)?, text("pong")).await?.await?;
        assert_eq!(ack_next(&mut replies, 1).await?, "pong");
        Ok(())
    });
}

#[test]
fn a_handler_that_outlasts_three_heartbeats_can_still_ack() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        rig.fill(&queue, ["slow work"]).await?;
        let builder = Connection::builder(&rig.url).heartbeat(Duration::from_secs(3));
        let connection = builder.own_thread(true).recovery(None).connect().await?;
        let mut consumer = connection.consumer(&queue).open().await?;

        let delivery = next(&mut consumer).await?;
        std::thread::sleep(Duration::from_secs(10));
        delivery.ack();
        connection.close().await?;
        assert_eq!(rig.drain(&queue).await?, "");
        Ok(())
    });
}
