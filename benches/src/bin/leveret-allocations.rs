//! Leveret's driver with an allocator that counts, which spoils its times.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn main() -> anyhow::Result<()> {
    leveret_benches::driver::main(leveret_benches::leveret::run)
}
