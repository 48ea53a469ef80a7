//! The messages that `x-delayed-message` exchanges hold.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use leveret_codec::ShortStr;

use super::{Store, Timer};
use crate::model::{MessageRef, Moment, StoredMessage, VhostId};
use crate::routing::Delay;

#[derive(Debug)]
pub(super) struct DelayedMessage {
    vhost: VhostId,
    exchange: ShortStr,
    stored: MessageRef,
    timer: Option<Moment>,
}

impl Store {
    pub(super) fn delay(&mut self, vhost: VhostId, stored: &StoredMessage, delays: Vec<Delay>) {
        for Delay { exchange, millis } in delays {
            // The plugin negates the delay, so that the next exchange does not hold it again.
            let negated = (ShortStr::from_static("x-delay"), (-i64::from(millis)).into());
            let Ok(message) = stored.with_headers([negated]) else { continue };
            let history = stored.history.as_ref().map(|history| self.memory.share_history(history));
            let stored = self.memory.admit(StoredMessage {
                address: Arc::clone(&stored.address),
                extra_keys: stored.extra_keys.clone(),
                message,
                history,
                spent: AtomicU64::new(0),
            });
            let (serial, mut timer) = (self.next_serial(), None);
            let due = self.clock.now() + Duration::from_millis(millis.into());
            self.clock.set(Timer::Delayed(serial), &mut timer, Some(due));
            self.delayed.insert(serial, DelayedMessage { vhost, exchange, stored, timer });
        }
    }

    /// Routes a message whose delay has ended, by the bindings of this moment.
    pub(crate) fn end_delay(&mut self, serial: u64) {
        let Some(DelayedMessage { vhost, exchange, stored, .. }) = self.delayed.remove(&serial)
        else {
            return;
        };
        let mut queues = Vec::new();
        self.vhost(vhost).route(&exchange, &stored, &mut queues);
        self.send_to(queues, stored);
    }

    /// Drops those that `is_doomed` chooses by their vhost and exchange.
    pub(super) fn drop_delayed(&mut self, is_doomed: impl Fn(VhostId, &ShortStr) -> bool) {
        let doomed = self.delayed.extract_if(.., |_, it| is_doomed(it.vhost, &it.exchange));
        for (serial, mut delayed) in doomed {
            self.clock.set(Timer::Delayed(serial), &mut delayed.timer, None);
            self.memory.release(delayed.stored);
        }
    }
}
