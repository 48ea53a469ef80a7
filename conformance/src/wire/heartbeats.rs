//! Whether a peer's heartbeats come often enough.

use std::time::{Duration, Instant};

use leveret_codec::Frame;

use super::{Input, Transport, time_left};
use crate::show::Show;
use crate::verify::{Check, mismatch};

const BEATS: usize = 4;
/// Two intervals a beat, which is when a peer may be given up. It leaves room for a busy machine.
const WINDOW: Duration = Duration::from_secs(2 * BEATS as u64);
const OWN_PAUSE: Duration = Duration::from_millis(500);

/// Requires the heartbeats of an idle peer that agreed to one a second, and meanwhile sends its own.
pub(crate) fn beats_each_second(transport: &mut Transport) -> Check {
    let (until, mut beats) = (transport.deadline.min(Instant::now() + WINDOW), 0);
    while beats < BEATS {
        if time_left(until).is_none() {
            let expected = format!("{BEATS} within {} s", WINDOW.as_secs());
            return Err(mismatch("the heartbeats", expected, format_args!("only {beats}")));
        }
        transport.send(&[Frame::Heartbeat]);
        let unexpected = |actual| Err(mismatch("the next frame", "a heartbeat", actual));
        match transport.receive(until.min(Instant::now() + OWN_PAUSE))? {
            Input::Frame(Frame::Heartbeat) => beats += 1,
            Input::Frame(other) => return unexpected(other.show()),
            Input::Closed => return unexpected("a disconnect".into()),
            Input::Nothing => {}
        }
    }
    Ok(())
}
