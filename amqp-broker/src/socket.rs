//! Moves bytes between sockets and the machine. All I/O happens outside the lock.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use leveret_codec::WriteQueue;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use crate::hub::{Hub, reach};
use crate::machine::{ConnectionId, Link};

const READ_BYTES: usize = 64 << 10;
/// Accepting fails while the process is out of file descriptors, so trying at once would spin.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(crate) async fn listen(hub: Arc<Hub>, listener: TcpListener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                // If this fails the socket is dead, as the first read will show.
                _ = stream.set_nodelay(true);
                serve(&hub, stream);
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

/// Serves one connection in a task of its own.
pub(crate) fn serve(hub: &Arc<Hub>, stream: impl AsyncRead + AsyncWrite + Send + 'static) {
    let changed = Arc::new(Notify::new());
    let id = hub.accept(Arc::clone(&changed));
    let shared = Arc::clone(hub);
    hub.spawn(async move {
        if let Err(error) = pump(&shared, id, &changed, stream).await {
            tracing::debug!(connection = ?id, %error, "the socket failed");
        }
        shared.disconnect(id);
    });
}

async fn pump(
    hub: &Hub,
    id: ConnectionId,
    changed: &Notify,
    stream: impl AsyncRead + AsyncWrite,
) -> io::Result<()> {
    let (mut reader, mut writer) = tokio::io::split(stream);
    let mut input = Vec::with_capacity(READ_BYTES);
    let mut output = WriteQueue::new();
    let mut hung_up = false;
    loop {
        let (link, deadline) = hub.update(|machine, now| {
            if output.is_empty() {
                output = machine.poll_transmit(id, now).unwrap_or_default();
            }
            (machine.link(id), machine.poll_timeout(id))
        });
        let (reading, writing) = match link {
            Link::Open | Link::Finishing => (true, !output.is_empty()),
            Link::Paused => (false, !output.is_empty()),
            Link::Silent => (false, false),
            Link::Gone => return Ok(()),
        };
        if link == Link::Finishing && !writing && !hung_up {
            // Reading goes on: closing with unread input would reset the socket, and the client
            // could lose the reason that it was just sent.
            writer.shutdown().await?;
            hung_up = true;
        }
        tokio::select! {
            read = reader.read_buf(&mut input), if reading => {
                if read? == 0 {
                    return Ok(());
                }
                hub.update(|machine, now| machine.handle_input(id, &input, now));
                input.clear();
            }
            written = writer.write_buf(&mut output), if writing => {
                if written? == 0 {
                    return Err(io::ErrorKind::WriteZero.into());
                }
            }
            () = reach(deadline) => hub.update(|machine, now| machine.handle_timeout(id, now)),
            () = changed.notified() => {}
        }
    }
}
