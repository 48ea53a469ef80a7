use std::fs;
use std::time::Instant;

use cpu_time::ProcessTime;
use serde::{Deserialize, Serialize};
use stats_alloc::INSTRUMENTED_SYSTEM;

/// What a job cost, from when the client was ready until it had closed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// The time on the clock.
    pub seconds: f64,
    /// User and system time, on all threads.
    pub cpu_seconds: f64,
    /// The median time on the clock for one message, in a scenario that takes it.
    pub median_seconds: Option<f64>,
    /// Heap allocations and reallocations, in a program that counts them.
    pub allocations: Option<usize>,
    /// The most memory that the process ever had resident, on Linux.
    pub peak_resident_bytes: Option<u64>,
}

/// Takes a [`Measurement`].
#[derive(Debug)]
pub struct Stopwatch {
    clock: Instant,
    cpu: ProcessTime,
    allocations: Option<usize>,
}

impl Stopwatch {
    /// Starts measuring.
    pub fn start() -> Self {
        Self { clock: Instant::now(), cpu: ProcessTime::now(), allocations: allocations() }
    }

    /// What has been spent since the start.
    pub fn stop(self) -> Measurement {
        Measurement {
            seconds: self.clock.elapsed().as_secs_f64(),
            cpu_seconds: self.cpu.elapsed().as_secs_f64(),
            median_seconds: None,
            allocations: allocations().zip(self.allocations).map(|(now, before)| now - before),
            peak_resident_bytes: peak_resident_bytes(),
        }
    }

    /// As [`stop`](Self::stop), given the times that single messages took.
    pub fn stop_with(self, seconds_each: Vec<f64>) -> Measurement {
        let spent = self.stop();
        Measurement { median_seconds: median(seconds_each), ..spent }
    }
}

/// The middle value, or the mean of the two middle ones.
pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

/// The counts stay at zero unless this allocator is the program's.
fn allocations() -> Option<usize> {
    let stats = INSTRUMENTED_SYSTEM.stats();
    (stats.allocations > 0).then_some(stats.allocations + stats.reallocations)
}

/// `getrusage` would include the parent's memory from before the `exec`.
fn peak_resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.strip_suffix("kB")?.trim().parse::<u64>().ok()? << 10)
}
