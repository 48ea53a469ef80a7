//! The proxy's thread. One task owns every connection, so to cut one is to drop its future, and
//! to silence one is not to poll it.

use std::time::{Duration, Instant};
use std::{io, mem};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::UnboundedReceiver;

use super::Direction;

const BUFFER_BYTES: usize = 64 << 10;

pub(super) type Order = Box<dyn FnOnce(&mut Relay) + Send>;
type Link = LocalBoxFuture<'static, io::Result<()>>;

pub(super) struct Relay {
    broker: String,
    links: FuturesUnordered<Link>,
    stranded: Vec<Link>,
    /// What a new connection may pass before it is cut.
    pub(super) allowance: Option<(u64, Direction)>,
    /// Since when, and for how long.
    pub(super) refusal: (Instant, Duration),
    pub(super) silent: bool,
    pub(super) accepted: usize,
    pub(super) refused: usize,
}

impl Relay {
    pub(super) fn new(broker: String) -> Self {
        Self {
            broker,
            links: FuturesUnordered::new(),
            stranded: Vec::new(),
            allowance: None,
            refusal: (Instant::now(), Duration::ZERO),
            silent: false,
            accepted: 0,
            refused: 0,
        }
    }

    /// Relays until nobody can send an order any more.
    #[tokio::main(flavor = "current_thread")]
    pub(super) async fn run(
        mut self,
        listener: std::net::TcpListener,
        mut orders: UnboundedReceiver<Order>,
    ) {
        listener.set_nonblocking(true).expect("a listener can be made non-blocking");
        let listener = TcpListener::from_std(listener).expect("the runtime has I/O");
        loop {
            tokio::select! {
                order = orders.recv() => match order {
                    Some(order) => order(&mut self),
                    None => return,
                },
                Ok((client, _)) = listener.accept() => self.admit(client),
                Some(_) = self.links.next(), if !self.silent => {}
            }
        }
    }

    pub(super) fn cut_connections(&mut self) {
        self.links.clear();
        self.stranded.clear();
    }

    pub(super) fn strand_connections(&mut self) {
        self.stranded.extend(mem::take(&mut self.links));
    }

    pub(super) fn open(&self) -> usize {
        self.links.len() + self.stranded.len()
    }

    fn admit(&mut self, client: TcpStream) {
        let (since, period) = self.refusal;
        if since.elapsed() < period {
            self.refused += 1;
            _ = client.set_zero_linger();
            return;
        }
        self.accepted += 1;
        self.links.push(Box::pin(link(client, self.broker.clone(), self.allowance)));
    }
}

async fn link(
    mut client: TcpStream,
    broker: String,
    allowance: Option<(u64, Direction)>,
) -> io::Result<()> {
    let mut broker = TcpStream::connect(broker).await?;
    client.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    let limit = |direction| match allowance {
        Some((bytes, limited)) if limited == direction => bytes,
        _ => u64::MAX,
    };
    let ((from_client, to_client), (from_broker, to_broker)) = (client.split(), broker.split());
    tokio::try_join!(
        pass(from_client, to_broker, limit(Direction::ToBroker)),
        pass(from_broker, to_client, limit(Direction::ToClient)),
    )?;
    Ok(())
}

/// Passes on one direction and its end. At `limit` it fails, which ends the other direction too.
async fn pass(from: ReadHalf<'_>, mut to: WriteHalf<'_>, limit: u64) -> io::Result<()> {
    let mut from = BufReader::with_capacity(BUFFER_BYTES, from).take(limit);
    if tokio::io::copy_buf(&mut from, &mut to).await? == limit {
        return Err(io::ErrorKind::ConnectionAborted.into());
    }
    to.shutdown().await
}
