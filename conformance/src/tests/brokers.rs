//! The broker suite against real brokers, and how it behaves towards them.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use leveret_broker::Like;
use leveret_codec::{FieldTable, Method, connection, exchange, queue};

use super::docs::documented;
use super::proxy::{Proxy, edit, replace};
use super::{Embedded, assert_failures, ids};
use crate::broker::channel::Reaction;
use crate::broker::requests::{passive, passive_exchange};
use crate::broker::scope::PREFIX;
use crate::broker::tester::BrokerTester;
use crate::wire::{Transcript, short, table};
use crate::{Error, Options, Report, Target, Verdict, check_broker};

/// The releases for which the results list deviations of their own.
const RELEASES: [&str; 3] = ["3.10", "4.2", "4.3"];

#[test]
fn rabbitmq_has_no_failure() {
    // Side by side, because most of a run is waiting.
    thread::scope(|scope| {
        for url in leveret_tests::rabbitmq_urls() {
            scope.spawn(move || {
                let report = check_broker(&url.parse().unwrap(), &Options::new()).unwrap();
                let name = report.peer.strip_prefix("RabbitMQ ").unwrap_or_default();
                let release = RELEASES.into_iter().find(|it| name.starts_with(&format!("{it}.")));
                // RabbitMQ does not come with this plugin.
                assert_conforms(&report, release, &["delayed."]);
            });
        }
    });
}

#[test]
fn the_embedded_broker_has_no_failure() {
    let report = check_broker(&Embedded::start().target(), &Options::new()).unwrap();
    assert_conforms(&report, Some("4.2"), &[]);
}

#[test]
fn the_embedded_broker_like_4_3_deviates_as_4_3_does() {
    let embedded = Embedded::like(Like::RabbitMq4_3);
    let report = check_broker(&embedded.target(), &Options::new()).unwrap();
    assert_conforms(&report, Some("4.3"), &["delayed."]);
}

/// Of the deviations that differ by release, a broker must have exactly those of its own.
fn assert_conforms(report: &Report, release: Option<&str>, may_skip: &[&str]) {
    assert_failures(report, &[]);
    let mut skipped = ids(report, Verdict::Skipped);
    skipped.retain(|id| !may_skip.iter().any(|topic| id.starts_with(topic)));
    assert_eq!(skipped, [""; 0]);
    assert_eq!(report.leftovers, [""; 0]);

    let Some(release) = release else { return };
    let of = |release| BTreeSet::from_iter(documented(&format!("RabbitMQ {release}")));
    let by_release = BTreeSet::from_iter(RELEASES.into_iter().flat_map(of));
    let deviated = BTreeSet::from_iter(ids(report, Verdict::Deviated));
    assert_eq!(&deviated & &by_release, of(release), "{}", report.peer);
}

#[test]
fn only_a_broker_that_announces_4_3_or_later_may_deviate_as_it_does() {
    let embedded = Embedded::like(Like::RabbitMq4_3);
    for (product, version, verdict) in [
        ("RabbitMQ", "4.3.0-rc.1", Verdict::Deviated),
        ("RabbitMQ", "4.10.0", Verdict::Deviated),
        ("RabbitMQ", "4.2.9", Verdict::Failed),
        ("RabbitMQ", "", Verdict::Failed),
        ("Another", "4.3.5", Verdict::Failed),
    ] {
        let announce = replace(move |start: connection::Start| {
            let server_properties =
                table([("product", product.into()), ("version", version.into())]);
            Some(vec![connection::Start { server_properties, ..start }.into()])
        });
        let options = Options::new().filter("quorum-count.nack").all_extensions(true);
        let report = check_broker(&Proxy::start(&embedded, announce).target(), &options).unwrap();
        assert_eq!(report.count(verdict), 1, "{product} {version}");
    }
}

#[test]
fn a_plugin_that_the_broker_lacks_is_skipped() {
    let embedded = Embedded::start();
    let lacking = edit(|declare: &mut exchange::Declare| declare.kind = short("x-unknown"));
    let options = Options::new().filter("consistent-hash.").filter("delayed.");
    let report = check_broker(&Proxy::start(&embedded, lacking).target(), &options).unwrap();
    assert!(report.verdicts().all(|(_, verdict)| verdict == Verdict::Skipped));
    assert!(report.to_text().contains("the broker has no x-delayed-message exchange"));
}

