use std::time::Duration;

use leveret_conn::{Connection, ConnectionBuilder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex, split};
use tokio::time::sleep;

use super::{Rig, URL};

/// The bytes a second of a link of 1 Mbit/s.
pub(crate) const MEGABIT: usize = 125_000;

impl Rig {
    /// A link of so many bytes a second each way, which swallows `buffer` bytes at once.
    pub(crate) fn slow_builder(&self, rate: usize, buffer: usize) -> ConnectionBuilder {
        let rig = self.clone();
        Connection::builder(URL).transport(move |_, _| {
            std::future::ready(rig.dial().map(|broker| {
                let (client, near) = duplex(buffer);
                let ((from_client, to_client), (from_broker, to_broker)) =
                    (split(near), split(broker));
                let (mut swallow, swallowed) = duplex(buffer);
                tokio::spawn(trickle(from_client, to_broker, rate));
                tokio::spawn(
                    async move { tokio::io::copy(&mut { from_broker }, &mut swallow).await },
                );
                tokio::spawn(trickle(swallowed, to_client, rate));
                client
            }))
        })
    }
}

async fn trickle(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    rate: usize,
) -> std::io::Result<()> {
    let mut chunk = vec![0; rate / 10];
    while let count @ 1.. = from.read(&mut chunk).await? {
        sleep(Duration::from_secs_f64(count as f64 / rate as f64)).await;
        to.write_all(&chunk[..count]).await?;
    }
    to.shutdown().await
}
