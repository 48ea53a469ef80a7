//! A port that the broker listens on.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// Accepting fails while the process is out of file descriptors, so trying at once would spin.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Dropping it stops it.
pub(crate) struct Listener {
    scheme: &'static str,
    address: SocketAddr,
    task: JoinHandle<()>,
}

impl Listener {
    /// Gives each new connection to `serve`, which must not wait for it.
    pub(crate) async fn bind(
        scheme: &'static str,
        address: SocketAddr,
        serve: impl FnMut(TcpStream) + Send + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let address = listener.local_addr()?;
        Ok(Self { scheme, address, task: tokio::spawn(accept(listener, serve)) })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a client on this machine finds it.
    pub(crate) fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(match address {
                SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
            });
        }
        format!("{}://{address}", self.scheme)
    }

    /// The port is free when this returns.
    pub(crate) async fn close(mut self) {
        self.task.abort();
        _ = (&mut self.task).await;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, mut serve: impl FnMut(TcpStream)) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                // If this fails the socket is dead, as the first read will show.
                _ = stream.set_nodelay(true);
                serve(stream);
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}
