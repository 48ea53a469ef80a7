//! Bodies, properties and headers at their edges.

use leveret_conn::{
    Connection, Decimal, Envelope, Error, Exchange, FieldArray, FieldTable, FieldValue, Properties,
    PropertiesBuilder, PublishError, Queue, Route,
};

use crate::rig::{
    Outcome, ack_next, assert_matches, assert_says, header, next, on_each_broker, patterned, soon,
    text, text_with,
};

const SMALL_FRAME: u32 = 8192;
const NOT_UTF8: &[u8] = b"\xff\xfe";

#[test]
fn bodies_around_the_frame_size_are_whole_in_publish_deliver_get_and_return() {
    on_each_broker(async |rig| {
        for frame in [SMALL_FRAME, 128 << 10] {
            let connection = Connection::builder(&rig.url).max_frame_bytes(frame).connect().await?;
            let (fetched, pushed) = (rig.queue(Queue::new).await?, rig.queue(Queue::new).await?);
            let publisher = connection.publisher().open().await?;
            let mut consumer = connection.consumer(&pushed).open().await?;
            let routes = [&fetched, &pushed, &rig.name()].map(|to| Route::queue(to).unwrap());

            let full = frame as usize - 8;
            for size in [0, 1, full - 1, full, full + 1, full + 8, 2 * full, 2 * full + 1] {
                let message = patterned(size);
                let batch = routes.clone().map(|route| (route, message.clone()));
                let outcome = publisher.publish_each(&batch).await?.await;
                // A return is matched by its body, so this shows that it came back whole.
                let failures: Vec<_> = outcome.failures().collect();
                assert_matches!(&failures[..], [(2, PublishError::Returned { .. })]);

                let got = publisher.channel().get(&fetched).await?.ok_or("the queue is empty")?;
                for delivery in [got, next(&mut consumer).await?] {
                    assert!(delivery.body() == message.body(), "{size} bytes in frames of {frame}");
                    delivery.ack();
                }
            }
            connection.close().await?;
        }
        Ok(())
    });
}

#[test]
fn a_body_over_our_limit_stays_in_the_queue() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        for size in [1000, 1001] {
            rig.publish("", &queue, patterned(size)).await?;
        }
        let connection = Connection::builder(&rig.url).max_message_bytes(1000).connect().await?;
        let mut consumer = connection.consumer(&queue).open().await?;
        next(&mut consumer).await?.ack();
        assert_matches!(
            soon("the refusal", consumer.recv()).await,
            Err(Error::MessageTooLarge { size: 1001, limit: 1000, .. })
        );
        connection.close().await?;
        assert_eq!(rig.take(&queue).await?.body().len(), 1001);
        Ok(())
    });
}

#[test]
fn every_header_tag_arrives_and_is_forwarded_as_it_was() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        let headers = every_header()?;
        rig.publish("", &queue, text_with("", Properties::builder().headers(headers.clone())))
            .await?;
        let arrived = rig.take(&queue).await?;
        assert_headers(&arrived, &headers);

        rig.publish("", &queue, arrived.message().clone()).await?;
        assert_headers(&rig.take(&queue).await?, &headers);
        Ok(())
    });
}

#[test]
fn the_capital_l_tag_is_a_signed_integer() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        let headers =
            FieldTable::from_encoded_entries(b"\x01nL\xff\xff\xff\xff\xff\xff\xff\xfe"[..].into())?;
        rig.publish("", &queue, text_with("", Properties::builder().headers(headers))).await?;
        assert_eq!(header(&rig.take(&queue).await?, "n"), Some(FieldValue::I64(-2)));
        Ok(())
    });
}

#[test]
fn bytes_that_are_not_utf8_and_wild_timestamps_arrive_intact() {
    on_each_broker(async |rig| {
        let exchange = rig.exchange(Exchange::fanout).await?;
        let queue = rig.bound_queue(&exchange, "").await?;
        let headers = FieldTable::builder()
            .entry("when", FieldValue::Timestamp(u64::MAX))
            .entry(NOT_UTF8, FieldValue::String(NOT_UTF8.into()));
        let properties = Properties::builder()
            .headers(headers.build()?)
            .content_type(NOT_UTF8)
            .correlation_id(NOT_UTF8)
            .timestamp(u64::MAX);
        let odd = text_with("odd", properties);
        rig.publish(&exchange, NOT_UTF8, odd.clone()).await?;
        rig.fill(&queue, ["next"]).await?;

        let mut consumer = rig.connection.consumer(&queue).open().await?;
        let delivery = next(&mut consumer).await?;
        assert_eq!(*delivery.message(), odd);
        assert_eq!(delivery.route().routing_key().as_bytes(), NOT_UTF8);
        assert_eq!(ack_next(&mut consumer, 1).await?, "next");
        Ok(())
    });
}

