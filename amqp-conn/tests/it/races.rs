//! Every kind of handle is used and dropped on real threads, while the connection is cut again and
//! again. A seed fixes each worker's choices, and the scheduler does the rest.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use leveret_conn::{Confirm, Connection, Consumer, Delivery, Error, Message, Recovery, Status};
use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::*;

const SEEDS: u64 = 12;
/// The connection is ended once this many publishes have begun.
const PUBLISHES: u64 = 1500;
/// Cuts follow progress and not time, so a slow machine gets no more of them.
const PUBLISHES_PER_CUT: u64 = 100;

/// What the workers of one run share.
struct Race {
    rig: Rig,
    runtime: Handle,
    next_id: AtomicU64,
    is_ending: watch::Sender<bool>,
    /// Whether the workers go on until a close stops them. If not, the last of them ends it.
    ends_by_close: bool,
    history: Mutex<History>,
}

/// The ids of messages, by what their users did and were told.
#[derive(Default)]
struct History {
    sent: HashSet<u64>,
    confirmed: HashSet<u64>,
    /// Their confirms were dropped, and a flush or a close then succeeded.
    flushed: HashSet<u64>,
    failed: HashSet<u64>,
    seen: HashSet<u64>,
    acked: HashSet<u64>,
    acks: u64,
}

/// Work for a thread that is outside the runtime.
type Job = Box<dyn FnOnce() + Send>;

struct Worker {
    race: Arc<Race>,
    connection: Connection,
    threads: Vec<mpsc::Sender<Job>>,
    rng: Rng,
}

#[test]
fn no_message_is_lost_and_nothing_hangs_when_threads_race_with_reconnects() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        assert_ends(move || {
            let runtime = Builder::new_multi_thread().worker_threads(3).enable_time().build();
            runtime.unwrap().block_on(run(seed));
        });
    }
}

async fn run(seed: u64) {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(seed));
    // With no timer to end a wait, a lost wake-up is a hang.
    let builder = rig.builder().heartbeat(Duration::ZERO).timeout(seconds(3600));
    let at_once = Recovery::new().backoff(Duration::ZERO, Duration::ZERO);
    let connection = connect(builder.recovery(at_once)).await;
    let race = Arc::new(Race {
        rig,
        runtime: Handle::current(),
        next_id: AtomicU64::new(1),
        is_ending: watch::Sender::new(false),
        ends_by_close: seed.is_multiple_of(2),
        history: Mutex::default(),
    });

    let (mut threads, mut senders, mut tasks) = (Vec::new(), Vec::new(), JoinSet::new());
    for _ in 0..3 {
        let (sender, jobs) = mpsc::channel::<Job>();
        threads.push(thread::spawn(|| jobs.into_iter().for_each(|job| job())));
        senders.push(sender);
    }
    for number in 0..6 {
        let (race, connection) = (Arc::clone(&race), connection.clone());
        let runtime = race.runtime.clone();
        let worker = Worker { race, connection, threads: senders.clone(), rng: rng.fork() };
        let work = worker.run(number % 2 == 0);
        match number {
            ..2 => threads.push(thread::spawn(move || runtime.block_on(work))),
            _ => _ = tasks.spawn(work),
        }
    }
    drop(senders);

    let closer = race.ends_by_close.then_some(connection);
    if let Some(connection) = &closer {
        race.ending().await;
        tolerate(connection.close().await);
    }
    tasks.join_all().await;
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    // The broker requeues what is unsettled when it sees the connection go.
    while race.rig.connections() > 0 {
        sleep(Duration::from_millis(1)).await;
    }
    race.check(closer);
}

impl Race {
    async fn ending(&self) {
        self.is_ending.subscribe().wait_for(|&is_ending| is_ending).await.unwrap();
    }

    fn note<T>(&self, change: impl FnOnce(&mut History) -> T) -> T {
        change(&mut self.history.lock().unwrap())
    }

    async fn await_confirm(&self, id: u64, confirm: Confirm) {
        let outcome = confirm.await;
        self.note(
            |it| if outcome.is_ok() { it.confirmed.insert(id) } else { it.failed.insert(id) },
        );
    }

    fn check(&self, connection: Option<Connection>) {
        let History { sent, confirmed, flushed, failed, seen, acked, acks } =
            self.note(std::mem::take);
        let left = self.rig.messages(JOBS);
        let queued: HashSet<_> = left.iter().map(id_of).collect();
        assert_eq!(queued.len(), left.len(), "a message was sent twice");
        assert!(queued.is_subset(&sent) && seen.is_subset(&sent), "a refused publish was sent");
        assert!(self.next_id.load(Relaxed) > PUBLISHES, "the connection ended too soon");
        assert!(!confirmed.is_empty());

        // Only its user's ack may take a message out of the queue.
        let is_lost = |id: &&u64| !queued.contains(id) && !acked.contains(id);
        for (how, ids) in [("seen", &seen), ("confirmed", &confirmed), ("flushed", &flushed)] {
            let lost: Vec<_> = ids.iter().filter(is_lost).collect();
            assert!(lost.is_empty(), "{how}, and neither acked nor in the queue: {lost:?}");
        }

        let Some(stats) = connection.map(|connection| connection.stats()) else { return };
        assert_eq!(stats.published, sent.len() as u64);
        assert_eq!(stats.confirmed + stats.failed, stats.published, "each has one outcome");
        assert!(stats.confirmed >= (confirmed.len() + flushed.len()) as u64, "{stats:?}");
        assert!(stats.failed >= failed.len() as u64, "{stats:?}");
        assert!(stats.acked <= acks && stats.connections_lost > 0, "{stats:?}");
    }
}

