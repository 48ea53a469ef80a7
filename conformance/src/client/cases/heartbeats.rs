use std::time::{Duration, Instant};

use super::prelude::*;
use crate::wire::beats_each_second;

pub(super) const CASES: Cases = &[
    must("sent", &["frame-heartbeat"])
        .says("An idle client sends heartbeats, on average at most two intervals apart")
        .within_seconds(15)
        .check(|t| beats_each_second(&mut beating(t)?.transport)),
    must("any-bytes-count", &["frame-heartbeat"])
        .says("A broker that is slowly sending one frame is alive")
        .within_seconds(15)
        .check(|t| {
            let mut client = beating(t)?;
            let bytes = raw::encode(&client.delivery(0, &Message::new("slow and steady"), 100));
            let (start, last_frame) = bytes.split_at(bytes.len() - 16);
            client.transport.send_bytes(start);
            for byte in last_frame {
                client.serve(Instant::now() + Duration::from_millis(250), |_| false)?;
                client.transport.send_bytes(&[*byte]);
            }
            client.got("slow and steady")
        }),
    should("silent-broker", &["frame-heartbeat"])
        .says("A broker that falls silent is an error, but not before its interval has passed")
        .within_seconds(20)
        .check(|t| {
            let mut client = opened(t)?;
            // Before the broker's last frame, so that a delay can only lengthen the wait.
            let started = Instant::now();
            client.await_consumers(1)?;
            client.fails()?;
            let waited = started.elapsed();
            satisfies("the wait", waited, waited > Duration::from_secs(1), "over 1 s")
        }),
];

/// A consuming client whose heartbeat interval is one second.
fn beating(t: &ClientTester) -> Check<Session> {
    let mut client = opened(t)?;
    client.await_consumers(1)?;
    Ok(client)
}

/// The same, before it has begun to consume.
fn opened(t: &ClientTester) -> Check<Session> {
    let (client, tuning) = t.opened("consume 1 1", connection::Tune { heartbeat: 1, ..OFFER })?;
    if tuning.heartbeat != 1 {
        return Err(Finding::Skipped(format!(
            "the client chose an interval of {}",
            tuning.heartbeat
        )));
    }
    Ok(client)
}
