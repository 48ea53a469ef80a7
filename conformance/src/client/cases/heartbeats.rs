use std::time::{Duration, Instant};

use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("sent", &["frame-heartbeat"]).says("An idle client keeps sending heartbeats").check(|t| {
        let mut client = beating(t)?;
        for _ in 0..3 {
            client.link.send(&[Frame::Heartbeat]);
            client.link.expect(Some(Frame::Heartbeat))?;
        }
        Ok(())
    }),
    must("any-bytes-count", &["frame-heartbeat"])
        .says("A broker that is slowly sending one frame is alive")
        .within_seconds(15)
        .check(|t| {
            let mut client = beating(t)?;
            let bytes = raw::encode(&client.delivery(0, &Message::new("slow and steady"), 100));
            let (start, last_frame) = bytes.split_at(bytes.len() - 16);
            client.link.send_bytes(start);
            for byte in last_frame {
                client.serve(Instant::now() + Duration::from_millis(250), |_| false)?;
                client.link.send_bytes(&[*byte]);
            }
            client.got("slow and steady")
        }),
    should("silent-broker", &["frame-heartbeat"])
        .says("A broker that falls silent is an error")
        .within_seconds(20)
        .check(|t| beating(t)?.fails()),
];

/// A consuming client whose heartbeat interval is one second.
fn beating(t: &Stage) -> Check<Session> {
    let (mut client, tuning) =
        t.opened("consume 1 1", connection::Tune { heartbeat: 1, ..OFFER })?;
    if tuning.heartbeat != 1 {
        return Err(Finding::Skipped(format!(
            "the client chose an interval of {}",
            tuning.heartbeat
        )));
    }
    client.await_consumers(1)?;
    Ok(client)
}
