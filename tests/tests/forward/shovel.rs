use std::collections::BTreeSet;
use std::time::Duration;

use leveret_broker::Broker;
use leveret_conn::{
    FieldArray, FieldTable, FieldValue, Message, Overflow, Properties, Queue, ReplyCode, Route,
};
use leveret_connector::{Condition, Count, DeleteAfter, Meter, OnError, RabbitSink, Shovel};
use tokio::time::{Instant, sleep};

use crate::rig::{A_WHILE, Running, Site, all, assert_says, eventually, numbered, pairs, sorted};

pub(crate) fn between(src: &Site, dest: &Site, queue: &str) -> Shovel {
    Shovel::from_queue(src.broker(), queue, dest.broker()).dest_queue(queue)
}

pub(crate) fn start(shovel: Shovel) -> Running {
    Running::start(|meter, stop| shovel.meter(meter).run_until(stop))
}

async fn move_all(shovel: Shovel) -> Meter {
    let meter = Meter::default();
    shovel.delete_after(DeleteAfter::QueueLength).meter(meter.clone()).run().await.unwrap();
    meter
}

async fn queues(purpose: &str) -> Vec<(Site, Site, String)> {
    let pairs = pairs(purpose).await;
    for (src, dest, name) in &pairs {
        src.queue(name).await;
        dest.queue(name).await;
    }
    pairs
}

fn with_header(key: &str, value: impl Into<FieldValue>) -> Message {
    let headers = FieldTable::builder().entry(key, value).build().unwrap();
    Message::new("0").with_properties(Properties::builder().headers(headers).build().unwrap())
}

#[tokio::test]
async fn without_faults_each_message_moves_once_and_in_order() {
    for (src, dest, name) in queues("order").await {
        src.fill(&name, 0..5000).await;
        move_all(between(&src, &dest, &name)).await;
        assert_eq!(dest.drain(&name).await, all(0..5000));
        assert_eq!(src.ready(&name).await, 0);
    }
}

#[tokio::test]
async fn bodies_and_properties_are_unchanged() {
    let headers =
        FieldTable::builder().entry("a", 7i16).entry("b", FieldValue::String(b"\xff"[..].into()));
    let full =
        Properties::builder().headers(headers.build().unwrap()).priority(3).correlation_id(b"\xfe");
    let messages =
        [Message::new(&b"\0\xff"[..]).with_properties(full.build().unwrap()), Message::default()];
    for (src, dest, name) in queues("unchanged").await {
        src.send(&Route::queue(&name).unwrap(), &messages).await;
        move_all(between(&src, &dest, &name)).await;
        let moved = dest.take(&name, 2).await;
        assert_eq!([moved[0].message(), moved[1].message()], messages.each_ref());
    }
}

#[tokio::test]
async fn a_count_moves_exactly_that_many_and_delivers_no_other() {
    for (src, dest, name) in queues("count").await {
        for (count, parallelism) in [(0, 1), (1, 1), (20, 1), (40, 1), (41, 3)] {
            src.fill(&name, 0..60).await;
            let shovel = between(&src, &dest, &name).prefetch(20).parallelism(parallelism);
            shovel.delete_after(DeleteAfter::Count(count.into())).run().await.unwrap();
            assert_eq!(sorted(dest.drain(&name).await), all(0..count));
            src.holds(&name, 60 - count).await;
            assert!(src.take(&name, 60 - count).await.iter().all(|left| !left.redelivered()));
        }
    }
}

#[tokio::test]
async fn a_misspelt_end_is_an_error_and_is_not_created() {
    for (src, dest, name) in queues("misspelt").await {
        src.fill(&name, 0..3).await;
        let typo = format!("{name}.typo");
        let mistakes = [
            between(&src, &dest, &typo).dest_queue(&name),
            between(&src, &dest, &name).dest_queue(&typo),
            between(&src, &dest, &name).dest_exchange(&typo, None),
            Shovel::from_exchange(src.broker(), &typo, None, dest.broker()).dest_queue(&name),
        ];
        for shovel in mistakes {
            assert_says(&shovel.run().await.unwrap_err().to_string(), &typo);
        }
        assert!(src.connection.inspect_queue(&typo).await.is_err());
        assert!(dest.connection.inspect_queue(&typo).await.is_err());
        assert!(src.take(&name, 3).await.iter().all(|left| !left.redelivered()));
    }
}

#[tokio::test]
async fn an_unbound_destination_stops_it_with_nothing_acked() {
    for (src, dest, name) in queues("unbound").await {
        src.fill(&name, 0..1000).await;
        let shovel = between(&src, &dest, &name).dest_exchange("amq.direct", Some(&name));
        assert_says(&shovel.run().await.unwrap_err().to_string(), "NO_ROUTE");
        src.holds(&name, 1000).await;
    }
}

