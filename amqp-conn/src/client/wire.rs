use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use leveret_codec::{ReadBuffer, WriteQueue};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::{poll_read_buf, poll_write_buf};

use crate::Error;

pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// A byte stream to a broker, with its buffers.
pub(super) struct Wire {
    stream: Box<dyn Transport>,
    pub(super) input: ReadBuffer,
    pub(super) output: WriteQueue,
    /// TLS holds back written bytes until it is flushed.
    unflushed: bool,
}

impl Wire {
    pub(super) fn new(stream: Box<dyn Transport>) -> Self {
        Self { stream, input: ReadBuffer::new(), output: WriteQueue::new(), unflushed: false }
    }

    /// Reads at least one byte into `input`, and says how many.
    pub(super) fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, Error>> {
        Poll::Ready(
            match ready!(poll_read_buf(Pin::new(&mut self.stream), cx, self.input.with_room())) {
                Ok(0) => Err(hung_up()),
                Ok(count) => Ok(count),
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(hung_up()),
                Err(error) => Err(explain(error)),
            },
        )
    }

    /// Writes and flushes all of `output`.
    pub(super) fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        while !self.output.is_empty() {
            self.unflushed = true;
            let written = poll_write_buf(Pin::new(&mut self.stream), cx, &mut self.output);
            if ready!(written).map_err(explain)? == 0 {
                return Poll::Ready(Err(hung_up()));
            }
        }
        if self.unflushed {
            ready!(Pin::new(&mut self.stream).poll_flush(cx)).map_err(explain)?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    pub(super) async fn receive(&mut self) -> Result<usize, Error> {
        poll_fn(|cx| self.poll_receive(cx)).await
    }

    pub(super) async fn send(&mut self) -> Result<(), Error> {
        poll_fn(|cx| self.poll_send(cx)).await
    }

    pub(super) async fn shut_down(&mut self) -> Result<(), Error> {
        poll_fn(|cx| Pin::new(&mut self.stream).poll_shutdown(cx)).await.map_err(explain)
    }
}

fn hung_up() -> Error {
    Error::io(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer hung up"))
}

fn explain(error: io::Error) -> Error {
    #[cfg(feature = "tls")]
    return crate::tls::explain(error);
    #[cfg(not(feature = "tls"))]
    Error::io(error)
}
