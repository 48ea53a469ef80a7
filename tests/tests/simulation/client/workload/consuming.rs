//! Takes messages from the work queue, and settles them in every way and in any order.

use std::future::pending;
use std::ops::Deref;
use std::time::Duration;

use futures_util::future::join_all;
use leveret_conn::{Acker, Channel, Connection, Consumer, Delivery, Envelope, Error, Receipt};

use super::{WORK, pause, steps};
use crate::client::ledger::{DeliveryId, Verdict};
use crate::client::watch::{INSTANT, attempt, attempt_steps, finish, must, within};
use crate::client::world::{self, ledger, plan};
use crate::journal::{has_warned, milestone, trace};
use crate::random::{one_in, pick, up_to};

pub(super) struct Consuming {
    connection: Connection,
    shared: Option<Channel>,
    consumer: Option<Consumer>,
    is_cancelled: bool,
    /// All that the present consumer has handed over.
    received: Vec<DeliveryId>,
    held: Vec<Held>,
}

/// A delivery that the workload has. Dropping it requeues it, as the ledger must be told.
pub(super) struct Held {
    id: DeliveryId,
    means: Option<Means>,
}

enum Means {
    Whole(Delivery),
    Split(Acker, Receipt),
}

pub(super) async fn run(connection: Connection, shared: Option<Channel>) -> Consuming {
    let mut consuming = Consuming {
        connection,
        shared,
        consumer: None,
        is_cancelled: false,
        received: Vec::new(),
        held: Vec::new(),
    };
    for _ in steps().chain(steps()) {
        pause().await;
        consuming.step().await;
    }
    consuming
}

/// Together they must empty the queue, and the broker must know each of them and no other.
pub(super) async fn prove(mut all: Vec<Consuming>) {
    let counts = || {
        let queue = world::with(|world| world.broker.queue(WORK)).expect("the queue exists");
        (queue.ready(), queue.unacked(), queue.consumers())
    };
    for consuming in &mut all {
        consuming.held.drain(..).for_each(Held::settle);
    }
    finish("emptying the queue", INSTANT * 10, join_all(all.iter_mut().map(Consuming::drain)))
        .await;
    assert_eq!(counts(), (0, 0, all.len()), "the ready, the unacked and the consumers");
    ledger(|ledger| ledger.check_all_removed());
}

impl Consuming {
    async fn step(&mut self) {
        match (fastrand::u8(..40), &self.consumer, &self.shared) {
            (_, None, _) => {
                self.consumer = attempt_steps("opening", 3, self.open()).await.and_then(Result::ok);
                (self.is_cancelled, self.received) = (false, Vec::new());
            }
            (0, Some(consumer), _) => {
                self.is_cancelled = true;
                attempt("cancelling", consumer.cancel()).await;
            }
            (1, ..) => self.consumer = None,
            (2, ..) => _ = attempt_steps("closing", 2, self.consumer.take().unwrap().close()).await,
            (3, _, Some(channel)) => _ = attempt("recover", channel.recover()).await,
            (4..7, _, Some(channel)) => {
                let fetched = attempt("get", channel.get(WORK)).await.and_then(|got| got.ok()?);
                self.held.extend(fetched.map(Held::whole));
            }
            (7..10, ..) => self.ack_through(),
            (10..22, ..) => {
                fastrand::shuffle(&mut self.held);
                self.held.drain(fastrand::usize(..=self.held.len())..).for_each(Held::settle);
            }
            _ => {
                let patience = if one_in(10) { plan().timeout } else { plan().longest_pause * 3 };
                self.receive(up_to(patience)).await;
            }
        }
    }

    async fn open(&self) -> Result<Consumer, Error> {
        let builder = match &self.shared {
            Some(channel) => channel.consumer(WORK),
            None => self.connection.consumer(WORK),
        };
        builder.prefetch(plan().prefetch).open().await
    }

    /// The answer is false if nothing happened.
    async fn receive(&mut self, patience: Duration) -> bool {
        let Some(consumer) = &mut self.consumer else { return false };
        let (acker, limit) = (consumer.acker(), pick([1, 3, usize::MAX]));
        let taking = async {
            let (mut whole, mut split) = (Vec::new(), Vec::new());
            match fastrand::u8(..3) {
                0 => whole.extend(consumer.recv().await?),
                1 => _ = consumer.recv_many(&mut whole, limit).await?,
                _ => _ = consumer.recv_many_split(&mut split, limit).await?,
            }
            let envelopes = split.iter().map(|(envelope, _)| envelope);
            whole.iter().map(Deref::deref).chain(envelopes).for_each(expect_warning_near_limit);
            let split = split.into_iter().map(|parts| Held::split(parts, &acker));
            Ok(whole.into_iter().map(Held::whole).chain(split).collect::<Vec<_>>())
        };
        match within("receiving", patience, taking).await {
            None => return false,
            Some(Ok(taken)) if !taken.is_empty() => {
                self.received.extend(taken.iter().map(|held| held.id));
                self.held.extend(taken);
            }
            Some(ending) => self.end(ending.err()),
        }
        true
    }

