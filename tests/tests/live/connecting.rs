//! URLs, logins, tuning and failover.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use leveret_conn::{
    BindingUrl, Connection, Credentials, Error, Event, Exchange, Mechanism, Queue, ReplyCode, Route,
};
use leveret_tests::Proxy;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::sleep;
use tokio_util::io::{InspectReader, InspectWriter};

use crate::rig::{
    Outcome, Rig, assert_matches, assert_says, block_on, eventually, on_each_broker, text,
    until_event,
};

const FOR_EVER: Duration = Duration::from_secs(3600);

#[test]
fn a_wrong_password_or_virtual_host_is_named_and_not_retried() {
    on_each_broker(async |rig| {
        let proxy = Proxy::start(&rig.url);
        let (login, address) = (rig.login(), proxy.address());
        let refusal = async |url: String| {
            Connection::builder(url).wait_for_broker(FOR_EVER).connect().await.unwrap_err()
        };

        let password = refusal(format!("amqp://{}:hunter2@{address}", rig.user())).await;
        assert_matches!(&password, Error::LoginRefused(_));
        assert_eq!(password.code(), Some(ReplyCode::ACCESS_REFUSED));
        assert!(!format!("{password} {password:?}").contains("hunter2"));

        let missing = refusal(format!("amqp://{login}@{address}/no-such-vhost")).await;
        assert_matches!(&missing, Error::VhostRefused { vhost, .. } if *vhost == "no-such-vhost");
        assert_eq!(missing.code(), Some(ReplyCode::NOT_ALLOWED));

        assert_says(&refusal(format!("amqp://{login}@{address}/")).await, "/%2F");
        assert_eq!(proxy.accepted(), 3);
        Ok(())
    });
}

#[test]
fn a_web_server_is_not_taken_for_a_broker() {
    block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("amqp://{}", listener.local_addr()?);
        tokio::spawn(async move {
            let (mut socket, _) = listener.accept().await?;
            socket.read_u64().await?;
            socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await
        });
        let error = Connection::builder(url).wait_for_broker(FOR_EVER).connect().await.unwrap_err();
        assert_matches!(&error, Error::NotAmqp { .. });
        assert_says(&error, "HTTP/1");
        Ok(())
    });
}

#[test]
fn both_password_mechanisms_work_and_one_that_is_not_offered_is_named() {
    on_each_broker(async |rig| {
        let by = |mechanism| Connection::builder(&rig.url).mechanism(mechanism).connect();
        for mechanism in [Mechanism::Plain, Mechanism::AmqPlain] {
            by(mechanism).await?.close().await?;
        }
        assert_says(&by(Mechanism::External).await.unwrap_err(), "AMQPLAIN");
        Ok(())
    });
}

#[test]
fn any_tuning_becomes_one_that_the_broker_accepts() {
    on_each_broker(async |rig| {
        let url = rig.url_at(rig.connection.peer().address());
        for tuning in [
            "channel_max=0&frame_max=0&heartbeat=0",
            "channel_max=2&frame_max=1&heartbeat=30",
            "channel_max=65535&frame_max=4294967295&heartbeat=65535",
        ] {
            works(rig, &Connection::connect(format!("{url}?{tuning}")).await?).await?;
        }

        let narrow = Connection::builder(url).max_channels(2).connect().await?;
        let _both = [narrow.channel().await?, narrow.channel().await?];
        assert_matches!(narrow.channel().await, Err(Error::TooManyChannels { limit: 2, .. }));
        Ok(())
    });
}

#[test]
fn the_next_host_takes_over_at_first_and_after_a_loss() {
    on_each_broker(async |rig| {
        let closed = closed_port()?;
        let [first, second] = [(); 2].map(|()| Proxy::start(&rig.url));
        let hosts = format!("{},{},{}", closed.local_addr()?, first.address(), second.address());
        let connection = Connection::connect(rig.url_at(&hosts)).await?;
        let mut events = connection.events();
        assert_eq!(connection.peer().address(), first.address().to_string());

        first.refuse_for(FOR_EVER);
        first.cut_connections();
        until_event!(events, Event::Recovered { .. });
        assert_eq!(connection.peer().address(), second.address().to_string());
        works(rig, &connection).await?;

        let builder = Connection::builder(rig.url_at(&closed.local_addr()?.to_string()));
        works(rig, &builder.clone().fallback(&rig.url).connect().await?).await?;
        let none = builder.fallback(first.url()).connect().await.unwrap_err();
        assert_says(&none, &closed.local_addr()?.to_string());
        assert_says(&none, &first.address().to_string());
        Ok(())
    });
}

#[test]
fn an_ipv6_address_is_reached() {
    on_each_broker(async |rig| {
        let Ok(listener) = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).await else {
            // libtest would capture `eprintln!`.
            return Ok(writeln!(io::stderr(), "skipped the IPv6 test: this machine lacks ::1")?);
        };
        let (address, broker) =
            (listener.local_addr()?.to_string(), rig.connection.peer().address().to_owned());
        tokio::spawn(async move {
            let (mut client, _) = listener.accept().await?;
            copy_bidirectional(&mut client, &mut TcpStream::connect(broker).await?).await
        });
        let connection = Connection::connect(rig.url_at(&address)).await?;
        assert_eq!(connection.peer().address(), address);
        works(rig, &connection).await
    });
}

