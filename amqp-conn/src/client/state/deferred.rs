//! Work that may run the user's code, and so waits until the connection's lock is free.

use std::sync::Arc;
use std::task::Waker;

use leveret_codec::Message;
use tokio::sync::Notify;

use crate::client::events::Notice;

#[derive(Debug, Default)]
pub(in crate::client) struct Deferred {
    /// One that is no longer needed is woken too: dropping it may drop its task.
    pub(super) wakers: Vec<Waker>,
    /// Published messages. A body's owner may hold a handle of this connection.
    pub(super) messages: Vec<Message>,
    pub(super) notices: Vec<Notice>,
    /// The readers of events, if there is news for them.
    pub(super) readers: Option<Arc<Notify>>,
    /// Whether those who wait for any change should try again.
    pub(super) has_changed: bool,
}

impl Deferred {
    /// Does it all, and keeps the memory.
    pub(in crate::client) fn run(&mut self, changed: &Notify) {
        self.wakers.drain(..).for_each(Waker::wake);
        if self.has_changed {
            changed.notify_waiters();
        }
        if let Some(readers) = self.readers.take() {
            readers.notify_waiters();
        }
        self.notices.drain(..).for_each(Notice::log);
        self.messages.clear();
    }
}

/// Stores a waker. The one that it replaces goes to `wakers`.
#[inline]
pub(super) fn register(slot: &mut Option<Waker>, waker: &Waker, wakers: &mut Vec<Waker>) {
    if !slot.as_ref().is_some_and(|stored| stored.will_wake(waker)) {
        wakers.extend(slot.replace(waker.clone()));
    }
}