    fn end(&mut self, failure: Option<Error>) {
        trace!("a consumer has ended: {failure:?}");
        match failure {
            None if self.is_cancelled => {}
            Some(Error::Cancelled { .. }) if self.shared.is_some() => {
                milestone("consumer cancelled")
            }
            _ => assert!(!plan().survives(), "a consumer has ended unbidden: {failure:?}"),
        }
        self.consumer = None;
    }

    /// What it acks stays held, so that it is settled a second time later.
    fn ack_through(&mut self) {
        if let Some(Held { id, means: Some(Means::Split(acker, receipt)) }) =
            fastrand::choice(&self.held).filter(|held| self.received.contains(&held.id))
        {
            ledger(|ledger| ledger.decided_through(*id, &self.received));
            acker.ack_through(*receipt);
        }
    }

    /// Never ends.
    pub(super) async fn keep_acking(&mut self) {
        loop {
            self.held.drain(..).for_each(|held| held.settle_as(Verdict::Ack));
            match self.consumer {
                Some(_) => _ = self.receive(plan().timeout).await,
                None => pending().await,
            }
        }
    }

    async fn drain(&mut self) {
        loop {
            if self.consumer.is_none() {
                self.consumer = Some(must("opening", self.open()).await);
                self.is_cancelled = false;
            }
            if !self.receive(INSTANT).await {
                return;
            }
            self.held.drain(..).for_each(|held| held.settle_as(Verdict::Ack));
        }
    }
}

fn expect_warning_near_limit(delivery: &Envelope) {
    if plan().work_queue.is_near_its_limit(delivery.properties()) {
        milestone("near the delivery limit");
        assert!(has_warned("will soon drop"), "nothing has warned of the delivery limit");
    }
}

impl Held {
    pub(super) fn whole(delivery: Delivery) -> Self {
        let id = ledger(|ledger| ledger.handed_over(&delivery));
        Self { id, means: Some(Means::Whole(delivery)) }
    }

    fn split((envelope, receipt): (Envelope, Option<Receipt>), acker: &Acker) -> Self {
        let id = ledger(|ledger| ledger.handed_over(&envelope));
        Self { id, means: Some(Means::Split(acker.clone(), receipt.expect("it is acking"))) }
    }

    pub(super) fn settle(self) {
        let requeue = match self.means {
            Some(Means::Split(..)) => pick([Verdict::Requeue, Verdict::HandBack]),
            _ => Verdict::Requeue,
        };
        self.settle_as(pick([Verdict::Ack, Verdict::Ack, Verdict::Reject, requeue]));
    }

    pub(super) fn settle_as(mut self, verdict: Verdict) {
        ledger(|ledger| ledger.decided(self.id, verdict));
        match (self.means.take(), verdict) {
            (Some(Means::Whole(delivery)), Verdict::Ack) => delivery.ack(),
            (Some(Means::Whole(delivery)), Verdict::Reject) => delivery.reject(),
            (Some(Means::Whole(delivery)), _) if fastrand::bool() => delivery.requeue(),
            (Some(Means::Split(acker, receipt)), _) => {
                let was_unsettled = acker.is_unsettled(receipt);
                let is_written = match verdict {
                    Verdict::Ack if one_in(4) => acker.ack_alone(receipt),
                    Verdict::Ack => acker.ack(receipt),
                    Verdict::Reject => acker.reject(receipt),
                    Verdict::Requeue => acker.requeue(receipt),
                    Verdict::HandBack => acker.hand_back(receipt),
                };
                assert_eq!(is_written, was_unsettled);
                assert!(!acker.ack(receipt), "a receipt has settled twice");
                if !is_written {
                    milestone("stale receipt");
                }
            }
            _ => {}
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // After a panic the ledger may still be borrowed, and no longer matters.
        if !std::thread::panicking() {
            ledger(|ledger| ledger.decided(self.id, Verdict::Requeue));
        }
    }
}
