//! What barrier, commit, abort and close do at a queue source.

use std::collections::{BTreeMap, BTreeSet};

use leveret_broker::Broker;
use leveret_connector::conn::ReplyCode;
use leveret_connector::{AckMode, RabbitReader, Reader, Record};
use proptest::collection::vec;
use proptest::prelude::*;
use tokio::time::sleep;

use crate::support::*;

/// Of ten messages, checkpoints 1, 2 and 3 cover three more each.
async fn after_three_barriers() -> (Rig, RabbitReader) {
    let rig = Rig::holding(10).await;
    let mut reader = reader(rig.source().batch_size(3)).await;
    for id in 1..=3 {
        assert_eq!(poll(&mut reader).await.len(), 3);
        reader.barrier(id);
    }
    (rig, reader)
}

#[tokio::test(start_paused = true)]
async fn a_barrier_acks_nothing() {
    let (rig, _reader) = after_three_barriers().await;
    sleep(seconds(60)).await;
    assert_eq!(rig.counts().await, (0, 10));
}

#[tokio::test(start_paused = true)]
async fn a_commit_acks_earlier_checkpoints_and_nothing_after_its_barrier() {
    let (rig, reader) = after_three_barriers().await;
    reader.committer().commit(2);
    assert_eq!(rig.acks().await, [(6, true)]);
    reader.close().await.unwrap();
    assert_eq!(rig.bodies(JOBS).await, numbers(6..10));
}

#[tokio::test(start_paused = true)]
async fn an_aborted_checkpoint_acks_nothing_and_a_later_one_covers_it() {
    let (rig, reader) = after_three_barriers().await;
    reader.committer().abort(2);
    reader.committer().commit(2);
    assert_eq!(rig.counts().await, (0, 10));
    reader.committer().commit(3);
    assert_eq!(rig.counts().await, (0, 1));
}

#[tokio::test(start_paused = true)]
async fn commits_may_come_from_any_thread_late_twice_or_out_of_order() {
    let (rig, reader) = after_three_barriers().await;
    let committer = reader.committer();
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| [2, 1, 2, 99].map(|id| committer.commit(id)));
        }
    });
    committer.abort(2);
    assert_eq!(rig.acks().await, [(6, true)]);

    reader.close().await.unwrap();
    committer.commit(3);
    assert_eq!((rig.counts().await, rig.connections()), ((4, 0), 0));
}

#[tokio::test(start_paused = true)]
async fn a_crash_redelivers_all_that_was_not_committed() {
    let (rig, crashing) = after_three_barriers().await;
    let _outlives_it = crashing.committer();
    drop(crashing);
    assert_eq!(rig.counts().await, (10, 0));
    let again = drain(&mut reader(rig.source()).await).await;
    assert_eq!(bodies(&again), numbers(0..10));
    assert!(again.iter().all(Record::redelivered));
}

