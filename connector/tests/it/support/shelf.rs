use std::sync::{Arc, Mutex};

use leveret_connector::{Context, Error, Flush, Record, Result, Sink, State, Writer};
use tokio::sync::watch;

use super::bodies;

/// A sink that keeps its records in memory, and whose flushes can be held up or failed.
#[derive(Clone, Default)]
pub(crate) struct Shelf {
    records: Arc<Mutex<Vec<Record>>>,
    /// How many records each barrier came after.
    barriers: Arc<Mutex<Vec<usize>>>,
    flushes: watch::Sender<Flushes>,
}

#[derive(Clone, Copy, Default)]
enum Flushes {
    #[default]
    Succeed,
    WaitFrom(u64),
    FailFrom(u64),
}

impl Shelf {
    pub(crate) fn hold_flushes_from(&self, id: u64) {
        self.flushes.send_replace(Flushes::WaitFrom(id));
    }

    pub(crate) fn fail_flushes_from(&self, id: u64) {
        self.flushes.send_replace(Flushes::FailFrom(id));
    }

    pub(crate) fn records(&self) -> Vec<Record> {
        self.records.lock().unwrap().clone()
    }

    pub(crate) fn bodies(&self) -> Vec<String> {
        bodies(&self.records())
    }

    pub(crate) fn barriers(&self) -> Vec<usize> {
        self.barriers.lock().unwrap().clone()
    }
}

impl Sink for Shelf {
    type Writer = Self;

    async fn open(self, _: Context) -> Result<Self> {
        Ok(self)
    }
}

impl Writer for Shelf {
    async fn write(&mut self, records: Vec<Record>) -> Result<()> {
        self.records.lock().unwrap().extend(records);
        Ok(())
    }

    async fn barrier(&mut self, id: u64) -> Result<Flush> {
        self.barriers.lock().unwrap().push(self.records.lock().unwrap().len());
        let mut flushes = self.flushes.subscribe();
        Ok(Flush::new(async move {
            let may_end = |flushes: &_| !matches!(*flushes, Flushes::WaitFrom(from) if id >= from);
            match *flushes.wait_for(may_end).await.unwrap() {
                Flushes::FailFrom(from) if id >= from => Err(Error::other("the shelf has broken")),
                _ => Ok(State::default()),
            }
        }))
    }

    async fn close(self) -> Result<State> {
        Ok(State::default())
    }
}
