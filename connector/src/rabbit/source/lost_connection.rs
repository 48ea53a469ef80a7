//! Waiting for the broker to drop a connection that only this side knows to be lost.
//!
//! Until it does, the consumers of that connection keep their unacked messages, which no count
//! shows. The consumers themselves are counted, though.

use std::time::Duration;

use leveret_codec::Escaped;
use tokio::time::{Instant, sleep};

use super::context::SplitContext;
use crate::meter::Indicator;
use crate::{Condition, Error, Result};

const POLL: Duration = Duration::from_millis(200);
/// A broker drops a connection after three heartbeat intervals of silence.
const INTERVALS: u32 = 3;
const MARGIN: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub(super) struct LostConnection {
    dropped_by: Instant,
    /// Without heartbeats the broker may never notice.
    has_heartbeats: bool,
    /// It was lost during a cancel, so it may hold messages and have no consumer.
    is_uncounted: bool,
}

impl LostConnection {
    pub(super) fn new(queue: &SplitContext, earlier: Option<Self>) -> Self {
        let heartbeat = queue.reader.connection.peer().heartbeat();
        let dropped_by = Instant::now() + heartbeat.unwrap_or_default() * INTERVALS + MARGIN;
        let is_uncounted = queue.take_cut_cancels()
            || earlier.is_some_and(|earlier| earlier.is_uncounted && !earlier.is_overdue());
        Self { dropped_by, has_heartbeats: heartbeat.is_some(), is_uncounted }
    }

    /// Waits until it may be gone. The splits must be paused.
    pub(super) async fn until_dropped(self, queue: &SplitContext) -> Result<()> {
        let mut indicator = None;
        loop {
            let others = match queue.found {
                Some(_) => Some(queue.count().await?.consumers()),
                None => None,
            };
            if !self.may_remain(queue, others) || self.is_overdue() {
                return Ok(());
            }
            // A broker that has seen the loss too needs only a moment.
            sleep(POLL).await;
            indicator.get_or_insert_with(|| announce(queue, self.dropped_by));
        }
    }

    /// Whether it is gone, given the queue's other consumers. It fails if waiting cannot tell.
    pub(super) fn is_dropped(self, queue: &SplitContext, others: Option<u32>) -> Result<bool> {
        let may_remain = self.may_remain(queue, others);
        if !may_remain || !self.is_overdue() {
            return Ok(!may_remain);
        }
        if self.has_heartbeats && !is_counted(queue, others) {
            return Ok(true);
        }
        let why = "a connection that this job has lost may still hold some of its messages";
        Err(Error::EndUnknown { queue: queue.label.clone(), why })
    }

    fn may_remain(self, queue: &SplitContext, others: Option<u32>) -> bool {
        self.is_uncounted || others.is_none() || is_counted(queue, others)
    }

    fn is_overdue(self) -> bool {
        self.dropped_by <= Instant::now()
    }
}

/// Whether the queue has more consumers than can be explained without the lost connection's.
fn is_counted(queue: &SplitContext, others: Option<u32>) -> bool {
    others > Some(queue.others_at_start())
}

fn announce(queue: &SplitContext, dropped_by: Instant) -> Indicator {
    let why = format!(
        "the lost connection may still hold messages of queue \"{}\"",
        Escaped::new(&queue.label)
    );
    let longest = dropped_by.saturating_duration_since(Instant::now());
    tracing::warn!("{why}; waiting up to {longest:.0?} for the broker to drop it");
    let indicator = queue.reader.meter.indicator();
    indicator.show(Condition::Retrying(why));
    indicator
}
