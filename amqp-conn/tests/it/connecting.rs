use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{future, io, thread};

use leveret_broker::Broker;
use leveret_codec::connection::{Start, Tune};
use leveret_conn::{Connection, Error, Message, ReplyCode, Status};
use tokio::io::{BufWriter, DuplexStream};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn tuning_stays_within_any_offer() {
    for channel_max in [0, 1, u16::MAX] {
        for frame_max in [0, 4096, u32::MAX] {
            for heartbeat in [0, 1, u16::MAX] {
                let (mut script, builder) = Script::new();
                let offer = Tune { channel_max, frame_max, heartbeat };
                let broker = async { script.accept_silently().await.shake_hands(offer).await };
                let (connected, tuned) = tokio::join!(builder.connect(), broker);
                connected.unwrap();
                assert_eq!(tuned.channel_max, if channel_max == 1 { 1 } else { u16::MAX });
                assert_eq!(tuned.frame_max, if frame_max == 4096 { 4096 } else { 128 << 10 });
                assert_eq!(tuned.heartbeat, if heartbeat == 1 { 1 } else { 60 });
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn extreme_settings_become_ones_that_the_broker_accepts() {
    let rig = Rig::new();
    let extremes = [(0, 0, Duration::ZERO), (2, 1, Duration::from_nanos(1))];
    for (channels, frame, heartbeat) in
        extremes.into_iter().chain([(u16::MAX, u32::MAX, Duration::MAX)])
    {
        let builder = rig.builder().max_channels(channels).max_frame_bytes(frame);
        let builder = builder.heartbeat(heartbeat).timeout(Duration::MAX);
        let connection = connect(builder.connect_timeout(Duration::MAX)).await;
        send(&publisher(&connection).await, &"x".repeat(200_000)).await.unwrap();
        connection.close().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn refusals_are_distinct_and_not_retried() {
    let rig = Rig::new();
    let refusal =
        async |url| rig.builder_for(url).wait_for_broker(seconds(60)).connect().await.unwrap_err();

    let login = refusal("amqp://guest:wrong@broker.invalid").await;
    assert_is!(login, Error::LoginRefused(reply) if reply.code() == ReplyCode::ACCESS_REFUSED);
    let vhost = refusal("amqp://broker.invalid/missing").await;
    assert_is!(vhost, Error::VhostRefused { reply, .. } if text(reply.text()).contains("missing"));
    assert_eq!(vhost.code(), Some(ReplyCode::NOT_ALLOWED));
    let empty = refusal("amqp://broker.invalid/").await;
    assert!(empty.to_string().contains("/%2F"), "{empty}");
    assert_eq!(rig.dials(), 3);

    let (mut script, builder) = Script::new();
    let web_server = async {
        let mut peer = script.accept_silently().await;
        peer.write(&b"HTTP/1.1 400 Bad Request\r\n\r\n"[..]).await;
        peer
    };
    let start = Instant::now();
    let (refused, _peer) = tokio::join!(builder.wait_for_broker(seconds(60)).connect(), web_server);
    assert_is!(refused, Err(Error::NotAmqp { greeting, .. }) if greeting.starts_with(b"HTTP/1.1"));
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_not_retried_because_another_broker_is_down() {
    let rig = Rig::new();
    let network = rig.clone();
    let builder = Connection::builder("amqp://guest:wrong@down.invalid,up.invalid");
    let builder = builder.wait_for_broker(seconds(60)).transport(move |host, _| {
        future::ready(match host {
            "up.invalid" => network.dial(),
            _ => Err(io::ErrorKind::ConnectionRefused.into()),
        })
    });
    let Err(Error::AllBrokersFailed(failures)) = builder.connect().await else { panic!() };
    assert_is!(failures[..], [Error::Connect { .. }, Error::LoginRefused(_)]);
    assert_eq!(rig.dials(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_mistaken_setting_is_reported_without_dialling() {
    let rig = Rig::new();
    assert_is!(rig.builder().vhost([b'v'; 256]).connect().await, Err(Error::Encode(_)));
    assert_is!(rig.builder().fallback("http://b.invalid").connect().await, Err(Error::Url(_)));
    assert_eq!(rig.dials(), 0);
}

#[tokio::test(start_paused = true)]
async fn one_deadline_covers_the_link_and_the_handshake() {
    let never =
        Connection::builder(URL).transport(|_, _| future::pending::<io::Result<DuplexStream>>());
    let rig = Rig::new();
    rig.go_silent(true);
    let slow_then_quiet = Connection::builder(URL).transport(move |_, _| {
        let rig = rig.clone();
        async move {
            sleep(seconds(2)).await;
            rig.dial()
        }
    });
    for builder in [never, slow_then_quiet] {
        let start = Instant::now();
        let refused = builder.connect_timeout(seconds(3)).connect().await;
        assert_is!(refused, Err(Error::Connect { cause, .. }) if cause.kind() == io::ErrorKind::TimedOut);
        assert_eq!(start.elapsed(), seconds(3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_up_or_a_silence_names_its_phase_and_the_likely_cause() {
    for (answers, hangs_up, words) in [
        (0, true, "hung up after the protocol header; the broker may be starting"),
        (0, false, "10s after the protocol header; the port may be another service's"),
        (1, true, "hung up during the login; the broker may have refused the credentials"),
        (1, false, "10s during the login; the broker's authentication"),
        (2, true, "hung up while tuning and opening the virtual host; the broker may have refused"),
        (2, false, "10s while tuning and opening the virtual host; the broker may be overloaded"),
    ] {
        let (mut script, builder) = Script::new();
        let broker = async {
            let mut peer = script.accept_silently().await;
            if answers > 0 {
                let mechanisms = "PLAIN".into();
                peer.send(0, Start { version_minor: 9, mechanisms, ..Start::default() }).await;
            }
            if answers > 1 {
                peer.send(0, Tune::default()).await;
            }
            quiesce().await;
            (!hangs_up).then_some(peer)
        };
        let error = tokio::join!(builder.connect(), broker).0.unwrap_err();
        assert!(error.to_string().contains(words) && error.is_transient(), "{error}");
    }

    let never =
        Connection::builder(URL).transport(|_, _| future::pending::<io::Result<DuplexStream>>());
    let error = never.connect().await.unwrap_err().to_string();
    assert!(error.contains("while opening the TCP connection; the host may be down"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_connect_that_fails_or_is_dropped_leaves_no_task_or_stream() {
    let (mut script, builder) = Script::new();
    builder.clone().connect().await.unwrap_err();
    abandon(builder.connect());
    for _ in 0..2 {
        assert_eq!(soon(script.accept_silently().await.next()).await, None);
    }
    assert_eq!(tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_buffers_and_writes_in_part_needs_no_further_traffic() {
    let rig = Rig::new();
    let (near, mut far) = tokio::io::duplex(97);
    let mut broker = rig.connect_in_memory();
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut far, &mut broker).await });
    let builder = Connection::builder(URL).heartbeat(Duration::ZERO);
    let connection = builder.connect_over(BufWriter::new(near)).await.unwrap();
    let publisher = connection.publisher().mandatory(false).open().await.unwrap();

    let start = Instant::now();
    send(&publisher, &"x".repeat(300_000)).await.unwrap();
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_connection_over_one_stream_does_not_recover() {
    let rig = Rig::new();
    let connection = Connection::builder(URL).connect_over(rig.connect_in_memory()).await.unwrap();
    rig.go_down().await;
    assert_is!(connection.status(), Status::Closed(Error::Io(_)));
}

#[tokio::test(start_paused = true)]
async fn each_attempt_tries_the_brokers_in_order() {
    let (first, second) = (Rig::new(), Rig::new());
    let (rigs, dialled) = ([first.clone(), second.clone()], Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&dialled);
    let builder = Connection::builder("amqp://a.invalid:1").fallback("amqp://b.invalid:2");
    let builder = builder.transport(move |host, port| {
        log.lock().unwrap().push(host.to_owned());
        future::ready(rigs[usize::from(port) - 1].dial())
    });
    let connection = connect(builder.clone()).await;
    let publisher = publisher(&connection).await;
    assert_eq!(connection.peer().address(), "a.invalid:1");

    first.go_down().await;
    send(&publisher, "moved").await.unwrap();
    assert_eq!(connection.peer().address(), "b.invalid:2");
    assert_eq!(second.bodies(JOBS).await, ["moved"]);
    assert_eq!(*dialled.lock().unwrap(), ["a.invalid", "a.invalid", "b.invalid"]);

    second.go_down().await;
    let error = builder.connect().await.unwrap_err();
    assert_is!(error, Error::AllBrokersFailed(each) if each.len() == 2);
    assert!(error.is_transient());
}

#[tokio::test(start_paused = true)]
async fn a_first_connection_is_retried_only_when_asked_and_for_so_long() {
    let rig = Rig::new();
    rig.go_down().await;
    assert_is!(rig.builder().connect().await, Err(Error::Connect { .. }));
    assert_eq!(rig.dials(), 1);

    let patient = rig.builder().wait_for_broker(seconds(20));
    let start = Instant::now();
    assert_is!(patient.clone().connect().await, Err(Error::Connect { .. }));
    assert!((seconds(20)..seconds(26)).contains(&start.elapsed()));

    let late = async {
        sleep(seconds(10)).await;
        rig.come_back();
    };
    tokio::join!(patient.connect(), late).0.unwrap();
}

#[test]
fn on_its_own_thread_it_works_while_the_application_blocks_its_runtime() {
    let brokers_runtime = Runtime::new().unwrap();
    let rig = brokers_runtime.block_on(async { Rig::with(Broker::builder()) });
    Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let connection = connect(rig.builder().own_thread(true)).await;
        let publisher = publisher(&connection).await;
        let confirm = publisher.publish(&jobs(), Message::new("sent")).await.unwrap();
        let arrived = (0..60_000).any(|_| {
            thread::sleep(Duration::from_millis(1));
            !rig.messages(JOBS).is_empty()
        });
        assert!(arrived);
        confirm.await.unwrap();
        connection.close().await.unwrap();

        let refused = rig.builder().own_thread(true).vhost("missing").connect().await;
        assert_is!(refused, Err(Error::VhostRefused { .. }));
    });
}
