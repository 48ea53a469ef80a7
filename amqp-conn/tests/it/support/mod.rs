//! The embedded broker behind a network that can fail, and a peer that follows a script.

mod logs;
mod peer;
mod slow;

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use leveret_broker::Broker;
use leveret_conn::{
    Connection, ConnectionBuilder, Consumer, Delivery, Error, Event, Events, Message, PublishError,
    Publisher, Queue, Route,
};
use tokio::time::{sleep, timeout};

pub(crate) use self::logs::Logs;
pub(crate) use self::peer::{Peer, Script};
pub(crate) use self::slow::MEGABIT;

/// The queue that [`Rig::connect`] declares.
pub(crate) const JOBS: &str = "jobs";
/// A name that nothing resolves: every test gives a transport of its own.
pub(crate) const URL: &str = "amqp://broker.invalid";
/// The client's default limit on a wait.
pub(crate) const TIMEOUT: Duration = seconds(30);

/// Asserts that a value matches a pattern, and shows it if it does not.
macro_rules! assert_is {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match &$value {
            $pattern $(if $guard)? => {}
            other => panic!("{other:?} is not {}", stringify!($pattern $(if $guard)?)),
        }
    };
}
pub(crate) use assert_is;

#[derive(Clone)]
pub(crate) struct Rig(Arc<Network>);

struct Network {
    broker: Broker,
    is_down: AtomicBool,
    dials: AtomicUsize,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(Broker::builder())
    }

    pub(crate) fn with(broker: leveret_broker::BrokerBuilder) -> Self {
        let broker = broker.start_in_memory();
        Self(Arc::new(Network { broker, is_down: false.into(), dials: 0.into() }))
    }

    pub(crate) fn builder(&self) -> ConnectionBuilder {
        self.builder_for(URL)
    }

    pub(crate) fn builder_for(&self, url: &str) -> ConnectionBuilder {
        let rig = self.clone();
        Connection::builder(url).transport(move |_, _| std::future::ready(rig.dial()))
    }

    pub(crate) fn dial(&self) -> io::Result<tokio::io::DuplexStream> {
        self.0.dials.fetch_add(1, Relaxed);
        match self.0.is_down.load(Relaxed) {
            true => Err(io::ErrorKind::ConnectionRefused.into()),
            false => Ok(self.connect_in_memory()),
        }
    }

    pub(crate) async fn connect(&self) -> Connection {
        connect(self.builder()).await
    }

    /// Cuts every connection, and refuses new ones until [`come_back`](Self::come_back).
    pub(crate) async fn go_down(&self) {
        self.0.is_down.store(true, Relaxed);
        self.drop_connections();
        quiesce().await;
    }

    pub(crate) fn come_back(&self) {
        self.0.is_down.store(false, Relaxed);
    }

    /// Cuts every connection, and waits for this one to recover.
    pub(crate) async fn bounce(&self, connection: &Connection) {
        let mut events = connection.events();
        self.drop_connections();
        recovered(&mut events).await;
    }

    pub(crate) fn dials(&self) -> usize {
        self.0.dials.load(Relaxed)
    }

    /// The bodies of a queue's ready messages, once nothing is in flight.
    pub(crate) async fn bodies(&self, queue: &str) -> Vec<String> {
        quiesce().await;
        self.messages(queue).iter().map(|message| text(message.body())).collect()
    }

    /// The ready messages, unacked messages and consumers of [`JOBS`], once nothing is in flight.
    pub(crate) async fn counts(&self) -> (usize, usize, usize) {
        quiesce().await;
        let queue = self.queue(JOBS).expect("the queue exists");
        (queue.ready(), queue.unacked(), queue.consumers())
    }
}

impl Deref for Rig {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.0.broker
    }
}

/// Connects, and declares [`JOBS`].
pub(crate) async fn connect(builder: ConnectionBuilder) -> Connection {
    let connection = builder.connect().await.unwrap();
    connection.declare_queue(Queue::new(JOBS)).await.unwrap();
    connection
}

pub(crate) async fn publisher(connection: &Connection) -> Publisher {
    connection.publisher().open().await.unwrap()
}

pub(crate) async fn consumer(connection: &Connection) -> Consumer {
    connection.consumer(JOBS).open().await.unwrap()
}

/// Publishes to [`JOBS`], and waits for the outcome.
pub(crate) async fn send(publisher: &Publisher, body: &str) -> Result<(), PublishError> {
    publisher.publish(&jobs(), message(body)).await.unwrap().await
}

/// Puts messages in [`JOBS`] whose bodies count from 0.
pub(crate) async fn fill(connection: &Connection, count: usize) {
    let publisher = publisher(connection).await;
    publisher.publish_batch(&jobs(), &numbered(count)).await.unwrap();
    publisher.close().await.unwrap();
}

pub(crate) async fn receive(consumer: &mut Consumer) -> Delivery {
    soon(consumer.recv()).await.unwrap().expect("the consumer has not ended")
}

pub(crate) async fn recovered(events: &mut Events) {
    soon(async {
        while !matches!(
            events.recv().await.unwrap(),
            Event::Recovered { .. } | Event::ChannelRecovered { .. }
        ) {}
    })
    .await;
}

/// The events that have happened, once nothing is in flight.
pub(crate) async fn drain(events: &mut Events) -> Vec<Event> {
    quiesce().await;
    std::iter::from_fn(|| events.recv().now_or_never().flatten()).collect()
}

/// Fails where `work` would hang, which heartbeats would otherwise let it do for ever.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    timeout(seconds(3600), work).await.expect("it ends within an hour")
}

/// Fails where `test` blocks its thread for good, which no timer of a runtime could tell.
pub(crate) fn assert_ends(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = std::sync::mpsc::channel::<()>();
    let thread = std::thread::spawn(move || {
        let _running = running;
        test();
    });
    let outcome = ended.recv_timeout(seconds(120));
    assert!(outcome != Err(std::sync::mpsc::RecvTimeoutError::Timeout), "it hangs");
    thread.join().unwrap();
}

/// Polls `work` once, and drops it.
pub(crate) fn abandon(work: impl Future) {
    assert!(work.now_or_never().is_none(), "it had to wait");
}

/// The paused clock moves only when every task is idle.
pub(crate) async fn quiesce() {
    sleep(Duration::from_millis(1)).await;
}

/// How many tasks are alive.
pub(crate) fn tasks() -> usize {
    tokio::runtime::Handle::current().metrics().num_alive_tasks()
}

/// How many messages an error says were not delivered, and why.
#[track_caller]
pub(crate) fn undelivered(outcome: Result<(), Error>) -> (u64, PublishError) {
    match outcome {
        Err(Error::Undelivered { count, cause, .. }) => (count, *cause),
        other => panic!("{other:?} does not report undelivered messages"),
    }
}

pub(crate) fn jobs() -> Route {
    Route::queue(JOBS).unwrap()
}

pub(crate) fn nowhere() -> Route {
    Route::queue("nowhere").unwrap()
}

pub(crate) fn message(body: &str) -> Message {
    Message::new(body.to_owned())
}

pub(crate) fn numbered(count: usize) -> Vec<Message> {
    (0..count).map(|number| Message::new(number.to_string())).collect()
}

pub(crate) fn text(bytes: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(bytes.as_ref()).into_owned()
}

pub(crate) const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}
