use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Mutex;

/// Those who must wait for the same thing do so in line, so that a change wakes only the first.
#[derive(Debug, Default)]
pub(super) struct Line {
    turn: Mutex<()>,
    len: AtomicUsize,
}

impl Line {
    /// Does `work` once all who came earlier have done theirs, or have been dropped.
    pub(super) async fn in_turn<T>(&self, work: impl Future<Output = T>) -> T {
        self.len.fetch_add(1, Ordering::Relaxed);
        let _place = Place(self);
        let _turn = self.turn.lock().await;
        work.await
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.load(Ordering::Relaxed)
    }
}

struct Place<'a>(&'a Line);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.len.fetch_sub(1, Ordering::Relaxed);
    }
}
