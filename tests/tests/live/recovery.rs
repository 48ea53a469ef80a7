//! Recovery from a network that fails.

use std::collections::BTreeSet;
use std::time::Duration;

use leveret_conn::{
    Binding, Connection, ConnectionBuilder, Consumer, Error, Event, Events, Exchange, Properties,
    PublishError, Queue, Recovery, ReplyCode, Route, Status, StreamOffset,
};
use leveret_tests::{Direction, Proxy};

use crate::rig::{
    Outcome, Rig, ack_next, assert_matches, assert_refused, body, next, on_each_broker, soon, text,
    text_with, until_event,
};

#[test]
fn topology_prefetch_confirms_and_consumers_come_back() {
    on_each_broker(async |rig| {
        let mut link = Link::open(rig).await?;
        let (outer, inner, queue) = (rig.name(), rig.name(), rig.name());
        let connection = link.connection.clone();
        connection.declare_exchange(Exchange::topic(&outer)).await?;
        connection.declare_exchange(Exchange::fanout(&inner)).await?;
        connection.declare_queue(Queue::classic(&queue)).await?;
        connection.bind(Binding::between_exchanges(&outer, &inner).routing_key("in.#")).await?;
        connection.bind(Binding::new(&inner, &queue)).await?;
        let publisher = connection.publisher().open().await?;
        let mut consumer = connection.consumer(&queue).prefetch(2).open().await?;

        link.go_down().await;
        rig.connection.delete_queue(&queue).await?;
        for exchange in [&outer, &inner] {
            rig.connection.delete_exchange(exchange).await?;
        }
        link.come_back().await;

        assert_matches!(connection.status(), Status::Ready);
        let (route, batch) = (Route::new(&outer, "in.here")?, [1, 2, 3, 4, 5].map(text));
        publisher.publish_batch(&route, &batch).await?.await.into_result()?;
        rig.until_ready(&queue, 3).await?;
        assert_eq!(ack_next(&mut consumer, 5).await?, "1 2 3 4 5");
        Ok(connection.close().await?)
    });
}

#[test]
fn what_was_deleted_or_unbound_is_not_revived() {
    on_each_broker(async |rig| {
        let mut link = Link::open(rig).await?;
        let (exchange, kept) = (rig.exchange(Exchange::fanout).await?, rig.name());
        let (deleted, spent) = (rig.name(), rig.name());
        let connection = link.connection.clone();
        for queue in [Queue::new(&kept), Queue::new(&deleted), Queue::new(&spent).auto_delete(true)]
        {
            let queue = connection.declare_queue(queue).await?;
            connection.bind(Binding::new(&exchange, queue)).await?;
        }
        connection.unbind(Binding::new(&exchange, &kept)).await?;
        connection.delete_queue(&deleted).await?;
        connection.consumer(&spent).open().await?.close().await?;
        rig.until_gone(&spent).await?;

        link.blink().await;
        for queue in [deleted, spent] {
            assert_refused(connection.inspect_queue(queue).await, ReplyCode::NOT_FOUND);
        }
        assert_matches!(
            rig.publish(&exchange, "", text("")).await,
            Err(PublishError::Returned { .. })
        );
        Ok(())
    });
}

#[test]
fn bindings_and_consumers_follow_a_server_named_queue() {
    on_each_broker(async |rig| {
        let mut link = Link::open(rig).await?;
        let exchange = rig.exchange(Exchange::fanout).await?;
        let queue = link.connection.declare_queue(Queue::temporary()).await?;
        link.connection.bind(Binding::new(&exchange, &queue)).await?;
        let mut consumer = link.connection.consumer(&queue).open().await?;

        for _ in 0..2 {
            let old = link.connection.queue_name(&queue)?;
            link.blink().await;
            rig.until_gone(&old.to_string()).await?;
            rig.publish(&exchange, "", text("bound")).await?;
            rig.fill(link.connection.queue_name(&queue)?, ["named"]).await?;
            assert_eq!(ack_next(&mut consumer, 2).await?, "bound named");
            assert_eq!(link.connection.inspect_queue(&queue).await?.consumers(), 1);
        }
        Ok(())
    });
}