#[tokio::test]
async fn a_destination_that_is_deleted_stops_it_with_nothing_more_acked() {
    for (src, dest, name) in queues("deleted").await {
        src.fill(&name, 0..10).await;
        let shovel = start(between(&src, &dest, &name));
        shovel.reaches(Count::Committed, 10).await;
        dest.connection.delete_queue(&name).await.unwrap();
        src.fill(&name, 10..30).await;
        assert_says(&shovel.failure().await, &name);
        src.holds(&name, 20).await;
    }
}

#[tokio::test]
async fn unroutable_messages_can_be_diverted() {
    for (src, dest, name) in queues("divert").await {
        src.fill(&name, 0..300).await;
        let aside = OnError::dead_letter(RabbitSink::new(dest.broker()).queue(&name));
        let meter = move_all(
            between(&src, &dest, &name)
                .dest_exchange("amq.direct", Some(&name))
                .on_unroutable(aside),
        )
        .await;
        assert_eq!((meter.get(Count::DeadLettered), src.ready(&name).await), (300, 0));
        assert_eq!(sorted(dest.drain(&name).await), all(0..300));
    }
}

#[tokio::test]
async fn a_full_destination_is_retried_with_backoff() {
    for (src, dest, name) in pairs("full").await {
        src.queue(&name).await;
        dest.declare(Queue::classic(&name).max_length(100).overflow(Overflow::RejectPublish)).await;
        src.fill(&name, 0..400).await;
        let (shovel, started) = (start(between(&src, &dest, &name)), Instant::now());
        shovel.reaches(Count::Resent, 4).await;
        assert!(
            matches!(shovel.meter.condition(), Condition::Retrying(why) if why.contains("full"))
        );
        // No delay is under 50 ms, and a full queue is tried with one message.
        assert!(
            u128::from(shovel.meter.get(Count::Resent)) <= 4 + started.elapsed().as_millis() / 50
        );

        let taken = dest.take(&name, 400).await;
        assert_eq!(sorted(taken.iter().map(crate::rig::number).collect()), all(0..400));
        shovel.stop().await;
        assert_eq!((src.ready(&name).await, dest.ready(&name).await), (0, 0));
    }
}

#[tokio::test]
async fn an_alarm_is_waited_out_and_shown() {
    let (src, dest) = (Site::embedded().await, Site::embedded().await);
    tokio::join!(src.queue("q"), dest.queue("q"));
    let shovel = start(between(&src, &dest, "q"));
    src.has_consumers("q", 1).await;
    dest.embedded.as_ref().unwrap().block("low on memory");
    src.fill("q", 0..50).await;
    let blocked = Condition::Blocked("low on memory".to_owned());
    eventually("the alarm to show", async || shovel.meter.condition() == blocked).await;
    assert_eq!(shovel.meter.get(Count::Committed), 0);

    dest.embedded.as_ref().unwrap().unblock();
    shovel.reaches(Count::Committed, 50).await;
    assert_eq!(shovel.stop().await.get(Count::Redelivered), 0);
    assert_eq!(dest.drain("q").await, all(0..50));
}

#[tokio::test]
async fn a_stalled_shovel_stops_consuming_once_its_messages_are_taken_back() {
    let (src, dest) = (Site::embedded().await, Site::embedded().await);
    tokio::join!(src.queue("q"), dest.queue("q"));
    let shovel = start(between(&src, &dest, "q").prefetch(10));
    src.has_consumers("q", 1).await;
    dest.embedded.as_ref().unwrap().block("low on disk");
    src.fill("q", 0..50).await;
    let mut timeouts = 0;
    while src.connection.inspect_queue("q").await.unwrap().consumers() > 0 {
        timeouts += 1;
        assert!(timeouts < 15, "a quorum queue would soon drop the messages");
        sleep(A_WHILE).await;
        src.embedded
            .as_ref()
            .unwrap()
            .close_channels(ReplyCode::PRECONDITION_FAILED, "ack timeout");
        sleep(A_WHILE / 5).await;
    }

    dest.embedded.as_ref().unwrap().unblock();
    src.holds("q", 0).await;
    shovel.stop().await;
    assert_eq!(BTreeSet::from_iter(dest.drain("q").await), BTreeSet::from_iter(0..50));
}

#[tokio::test]
async fn a_cc_header_reaches_only_the_destination() {
    for (src, dest, name) in queues("cc").await {
        let other = format!("{name}.other");
        dest.queue(&other).await;
        let copy = with_header("CC", FieldArray::new([other.as_str()]).unwrap());
        src.send(&Route::queue(&name).unwrap(), &[copy]).await;
        move_all(between(&src, &dest, &name)).await;
        assert_eq!((dest.ready(&name).await, dest.ready(&other).await), (1, 0));
    }
}

