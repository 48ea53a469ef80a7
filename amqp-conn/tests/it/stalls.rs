//! A driver that cannot write, or is not being run.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll};

use leveret_broker::Broker;
use leveret_conn::{Connection, Error, PublishError, Queue};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::runtime::Builder;
use tokio::task::yield_now;
use tokio::time::timeout;

use crate::support::*;

#[derive(Default)]
struct Tap {
    writes_fail: AtomicBool,
    reads: AtomicUsize,
}

struct Tapped(DuplexStream, Arc<Tap>);

impl AsyncRead for Tapped {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.1.reads.fetch_add(1, Relaxed);
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Tapped {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match self.1.writes_fail.load(Relaxed) {
            true => Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
            false => Pin::new(&mut self.0).poll_write(cx, bytes),
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[tokio::test(start_paused = true)]
async fn the_driver_does_not_spin_after_a_failed_write() {
    let (broker, tap) = (Broker::builder().start_in_memory(), Arc::<Tap>::default());
    let stream = Tapped(broker.connect_in_memory(), Arc::clone(&tap));
    let connection = Connection::builder(URL).connect_over(stream).await.unwrap();
    let publisher = connection.publisher().open().await.unwrap();
    tap.writes_fail.store(true, Relaxed);
    let before = tap.reads.load(Relaxed);
    for _ in 0..2 {
        publisher.publish(&jobs(), message("job")).await.unwrap();
        for _ in 0..500 {
            yield_now().await;
        }
    }
    assert!(tap.reads.load(Relaxed) - before < 20);
    publisher.flush().await.unwrap_err();
}

#[test]
fn waits_time_out_while_the_connections_own_runtime_is_idle() {
    let runtime =
        || Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let home = runtime();
    let (_rig, connection, publisher) = home.block_on(async {
        let rig = Rig::new();
        let connection = rig.connect().await;
        let publisher = publisher(&connection).await;
        (rig, connection, publisher)
    });
    let waits = async {
        let confirm = publisher.publish(&jobs(), message("job")).await.unwrap();
        assert_is!(confirm.await, Err(PublishError::InDoubt(Error::Timeout { .. })));
        assert_is!(connection.declare_queue(Queue::new("other")).await, Err(Error::Timeout { .. }));
    };
    runtime().block_on(async { timeout(seconds(100), waits).await }).unwrap();
}
