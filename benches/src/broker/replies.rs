use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{AnyMethod, WriteQueue};

/// Everything that waits to be sent on a connection, apart from deliveries.
pub(super) struct Replies {
    pub(super) queue: WriteQueue,
    pub(super) frame_max: u32,
}

impl Replies {
    pub(super) fn new() -> Self {
        Self { queue: WriteQueue::new(), frame_max: DEFAULT_FRAME_BYTES }
    }

    pub(super) fn send(&mut self, channel: u16, reply: impl AnyMethod) {
        self.queue.push_method(channel, &reply, self.frame_max).expect("a reply fits any frame");
    }

    pub(super) fn send_unless(&mut self, no_wait: bool, channel: u16, reply: impl AnyMethod) {
        if !no_wait {
            self.send(channel, reply);
        }
    }
}
