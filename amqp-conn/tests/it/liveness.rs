use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use leveret_codec::{Method, basic};
use leveret_conn::{Connection, Error, Event, PublishError, Queue, ReplyCode, Result, Status};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn silence_fails_every_waiter_with_a_heartbeat_error() {
    let rig = Rig::new();
    let connection = connect(rig.builder().heartbeat(seconds(5)).recovery(None)).await;
    let publisher = connection.publisher().max_unconfirmed(1).open().await.unwrap();
    let mut consumer = consumer(&connection).await;
    rig.go_silent(true);

    let (start, route) = (Instant::now(), jobs());
    let confirm = publisher.publish(&route, message("first")).await.unwrap();
    let (confirmed, admitted, received, called, opened) = tokio::join!(
        confirm,
        publisher.publish(&route, message("second")),
        consumer.recv(),
        connection.inspect_queue(JOBS),
        connection.channel(),
    );
    assert_eq!(start.elapsed(), seconds(10));
    assert_is!(confirmed, Err(PublishError::InDoubt(Error::MissedHeartbeats(_))));
    for error in [admitted.err(), received.err(), called.err(), opened.err()] {
        assert_is!(error, Some(Error::MissedHeartbeats(silence)) if *silence == seconds(10));
    }
}

#[tokio::test(start_paused = true)]
async fn any_byte_counts_as_a_sign_of_life() {
    let (mut script, builder) = Script::new();
    let (connection, mut peer) = script.connect(builder.heartbeat(seconds(2))).await;
    for byte in b"\x08\0\0\0\0\0\0\xCE".chunks(1) {
        sleep(seconds(3)).await;
        assert_is!(connection.status(), Status::Ready);
        peer.write(byte).await;
    }
    sleep(seconds(5)).await;
    assert_is!(connection.status(), Status::Recovering(Error::MissedHeartbeats(_)));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_handler_keeps_its_connection_and_its_ack() {
    let rig = Rig::new();
    let connection = connect(rig.builder().heartbeat(seconds(1))).await;
    fill(&connection, 1).await;
    let mut consumer = consumer(&connection).await;
    let delivery = receive(&mut consumer).await;
    sleep(seconds(10)).await;
    delivery.ack();
    assert_eq!((rig.counts().await, rig.dials()), ((0, 0, 1), 1));
}

#[tokio::test(start_paused = true)]
async fn a_consumer_and_events_that_are_never_polled_hold_nothing_up() {
    let rig = Rig::new();
    let connection = connect(rig.builder().heartbeat(seconds(1))).await;
    let mut events = connection.events();
    let _idle = connection.consumer(JOBS).prefetch(500).open().await.unwrap();
    let publisher = publisher(&connection).await;
    for _ in 0..100 {
        rig.block("low on disk");
        let confirm = publisher.publish(&jobs(), message(&"x".repeat(10_000))).await.unwrap();
        sleep(seconds(1)).await;
        rig.unblock();
        confirm.await.unwrap();
    }
    assert_eq!((rig.counts().await, rig.dials()), ((0, 100, 1), 1));
    connection.close().await.unwrap();

    assert_is!(events.recv().await, Some(Event::Missed(136)));
    assert_eq!(drain(&mut events).await.len(), 64);
    assert_is!(events.recv().await, None);
    assert_is!(connection.events().recv().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_cut_at_any_byte_ends_every_wait_with_its_cause() {
    for bytes_left in 0.. {
        let rig = Rig::new();
        let start = Instant::now();
        let outcomes = converse(Fuse { stream: rig.connect_in_memory(), bytes_left }).await;
        assert!(start.elapsed() <= seconds(2), "a cut after {bytes_left} bytes caused a wait");
        let errors: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
        for error in &errors {
            assert!(error.to_string().contains(Fuse::CAUSE), "after {bytes_left} bytes: {error}");
        }
        if errors.is_empty() {
            return assert!(bytes_left > 1000);
        }
    }
}

async fn converse(stream: Fuse) -> Vec<Result<()>> {
    let opening = async {
        let connection = Connection::builder(URL).connect_over(stream).await?;
        connection.declare_queue(Queue::new(JOBS)).await?;
        let publisher = connection.publisher().open().await?;
        Ok((connection.consumer(JOBS).open().await?, publisher, connection))
    };
    let (mut consumer, publisher, connection) = match opening.await {
        Ok(opened) => opened,
        Err(error) => return vec![Err(error)],
    };
    let (published, received, called) = tokio::join!(
        async { Ok(publisher.publish(&jobs(), message("one")).await?.await?) },
        async { consumer.recv().await.map(|delivery| delivery.unwrap().ack()) },
        async { connection.inspect_queue(JOBS).await.map(drop) },
    );
    vec![published, received, called, consumer.close().await, connection.close().await]
}

/// A stream that fails once so many bytes have passed, in both directions together.
struct Fuse {
    stream: DuplexStream,
    bytes_left: usize,
}

impl Fuse {
    const CAUSE: &str = "the fuse has blown";

    fn allow(&self, wanted: usize) -> io::Result<usize> {
        match self.bytes_left {
            0 => Err(io::Error::other(Self::CAUSE)),
            left => Ok(left.min(wanted)),
        }
    }
}

impl AsyncRead for Fuse {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut part = ReadBuf::new(buffer.initialize_unfilled_to(self.allow(buffer.remaining())?));
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut part))?;
        let count = part.filled().len();
        buffer.advance(count);
        self.bytes_left -= count;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Fuse {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let part = &bytes[..self.allow(bytes.len())?];
        let count = ready!(Pin::new(&mut self.stream).poll_write(cx, part))?;
        self.bytes_left -= count;
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_breaks_the_protocol_is_told_and_not_dialled_again() {
    let (connection, mut peer) = Peer::connected().await;
    let mut consumer = peer.serve(consumer(&connection)).await;
    peer.send(1, basic::QosOk).await;
    let (_, close) = peer.expect("connection.close").await;
    assert_is!(close, Method::ConnectionClose(close) if close.reply_code == ReplyCode::COMMAND_INVALID);
    assert_is!(consumer.recv().await, Err(Error::Protocol(_)));
    assert_is!(connection.status(), Status::Closed(Error::Protocol(_)));
}

#[test]
fn handles_that_outlive_their_runtime_fail_and_say_why() {
    let runtime =
        || Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let (_rig, mut consumer) = runtime().block_on(async {
        let rig = Rig::new();
        let consumer = consumer(&rig.connect().await).await;
        (rig, consumer)
    });
    let error = runtime().block_on(soon(consumer.recv())).unwrap_err();
    assert!(error.to_string().contains("runtime that drove it has shut down"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_transport_that_panics_ends_the_connection() {
    let rig = Rig::new();
    let network = rig.clone();
    let builder = Connection::builder(URL)
        .transport(move |_, _| std::future::ready(Ok(network.dial().expect("it is up"))));
    let mut consumer = consumer(&connect(builder).await).await;
    rig.go_down().await;
    let error = soon(consumer.recv()).await.unwrap_err();
    assert!(error.to_string().contains("has panicked"), "{error}");
}