#[test]
fn subsets_of_the_properties_arrive_as_they_were_sent() {
    on_each_broker(async |rig| {
        let (user, headers) = (rig.user(), FieldTable::builder().entry("a", 1).build()?);
        let setters: [&dyn Fn(PropertiesBuilder) -> PropertiesBuilder; 14] = [
            &|p| p.content_type("text/plain"),
            &|p| p.content_encoding("identity"),
            &|p| p.headers(headers.clone()),
            &|p| p.delivery_mode(2),
            &|p| p.priority(3),
            &|p| p.correlation_id("correlation"),
            &|p| p.reply_to("replies"),
            &|p| p.expiration("3600000"),
            &|p| p.message_id("message"),
            &|p| p.timestamp(1_700_000_000),
            &|p| p.kind("kind"),
            &|p| p.user_id(user),
            &|p| p.app_id("app"),
            &|p| p.cluster_id("cluster"),
        ];
        // From none to all, by a stride that varies every bit.
        let subsets = (0..1 << 14).step_by(43).map(|subset| {
            let chosen = setters.iter().enumerate().filter(|(bit, _)| subset >> bit & 1 == 1);
            text_with(subset, chosen.fold(Properties::builder(), |all, (_, set)| set(all)))
        });
        let messages: Vec<_> = subsets.collect();

        let queue = rig.queue(Queue::classic).await?;
        rig.publisher
            .publish_batch(&Route::queue(&queue)?, &messages)
            .await?
            .await
            .into_result()?;
        let mut consumer = rig.connection.consumer(&queue).no_ack(true).open().await?;
        for message in &messages {
            assert_eq!(next(&mut consumer).await?.message(), message);
        }
        Ok(())
    });
}

#[test]
fn headers_larger_than_a_frame_are_received_up_to_a_cap_but_never_sent() {
    on_each_broker(async |rig| {
        let queue = rig.queue(Queue::classic).await?;
        let headers = FieldTable::builder().entry("large", "x".repeat(20_000)).build()?;
        let large = text_with("large", Properties::builder().headers(headers));
        rig.publish("", &queue, large.clone()).await?;
        let narrow = Connection::builder(&rig.url).max_frame_bytes(SMALL_FRAME);

        let capped = narrow.clone().max_header_bytes(10_000).connect().await?;
        assert_says(&capped.channel().await?.get(&queue).await.unwrap_err(), "10000");
        drop(capped);

        let connection = narrow.connect().await?;
        let mut consumer = connection.consumer(&queue).open().await?;
        let delivery = next(&mut consumer).await?;
        assert!(*delivery.message() == large);
        delivery.ack();

        let (publisher, route) = (connection.publisher().open().await?, Route::queue(&queue)?);
        assert_matches!(publisher.publish(&route, large).await, Err(Error::Encode(_)));
        publisher.publish(&route, text("small")).await?.await?;
        assert_eq!(ack_next(&mut consumer, 1).await?, "small");
        Ok(())
    });
}

#[test]
fn a_routing_key_takes_255_bytes_and_no_more() {
    on_each_broker(async |rig| {
        let (exchange, longest) = (rig.exchange(Exchange::direct).await?, "k".repeat(255));
        let queue = rig.bound_queue(&exchange, &longest).await?;
        for key in ["k".repeat(256), "é".repeat(128)] {
            assert_says(&Route::new(&exchange, key).unwrap_err().into(), "routing key");
        }
        rig.publish(&exchange, &longest, text("fits")).await?;
        assert_eq!(rig.drain(&queue).await?, "fits");
        Ok(())
    });
}

/// A header of each type, named by its tag. The Python and Node peers know these values.
pub(crate) fn every_header() -> Outcome<FieldTable> {
    let headers = FieldTable::builder()
        .entry("t", true)
        .entry("b", i8::MIN)
        .entry("B", u8::MAX)
        .entry("s", i16::MIN)
        .entry("u", u16::MAX)
        .entry("I", i32::MIN)
        .entry("i", u32::MAX)
        .entry("l", -(1i64 << 40))
        .entry("f", 1.5f32)
        .entry("d", -2.25f64)
        .entry("D", Decimal { scale: 2, digits: 12345 })
        .entry("S", "naïve")
        .entry("x", FieldValue::Bytes(NOT_UTF8.into()))
        .entry("T", FieldValue::Timestamp(1_700_000_000))
        .entry("A", FieldArray::new([FieldValue::from(7), "two".into()])?)
        .entry("F", FieldTable::builder().entry("inner", false).build()?)
        .entry("V", FieldValue::Void);
    Ok(headers.build()?)
}

/// Ignores their order, which RabbitMQ 4 changes.
#[track_caller]
pub(crate) fn assert_headers(envelope: &Envelope, expected: &FieldTable) {
    let sorted = |table: &FieldTable| {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by(|(left, _), (right, _)| left.cmp(right));
        entries
    };
    let headers = envelope.properties().headers().expect("valid headers").unwrap_or_default();
    assert_eq!(sorted(&headers), sorted(expected));
}
