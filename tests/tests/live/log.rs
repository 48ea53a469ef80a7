//! What the library logs during one test.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

thread_local!(static CURRENT: RefCell<Log> = RefCell::default());

/// Tests run side by side under one subscriber, so each thread knows its test's log.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<String>>);

impl Log {
    /// Gives this thread an empty log.
    pub(crate) fn start() -> Self {
        _ = tracing_subscriber::fmt().with_target(false).with_writer(Self::current).try_init();
        CURRENT.take();
        Self::current()
    }

    /// Makes this thread write to it too.
    pub(crate) fn join(&self) {
        CURRENT.set(self.clone());
    }

    pub(crate) fn warnings() -> String {
        let text = Self::current().0.lock().unwrap().clone();
        text.split_inclusive('\n').filter(|line| line.contains(" WARN ")).collect()
    }

    fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        // libtest shows this if the test fails.
        print!("{text}");
        self.0.lock().unwrap().push_str(&text);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
