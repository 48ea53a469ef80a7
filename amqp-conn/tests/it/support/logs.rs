use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

thread_local!(static LINES: RefCell<String> = const { RefCell::new(String::new()) });

/// What is logged on this thread. A subscriber for each test would race with the others for
/// `tracing`'s cache of which events are wanted.
pub(crate) struct Logs;

impl Logs {
    pub(crate) fn capture() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| tracing::subscriber::set_global_default(Self).unwrap());
        tracing::callsite::rebuild_interest_cache();
        LINES.take();
        Self
    }

    pub(crate) fn text(&self) -> String {
        LINES.with_borrow(String::clone)
    }
}

impl Subscriber for Logs {
    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &Field, value: &dyn Debug| {
            let level = event.metadata().level();
            LINES.with_borrow_mut(|lines| writeln!(lines, "{level} {value:?}").unwrap());
        });
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