#[test]
fn an_exclusive_queue_is_retried_until_the_broker_lets_go_of_the_old_connection() {
    on_each_broker(async |rig| {
        let (name, mut link) = (rig.name(), Link::open(rig).await?);
        link.connection.declare_queue(Queue::new(&name).exclusive(true)).await?;
        let mut consumer = link.connection.consumer(&name).open().await?;

        // This connection stands in for one whose death the broker has yet to notice.
        link.go_down().await;
        rig.until_gone(&name).await?;
        let old = Connection::connect(&rig.url).await?;
        old.declare_queue(Queue::new(&name).exclusive(true)).await?;
        link.proxy.stop_refusing();
        link.until_retrying(ReplyCode::RESOURCE_LOCKED).await;
        assert_matches!(link.connection.status(), Status::Recovering(_));

        old.close().await?;
        link.come_back().await;
        rig.fill(&name, ["mine again"]).await?;
        assert_eq!(ack_next(&mut consumer, 1).await?, "mine again");
        Ok(())
    });
}

#[test]
fn a_consumer_waits_for_a_queue_that_somebody_else_declares() {
    on_each_broker(async |rig| {
        let (queue, mut link) = (rig.queue(Queue::new).await?, Link::open(rig).await?);
        let mut consumer = link.connection.consumer(&queue).open().await?;
        link.go_down().await;
        rig.connection.delete_queue(&queue).await?;
        link.proxy.stop_refusing();
        link.until_retrying(ReplyCode::NOT_FOUND).await;

        rig.connection.declare_queue(Queue::new(&queue)).await?;
        rig.fill(&queue, ["back"]).await?;
        assert_eq!(ack_next(&mut consumer, 1).await?, "back");
        Ok(())
    });
}

#[test]
fn an_ack_from_before_a_reconnect_settles_nothing() {
    on_each_broker(async |rig| {
        let (queue, mut link) = (rig.queue(Queue::classic).await?, Link::open(rig).await?);
        rig.fill(&queue, ["precious"]).await?;
        let mut consumer = link.connection.consumer(&queue).open().await?;
        let stale = next(&mut consumer).await?;
        link.blink().await;

        // It has the same delivery tag as the stale one.
        let again = next(&mut consumer).await?;
        assert!(again.redelivered() && !stale.is_unsettled());
        stale.ack();
        link.connection.close().await?;
        assert_eq!(body(&rig.take(&queue).await?), "precious");
        Ok(())
    });
}

#[test]
fn a_pending_publish_ends_in_doubt_and_is_not_sent_again() {
    on_each_broker(async |rig| {
        let (queue, link) = (rig.queue(Queue::classic).await?, Link::open(rig).await?);
        let (publisher, route) = (link.connection.publisher().open().await?, Route::queue(&queue)?);
        link.proxy.strand_connections();
        let confirm = publisher.publish(&route, text("pending")).await?;
        link.proxy.cut_connections();
        assert_matches!(confirm.await, Err(PublishError::InDoubt(Error::Io(_))));

        publisher.publish(&route, text("later")).await?.await?;
        assert_eq!(rig.drain(&queue).await?, "later");
        Ok(())
    });
}

#[test]
fn a_stream_read_to_99_resumes_at_100() {
    on_each_broker(async |rig| {
        let (stream, mut link) = (rig.queue(Queue::stream).await?, Link::open(rig).await?);
        rig.fill(&stream, 0..200).await?;
        let reader = link.connection.consumer(&stream).stream_offset(StreamOffset::First);
        let mut reader = reader.open().await?;
        assert!(ack_next(&mut reader, 100).await?.ends_with(" 98 99"));
        link.blink().await;
        let rest: Vec<_> = (100..200).map(|offset| offset.to_string()).collect();
        assert_eq!(ack_next(&mut reader, 100).await?, rest.join(" "));
        Ok(())
    });
}

#[test]
fn a_transaction_that_spans_a_loss_does_not_commit_in_part() {
    on_each_broker(async |rig| {
        let (queue, mut link) = (rig.queue(Queue::classic).await?, Link::open(rig).await?);
        let (channel, route) = (link.connection.channel().await?, Route::queue(&queue)?);
        channel.use_transactions().await?;
        channel.publish_unconfirmed(&route, text("debit")).await?;
        link.blink().await;
        _ = channel.publish_unconfirmed(&route, text("credit")).await;
        assert!(channel.commit().await.is_err());

        channel.publish_unconfirmed(&route, text("next")).await?;
        assert_eq!(channel.inspect_queue(&queue).await?.ready(), 0);
        channel.commit().await?;
        assert_eq!(rig.drain(&queue).await?, "next");
        Ok(())
    });
}

