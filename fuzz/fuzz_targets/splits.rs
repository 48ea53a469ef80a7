//! Any text, as the state of a queue source's reader and of its enumerator.
#![no_main]

use leveret_conn::Connection;
use leveret_connector::{Enumerator, Error, RabbitSource, Split, State};
use leveret_fuzz::assert_printable;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(state) = str::from_utf8(bytes).map(State::new) else { return };
    let (held, restored) = (Split::held_in(&state), Enumerator::restore(&state));
    assert!(held.is_err() || restored.is_err(), "it is of both kinds");
    held.map_or_else(refused, reader);
    restored.map_or_else(refused, enumerator);
});

fn reader(held: Vec<Split>) {
    assert_eq!(Split::held_in(&Split::to_state(&held)).unwrap(), held);
    assert!(held.iter().all(|split| field(split, "prefetch") != 0));

    // A job that is restored goes on from the leading split's offset.
    let Some(last) = held.last().cloned() else { return };
    let mut enumerator =
        RabbitSource::new(Connection::builder("amqp://unused"), last.queue()).enumerator();
    let leader = held.iter().rfind(|split| split.queue() == last.queue() && leads(split));
    let offset = leader.and_then(Split::stream_offset);
    enumerator.take_back(held);
    assert_eq!(enumerator.assign()[0].stream_offset(), offset);
}

fn enumerator(mut enumerator: Enumerator) {
    let state = enumerator.state();
    let (first, second) = (enumerator.assign(), enumerator.assign());
    assert!(first.iter().map(Split::queue).eq(second.iter().map(Split::queue)));
    assert!(!second.iter().any(leads), "a stream would be read twice");
    assert_eq!(enumerator.state(), state);
    assert_eq!(Enumerator::restore(&state).unwrap().assign(), first);
}

fn refused(error: Error) {
    assert!(matches!(error, Error::Checkpoint(_)), "{error}");
    assert_printable(&error.to_string());
}

fn leads(split: &Split) -> bool {
    field(split, "leads") == true
}

fn field(split: &Split, name: &str) -> Value {
    let state = Split::to_state(std::slice::from_ref(split));
    serde_json::from_str::<Value>(state.as_str()).unwrap()["state"][0][name].take()
}
