//! Any text, as the definitions file of the embedded broker.
#![no_main]

use std::time::Instant;

use leveret_broker::internals::{Limits, Machine};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = str::from_utf8(bytes) else { return };
    match load_and_export(text) {
        Ok(exported) => assert_eq!(load_and_export(&exported), Ok(exported)),
        Err(reason) => assert!(!reason.is_empty()),
    }
});

fn load_and_export(text: &str) -> Result<String, String> {
    let mut machine = Machine::new(Limits::default());
    machine.load_definitions(text, Instant::now())?;
    Ok(machine.definitions())
}