#[tokio::test(start_paused = true)]
async fn after_a_reconnect_earlier_checkpoints_ack_nothing() {
    for lose_channel in [false, true] {
        let (rig, mut reader) = after_three_barriers().await;
        drain(&mut reader).await;
        match lose_channel {
            true => rig.close_channels(ReplyCode::PRECONDITION_FAILED, "ack timeout"),
            false => rig.drop_connections(),
        }
        sleep(seconds(1)).await;
        let again = drain(&mut reader).await;
        assert_eq!(bodies(&again), numbers(0..10));
        assert!(again.iter().all(Record::redelivered));

        reader.committer().commit(3);
        assert_eq!(rig.acks().await, []);
        reader.barrier(4);
        reader.committer().commit(4);
        assert_eq!(rig.counts().await, (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn individual_mode_sends_one_ack_for_each_message() {
    let rig = Rig::holding(3).await;
    let mut reader = reader(rig.source().ack_mode(AckMode::Individual)).await;
    drain(&mut reader).await;
    reader.barrier(1);
    reader.committer().commit(1);
    assert_eq!(rig.acks().await, [(1, false), (2, false), (3, false)]);
}

#[tokio::test(start_paused = true)]
async fn a_withheld_record_and_all_after_it_stay_in_the_queue() {
    let rig = Rig::holding(5).await;
    let mut reader = reader(rig.source()).await;
    let records = drain(&mut reader).await;
    reader.withhold(records[2].origin());
    reader.barrier(1);
    reader.committer().commit(1);
    reader.close().await.unwrap();
    assert_eq!(rig.bodies(JOBS).await, numbers(2..5));
}

#[tokio::test(start_paused = true)]
async fn it_wants_a_checkpoint_at_half_its_window_and_again_if_that_is_aborted() {
    let rig = Rig::holding(100).await;
    let mut reader = reader(rig.source().prefetch(8).batch_size(1)).await;
    for _ in 0..4 {
        assert!(!reader.wants_checkpoint());
        poll(&mut reader).await;
    }
    assert!(reader.wants_checkpoint());
    reader.barrier(1);
    assert!(!reader.wants_checkpoint());
    reader.committer().abort(1);
    assert!(reader.wants_checkpoint());
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Poll,
    Barrier,
    /// Of the checkpoint this far before the latest.
    Commit(u64),
    Abort(u64),
    Reconnect,
    CancelConsumers,
    Wait(u64),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => Just(Step::Poll),
        5 => Just(Step::Barrier),
        5 => (0..4u64).prop_map(Step::Commit),
        2 => (0..4u64).prop_map(Step::Abort),
        1 => Just(Step::Reconnect),
        1 => Just(Step::CancelConsumers),
        3 => (0..400u64).prop_map(Step::Wait),
    ]
}

/// What a host knows: which messages it has read, and which of those it has made durable.
#[derive(Default)]
struct Host {
    read: BTreeSet<String>,
    latest: u64,
    open: BTreeMap<u64, BTreeSet<String>>,
    durable: BTreeSet<String>,
}

impl Host {
    async fn take(&mut self, step: Step, reader: &mut RabbitReader, rig: &Rig) {
        match step {
            Step::Poll => self.read.extend(bodies(&poll(reader).await)),
            Step::Barrier => {
                self.latest += 1;
                reader.barrier(self.latest);
                self.open.insert(self.latest, self.read.clone());
            }
            Step::Commit(back) => {
                let id = self.latest.wrapping_sub(back);
                self.durable.extend(self.open.get(&id).into_iter().flatten().cloned());
                reader.committer().commit(id);
            }
            Step::Abort(back) => {
                self.open.remove(&self.latest.wrapping_sub(back));
                reader.committer().abort(self.latest.wrapping_sub(back));
            }
            Step::Reconnect => rig.drop_connections(),
            Step::CancelConsumers => rig.cancel_consumers(JOBS),
            Step::Wait(time) => sleep(millis(time)).await,
        }
    }

    /// Whatever has happened, a host that goes on committing gets to the end.
    async fn finish(&mut self, reader: &mut RabbitReader, rig: &Rig) {
        for _ in 0..2000 {
            let mut batch = Default::default();
            let ending = reader.poll(&mut batch).await.unwrap();
            self.read.extend(bodies(&batch.records));
            self.take(Step::Barrier, reader, rig).await;
            self.take(Step::Commit(0), reader, rig).await;
            if ending.is_some() {
                return;
            }
        }
        panic!("the source is stuck");
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_record_is_acked_before_a_checkpoint_that_covers_it_commits(
        steps in vec(step(), 0..60),
        (prefetch, batch_size, parallelism) in (1..10u16, 1..6usize, 1..4usize),
        ack_mode in prop_oneof![Just(AckMode::Cumulative), Just(AckMode::Individual)],
        limit in prop::option::of(0..30u64),
        ack_timeout in prop_oneof![Just(millis(500)), Just(seconds(1800))],
        finishes in any::<bool>(),
    ) {
        const MESSAGES: usize = 40;
        block_on(async {
            tokio::time::pause();
            let rig = Rig::with(Broker::builder().consumer_timeout(ack_timeout)).await;
            rig.fill(JOBS, 0..MESSAGES).await;
            let source = rig.source().prefetch(prefetch).batch_size(batch_size).ack_mode(ack_mode);
            let source = limit.into_iter().fold(source, |source, limit| source.limit(limit));
            let source = source.parallelism(parallelism).assumed_consumer_timeout(ack_timeout);
            let mut reader = reader(source.until_empty(finishes)).await;
            let mut host = Host::default();
            for step in steps {
                host.take(step, &mut reader, &rig).await;
            }
            if finishes {
                host.finish(&mut reader, &rig).await;
                assert!(limit.is_some() || host.durable.len() == MESSAGES);
            }
            reader.close().await.unwrap();

            let left = rig.bodies(JOBS).await;
            let gone = numbers(0..MESSAGES).into_iter().filter(|number| !left.contains(number));
            let gone: BTreeSet<_> = gone.collect();
            assert!(gone.is_subset(&host.durable), "{gone:?} were acked, of {:?}", host.durable);
            assert!(limit.is_none_or(|limit| host.read.len() as u64 <= limit));
        });
    }
}
