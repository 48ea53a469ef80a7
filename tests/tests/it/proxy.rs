use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use leveret_broker::Broker;
use leveret_tests::{Direction, Fault, Proxy};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const PATIENCE: Duration = Duration::from_secs(60);
/// How long a test listens for what must not come. A slow machine can only make it pass.
const MOMENT: Duration = Duration::from_millis(50);

#[test]
fn its_url_differs_only_in_the_address() {
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = |address| format!("amqp://me:s%40cret@{address}/a%2fb?heartbeat=5");
    let proxy = Proxy::start(&url(broker.local_addr().unwrap()));
    assert_eq!(proxy.url(), url(proxy.address()));
    assert!(!format!("{proxy:?}").contains("cret"));
}

#[test]
fn it_passes_bytes_and_each_end_of_stream() {
    let rig = Rig::new();
    let (mut client, mut broker) = rig.connect();
    let sent: Vec<u8> = (0..1_000_000u32).flat_map(u32::to_be_bytes).collect();
    thread::scope(|scope| {
        scope.spawn(|| {
            client.write_all(&sent).unwrap();
            client.shutdown(Shutdown::Write).unwrap();
        });
        assert!(read_to_close(&mut broker) == sent);
    });
    assert_passes(&mut broker, &mut client);
    assert_eq!(rig.proxy.open(), 1);

    drop(broker);
    assert_eq!(read_to_close(&mut client), b"");
    wait_until(|| rig.proxy.open() == 0);
    assert_eq!(rig.proxy.accepted(), 1);
}

#[test]
fn it_cuts_every_connection_and_accepts_more() {
    let rig = Rig::new();
    let connections = [rig.connect(), rig.connect()];
    rig.proxy.cut_connections();
    assert_eq!(rig.proxy.open(), 0);
    for (mut client, mut broker) in connections {
        assert_eq!(read_to_close(&mut client), b"");
        assert_eq!(read_to_close(&mut broker), b"");
    }
    rig.assert_works();
    assert_eq!(rig.proxy.accepted(), 3);
}

#[test]
fn it_cuts_each_connection_after_so_many_bytes_in_one_direction() {
    let rig = Rig::new();
    for direction in [Direction::ToBroker, Direction::ToClient] {
        rig.proxy.cut_each_after(3, direction);
        for _ in 0..2 {
            let (mut sender, mut receiver) = match (direction, rig.connect()) {
                (Direction::ToBroker, (client, broker)) => (client, broker),
                (Direction::ToClient, (client, broker)) => (broker, client),
            };
            assert_passes(&mut receiver, &mut sender);
            sender.write_all(b"abcdef").unwrap();
            assert_eq!(read_to_close(&mut receiver), b"abc");
            assert_eq!(read_to_close(&mut sender), b"");
        }
    }
    rig.proxy.stop_cutting();
    rig.assert_works();
}

#[test]
fn a_fault_befalls_one_connection_at_its_byte() {
    let rig = Rig::new();
    for fault in [Fault::Cut, Fault::ResetClient] {
        rig.proxy.once_after(7, fault);
        let (mut client, mut broker) = rig.connect();
        assert_passes(&mut broker, &mut client);
        assert!(rig.proxy.has_pending_fault());
        broker.write_all(b"abcdef").unwrap();
        assert_eq!(read_to_close(&mut client), b"ab");
        match fault {
            Fault::Cut => assert_eq!(read_to_close(&mut broker), b""),
            _ => assert_silent(&mut broker),
        }
        assert!(!rig.proxy.has_pending_fault());
    }
}

#[test]
fn a_pause_delays_bytes_and_loses_none() {
    let (rig, start) = (Rig::new(), Instant::now());
    rig.proxy.once_after(2, Fault::Pause(MOMENT));
    rig.assert_works();
    assert!(start.elapsed() >= MOMENT);
}

#[test]
fn a_slow_link_takes_its_time_in_each_direction() {
    let (rig, start) = (Rig::new(), Instant::now());
    rig.proxy.limit_rate(100);
    rig.assert_works();
    assert!(start.elapsed() >= Duration::from_millis(100));
}

