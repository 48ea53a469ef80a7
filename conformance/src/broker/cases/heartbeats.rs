use std::thread::sleep;
use std::time::{Duration, Instant};

use super::prelude::*;
use crate::wire::{Input, beats_each_second};

pub(super) const CASES: Cases = &[
    must("sent", &["frame-heartbeat"])
        .says("An idle broker sends heartbeats, on average at most two intervals apart")
        .within_seconds(15)
        .check(|t| beats_each_second(&mut beating(t)?.conn.transport())),
    must("keep-alive", &["frame-heartbeat"])
        .says("A client that sends only heartbeats stays connected")
        .check(|t| survives_on(t, |ch| ch.conn.send(&[Frame::Heartbeat]))),
    must("traffic-counts", &["frame-heartbeat"])
        .says("A client that sends other frames needs no heartbeats")
        .check(|t| survives_on(t, |ch| ch.publish("", &t.name(), "a"))),
    should("silent-client", &["frame-heartbeat"])
        .says("A silent client is disconnected, but not before its interval has passed")
        .check(|t| {
            let started = Instant::now();
            beating(t)?.reacts(Disconnect)?;
            let waited = started.elapsed();
            satisfies("the wait", waited, waited > Duration::from_secs(1), "over 1 s")
        }),
    must("off", &["connection.tune-ok"])
        .says("An interval of 0 is accepted, and two idle seconds bring no frame or disconnect")
        .check(|t| {
            let ch = t.channel()?;
            let input = ch.conn.transport().receive(Instant::now() + Duration::from_secs(2))?;
            same("the broker kept silent", matches!(input, Input::Nothing), true)?;
            ch.is_usable()
        }),
    must("inside-message", &["frame-heartbeat"])
        .says("A heartbeat may come between the frames of a message")
        .check(|t| {
            let ch =
                t.connect_tuned(|tuning| connection::TuneOk { heartbeat: 60, ..tuning })?.open()?;
            let q = ch.queue()?;
            for frame in raw::content(ch.id, to("", &q), &Message::new("ab"), 1) {
                ch.conn.send(&[frame, Frame::Heartbeat]);
            }
            ch.holds(&q, &["ab"])
        }),
    must("wrong-channel", &["frame-heartbeat"])
        .says("A heartbeat on a channel other than 0 is a connection error")
        .check(|t| {
            let ch = t.channel()?;
            ch.conn.transport().send_bytes(&raw::frame(raw::HEARTBEAT, ch.id, &[]));
            ch.reacts_with_any(&[501, 503, 505].map(ConnectionError))
        }),
];

/// A channel on a connection whose heartbeat interval is one second.
fn beating(t: &BrokerTester) -> Check<Channel> {
    t.connect_tuned(|tuning| connection::TuneOk { heartbeat: 1, ..tuning })?.open()
}

/// Gives no other sign of life for four intervals.
fn survives_on(t: &BrokerTester, sign_of_life: impl Fn(&Channel)) -> Check {
    let ch = beating(t)?;
    for _ in 0..16 {
        sleep(Duration::from_millis(250));
        sign_of_life(&ch);
    }
    ch.is_usable()
}
