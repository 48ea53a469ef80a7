//! Moves bytes between sockets and the machine. All I/O happens outside the lock.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use leveret_codec::WriteQueue;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::machine::SocketState;
use crate::model::{Addresses, ConnectionId};
use crate::shared::{Shared, sleep_until};

const READ_BYTES: usize = 64 << 10;

/// As [`serve`], where `open` gives the stream that runs over a socket.
pub(crate) fn serve_tcp<S: AsyncRead + AsyncWrite + Send, F>(
    shared: &Arc<Shared>,
    stream: TcpStream,
    open: impl FnOnce(TcpStream) -> F,
) where
    F: Future<Output = io::Result<S>> + Send + 'static,
{
    let (Ok(peer), Ok(local)) = (stream.peer_addr(), stream.local_addr()) else { return };
    serve(shared, Some(Addresses { peer, local }), open(stream));
}

/// Serves one connection in a task of its own, once `opening` has given its stream.
pub(crate) fn serve<S: AsyncRead + AsyncWrite + Send>(
    shared: &Arc<Shared>,
    addresses: Option<Addresses>,
    opening: impl Future<Output = io::Result<S>> + Send + 'static,
) {
    let changed = Arc::new(Notify::new());
    let id = shared.accept(addresses, Arc::clone(&changed));
    let socket = Socket { shared: Arc::clone(shared), id, changed };
    shared.spawn(async move {
        if let Err(error) = socket.run(opening).await {
            tracing::debug!(connection = ?id, %error, "the socket failed");
        }
        socket.shared.disconnect(id);
    });
}

struct Socket {
    shared: Arc<Shared>,
    id: ConnectionId,
    changed: Arc<Notify>,
}

/// What to do next with the half of a stream that writes.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Write,
    /// TLS keeps back what the socket did not take at once.
    Flush,
    Shutdown,
}

impl Socket {
    /// The machine's timeouts and faults apply while `opening` runs a TLS handshake too.
    async fn run<S: AsyncRead + AsyncWrite>(
        &self,
        opening: impl Future<Output = io::Result<S>>,
    ) -> io::Result<()> {
        let mut opening = pin!(opening);
        let stream = loop {
            let (state, deadline) = self
                .shared
                .inspect(|machine| (machine.socket_state(self.id), machine.poll_timeout(self.id)));
            if matches!(state, SocketState::Finishing | SocketState::Gone) {
                return Ok(());
            }
            tokio::select! {
                stream = &mut opening, if state != SocketState::Silent => break stream?,
                () = sleep_until(deadline) => self.handle_timeout(),
                () = self.changed.notified() => {}
            }
        };
        self.transfer(stream).await
    }

    async fn transfer(&self, stream: impl AsyncRead + AsyncWrite) -> io::Result<()> {
        let Self { shared, id, changed } = self;
        let (mut reader, mut writer) = tokio::io::split(stream);
        let mut input = Vec::with_capacity(READ_BYTES);
        let mut output = WriteQueue::new();
        let mut last_step = None;
        loop {
            let (state, deadline) = shared.update(|machine, now| {
                if output.is_empty() {
                    output = machine.poll_transmit(*id, now).unwrap_or_default();
                }
                (machine.socket_state(*id), machine.poll_timeout(*id))
            });
            let step = match (state, last_step) {
                (SocketState::Gone, _) => return Ok(()),
                (SocketState::Silent, _) | (_, Some(Step::Shutdown)) => None,
                _ if !output.is_empty() => Some(Step::Write),
                (_, Some(Step::Write)) => Some(Step::Flush),
                (SocketState::Finishing, _) => Some(Step::Shutdown),
                (SocketState::Open | SocketState::Paused, _) => None,
            };
            // Reading goes on to the end: closing with unread input would reset the socket, and
            // the client could lose the reason that it was just sent.
            let reading = matches!(state, SocketState::Open | SocketState::Finishing);
            tokio::select! {
                read = reader.read_buf(&mut input), if reading => {
                    if read? == 0 {
                        return Ok(());
                    }
                    shared.update(|machine, now| machine.handle_input(*id, &input, now));
                    input.clear();
                }
                taken = take(step, &mut writer, &mut output) => last_step = Some(taken?),
                () = sleep_until(deadline) => self.handle_timeout(),
                () = changed.notified() => {}
            }
        }
    }

    fn handle_timeout(&self) {
        self.shared.update(|machine, now| machine.handle_timeout(self.id, now));
    }
}

/// Gives back the step once it is taken. Without one, it waits for ever.
async fn take(
    step: Option<Step>,
    writer: &mut (impl AsyncWrite + Unpin),
    output: &mut WriteQueue,
) -> io::Result<Step> {
    let Some(step) = step else { return std::future::pending().await };
    match step {
        Step::Write if writer.write_buf(output).await? == 0 => Err(io::ErrorKind::WriteZero.into()),
        Step::Write => Ok(step),
        Step::Flush => writer.flush().await.map(|()| step),
        Step::Shutdown => writer.shutdown().await.map(|()| step),
    }
}
