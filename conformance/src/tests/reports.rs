use std::time::Duration;

use leveret_codec::{Frame, ReplyCode, Secret, channel, connection};

use super::Embedded;
use super::proxy::{Proxy, edit};
use crate::case::{CONFIRMS, extension, must, should};
use crate::report::Outcome;
use crate::show::Show;
use crate::verify::{Finding, Known, same};
use crate::wire::{Transcript, short};
use crate::{Options, Report, check_broker};

/// A case of each verdict.
fn sample() -> Report {
    let wrong = || same("the code", 406, 404);
    let outcomes = [
        ("a.passed", must("passed", &["a/01"]), Ok(())),
        ("a.deviated", should("deviated", &["a/02"]), wrong().or_known(406, "It differs")),
        ("a.skipped", extension(CONFIRMS, "skipped", &["b"]), Err(Finding::Skipped("Why".into()))),
        ("a.failed", must("failed", &["a/01", "a/03"]), wrong()),
    ];
    let (transcript, elapsed) = (Transcript::new(), Duration::from_millis(250));
    let outcomes = outcomes.map(|(id, claim, result)| {
        Outcome::new(id, claim.says("It holds"), result, &transcript, elapsed)
    });
    Report {
        suite: "broker",
        peer: "Sample 1.0".into(),
        strict: false,
        outcomes: outcomes.into(),
        not_run: 0,
        leftovers: vec!["queue q".into()],
        elapsed: Duration::from_secs(1),
    }
}

#[test]
fn json_keeps_its_format() {
    assert_eq!(sample().to_json(), include_str!("fixtures/report-v1.json"));
}

#[test]
fn junit_counts_a_deviation_as_a_failure_only_when_strict() {
    for (strict, failures) in [(false, "1"), (true, "2")] {
        let xml = Report { strict, ..sample() }.to_junit();
        let document = roxmltree::Document::parse(&xml).unwrap();
        let suite = document.descendants().find(|node| node.has_tag_name("testsuite")).unwrap();
        assert_eq!(suite.attribute("tests"), Some("4"));
        assert_eq!(suite.attribute("failures"), Some(failures));
        assert_eq!(suite.descendants().filter(|node| node.has_tag_name("skipped")).count(), 1);
    }
}

#[test]
fn a_failure_shows_the_frames_with_the_peers_text_made_harmless() {
    let embedded = Embedded::start();
    let fault = edit(|close: &mut channel::Close| {
        close.reply_code = ReplyCode::ACCESS_REFUSED;
        close.reply_text = short("\x1b[2J\0\u{ffff}]]><a>&");
    });
    let options = Options::new().filter("get.missing-queue");
    let report = check_broker(&Proxy::start(&embedded, fault).target(), &options).unwrap();

    let xml = report.to_junit();
    let document = roxmltree::Document::parse(&xml).unwrap();
    let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    for text in [&report.to_text(), failure.text().unwrap()] {
        for part in [
            "rule:     not-found",
            "expected: channel error 404 NOT_FOUND",
            "actual:   channel error 403 ACCESS_REFUSED",
            "a > [1] basic.get queue=\"leveret-conformance.",
            "a < [1] channel.close reply-code=403 reply-text=\"\\x1b[2J\\x00\\xef\\xbf\\xbf]]><a>&\"",
        ] {
            assert!(text.contains(part), "{part} is not in:\n{text}");
        }
    }
}

#[test]
fn a_login_is_recorded_without_its_password() {
    let login = connection::StartOk { response: Secret::new("hunter2"), ..Default::default() };
    let line = Frame::Method { channel: 0, method: login.into() }.show();
    assert_eq!(line, "[0] connection.start-ok response=<hidden>");
}