#[test]
fn qpid_urls_connect_declare_and_bind() {
    on_each_broker(async |rig| {
        let closed = closed_port()?;
        let (closed_at, broker) =
            (closed.local_addr()?, rig.connection.peer().address().to_owned());
        let brokers = format!("tcp://{closed_at}?retries='1'&connectdelay='10';tcp://{broker}");
        let url = format!("{}?brokerlist='{brokers}'&maxprefetch='2'", rig.url_at("clientid"));
        let connection = Connection::connect(url).await?;

        let (exchange, queue) = (rig.name(), rig.name());
        let binding: BindingUrl =
            format!("topic://{exchange}/{queue}?bindingkey='us.*'&bindingkey='ca.*'").parse()?;
        connection.declare_exchange(binding.exchange().ok_or("no exchange")?).await?;
        connection.declare_queue(binding.queue().clone()).await?;
        for binding in binding.bindings(&queue) {
            connection.bind(binding).await?;
        }
        rig.connection.declare_exchange(Exchange::topic(&exchange)).await?;

        for key in ["us.east", "ca.west", "us.west"] {
            rig.publish(&exchange, key, text(key)).await?;
        }
        assert!(rig.publish(&exchange, "mx.north", text("")).await.is_err());
        let _holding_two = connection.consumer(&queue).open().await?;
        rig.until_ready(&queue, 1).await
    });
}

#[test]
fn a_refreshed_secret_is_handed_over_without_reconnecting() {
    const UPDATE_SECRET_OK: &[u8] = b"\x01\0\0\0\0\0\x04\0\x0a\0\x47\xce";
    on_each_broker(async |rig| {
        let (user, password) = rig.login().split_once(':').ok_or("the URL has no password")?;
        let (user, password, issued) = (user.to_owned(), password.to_owned(), AtomicUsize::new(0));
        // With password logins, RabbitMQ accepts any later secret.
        let provider = move || {
            let secret = match issued.fetch_add(1, Ordering::Relaxed) {
                0 => password.clone(),
                serial => format!("token-{serial}"),
            };
            let credentials = Credentials::new(&user, secret);
            async { io::Result::Ok(credentials.refresh_after(Duration::from_millis(20))) }
        };
        let (sent, received) = (Tape::default(), Tape::default());
        let socket = TcpStream::connect(rig.connection.peer().address()).await?;
        let socket = InspectReader::new(socket, received.recorder());
        let builder = Connection::builder(&rig.url).credentials_provider(provider);
        let connection = builder.connect_over(InspectWriter::new(socket, sent.recorder())).await?;

        eventually("two updates", async || {
            Ok((received.count(UPDATE_SECRET_OK) >= 2).then_some(()))
        })
        .await?;
        assert_eq!([sent.count(b"token-1\x11"), sent.count(b"token-2\x11")], [1, 1]);
        works(rig, &connection).await
    });
}

/// With Nagle's algorithm, the call waits for the delayed ack of the publish, and that takes 40 ms
/// or more. Load can slow any round too, so this asks only that some run of rounds is quicker.
#[test]
fn a_call_after_a_publish_does_not_wait_for_a_delayed_ack() {
    // Linux acks the first 16 segments of a connection at once.
    const RUN: usize = 20;
    on_each_broker(async |rig| {
        let queue = rig.connection.declare_queue(Queue::temporary()).await?;
        let (route, mut quick_in_a_row) = (Route::queue(&queue)?, 0);
        eventually("a run of rounds without a stall", async || {
            rig.channel.publish_unconfirmed(&route, text("no reply")).await?;
            sleep(Duration::from_millis(1)).await;
            let start = Instant::now();
            rig.channel.inspect_queue(&queue).await?;
            let quick = start.elapsed() < Duration::from_millis(30);
            quick_in_a_row = if quick { quick_in_a_row + 1 } else { 0 };
            Ok((quick_in_a_row == RUN).then_some(()))
        })
        .await
    });
}

async fn works(rig: &Rig, connection: &Connection) -> Outcome {
    let queue = rig.name();
    connection.declare_queue(Queue::new(&queue)).await?;
    let publisher = connection.publisher().open().await?;
    publisher.publish(&Route::queue(&queue)?, text("hello")).await?.await?;
    assert_eq!(rig.drain(&queue).await?, "hello");
    Ok(connection.close().await?)
}

/// Holds a port without listening on it.
fn closed_port() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    Ok(socket)
}

/// The bytes that have passed in one direction.
#[derive(Default)]
struct Tape(Arc<Mutex<Vec<u8>>>);

impl Tape {
    fn recorder(&self) -> impl FnMut(&[u8]) + use<> {
        let tape = Arc::clone(&self.0);
        move |bytes| tape.lock().unwrap().extend(bytes)
    }

    fn count(&self, bytes: &[u8]) -> usize {
        self.0.lock().unwrap().windows(bytes.len()).filter(|window| *window == bytes).count()
    }
}
