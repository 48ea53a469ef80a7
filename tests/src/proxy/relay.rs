//! The proxy's thread. One task owns every connection, so to cut one is to drop its future, and
//! to silence one is not to poll it.

use std::time::{Duration, Instant};
use std::{io, mem};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::UnboundedReceiver;

use super::link::{Conditions, link};

pub(super) type Order = Box<dyn FnOnce(&mut Relay) + Send>;
type Link = LocalBoxFuture<'static, io::Result<()>>;

pub(super) struct Relay {
    broker: String,
    links: FuturesUnordered<Link>,
    stranded: Vec<Link>,
    /// For new connections.
    pub(super) conditions: Conditions,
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
            conditions: Conditions::default(),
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
        self.links.push(Box::pin(link(client, self.broker.clone(), self.conditions.clone())));
    }
}