impl Worker {
    async fn run(mut self, publishes: bool) {
        loop {
            if let Status::Closed(cause) = self.connection.status() {
                assert!(*self.race.is_ending.borrow(), "{cause}");
                tolerate::<()>(Err(cause));
                return;
            } else if *self.race.is_ending.borrow() && !self.race.ends_by_close {
                return;
            }
            if publishes {
                self.publish_some().await
            } else {
                self.consume_some().await
            };
            tokio::task::yield_now().await;
        }
    }

    async fn publish_some(&mut self) -> Option<()> {
        let builder = self.connection.publisher().max_unconfirmed(self.rng.usize(1..16));
        let publisher = tolerate(builder.open().await)?;
        let (route, mut unawaited) = (jobs(), Vec::new());
        for _ in 0..self.rng.usize(..60) {
            let id = self.race.next_id.fetch_add(1, Relaxed);
            if id == PUBLISHES {
                self.race.is_ending.send_replace(true);
            } else if id.is_multiple_of(2 * PUBLISHES_PER_CUT) {
                // These happen even if the other threads get no time.
                self.race.rig.drop_connections();
            } else if id.is_multiple_of(PUBLISHES_PER_CUT) {
                let rig = self.race.rig.clone();
                self.elsewhere(move || rig.drop_connections());
            }
            let publishing = publisher.publish(&route, Message::new(id.to_string()));
            let published = if self.rng.u8(..8) == 0 {
                publishing.now_or_never()
            } else {
                Some(publishing.await)
            };
            let Some(confirm) = published.and_then(tolerate) else { continue };
            self.race.note(|history| history.sent.insert(id));
            let race = Arc::clone(&self.race);
            match self.rng.u8(..5) {
                0 => race.await_confirm(id, confirm).await,
                1 => self.elsewhere(move || race.runtime.block_on(race.await_confirm(id, confirm))),
                2 => self.elsewhere(move || _ = confirm.now_or_never()),
                _ => {
                    drop(confirm);
                    unawaited.push(id);
                }
            }
        }
        let reported = match self.rng.u8(..5) {
            0 => publisher.flush().await,
            1 => publisher.close().await,
            2 => {
                let closed = publisher.channel().close().await;
                // A channel leaves out the failures that the connection's close has reported.
                (!*self.race.is_ending.borrow()).then_some(closed)?
            }
            3 => publisher.close().now_or_never()?,
            _ => {
                self.elsewhere(move || drop(publisher));
                return None;
            }
        };
        tolerate(reported)?;
        self.race.note(|history| history.flushed.extend(unawaited));
        None
    }

    async fn consume_some(&mut self) -> Option<()> {
        let channel = match self.rng.bool() {
            true => Some(tolerate(self.connection.channel().await)?),
            false => None,
        };
        let builder = match &channel {
            Some(channel) => channel.consumer(JOBS),
            None => self.connection.consumer(JOBS),
        };
        let mut consumer = tolerate(builder.prefetch(self.rng.u16(1..20)).open().await)?;
        for _ in 0..self.rng.usize(..60) {
            let Some(delivery) = self.receive(&mut consumer).await else { break };
            self.settle(delivery);
        }
        match (self.rng.u8(..4), channel) {
            (0, _) => tolerate(consumer.close().await),
            (1, _) => tolerate(consumer.cancel().now_or_never()?),
            (2, Some(channel)) => {
                self.elsewhere(move || drop(consumer));
                tolerate(channel.close().await)
            }
            (_, channel) => {
                self.elsewhere(move || drop(consumer));
                self.elsewhere(move || drop(channel));
                None
            }
        }
    }

    async fn receive(&self, consumer: &mut Consumer) -> Option<Delivery> {
        tokio::select! {
            received = consumer.recv() => tolerate(received)?,
            () = self.race.ending(), if !self.race.ends_by_close => None,
        }
    }

    fn settle(&mut self, delivery: Delivery) {
        let (id, choice, race) = (id_of(delivery.message()), self.rng.u8(..6), self.race.clone());
        race.note(|history| history.seen.insert(id));
        self.elsewhere(move || match choice {
            0 => delivery.requeue(),
            1 => drop(delivery),
            _ => {
                race.note(|history| {
                    history.acked.insert(id);
                    history.acks += 1;
                });
                delivery.ack();
            }
        });
    }

    fn elsewhere(&mut self, job: impl FnOnce() + Send + 'static) {
        self.rng.choice(&self.threads).unwrap().send(Box::new(job)).unwrap();
    }
}

/// Any call may fail for a cut or a close. A panic in the connection's task shows only as an error.
fn tolerate<T>(outcome: Result<T, Error>) -> Option<T> {
    outcome.inspect_err(|error| assert!(!error.to_string().contains("panicked"), "{error}")).ok()
}

fn id_of(message: &Message) -> u64 {
    text(message.body()).parse().unwrap()
}
