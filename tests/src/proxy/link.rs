//! One connection through the proxy.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, copy, duplex, sink};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::time::sleep;

use super::{Direction, Fault};

const BLOCK_BYTES: usize = 64 << 10;
const SLOW_LINK_BUFFER_BYTES: usize = 4 << 20;
const SLOW_LINK_BLOCKS_A_SECOND: u32 = 50;

/// What the network does to a connection.
#[derive(Clone, Default)]
pub(super) struct Conditions {
    /// What it may pass before it is cut.
    pub(super) allowance: Option<(u64, Direction)>,
    pub(super) bytes_per_second: Option<u32>,
    /// Shared by all connections, since only one is to suffer it.
    pub(super) pending_fault: Rc<Cell<Option<(u64, Fault)>>>,
}

pub(super) async fn link(
    mut client: TcpStream,
    broker: String,
    conditions: Conditions,
) -> io::Result<()> {
    let mut broker = TcpStream::connect(broker).await?;
    client.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    let ((from_client, to_client), (from_broker, to_broker)) = (client.split(), broker.split());
    let ended = tokio::try_join!(
        conditions.carry(from_client, to_broker, Direction::ToBroker),
        conditions.carry(from_broker, to_client, Direction::ToClient),
    );
    if let Err(Break::ClientOnly) = ended {
        client.set_zero_linger()?;
        drop(client);
        copy(&mut broker, &mut sink()).await?;
    }
    Ok(())
}

/// Which sockets are closed when one direction fails.
enum Break {
    Both,
    ClientOnly,
}

impl From<io::Error> for Break {
    fn from(_: io::Error) -> Self {
        Self::Both
    }
}

impl Conditions {
    /// Passes on one direction and its end.
    async fn carry(
        &self,
        mut from: ReadHalf<'_>,
        to: WriteHalf<'_>,
        direction: Direction,
    ) -> Result<(), Break> {
        let Some(rate) = self.bytes_per_second else {
            return self.pass(from, to, direction, BLOCK_BYTES).await;
        };
        let (mut inlet, buffered) = duplex(SLOW_LINK_BUFFER_BYTES);
        let fill = async move { Ok(copy(&mut from, &mut inlet).await?) };
        let block_bytes = rate.div_ceil(SLOW_LINK_BLOCKS_A_SECOND) as usize;
        tokio::try_join!(fill, self.pass(buffered, to, direction, block_bytes)).map(drop)
    }

    async fn pass(
        &self,
        mut from: impl AsyncRead + Unpin,
        mut to: WriteHalf<'_>,
        direction: Direction,
        block_bytes: usize,
    ) -> Result<(), Break> {
        let allowance = self.allowance.filter(|&(_, limited)| limited == direction);
        let pending_fault =
            || self.pending_fault.get().filter(|_| direction == Direction::ToClient);
        let (mut block, mut passed) = (vec![0; block_bytes], 0);
        loop {
            if allowance.is_some_and(|(bytes, _)| passed == bytes) {
                return Err(Break::Both);
            }
            if let Some((_, fault)) = pending_fault().filter(|&(bytes, _)| passed >= bytes) {
                self.pending_fault.set(None);
                match fault {
                    Fault::Cut => return Err(Break::Both),
                    Fault::ResetClient => return Err(Break::ClientOnly),
                    Fault::Pause(period) => sleep(period).await,
                }
            }
            let stops = [allowance.map(|(at, _)| at), pending_fault().map(|(at, _)| at)];
            let room = stops.into_iter().flatten().min().unwrap_or(u64::MAX) - passed;
            let count = (&mut from).take(room).read(&mut block).await?;
            if count == 0 {
                return Ok(to.shutdown().await?);
            }
            if let Some(rate) = self.bytes_per_second {
                sleep(Duration::from_secs(count as u64) / rate).await;
            }
            to.write_all(&block[..count]).await?;
            passed += count as u64;
        }
    }
}
