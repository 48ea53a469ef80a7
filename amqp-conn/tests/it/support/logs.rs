use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::{Debug, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

thread_local!(static LINES: RefCell<String> = const { RefCell::new(String::new()) });
thread_local!(static SPANS: RefCell<Spans> = RefCell::default());
thread_local!(static HOOK: RefCell<Option<Box<dyn FnMut()>>> = const { RefCell::new(None) });

#[derive(Default)]
struct Spans {
    names: HashMap<Id, String>,
    entered: Vec<String>,
    lines: Vec<String>,
}

/// What is logged on this thread. A subscriber for each test would race with the others for
/// `tracing`'s cache of which events are wanted.
pub(crate) struct Logs;

impl Logs {
    pub(crate) fn capture() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| tracing::subscriber::set_global_default(Self).unwrap());
        tracing::callsite::rebuild_interest_cache();
        LINES.take();
        SPANS.take();
        Self
    }

    pub(crate) fn text(&self) -> String {
        LINES.with_borrow(String::clone)
    }

    /// Takes the client's lines, as `LEVEL outer{field=value}:inner{field=value}: text`.
    #[allow(dead_code, reason = "the tests of other crates share this file")]
    pub(crate) fn take_with_spans(&self) -> Vec<String> {
        SPANS.with_borrow_mut(|spans| std::mem::take(&mut spans.lines))
    }

    /// Runs `hook` inside the subscriber at each of the client's lines, until this is dropped.
    #[allow(dead_code, reason = "the tests of other crates share this file")]
    pub(crate) fn at_each_line(&self, hook: Box<dyn FnMut()>) -> impl Drop + use<> {
        struct Installed;
        impl Drop for Installed {
            fn drop(&mut self) {
                HOOK.take();
            }
        }
        HOOK.set(Some(hook));
        Installed
    }
}

impl Subscriber for Logs {
    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &Field, value: &dyn Debug| {
            let level = event.metadata().level();
            LINES.with_borrow_mut(|lines| writeln!(lines, "{level} {value:?}").unwrap());
        });
        if !event.metadata().target().starts_with("leveret_conn") {
            return;
        }
        let spans = SPANS.with_borrow(|spans| spans.entered.join(":"));
        let mut line = format!("{} {spans}:", event.metadata().level());
        event.record(&mut |_: &Field, value: &dyn Debug| write!(line, " {value:?}").unwrap());
        SPANS.with_borrow_mut(|spans| spans.lines.push(line));
        // It is taken out meanwhile, since what it does may be logged too.
        if let Some(mut hook) = HOOK.take() {
            hook();
            HOOK.set(Some(hook));
        }
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let mut fields = Vec::new();
        span.record(&mut |field: &Field, value: &dyn Debug| {
            fields.push(format!("{field}={value:?}"))
        });
        let id = Id::from_u64(NEXT.fetch_add(1, Relaxed));
        let name = format!("{}{{{}}}", span.metadata().name(), fields.join(" "));
        SPANS.with_borrow_mut(|spans| spans.names.insert(id.clone(), name));
        id
    }

    fn enter(&self, id: &Id) {
        SPANS.with_borrow_mut(|spans| {
            spans.entered.push(spans.names.get(id).cloned().unwrap_or_default());
        });
    }

    fn exit(&self, _: &Id) {
        SPANS.with_borrow_mut(|spans| spans.entered.pop());
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
}
