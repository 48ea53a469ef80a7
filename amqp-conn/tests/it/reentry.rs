//! The user's code may use the connection from wherever the client runs it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::task::{Context, Wake, Waker};
use std::{fmt, io};

use leveret_conn::{Bytes, Connection, Message};
use tokio::runtime::Builder;
use tokio::time::sleep;

use crate::support::*;

/// Takes the connection's lock when it is dropped, and reports that.
struct Reentrant(Connection, Vec<u8>, Sender<()>);

impl Drop for Reentrant {
    fn drop(&mut self) {
        self.0.status();
        let _ = self.2.send(());
    }
}

impl AsRef<[u8]> for Reentrant {
    fn as_ref(&self) -> &[u8] {
        &self.1
    }
}

impl Wake for Reentrant {
    fn wake(self: Arc<Self>) {}
}

impl fmt::Debug for Reentrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("reentrant")
    }
}

impl fmt::Display for Reentrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Reentrant {}

/// Checks that so many are dropped. A deadlock stops the paused clock, so the real one is used.
fn assert_drops(count: usize, test: impl AsyncFnOnce(Sender<()>) + Send + 'static) {
    let (sender, dropped) = mpsc::channel();
    let thread = std::thread::spawn(|| {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(test(sender));
    });
    for number in 0..count {
        assert!(dropped.recv_timeout(seconds(20)).is_ok(), "only {number} were dropped");
    }
    thread.join().unwrap();
}

#[test]
fn a_body_is_dropped_outside_the_lock_whatever_its_fate() {
    assert_drops(7, async |dropped| {
        let rig = Rig::new();
        let connection = rig.connect().await;
        let publisher = publisher(&connection).await;
        let publish = async |route, bytes| {
            let owner = Reentrant(connection.clone(), vec![0; bytes], dropped.clone());
            publisher.publish(&route, Message::new(Bytes::from_owner(owner))).await
        };
        publish(jobs(), 1).await.unwrap().await.unwrap();
        let twins = (publish(nowhere(), 1).await.unwrap(), publish(nowhere(), 1).await.unwrap());
        assert_is!(tokio::join!(twins.0, twins.1), (Err(_), Err(_)));
        rig.nack_publishes(true);
        publish(jobs(), 1).await.unwrap().await.unwrap_err();

        // The first is cut off in the writing, and the others before it.
        rig.go_silent(true);
        for bytes in [4 << 20, 10_000, 1] {
            publish(jobs(), bytes).await.unwrap();
            quiesce().await;
        }
        rig.go_silent(false);
        rig.bounce(&connection).await;
    });
}

#[test]
fn a_waker_is_woken_and_dropped_outside_the_lock() {
    assert_drops(7, async |dropped| {
        let rig = Rig::new();
        let connection = rig.connect().await;
        let (publisher, mut consumer) = (publisher(&connection).await, consumer(&connection).await);
        let mut events = connection.events();
        let poll = |work: std::pin::Pin<&mut dyn Future<Output = ()>>| {
            let waker =
                Waker::from(Arc::new(Reentrant(connection.clone(), vec![], dropped.clone())));
            assert!(work.poll(&mut Context::from_waker(&waker)).is_pending());
        };
        let confirm = publisher.publish(&jobs(), message("job")).await.unwrap();
        let mut confirmed = pin!(async { confirm.await.unwrap() });
        let abandoned = publisher.publish(&jobs(), message("job")).await.unwrap();
        poll(pin!(async { abandoned.await.unwrap() }));
        // The second waker replaces the first.
        for _ in 0..2 {
            poll(confirmed.as_mut());
            poll(pin!(async { drop(consumer.recv().await) }));
            poll(pin!(async { drop(events.recv().await) }));
        }
        confirmed.await;
        rig.bounce(&connection).await;
    });
}

#[test]
fn a_transports_error_is_dropped_outside_the_lock() {
    assert_drops(2, async |dropped| {
        let (rig, slot) = (Rig::new(), Arc::new(std::sync::OnceLock::<Connection>::new()));
        let (network, seen) = (rig.clone(), Arc::clone(&slot));
        let builder = Connection::builder(URL).transport(move |_, _| {
            let error = |_| Reentrant(seen.get().unwrap().clone(), vec![], dropped.clone());
            std::future::ready(network.dial().map_err(error).map_err(io::Error::other))
        });
        slot.set(connect(builder).await).unwrap();
        rig.go_down().await;
        sleep(seconds(600)).await;
    });
}