#[tokio::test]
async fn another_users_id_is_cleared_unless_it_is_to_be_kept() {
    let broker = Broker::builder().user("ann", "secret").start().await.unwrap();
    let src = Site::at(&format!("amqp://ann:secret@{}", broker.address())).await;
    let signed =
        Message::new("0").with_properties(Properties::builder().user_id("ann").build().unwrap());
    for (_, dest, name) in queues("user").await {
        src.queue(&name).await;
        src.send(&Route::queue(&name).unwrap(), std::slice::from_ref(&signed)).await;
        let refused = between(&src, &dest, &name).keep_user_id(true).run().await;
        assert_says(&refused.unwrap_err().to_string(), "user_id");

        src.holds(&name, 1).await;
        move_all(between(&src, &dest, &name)).await;
        assert_eq!(dest.take(&name, 1).await[0].properties().user_id(), None);
    }
}

#[tokio::test]
async fn forward_headers_name_the_way_and_no_odd_one_stops_it() {
    let earlier = FieldArray::new([FieldTable::default()]).unwrap();
    let messages = [
        with_header("x-shovelled", earlier),
        with_header("x-shovelled", 5),
        with_header("x-death", "odd"),
    ];
    for (src, dest, name) in queues("headers").await {
        src.send(&Route::queue(&name).unwrap(), &messages).await;
        move_all(between(&src, &dest, &name).add_forward_headers(true).add_timestamp_header(true))
            .await;
        let moved = dest.take(&name, 3).await;
        let headers: Vec<_> =
            moved.iter().map(|moved| moved.properties().headers().unwrap().unwrap()).collect();
        for (headers, hops) in headers.iter().zip([2, 1, 1]) {
            let Some(FieldValue::Array(trail)) = headers.get("x-shovelled") else {
                panic!("{headers:?}")
            };
            let Some(FieldValue::Table(newest)) = trail.iter().next() else { panic!("{trail:?}") };
            assert_eq!(trail.iter().count(), hops);
            assert_eq!(newest.get("src-queue"), Some(name.as_str().into()));
            assert_eq!(newest.get("dest-uri"), Some(dest.connection.peer().url().into()));
            assert!(!format!("{newest:?}").contains("guest"));
            assert!(headers.get("x-shovelled-timestamp").unwrap().as_i64() > Some(1_700_000_000));
        }
        assert_eq!(headers[1].get("x-leveret-invalid-x-shovelled"), Some(5.into()));
    }
}

#[tokio::test]
async fn an_exchange_is_buffered_while_the_shovel_is_stopped_and_routes_are_kept() {
    for (src, dest, name) in pairs("exchange").await {
        tokio::join!(src.topic(&name, "none"), dest.topic(&name, "a.*"));
        let shovel = Shovel::from_exchange(src.broker(), &name, Some("a.#"), dest.broker());
        let shovel = shovel.name(&name).buffer_expires(Duration::from_secs(900));
        let first = start(shovel.clone());
        src.has_consumers(&format!("leveret.shovel.{name}"), 1).await;
        src.publish(&name, "a.one", 0..5).await;
        src.publish(&name, "b.one", 100..105).await;
        first.reaches(Count::Committed, 5).await;
        first.stop().await;

        src.publish(&name, "a.two", 5..10).await;
        shovel.delete_after(DeleteAfter::Count(5)).run().await.unwrap();
        assert_eq!(dest.drain(&name).await, all(0..10));
    }
}

#[tokio::test]
async fn a_stop_in_mid_flow_repeats_nothing() {
    for (src, dest, name) in queues("stop").await {
        src.fill(&name, 0..4000).await;
        let shovel = start(between(&src, &dest, &name).prefetch(50).max_rate(2000.0));
        shovel.reaches(Count::Committed, 200).await;
        let moved = shovel.stop().await.get(Count::RecordsOut) as u32;
        src.holds(&name, 4000 - moved).await;
        assert_eq!(move_all(between(&src, &dest, &name)).await.get(Count::Redelivered), 0);
        assert_eq!(dest.drain(&name).await, all(0..4000));
    }
}

#[tokio::test]
async fn the_rate_is_never_exceeded() {
    let (src, dest) = (Site::embedded().await, Site::embedded().await);
    tokio::join!(src.queue("q"), dest.queue("q"));
    src.send(&Route::queue("q").unwrap(), &numbered(0..1000)).await;
    let (started, shovel) = (Instant::now(), start(between(&src, &dest, "q").max_rate(20.0)));
    shovel.reaches(Count::RecordsOut, 1).await;
    sleep(A_WHILE).await;
    assert!(f64::from(dest.ready("q").await) <= 20.0 * (started.elapsed().as_secs_f64() + 0.3));
    shovel.stop().await;
}

#[tokio::test]
async fn a_queue_is_not_shovelled_into_itself_for_ever() {
    let site = Site::embedded().await;
    site.queue("q").await;
    site.fill("q", 0..3).await;
    assert_says(&between(&site, &site, "q").run().await.unwrap_err().to_string(), "for ever");
    let own_routes = Shovel::from_queue(site.broker(), "q", site.broker());
    assert_says(&own_routes.run().await.unwrap_err().to_string(), "for ever");
    assert_eq!(move_all(between(&site, &site, "q")).await.get(Count::RecordsOut), 3);
}
