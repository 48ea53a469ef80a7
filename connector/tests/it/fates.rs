//! Delivered, refused, in doubt and unsent are told apart, in errors and in counts.

use leveret_connector::conn::{Binding, Overflow, Properties, Queue};
use leveret_connector::{Count, Error, Fate, Meter, OnError, RabbitSink, Writer};
use tokio::time::sleep;

use crate::support::*;

/// Those that are delivered, refused and in doubt.
fn counts(meter: &Meter) -> [u64; 3] {
    [Count::RecordsOut, Count::Refused, Count::InDoubt].map(|count| meter.get(count))
}

type Fault = fn(&Rig);

/// Each with the fate of the 100 records that meet it, and the counts after 5 earlier ones.
const FAULTS: [(Fault, Fate, [u64; 3]); 4] = [
    (|rig| rig.go_down(), Fate::Unsent, [5, 0, 0]),
    (|rig| rig.nack_publishes(true), Fate::Refused, [5, 100, 0]),
    (|rig| rig.block("low on memory"), Fate::InDoubt, [5, 0, 100]),
    (|rig| rig.go_silent(true), Fate::InDoubt, [5, 0, 100]),
];

#[tokio::test(start_paused = true)]
async fn a_sink_that_fails_or_is_dropped_has_counted_what_it_knows() {
    for (fault, expected_fate, expected_counts) in FAULTS {
        for is_dropped in [false, true] {
            let rig = Rig::new().await;
            let (mut writer, meter) = writer(rig.sink()).await;
            writer.write(records(0..5)).await.unwrap();
            writer.barrier(1).await.unwrap().await.unwrap();
            fault(&rig);
            quiesce().await;
            writer.write(records(5..105)).await.unwrap();
            sleep(seconds(10)).await;
            if is_dropped {
                drop(writer);
            } else {
                let error = writer.close().await.unwrap_err();
                let Error::Undelivered { fate, partial: 0, .. } = error else { panic!("{error}") };
                assert_eq!(fate, expected_fate);
                assert_eq!(error.to_string().contains("not delivered"), fate != Fate::InDoubt);
            }
            assert_eq!(counts(&meter), expected_counts, "{expected_fate:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_stays_in_doubt_until_it_is_confirmed() {
    let later_faults: [Fault; 2] = [|_| {}, |rig| rig.come_back()];
    for later_fault in later_faults {
        let rig = Rig::new().await;
        let (mut impatient, failed) = writer(rig.sink()).await;
        let (mut patient, finished) = writer(rig.sink().confirm_timeout(None)).await;
        rig.go_silent(true);
        impatient.write(records(0..10)).await.unwrap();
        patient.write(records(0..10)).await.unwrap();
        quiesce().await;
        rig.go_down();
        rig.go_silent(false);
        rig.nack_publishes(true);
        later_fault(&rig);
        assert_fails(impatient.close().await, "may or may not have been delivered");
        assert_eq!(counts(&failed), [0, 0, 10]);

        rig.come_back();
        rig.nack_publishes(false);
        patient.close().await.unwrap();
        assert_eq!((counts(&finished), finished.get(Count::BytesOut)), ([10, 0, 0], 10));
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_that_is_diverted_is_counted_only_as_that() {
    let rig = Rig::new().await;
    let bad = record_with("", Properties::builder().expiration("soon"));
    let sink = rig.sink_to("nowhere").on_error(OnError::Skip).on_unroutable(rig.dead_letters());
    let meter = deliver(sink, vec![record("a"), bad, record("b")]).await.unwrap();
    let diverted = [Count::Skipped, Count::DeadLettered].map(|count| meter.get(count));
    assert_eq!((counts(&meter), diverted), ([0; 3], [1, 2]));
}

#[tokio::test(start_paused = true)]
async fn copies_that_a_fanouts_other_queue_may_have_are_named() {
    let rig = Rig::new().await;
    rig.declare(Queue::new("full").max_length(0).overflow(Overflow::RejectPublish)).await;
    for queue in ["full", OUT] {
        rig.connect().await.bind(Binding::new("amq.fanout", queue)).await.unwrap();
    }
    let (mut writer, meter) = writer(RabbitSink::new(rig.builder()).exchange("amq.fanout")).await;
    writer.write(records(0..1)).await.unwrap();
    let error = writer.close().await.unwrap_err();
    let copies = rig.messages(OUT).len() as u64;
    assert!(matches!(error, Error::Undelivered { partial, .. } if partial == copies), "{error}");
    assert!(error.to_string().contains(&format!("may have {copies} copies")), "{error}");
    assert_eq!((counts(&meter), meter.get(Count::Partial)), ([0, 1, 0], copies));
}

#[tokio::test(start_paused = true)]
async fn of_a_batch_that_was_partly_sent_only_that_part_is_in_doubt() {
    let rig = Rig::new().await;
    let (mut writer, meter) = writer(rig.sink()).await;
    rig.block("low on memory");
    writer.write(vec![record([0; 10_000]); 1000]).await.unwrap();
    assert_fails(writer.close().await, "low on memory");
    rig.unblock();
    let arrived = rig.bodies(OUT).await.len() as u64;
    assert!((1..1000).contains(&arrived), "{arrived}");
    assert_eq!(counts(&meter), [0, 0, arrived]);
}
