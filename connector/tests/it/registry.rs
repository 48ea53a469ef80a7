//! Ends from string options. Other modules test what the typed options do, so most of these
//! compare the two, and connect nowhere.

use std::fmt::Debug;

use leveret_broker::Broker;
use leveret_codec::Method;
use leveret_connector::conn::{
    Connection, ConnectionBuilder, Credentials, Mechanism, StreamOffset, TlsOptions, Url,
};
use leveret_connector::registry::{self, AnySink, AnySource, StringSink, StringSource};
use leveret_connector::{AckMode, Context, OnError, QueueType, RabbitSink, RabbitSource, Result};

use crate::support::*;

const QPID: &str = "amqp://ann:pw@id/test?brokerlist='tcp://a:5672'";

/// Options as `name=value name=value`.
fn pairs(options: &str) -> impl Iterator<Item = (&str, &str)> {
    options.split_whitespace().map(|pair| pair.split_once('=').unwrap())
}

fn source(options: &str) -> Result<(RabbitSource, OnError)> {
    match registry::source("rabbitmq_source", pairs(options))? {
        AnySource::Bytes { source, on_error, .. } => Ok((source, on_error)),
        other => panic!("{other:?}"),
    }
}

fn sink(options: &str) -> Result<AnySink> {
    registry::sink("rabbitmq_sink", pairs(options))
}

fn at(host: &str, port: u16) -> ConnectionBuilder {
    Connection::builder(Url::from_host(host, port)).heartbeat(seconds(60))
}

fn local() -> ConnectionBuilder {
    at("localhost", 5672)
}

#[track_caller]
fn assert_same(built: Result<impl Debug>, typed: impl Debug) {
    assert_eq!(format!("{:?}", built.unwrap()), format!("{typed:?}"));
}

#[test]
fn connection_options_have_their_defaults_and_their_meanings() {
    let tls = TlsOptions::new().ca_file("ca").certificate_file("c").key_file("k").key_password("p");
    let cases = [
        ("", local()),
        ("host=mq port=5000 vhost=prod", at("mq", 5000).vhost("prod")),
        ("user=ann", local().credentials(Credentials::new("ann", "guest"))),
        ("heartbeat_s=0", local().heartbeat(seconds(0))),
        ("auth_mechanism=EXTERNAL", local().mechanism(Mechanism::External)),
        ("url=amqp://a/v", Connection::builder("amqp://a/v")),
        (
            "tls_ca=ca tls_cert=c tls_key=k tls_key_password=p \
             tls_server_name=n tls_verify=false",
            local().tls(tls.server_name("n").verify(false)),
        ),
    ];
    for (options, broker) in cases {
        assert_same(sink(options), AnySink::Bytes(RabbitSink::new(broker).exchange("")));
    }
    let both = Connection::builder("amqp://a").fallback("amqp://b");
    let built = registry::sink("rabbitmq_sink", [("url", "amqp://a amqp://b")]);
    assert_same(built, AnySink::Bytes(RabbitSink::new(both).exchange("")));
}

#[test]
fn source_options_have_their_defaults_and_their_meanings() {
    let plain = || RabbitSource::new(local(), "q");
    let cases = [
        ("", plain()),
        (
            "declare_queue=true prefetch=256 poll_timeout_ms=100 batch_size=256 consumer_tag=",
            plain(),
        ),
        ("parallelism=1 ack_mode=cumulative priority=0 on_error=fail", plain()),
        ("assumed_delivery_limit=20 assumed_consumer_timeout_ms=1800000", plain()),
        ("consumer_tag=t declare_queue=FALSE", plain().consumer_tag("t").declare_queue(false)),
        ("prefetch=9 batch_size=3", plain().prefetch(9).batch_size(3)),
        ("poll_timeout_ms=0 parallelism=4", plain().poll_timeout(millis(0)).parallelism(4)),
        ("ack_mode=individual priority=-1", plain().ack_mode(AckMode::Individual).priority(-1)),
        ("queues=r,s", plain().and_queue("r").and_queue("s")),
        ("queue_type=quorum", plain().queue_type(QueueType::Quorum)),
        ("queue_argument.x-max-length=5", plain().queue_argument("x-max-length", 5i64)),
        ("binding.amq.topic=a.*,b", plain().bind("amq.topic", "a.*").bind("amq.topic", "b")),
        ("stream_offset=100", plain().stream_offset(StreamOffset::At(100))),
        (
            "assumed_delivery_limit=5 assumed_consumer_timeout_ms=7",
            plain().assumed_delivery_limit(5).assumed_consumer_timeout(millis(7)),
        ),
        ("max_message_bytes=9", RabbitSource::new(local().max_message_bytes(9), "q")),
    ];
    for (options, typed) in cases {
        assert_same(source(&format!("queue=q {options}")), (typed, OnError::Fail));
    }
    let of_strings = registry::source("rabbitmq_source_string", pairs("queue=q on_error=skip"));
    assert_same(of_strings, AnySource::Strings(StringSource::new(plain()).on_error(OnError::Skip)));
}