#[test]
fn it_refuses_new_connections_and_keeps_old_ones() {
    let rig = Rig::new();
    let (mut client, mut broker) = rig.connect();
    rig.proxy.refuse_for(Duration::MAX);
    let attempt = TcpStream::connect(rig.proxy.address()).and_then(|mut new| new.read(&mut [0]));
    assert_eq!(attempt.unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_eq!((rig.proxy.accepted(), rig.proxy.refused()), (1, 1));
    assert_passes(&mut client, &mut broker);

    rig.proxy.stop_refusing();
    rig.assert_works();
}

#[test]
fn a_refusal_ends_by_itself() {
    let rig = Rig::new();
    rig.proxy.refuse_for(MOMENT);
    thread::sleep(MOMENT);
    rig.assert_works();
}

#[test]
fn silence_holds_back_bytes_and_closes_until_it_ends() {
    let rig = Rig::new();
    let (mut client, mut broker) = rig.connect();
    rig.proxy.go_silent(true);
    broker.write_all(b"held").unwrap();
    drop(broker);
    assert_silent(&mut client);
    let mut newcomer = rig.dial();
    assert_silent(&mut newcomer);

    rig.proxy.go_silent(false);
    assert_eq!(read_to_close(&mut client), b"held");
    assert_passes(&mut newcomer, &mut rig.answer());
}

#[test]
fn stranded_connections_stay_silent_while_new_ones_work() {
    let rig = Rig::new();
    let (mut client, mut broker) = rig.connect();
    rig.proxy.strand_connections();
    client.write_all(b"lost").unwrap();
    rig.assert_works();
    assert_silent(&mut broker);

    rig.proxy.cut_connections();
    assert_eq!(read_to_close(&mut broker), b"");
}

#[test]
fn dropping_it_cuts_its_connections() {
    let rig = Rig::new();
    let (mut client, _broker) = rig.connect();
    drop(rig.proxy);
    assert_eq!(read_to_close(&mut client), b"");
}

#[tokio::test]
async fn an_async_test_can_use_it_in_front_of_a_broker_on_its_own_runtime() {
    let broker = Broker::start().await.unwrap();
    let proxy = Proxy::start(&broker.url());
    let mut client = tokio::net::TcpStream::connect(proxy.address()).await.unwrap();
    client.write_all(b"AMQP\0\0\x09\x01").await.unwrap();
    assert_eq!(client.read_u8().await.unwrap(), 1, "a method frame");
    assert_eq!(proxy.open(), 1);
    proxy.cut_connections();
    client.read_to_end(&mut Vec::new()).await.unwrap();
}

/// A proxy whose client and broker are both played by the test.
struct Rig {
    proxy: Proxy,
    broker: TcpListener,
}

impl Rig {
    fn new() -> Self {
        let broker = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { proxy: Proxy::start(&format!("amqp://{}", broker.local_addr().unwrap())), broker }
    }

    /// The client's end and the broker's end of a new connection.
    fn connect(&self) -> (TcpStream, TcpStream) {
        (self.dial(), self.answer())
    }

    fn dial(&self) -> TcpStream {
        patient(TcpStream::connect(self.proxy.address()).unwrap())
    }

    fn answer(&self) -> TcpStream {
        patient(self.broker.accept().unwrap().0)
    }

    fn assert_works(&self) {
        let (mut client, mut broker) = self.connect();
        assert_passes(&mut client, &mut broker);
        assert_passes(&mut broker, &mut client);
    }
}

fn patient(socket: TcpStream) -> TcpStream {
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

fn assert_passes(from: &mut TcpStream, to: &mut TcpStream) {
    let mut received = [0; 5];
    from.write_all(b"hello").unwrap();
    to.read_exact(&mut received).unwrap();
    assert_eq!(&received, b"hello");
}

fn assert_silent(socket: &mut TcpStream) {
    socket.set_read_timeout(Some(MOMENT)).unwrap();
    let error = socket.read(&mut [0]).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut), "{error}");
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
}

/// What arrives before the socket is closed or reset.
fn read_to_close(socket: &mut TcpStream) -> Vec<u8> {
    let mut received = Vec::new();
    if let Err(error) = socket.read_to_end(&mut received) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    received
}

fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE);
        thread::sleep(Duration::from_millis(1));
    }
}
