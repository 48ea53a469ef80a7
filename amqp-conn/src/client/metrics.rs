//! A connection's [`Stats`] as counters of the `metrics` crate.

use metrics::Counter;

use crate::Stats;

type Count = fn(&Stats) -> u64;

const COUNTS: [(&str, &str, Count); 11] = [
    ("published", "Messages that were queued for writing.", |stats| stats.published),
    ("confirmed", "Messages that were confirmed and not returned.", |stats| stats.confirmed),
    ("failed", "Messages that were nacked, returned or left in doubt.", |stats| stats.failed),
    ("delivered", "Messages that came for a consumer or a get.", |stats| stats.delivered),
    ("acked", "Deliveries that were acked.", |stats| stats.acked),
    ("requeued", "Deliveries that were put back in their queue.", |stats| stats.requeued),
    ("rejected", "Deliveries that were rejected.", |stats| stats.rejected),
    ("read_bytes", "Bytes that came from the broker.", |stats| stats.bytes_read),
    ("written_bytes", "Bytes that were taken for writing.", |stats| stats.bytes_written),
    ("connections_lost", "Losses of the connection.", |stats| stats.connections_lost),
    ("channels_lost", "Losses of a channel alone.", |stats| stats.channels_lost),
];

/// The driver updates them once a turn, so a message costs them nothing.
pub(super) struct Counters {
    counters: [Counter; COUNTS.len()],
    recorded: Stats,
}

impl Counters {
    /// Connections of one name share their counters.
    pub(super) fn new(name: Option<&str>) -> Self {
        let labels = [("connection", name.unwrap_or_default().to_owned())];
        let counters = COUNTS.map(|(count, description, _)| {
            let name = format!("leveret_client_{count}_total");
            metrics::describe_counter!(name.clone(), description);
            metrics::counter!(name, &labels)
        });
        Self { counters, recorded: Stats::default() }
    }

    pub(super) fn record(&mut self, stats: Stats) {
        for (counter, (_, _, count)) in self.counters.iter().zip(COUNTS) {
            if let more @ 1.. = count(&stats) - count(&self.recorded) {
                counter.increment(more);
            }
        }
        self.recorded = stats;
    }
}
