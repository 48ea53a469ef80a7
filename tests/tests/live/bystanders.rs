//! One user's mistake on a shared connection does not stop the others.

use std::time::Duration;

use leveret_conn::{Connection, Queue, Route};
use leveret_tests::Proxy;

use crate::rig::{ack_next, on_each_broker, text};

#[test]
fn a_declaration_that_fails_in_recovery_holds_up_only_its_own_consumer() {
    on_each_broker(async |rig| {
        let (changed, healthy, proxy) = (rig.name(), rig.name(), Proxy::start(&rig.url));
        let connection = Connection::connect(proxy.url()).await?;
        connection.declare_queue(Queue::new(&changed).max_length(10)).await?;
        connection.declare_queue(Queue::new(&healthy)).await?;
        let mut dependent = connection.consumer(&changed).open().await?;
        let mut bystander = connection.consumer(&healthy).open().await?;

        proxy.refuse_for(Duration::MAX);
        proxy.cut_connections();
        rig.connection.delete_queue(&changed).await?;
        rig.connection.declare_queue(Queue::new(&changed).max_length(20)).await?;
        proxy.stop_refusing();
        rig.fill(&healthy, ["unaffected"]).await?;
        assert_eq!(ack_next(&mut bystander, 1).await?, "unaffected");

        connection.forget_queue(&changed)?;
        rig.fill(&changed, ["resumed"]).await?;
        assert_eq!(ack_next(&mut dependent, 1).await?, "resumed");
        Ok(())
    });
}

#[test]
fn publishes_that_fail_behind_a_mistyped_exchange_are_worth_resending() {
    on_each_broker(async |rig| {
        let (queue, proxy) = (rig.queue(Queue::new).await?, Proxy::start(&rig.url));
        let (good, mistyped) = (Route::queue(&queue)?, Route::new(rig.name(), "key")?);
        let publisher = Connection::connect(proxy.url()).await?.publisher().open().await?;

        // All are on their way before the broker closes the channel.
        proxy.go_silent(true);
        let culprit = publisher.publish(&mistyped, text("lost")).await?;
        let mut bystanders = Vec::new();
        for number in 0..50 {
            bystanders.push(publisher.publish(&good, text(number)).await?);
        }
        proxy.go_silent(false);

        let failure = culprit.await.unwrap_err();
        assert!(!failure.is_transient(), "{failure}");
        for (number, confirm) in bystanders.into_iter().enumerate() {
            if let Err(failure) = confirm.await {
                assert!(failure.is_transient(), "{failure}");
                publisher.publish(&good, text(number)).await?.await?;
            }
        }
        rig.assert_holds_each(&queue, 50).await
    });
}