#[test]
fn it_declares_only_its_own_names_and_removes_them() {
    let (embedded, lookups) = (Embedded::start(), Arc::new(Mutex::new(Vec::<Method>::new())));
    let seen = Arc::clone(&lookups);
    let watch = replace(move |method: Method| {
        let mut seen = seen.lock().unwrap();
        match &method {
            Method::QueueDeclareOk(reply) => seen.push(passive(&reply.queue.to_string()).into()),
            Method::ExchangeDeclare(request) if !request.passive => {
                seen.push(passive_exchange(&request.exchange.to_string()).into());
            }
            _ => {}
        }
        Some(vec![method])
    });
    let topics = ["queue.", "exchange.", "binding.", "chain.", "removal.", "routing."];
    let options = topics.into_iter().fold(Options::new(), Options::filter);
    check_broker(&Proxy::start(&embedded, watch).target(), &options).unwrap();

    let deadline = Instant::now() + Duration::from_secs(60);
    let ch = BrokerTester::new(&embedded.target(), deadline, &Transcript::new()).channel().unwrap();
    let lookups = lookups.lock().unwrap();
    assert!(lookups.len() > 300);
    let mut remaining = BTreeSet::new();
    for lookup in lookups.iter() {
        let name = format!("{:?}", lookup.arguments()[1].1);
        assert!(name.contains(PREFIX) || name.contains("\"amq."), "{name}");
        match ch.attempt(lookup.clone()).unwrap() {
            Reaction::ChannelError(404) => ch.reopen().unwrap(),
            _ => _ = remaining.insert(name),
        }
    }
    let predeclared = ["fanout", "headers", "match", "topic"];
    let predeclared = predeclared.map(|kind| format!("Text(b\"amq.{kind}\")")).into();
    assert!(remaining.is_subset(&predeclared), "{remaining:?}");
}

#[test]
fn what_it_cannot_remove_is_named() {
    let embedded = Embedded::start();
    let proxy = Proxy::start(&embedded, replace(|_: queue::Delete| None));
    let report = check_broker(&proxy.target(), &Options::new().filter("get.empty")).unwrap();
    assert!(report.summary().contains("could not remove queue leveret-conformance."));
}

#[test]
fn an_extension_that_is_not_advertised_is_skipped_unless_asked_for() {
    let embedded = Embedded::start();
    let modest =
        edit(|start: &mut connection::Start| start.server_properties = FieldTable::default());
    let (proxy, options) =
        (Proxy::start(&embedded, modest), Options::new().filter("ack.nack-twice"));
    let run = |options| check_broker(&proxy.target(), &options).unwrap();

    let report = run(options.clone());
    assert_eq!(ids(&report, Verdict::Skipped), ["ack.nack-twice"]);
    assert!(report.is_success() && report.to_text().contains("basic.nack is not advertised"));
    assert_eq!(ids(&run(options.all_extensions(true)), Verdict::Passed), ["ack.nack-twice"]);
}

#[test]
fn a_known_deviation_fails_only_a_strict_run() {
    let (embedded, options) = (Embedded::start(), Options::new().filter("removal.delete-missing"));
    let lenient = check_broker(&embedded.target(), &options).unwrap();
    assert_eq!(ids(&lenient, Verdict::Deviated), ["removal.delete-missing"]);
    assert!(lenient.is_success());

    let strict = check_broker(&embedded.target(), &options.strict(true)).unwrap();
    assert_failures(&strict, &["removal.delete-missing"]);
    assert!(!strict.is_success());
}

#[test]
fn a_stop_lets_the_running_case_clean_up_and_starts_no_other() {
    let (embedded, stop) = (Embedded::start(), Arc::new(AtomicBool::new(false)));
    let options = Options::new().filter("get.").jobs(1.try_into().unwrap()).stop_when(stop.clone());
    let press = replace(move |declare: queue::Declare| {
        stop.store(true, Ordering::Relaxed);
        Some(vec![declare.into()])
    });
    let report = check_broker(&Proxy::start(&embedded, press).target(), &options).unwrap();
    assert_eq!(Vec::from_iter(report.verdicts()), [("get.empty", Verdict::Passed)]);
    assert!(!report.is_success() && report.summary().contains("stopped with 4 not run"));
}

#[test]
fn a_wrong_password_or_filter_is_an_error_before_any_case() {
    let embedded = Embedded::start();
    let target = embedded.target().login("guest", "hunter2");
    let error = check_broker(&target, &Options::new()).unwrap_err();
    assert!(error.to_string().contains("reply-code=403"), "{error}");
    assert!(!format!("{error} {error:?} {target:?}").contains("hunter2"));

    let error = check_broker(&target, &Options::new().filter("get.").filter("gte.")).unwrap_err();
    assert!(matches!(error, Error::NoSuchCase(filter) if filter == "gte."));
}

#[test]
fn a_peer_that_is_silent_babbles_or_floods_is_an_error() {
    let heartbeats = b"\x08\0\0\0\0\0\0\xCE".repeat(1000);
    for bytes in [Vec::new(), b"HTTP/1.1 400 Bad Request\r\n".to_vec(), heartbeats] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let target = Target::new("127.0.0.1", listener.local_addr().unwrap().port());
        let peer = thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            while !bytes.is_empty() && socket.write_all(&bytes).is_ok() {}
            socket
        });
        let error = check_broker(&target, &Options::new().deadline(Duration::from_millis(300)));
        assert!(matches!(error, Err(Error::Login { .. })), "{error:?}");
        drop(peer);
    }
}
