//! Confirms, returns, nacks and transactions.

use futures_util::future::try_join_all;
use leveret_conn::{Error, Overflow, Properties, PublishError, Queue, ReplyCode, Route};

use crate::rig::{
    Outcome, assert_matches, assert_refused, assert_says, body, on_each_broker, text, text_with,
};

#[test]
fn each_message_in_flight_gets_its_own_fate() {
    on_each_broker(async |rig| {
        let refusing = |name| Queue::classic(name).max_length(0).overflow(Overflow::RejectPublish);
        let (classic, quorum) = (rig.queue(Queue::classic).await?, rig.queue(Queue::quorum).await?);
        // The quorum queue confirms last, so the confirms come out of order.
        let targets = [&quorum, &rig.name(), &classic, &rig.queue(refusing).await?];
        let mut batch = Vec::new();
        for index in 0..2000 {
            batch.push((Route::queue(targets[index % 4])?, text(index)));
        }

        let outcome = rig.publisher.publish_each(&batch).await?.await;
        assert_eq!(outcome.confirmed(), 1000);
        for (index, failure) in outcome.failures() {
            assert_matches!(
                (index % 4, failure),
                (1, PublishError::Returned { .. }) | (3, PublishError::Nacked { .. })
            );
        }
        rig.until_ready(&classic, 500).await?;
        rig.until_ready(&quorum, 500).await
    });
}

#[test]
fn the_failure_of_a_dropped_confirm_comes_out_of_flush_or_close() {
    on_each_broker(async |rig| {
        let nowhere = Route::queue(rig.name())?;
        for _ in 0..2 {
            rig.publisher.publish(&nowhere, text("lost?")).await?;
        }
        assert_matches!(rig.publisher.flush().await, Err(Error::Undelivered { count: 2, .. }));
        rig.publisher.flush().await?;

        rig.publisher.publish(&nowhere, text("lost?")).await?;
        assert_says(&rig.publisher.close().await.unwrap_err(), "NO_ROUTE");

        let careless = rig.connection.publisher().mandatory(false).open().await?;
        Ok(careless.publish(&nowhere, text("dropped")).await?.await?)
    });
}

#[test]
fn a_refused_publish_names_its_cause_and_the_next_is_confirmed() {
    on_each_broker(async |rig| {
        let (queue, misspelt) = (rig.queue(Queue::new).await?, rig.name());
        let forged = text_with("forged", Properties::builder().user_id("somebody-else"));
        rig.fill(&queue, ["before"]).await?;
        for (exchange, message, culprit) in
            [(&*misspelt, text("astray"), &*misspelt), ("", forged, "somebody-else")]
        {
            assert_matches!(
                rig.publish(exchange, &queue, message).await,
                Err(PublishError::InDoubt(cause)) if cause.to_string().contains(culprit)
            );
            rig.fill(&queue, ["after"]).await?;
        }
        assert_eq!(rig.drain(&queue).await?, "before after after");
        Ok(())
    });
}

#[test]
fn a_hundred_tasks_share_one_channel() {
    on_each_broker(async |rig| {
        let tasks = (0..100).map(|task| {
            let publisher = rig.publisher.clone();
            let message = text(task.to_string().repeat(70_000));
            tokio::spawn(async move {
                let channel = publisher.channel();
                let queue = channel.declare_queue(Queue::temporary()).await?;
                publisher.publish(&Route::queue(&queue)?, &message).await?.await?;
                let delivery = channel.get(&queue).await?.ok_or("the queue is empty")?;
                assert!(delivery.body() == message.body(), "task {task} got another's message");
                delivery.ack();
                Outcome::Ok(())
            })
        });
        try_join_all(tasks).await?.into_iter().collect()
    });
}

#[test]
fn a_transaction_takes_effect_only_at_its_commit() {
    on_each_broker(async |rig| {
        let (input, output) = (rig.queue(Queue::classic).await?, rig.queue(Queue::classic).await?);
        rig.fill(&input, ["parcel"]).await?;
        let channel = rig.connection.channel().await?;
        channel.use_transactions().await?;
        let forward = async || -> Outcome {
            rig.until_ready(&input, 1).await?;
            let delivery = channel.get(&input).await?.ok_or("the queue is empty")?;
            channel.publish_unconfirmed(&Route::queue(&output)?, text(body(&delivery))).await?;
            delivery.ack();
            assert_eq!(channel.inspect_queue(&output).await?.ready(), 0);
            Ok(())
        };

        forward().await?;
        channel.rollback().await?;
        channel.recover().await?;
        forward().await?;
        channel.commit().await?;
        channel.close().await?;

        assert_eq!([rig.drain(&input).await?, rig.drain(&output).await?], ["", "parcel"]);
        Ok(())
    });
}

#[test]
fn a_commit_fails_if_a_message_is_returned_or_there_is_no_transaction() {
    on_each_broker(async |rig| {
        assert_refused(rig.channel.commit().await, ReplyCode::PRECONDITION_FAILED);

        rig.channel.use_transactions().await?;
        rig.channel.publish_unconfirmed(&Route::queue(rig.name())?, text("astray")).await?;
        assert_says(&rig.channel.commit().await.unwrap_err(), "NO_ROUTE");
        Ok(rig.channel.commit().await?)
    });
}
