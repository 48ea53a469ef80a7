//! A network that fails on request.

mod link;
mod relay;

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use self::relay::{Order, Relay};

/// A loopback TCP proxy in front of a broker. Dropping it cuts its connections.
///
/// It runs on its own thread, so it serves blocking and async tests alike. Each fault is in force
/// when its method returns.
pub struct Proxy {
    url: String,
    address: SocketAddr,
    orders: UnboundedSender<Order>,
}

/// One half of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// What the client sends.
    ToBroker,
    /// What the broker sends.
    ToClient,
}

/// What can befall a connection in mid-flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Both of its sockets are closed.
    Cut,
    /// Nothing reaches the client for this long. No byte is lost.
    Pause(Duration),
    /// The client's socket is reset. The broker is not told, and hears nothing more.
    ResetClient,
}

impl Proxy {
    /// Starts a proxy for the broker at `url`, an `amqp://` or `amqps://` URL, on a free port.
    pub fn start(url: &str) -> Self {
        let (before, broker, after) = split_at_address(url);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free loopback port");
        let address = listener.local_addr().expect("a listener has an address");
        let (orders, inbox) = unbounded_channel();
        thread::spawn(move || Relay::new(broker).run(listener, inbox));
        Self { url: format!("{before}{address}{after}"), address, orders }
    }

    /// The broker's URL, with the proxy's address in place of the broker's.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes both sockets of every connection. New ones are accepted.
    pub fn cut_connections(&self) {
        self.order(Relay::cut_connections);
    }

    /// Cuts each connection made from now on, as soon as `bytes` have passed in `direction`.
    pub fn cut_each_after(&self, bytes: u64, direction: Direction) {
        self.order(move |relay| relay.conditions.allowance = Some((bytes, direction)));
    }

    /// Spares connections made from now on from [`cut_each_after`](Self::cut_each_after).
    pub fn stop_cutting(&self) {
        self.order(|relay| relay.conditions.allowance = None);
    }

    /// Brings `fault` on one connection: the first to have passed `bytes` to its client.
    pub fn once_after(&self, bytes: u64, fault: Fault) {
        self.order(move |relay| relay.conditions.pending_fault.set(Some((bytes, fault))));
    }

    /// Whether the fault of [`once_after`](Self::once_after) is still to come.
    pub fn has_pending_fault(&self) -> bool {
        self.order(|relay| relay.conditions.pending_fault.get().is_some())
    }

    /// Slows each direction of connections made from now on. What waits is held in a buffer of
    /// 4 MiB, as on a long path, so a sender learns little from how fast it can write.
    pub fn limit_rate(&self, bytes_per_second: u32) {
        self.order(move |relay| relay.conditions.bytes_per_second = Some(bytes_per_second));
    }

    /// Resets each new connection for `period`, in place of any earlier period. To a client that
    /// is a reset rather than a closed port: the proxy keeps its port, and counts the attempts.
    pub fn refuse_for(&self, period: Duration) {
        self.order(move |relay| relay.refusal = (Instant::now(), period));
    }

    /// Ends the period of [`refuse_for`](Self::refuse_for) early.
    pub fn stop_refusing(&self) {
        self.refuse_for(Duration::ZERO);
    }

    /// While on, passes nothing on old connections or new, not even a close. No byte is lost.
    pub fn go_silent(&self, on: bool) {
        self.order(move |relay| relay.silent = on);
    }

    /// Silences the present connections for good, as a firewall does that has forgotten them.
    /// New ones work.
    pub fn strand_connections(&self) {
        self.order(Relay::strand_connections);
    }

    /// How many connections it has let in so far.
    pub fn accepted(&self) -> usize {
        self.order(|relay| relay.accepted)
    }

    /// How many connections it has refused so far.
    pub fn refused(&self) -> usize {
        self.order(|relay| relay.refused)
    }

    /// How many connections it holds now, silent and stranded ones included.
    pub fn open(&self) -> usize {
        self.order(|relay| relay.open())
    }

    /// Runs `order` on the proxy's thread, between two steps of its work.
    fn order<T: Send + 'static>(&self, order: impl FnOnce(&mut Relay) -> T + Send + 'static) -> T {
        let (reply, replied) = sync_channel(1);
        _ = self.orders.send(Box::new(move |relay| _ = reply.send(order(relay))));
        replied.recv().expect("the proxy's thread is running")
    }
}

impl fmt::Debug for Proxy {
    // The URL may hold a password.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("address", &self.address).finish_non_exhaustive()
    }
}

/// What comes before the host in `url`, its `HOST:PORT`, and what comes after.
fn split_at_address(url: &str) -> (&str, String, &str) {
    let (scheme, rest) = url.split_once("://").expect("a broker's URL has a scheme");
    let (authority, after) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let address = authority.rsplit_once('@').map_or(authority, |(_, address)| address);
    let before = &url[..url.len() - after.len() - address.len()];
    let port = match scheme {
        _ if address.contains(':') && !address.ends_with(']') => "",
        "amqps" => ":5671",
        _ => ":5672",
    };
    (before, format!("{address}{port}"), after)
}

#[test]
fn a_url_without_a_port_has_the_default_of_its_scheme() {
    assert_eq!(split_at_address("amqp://host"), ("amqp://", "host:5672".to_owned(), ""));
    assert_eq!(split_at_address("amqps://[::1]/v"), ("amqps://", "[::1]:5671".to_owned(), "/v"));
    assert_eq!(split_at_address("amqp://u:p@[::1]:1?a"), ("amqp://u:p@", "[::1]:1".into(), "?a"));
}