#[test]
fn sink_options_have_their_defaults_and_their_meanings() {
    let plain = || RabbitSink::new(local()).queue("q");
    let dead = || RabbitSink::new(local()).content_type("").must_exist(true);
    let cases = [
        ("", plain()),
        (
            "exchange= persistent=true content_type=application/json confirm_timeout_ms=30000",
            plain(),
        ),
        (
            "max_unconfirmed=1000 max_unconfirmed_bytes=33554432 max_message_bytes=134217728",
            plain(),
        ),
        ("mode=append delivery_guarantee=at_least_once on_error=fail on_unroutable=fail", plain()),
        ("exchange=e persistent=false", plain().exchange("e").persistent(false)),
        ("content_type=a/b header.k=1", plain().content_type("a/b").header("k", "1")),
        (
            "confirm_timeout_ms=5 keep_user_id=true",
            plain().confirm_timeout(millis(5)).keep_user_id(true),
        ),
        (
            "max_unconfirmed=2 max_unconfirmed_bytes=3",
            plain().max_unconfirmed(2).max_unconfirmed_bytes(3),
        ),
        (
            "mandatory=false on_unroutable=hold",
            plain().mandatory(false).on_unroutable(OnError::Hold),
        ),
        ("max_message_bytes=4 on_error=skip", plain().max_message_bytes(4).on_error(OnError::Skip)),
        (
            "on_error=dead_letter dead_letter_queue=d",
            plain().on_error(OnError::dead_letter(dead().queue("d"))),
        ),
        (
            "on_unroutable=dead_letter dead_letter_exchange=e dead_letter_routing_key=k",
            plain().on_unroutable(OnError::dead_letter(dead().exchange("e").routing_key("k"))),
        ),
    ];
    for (options, typed) in cases {
        assert_same(sink(&format!("routing_key=q {options}")), AnySink::Bytes(typed));
    }
    let of_strings = registry::sink("rabbitmq_sink_string", pairs("exchange=e"));
    assert_same(
        of_strings,
        AnySink::Strings(StringSink::new(RabbitSink::new(local()).exchange("e"))),
    );
}

#[test]
fn a_qpid_url_gives_the_default_prefetch_and_window() {
    for (query, options, prefetch) in [("2000", "", 2000), ("0", "", 1), ("2000", "prefetch=5", 5)]
    {
        let url = format!("{QPID}&maxprefetch={query}");
        let typed = RabbitSource::new(Connection::builder(&*url), "q").prefetch(prefetch);
        assert_same(source(&format!("queue=q url={url} {options}")), (typed, OnError::Fail));
    }
    for query in ["sync_publish=all", "sync_persistence=true"] {
        for (options, window) in [("", 1), ("max_unconfirmed=5", 5)] {
            let url = format!("{QPID}&{query}");
            let typed =
                RabbitSink::new(Connection::builder(&*url)).exchange("").max_unconfirmed(window);
            assert_same(sink(&format!("url={url} {options}")), AnySink::Bytes(typed));
        }
    }
}

