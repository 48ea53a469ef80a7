//! Tasks that use one connection at random, as an application might.
//!
//! Each works through the storm, and leaves a proof to be run once the faults are over: that the
//! handles which it still holds work as they did at the start.

mod consuming;
mod declaring;
mod publishing;
mod reading;
mod subscribing;
mod transacting;

use std::pin::Pin;

use futures_util::future::{join_all, try_join_all};
use leveret_conn::{Binding, Channel, Connection, Error, Exchange, Publisher, Queue, Route};
use tokio::task::{JoinHandle, yield_now};
use tokio::time::sleep;

use crate::brokers::QueueKind;
use crate::client::ledger::ChannelId;
use crate::client::watch::must;
use crate::client::world::{self, plan};
use crate::random::{one_in, pick, up_to};

/// The queue that the ledger follows.
pub(crate) const WORK: &str = "work";
/// A stream, in the plans that have one.
pub(crate) const LOG: &str = "log";
/// A queue that stays empty.
const IDLE: &str = "idle";
/// A fanout exchange that leads to [`WORK`] and [`LOG`].
const FANOUT: &str = "fanout";

type Proof = Pin<Box<dyn Future<Output = ()> + Send>>;

pub(crate) struct Workload {
    connection: Connection,
    /// What some tasks use in place of a channel of their own.
    shared_publisher: (Publisher, ChannelId),
    shared_channel: Channel,
}

pub(crate) struct Proofs {
    of_producers: Vec<Proof>,
    of_consumers: Vec<consuming::Consuming>,
}

impl Workload {
    pub(crate) async fn set_up(connection: &Connection) -> Self {
        must("setting up", async {
            connection.declare_queue(work_queue()).await?;
            connection.declare_queue(Queue::new(IDLE)).await?;
            connection.declare_exchange(Exchange::fanout(FANOUT)).await?;
            connection.bind(Binding::new(FANOUT, WORK)).await?;
            if let Some(stream) = plan().stream {
                connection.declare_queue(queue(LOG, stream)).await?;
                connection.bind(Binding::new(FANOUT, LOG)).await?;
            }
            connection.bind(Binding::new("amq.headers", WORK).argument("routable", true)).await?;
            let publisher = connection.publisher().max_unconfirmed(plan().window).open().await?;
            let shared_channel = match fastrand::bool() {
                true => publisher.channel().clone(),
                false => connection.channel().await?,
            };
            let shared_publisher = (publisher, world::ledger(|ledger| ledger.new_channel()));
            Ok::<_, Error>(Self {
                connection: connection.clone(),
                shared_publisher,
                shared_channel,
            })
        })
        .await
    }

    pub(crate) async fn run(self) -> Proofs {
        let Self { connection, shared_publisher, shared_channel } = self;
        let (mut producers, mut consumers) = (Vec::new(), Vec::new());
        for _ in 0..fastrand::usize(1..=3) {
            let shared = fastrand::bool().then(|| shared_publisher.clone());
            producers.push(tokio::spawn(publishing::run(connection.clone(), shared)));
        }
        if one_in(3) {
            producers.push(tokio::spawn(transacting::run(connection.clone())));
        }
        if one_in(3) {
            producers.push(tokio::spawn(subscribing::run(connection.clone())));
        }
        if plan().stream.is_some() {
            let shared = one_in(3).then(|| shared_channel.clone());
            producers.push(tokio::spawn(reading::run(connection.clone(), shared)));
        }
        for _ in 0..pick([0, 0, 1, 2]) {
            producers
                .push(tokio::spawn(declaring::run(connection.clone(), shared_channel.clone())));
        }
        for _ in 0..fastrand::usize(1..=3) {
            let shared = fastrand::bool().then(|| shared_channel.clone());
            consumers.push(tokio::spawn(consuming::run(connection.clone(), shared)));
        }
        Proofs { of_producers: join(producers).await, of_consumers: join(consumers).await }
    }
}

impl Proofs {
    /// Keeps the work queue's consumers acking, so that they cause no more ack timeouts.
    pub(crate) async fn acking_during(&mut self, work: impl Future<Output = ()>) {
        let acking = join_all(self.of_consumers.iter_mut().map(consuming::Consuming::keep_acking));
        tokio::select! {
            biased;
            () = work => {}
            _ = acking => {}
        }
    }

    pub(crate) async fn run(self) {
        for proof in self.of_producers {
            proof.await;
        }
        consuming::prove(self.of_consumers).await;
    }
}

fn work_queue() -> Queue {
    let work = queue(WORK, plan().work_queue);
    match plan().ack_timeout {
        Some(timeout) => work.argument("x-consumer-timeout", timeout.as_millis() as i64),
        None => work,
    }
}

fn queue(name: &str, kind: QueueKind) -> Queue {
    let arguments = kind.arguments().into_iter();
    arguments.fold(Queue::new(name), |queue, (key, value)| queue.argument(key, value))
}

async fn join<T>(tasks: Vec<JoinHandle<T>>) -> Vec<T> {
    try_join_all(tasks).await.expect("no task fails")
}

fn steps() -> std::ops::Range<usize> {
    0..fastrand::usize(5..25)
}

async fn pause() {
    match fastrand::u8(..4) {
        0 => {}
        1 => yield_now().await,
        _ => sleep(up_to(plan().longest_pause)).await,
    }
}

fn route_to_work() -> Route {
    pick([Route::queue(WORK), Route::new(FANOUT, "")]).unwrap()
}