#[test]
fn direct_reply_to_works_after_a_reconnect() {
    on_each_broker(async |rig| {
        let (service, mut link) = (rig.queue(Queue::new).await?, Link::open(rig).await?);
        let caller = link.connection.publisher().open().await?;
        let mut replies = caller.channel().consumer(Consumer::DIRECT_REPLY_TO).open().await?;
        link.go_down().await;
        link.proxy.stop_refusing();

        // The request waits for the channel, and must not overtake its consumer.
        let request = text_with("ping", Properties::builder().reply_to(Consumer::DIRECT_REPLY_TO));
        caller.publish(&Route::queue(&service)?, request).await?.await?;
        let reply_to = rig.take(&service).await?.properties().reply_to().ok_or("no reply-to")?;
        rig.channel.publish_unconfirmed(&Route::queue(reply_to)?, text("pong")).await?;
        assert_eq!(ack_next(&mut replies, 1).await?, "pong");
        Ok(())
    });
}

#[test]
fn silence_is_noticed_by_heartbeats() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::new).await?;
        let mut link = Link::with(rig, |quick| quick.heartbeat(Duration::from_secs(2))).await?;
        let mut consumer = link.connection.consumer(&queue).open().await?;
        let channel = link.connection.channel().await?;
        link.proxy.strand_connections();
        assert_matches!(channel.inspect_queue(&queue).await, Err(Error::MissedHeartbeats(_)));
        until_event!(link.events, Event::Recovered { .. });
        rig.fill(&queue, ["heard"]).await?;
        assert_eq!(ack_next(&mut consumer, 1).await?, "heard");
        Ok(())
    });
}

#[test]
fn without_recovery_or_past_its_patience_a_loss_is_final() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::new).await?;
        for recovery in [None, Some(Recovery::new().give_up_after(Duration::from_millis(200)))] {
            let mut link = Link::with(rig, |builder| builder.recovery(recovery)).await?;
            let mut consumer = link.connection.consumer(&queue).open().await?;
            link.go_down().await;
            let end = soon("the end", consumer.recv()).await;
            assert_matches!(end, Err(Error::Io(_) | Error::Connect { .. }));
            assert_matches!(link.connection.status(), Status::Closed(_));
        }
        Ok(())
    });
}

#[test]
fn nothing_is_lost_on_a_link_that_keeps_breaking() {
    const MESSAGES: usize = 3000;
    on_each_broker(async |rig| {
        let (queue, link) = (rig.queue(Queue::classic).await?, Link::open(rig).await?);
        let route = Route::queue(&queue)?;
        let publisher = link.connection.publisher().max_unconfirmed(20).open().await?;
        let mut consumer = link.connection.consumer(&queue).prefetch(20).open().await?;
        link.proxy.cut_each_after(20_011, Direction::ToClient);
        link.proxy.cut_connections();

        let send = async {
            let mut unsent: Vec<_> = (0..MESSAGES).map(text).collect();
            while !unsent.is_empty() {
                let outcome = publisher.publish_batch(&route, &unsent).await?.await;
                unsent = outcome.failures().map(|(index, _)| unsent[index].clone()).collect();
            }
            Outcome::Ok(())
        };
        let receive = async {
            let mut seen = BTreeSet::new();
            while seen.len() < MESSAGES {
                seen.insert(ack_next(&mut consumer, 1).await?);
            }
            Ok(())
        };
        tokio::try_join!(send, receive)?;
        assert!(link.proxy.accepted() > 10);
        Ok(())
    });
}

/// A connection through a proxy.
struct Link {
    proxy: Proxy,
    connection: Connection,
    events: Events,
}

impl Link {
    async fn open(rig: &Rig) -> Outcome<Self> {
        Self::with(rig, |builder| builder).await
    }

    async fn with(
        rig: &Rig,
        adjust: impl FnOnce(ConnectionBuilder) -> ConnectionBuilder,
    ) -> Outcome<Self> {
        let proxy = Proxy::start(&rig.url);
        let eager = Recovery::new().backoff(Duration::from_millis(10), Duration::from_millis(200));
        let connection = adjust(Connection::builder(proxy.url()).recovery(eager)).connect().await?;
        Ok(Self { proxy, events: connection.events(), connection })
    }

    async fn go_down(&mut self) {
        self.proxy.refuse_for(Duration::from_secs(3600));
        self.proxy.cut_connections();
        until_event!(self.events, Event::Lost { .. });
    }

    async fn come_back(&mut self) {
        self.proxy.stop_refusing();
        until_event!(self.events, Event::Recovered { .. });
    }

    async fn blink(&mut self) {
        self.go_down().await;
        self.come_back().await;
    }

    async fn until_retrying(&mut self, code: ReplyCode) {
        until_event!(self.events, Event::Retrying { cause, .. } if cause.code() == Some(code));
    }
}
