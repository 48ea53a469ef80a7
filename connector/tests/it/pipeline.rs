//! When the runner takes checkpoints, and what it settles.

use leveret_connector::{BadRecord, Batch, Count, Error, Meter, OnError, Pipeline, Result};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// A transform that finds the records with these bodies bad.
fn fault(is_bad: impl Fn(usize) -> bool) -> impl FnMut(&mut Batch) -> Result<()> {
    move |batch| {
        let bad =
            batch.records.extract_if(.., |record| is_bad(text(record.body()).parse().unwrap()));
        batch.bad.extend(bad.map(|record| BadRecord::new(record, "it is\nunlucky")));
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_half_full_window_starts_a_checkpoint_with_no_wait() {
    let (rig, shelf) = (Rig::holding(5000).await, Shelf::default());
    let began = Instant::now();
    Pipeline::new(rig.source().limit(5000), shelf.clone()).run().await.unwrap();
    assert_eq!((began.elapsed(), shelf.bodies()), (seconds(0), numbers(0..5000)));
}

#[tokio::test(start_paused = true)]
async fn a_trickle_is_checkpointed_at_the_interval_and_when_it_goes_quiet() {
    let (rig, shelf) = (Rig::new().await, Shelf::default());
    let trickle = async {
        for number in 0..40 {
            sleep(millis(70)).await;
            rig.fill(JOBS, number..number + 1).await;
        }
        sleep(millis(101)).await;
        assert_eq!(rig.counts().await, (0, 0));
        sleep(seconds(60)).await;
    };
    Pipeline::new(rig.source(), shelf.clone()).run_until(trickle).await.unwrap();
    assert_eq!(shelf.barriers(), [0, 15, 30, 40]);
}

#[tokio::test(start_paused = true)]
async fn reading_goes_on_during_a_flush_whose_commit_acks_nothing_read_since() {
    let (rig, shelf) = (Rig::holding(100).await, Shelf::default());
    shelf.hold_flushes_from(1);
    let watch = async {
        sleep(seconds(5)).await;
        assert_eq!((shelf.barriers(), rig.counts().await), (vec![0, 4, 8], (92, 8)));
        shelf.hold_flushes_from(2);
        sleep(seconds(5)).await;
        assert_eq!(rig.acks().await, [(4, true)]);
        shelf.fail_flushes_from(2);
        sleep(seconds(5)).await;
    };
    let job = Pipeline::new(rig.source().prefetch(8).batch_size(2), shelf.clone());
    assert_fails(job.run_until(watch).await, "the shelf has broken");
    assert_eq!(rig.bodies(JOBS).await, numbers(4..100));
}

#[tokio::test(start_paused = true)]
async fn a_record_that_yields_no_output_is_settled() {
    let (rig, shelf) = (Rig::holding(1000).await, Shelf::default());
    let job = Pipeline::new(rig.source().until_empty(true), shelf.clone()).transform(|batch| {
        batch.records.retain(|record| record.body() == "999");
        Ok(())
    });
    job.run().await.unwrap();
    assert_eq!((shelf.bodies(), rig.counts().await), (numbers(999..1000), (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_bad_record_stays_at_the_source_with_all_after_it_and_the_error_names_it() {
    let (rig, shelf, meter) = (Rig::holding(20).await, Shelf::default(), Meter::default());
    let job = Pipeline::new(rig.source(), shelf.clone()).meter(meter.clone());
    let failed = job.transform(fault(|number| number == 13 || number == 17)).run().await;
    assert_fails(failed, "record 14 is bad: it is\\nunlucky");
    assert_eq!((shelf.bodies(), rig.bodies(JOBS).await), (numbers(0..13), numbers(13..20)));
    assert_eq!(meter.get(Count::Committed), 13);
}

#[tokio::test(start_paused = true)]
async fn whole_windows_of_bad_records_are_settled_and_the_next_arrives() {
    for dead_letters in [0, 600] {
        let (rig, shelf, meter) = (Rig::holding(601).await, Shelf::default(), Meter::default());
        let policy = if dead_letters == 0 { OnError::Skip } else { rig.dead_letters() };
        let job = Pipeline::new(rig.source().until_empty(true), shelf.clone()).meter(meter.clone());
        job.transform(fault(|number| number < 600)).on_error(policy).run().await.unwrap();
        assert_eq!((shelf.bodies(), rig.counts().await), (numbers(600..601), (0, 0)));
        assert_eq!(rig.bodies(DEAD).await, numbers(0..dead_letters));
        let counts = [Count::Errors, Count::Skipped, Count::DeadLettered];
        assert_eq!(
            counts.map(|count| meter.get(count) as usize),
            [600, 600 - dead_letters, dead_letters]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_is_confirmed_before_its_record_is_acked() {
    let rig = Rig::holding(5).await;
    rig.nack_publishes(true);
    let job = Pipeline::new(rig.source(), Shelf::default()).on_error(rig.dead_letters());
    assert_fails(job.transform(fault(|number| number == 2)).run().await, "basic.nack");
    assert_eq!(rig.bodies(JOBS).await, numbers(2..5));
}

#[tokio::test(start_paused = true)]
async fn a_transform_that_fails_leaves_its_whole_batch_at_the_source() {
    let (rig, shelf) = (Rig::holding(12).await, Shelf::default());
    let job = Pipeline::new(rig.source().batch_size(4), shelf.clone()).transform(|batch| {
        let has_six = batch.records.iter().any(|record| record.body() == "6");
        if has_six { Err(Error::other("six")) } else { Ok(()) }
    });
    assert_fails(job.on_error(OnError::Skip).run().await, "six");
    assert_eq!((shelf.bodies(), rig.bodies(JOBS).await), (numbers(0..4), numbers(4..12)));
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_cannot_open_costs_the_source_no_delivery() {
    let rig = Rig::holding(1).await;
    let job = Pipeline::new(rig.source(), rig.sink_to("misspelt").must_exist(true));
    assert_fails(job.run().await, "misspelt");
    assert!(!drain(&mut reader(rig.source()).await).await[0].redelivered());
}

#[tokio::test(start_paused = true)]
async fn the_rate_is_kept_and_a_long_pause_holds_up_neither_a_commit_nor_a_stop() {
    let rig = Rig::holding(510).await;
    let job = |limit| Pipeline::new(rig.source().batch_size(5).limit(limit), Shelf::default());
    let began = Instant::now();
    job(500).max_rate(100.0).run().await.unwrap();
    assert_eq!(began.elapsed(), seconds(5));

    let stop = async {
        sleep(seconds(1)).await;
        assert_eq!(rig.counts().await, (0, 5));
    };
    let slow = Pipeline::new(rig.source().batch_size(5), Shelf::default()).max_rate(1e-300);
    slow.run_until(stop).await.unwrap();
    assert!(began.elapsed() < seconds(7));

    for rate in [0.0, -1.0, f64::NAN] {
        assert_fails(job(1).max_rate(rate).run().await, "option max_rate");
    }
}
