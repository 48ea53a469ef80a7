//! What building a message allocates. The counts are the whole process's, so this is a binary of
//! its own, with one test.

use std::alloc::System;
use std::hint::black_box;

use leveret_codec::{FieldTable, Message, Properties, PropertiesBuilder};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TRACE: &str = "00-5d1c0e7b92a84f36b7c41e09d3a6f852-7a3e91c4d05b268f-01";

#[test]
fn a_message_takes_few_allocations() {
    let table = || {
        let headers = FieldTable::builder().entry("tenant", "acme").entry("attempt", 1);
        headers.entry("trace", TRACE).build().unwrap()
    };
    let short = || start().header("tenant", "acme").header("attempt", 1).header("trace", TRACE);
    let persistent = |properties: PropertiesBuilder| {
        Message::persistent("body").with_properties(properties.build().unwrap())
    };

    assert_eq!(allocations(|| persistent(start().headers(table()))), 2);
    assert_eq!(allocations(|| persistent(start().headers(table()).persistent(true))), 1);
    assert_eq!(allocations(|| persistent(short())), 2);
    assert_eq!(allocations(|| persistent(short().persistent(true))), 1);

    let message = persistent(short());
    assert_eq!(allocations(|| message.clone().with_header("tenant", "other").unwrap()), 1);
    let properties = message.properties();
    assert_eq!(allocations(|| properties.header("trace").unwrap()), 0);
    assert_eq!(allocations(|| properties.header_str("trace").unwrap()), 0);
    assert_eq!(allocations(|| properties.header_i64("attempt").unwrap()), 0);
}

fn start() -> PropertiesBuilder {
    let id = "0b7e4c1a-52d9-4f36-a8c0-91e3d5f7b264";
    Properties::builder().message_id(id).content_type("application/json")
}

/// For making one and cloning it, as the client does, once the thread has its buffers.
fn allocations<T: Clone>(make: impl Fn() -> T) -> usize {
    const ROUNDS: usize = 1000;
    let round = || drop(black_box(black_box(make()).clone()));
    round();
    let region = Region::new(ALLOCATOR);
    (0..ROUNDS).for_each(|_| round());
    let change = region.change();
    // Rounded, since the test harness's own thread may allocate meanwhile.
    (change.allocations + change.reallocations + ROUNDS / 2) / ROUNDS
}