#[test]
fn a_mistake_names_its_option_and_the_nearest_valid_name() {
    let long = "x".repeat(256);
    let of_source = [
        ("", "option queue: it is required"),
        ("qeueu=q", "option qeueu: there is no such option; did you mean queue?"),
        ("queue=q Prefetch=1", "did you mean prefetch?"),
        ("queue=q queue=r", "option queue: it is given twice"),
        ("queue=", "option queue: a name has from 1 to 255 bytes"),
        ("queue=topic://a/b/c/d", "too many segments"),
        ("queue=q prefetch=0", "option prefetch: it must be at least 1"),
        ("queue=q prefetch=65536", "option prefetch: it must be a whole number"),
        ("queue=q batch_size=-1", "option batch_size"),
        ("queue=q parallelism=1025", "option parallelism: it must be at most 1024"),
        ("queue=q declare_queue=yes", "option declare_queue: it must be true or false"),
        ("queue=q ack_mode=auto", "it must be cumulative or individual"),
        ("queue=q stream_offset=soon", "option stream_offset: a stream offset is first"),
        ("queue=q on_error=dead_letter", "option on_error: dead_letter needs"),
        (&format!("queue=q consumer_tag={long}"), "option consumer_tag"),
        (&format!("queue=q binding.e={long}"), "option binding"),
        (&format!("queue=q queue_argument.{long}=1"), "option queue_argument"),
    ];
    of_source.into_iter().for_each(|(options, error)| assert_fails(source(options), error));
    let of_sink = [
        ("port=0", "option port: it must be from 1 to 65535"),
        ("url=amqp://a host=b", "option url: it cannot be given together with host"),
        ("url=amqp://a user=ann", "option url: user and password"),
        ("url=", "option url"),
        ("url=http://a", "option url"),
        ("routing_key=", "option routing_key: it must name a queue"),
        ("on_error=hold", "option on_error: it must be fail or skip or dead_letter"),
        ("confirm_timeout_ms=0", "option confirm_timeout_ms"),
        ("max_unconfirmed=0", "option max_unconfirmed: it must be at least 1"),
        ("dead_letter_queue=", "option dead_letter_queue"),
        ("dead_letter_queue=d dead_letter_exchange=e", "option dead_letter_queue"),
        ("dead_letter_routing_key=k", "it needs dead_letter_exchange"),
        ("mode=upsert", "no producer dedup key, so delivery is at-least-once"),
        ("delivery_guarantee=exactly_once", "no producer dedup key, so delivery is at-least-once"),
        (&format!("exchange={long}"), "option exchange"),
        (&format!("vhost={long}"), "option vhost"),
        (&format!("header.{long}=1"), "option header"),
    ];
    of_sink.into_iter().for_each(|(options, error)| assert_fails(sink(options), error));
    assert_fails(
        registry::sink("rabbitmq_sink_string", pairs("")),
        "option routing_key: it is required",
    );
    assert_fails(
        registry::sink("rabbit_sink_str\n", pairs("")),
        "\\n\"; did you mean rabbitmq_sink_string?",
    );
}

#[test]
fn no_end_or_error_shows_a_password() {
    let options = [
        "password=hunter2 tls_key_password=hunter2",
        "url=amqp://ann:hunter2@a",
        "url=amqp://ann:hunter2@a:port",
        "pasword=hunter2",
        "port=hunter2",
    ];
    for built in options.map(sink) {
        assert!(!format!("{built:?}").contains("hunter2"), "{built:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_heartbeat_of_zero_is_sent_as_zero_whatever_the_broker_offers() {
    let rig = Rig::new().await;
    rig.sent().await;
    let _reader = reader(RabbitSource::new(rig.builder().heartbeat(seconds(0)), JOBS)).await;
    let is_off =
        |method: &Method| matches!(method, Method::ConnectionTuneOk(tune) if tune.heartbeat == 0);
    assert!(rig.sent().await.iter().any(is_off));
}

#[tokio::test]
async fn the_ends_log_in_as_guest_or_as_they_are_told() {
    let broker = Broker::builder().user("guest", "guest").user("ann", "pw").vhost("prod");
    let broker = broker.start().await.unwrap();
    let place = format!("host=127.0.0.1 port={}", broker.address().port());
    for (login, vhost) in [("", "/"), ("user=ann password=pw vhost=prod", "prod")] {
        let from =
            registry::source("rabbitmq_source_string", pairs(&format!("{place} {login} queue=q")));
        let to = registry::sink(
            "rabbitmq_sink_string",
            pairs(&format!("{place} {login} routing_key=q")),
        );
        let (Ok(AnySource::Strings(from)), Ok(AnySink::Strings(to))) = (from, to) else { panic!() };
        let mut reader = from.open(Context::default()).await.unwrap();
        let (mut writer, mut read) = (to.open(Context::default()).await.unwrap(), Vec::new());
        writer.write(numbers(0..1)).await.unwrap();
        writer.close().await.unwrap();
        while read.is_empty() {
            reader.poll(&mut read).await.unwrap();
        }
        assert_eq!((read, broker.queue_in(vhost, "q").unwrap().unacked()), (numbers(0..1), 1));
    }
}
