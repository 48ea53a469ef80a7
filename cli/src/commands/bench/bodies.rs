//! Makes a publisher's messages, without allocating or copying a body for each.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use leveret_conn::{Message, Properties};

use super::plan::Publishing;
use super::stamp::Stamp;

#[derive(Debug)]
pub(super) struct Bodies {
    size: usize,
    properties: Properties,
    /// Bodies that the client may still hold, oldest first. There are about a window's worth.
    lent: VecDeque<Bytes>,
    batch: Vec<Message>,
}

impl Bodies {
    pub(super) fn new(plan: &Publishing) -> Self {
        let properties = Properties::builder().persistent(!plan.transient).build();
        let properties = properties.expect("it has no strings");
        Self { size: plan.size, properties, lent: VecDeque::new(), batch: Vec::new() }
    }

    /// Copies of one message.
    pub(super) fn plain(&mut self, count: usize) -> &[Message] {
        if self.batch.len() < count {
            let first = self.batch.first().cloned();
            let message = first.unwrap_or_else(|| self.message(self.blank().freeze()));
            self.batch.resize(count, message);
        }
        &self.batch[..count]
    }

    /// A message for each stamp.
    pub(super) fn stamped(&mut self, stamps: impl Iterator<Item = Stamp>) -> &[Message] {
        self.batch.clear();
        for stamp in stamps {
            let returned = self.lent.pop_front_if(|body| body.is_unique());
            let mut body = returned.map_or_else(|| self.blank(), BytesMut::from);
            stamp.write(&mut body);
            let body = body.freeze();
            self.batch.push(self.message(body.clone()));
            self.lent.push_back(body);
        }
        &self.batch
    }

    fn blank(&self) -> BytesMut {
        let mut body = BytesMut::new();
        body.resize(self.size, b'x');
        // Once split, it keeps its count of owners, which would otherwise be allocated at each use.
        body.split()
    }

    fn message(&self, body: Bytes) -> Message {
        Message::new(body).with_properties(self.properties.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_reused_only_once_it_is_free() {
        let (size, rate, transient) = (100, None, false);
        let plan =
            Publishing { publishers: 1, size, batch: 1, max_unconfirmed: 2, rate, transient };
        let stamp = |sequence| Stamp { run: 1, publisher: 2, sequence, due: 3 };
        let (mut bodies, mut held) = (Bodies::new(&plan), VecDeque::new());
        for sequence in 0..100 {
            held.push_back(bodies.stamped([stamp(sequence)].into_iter())[0].clone());
            if held.len() > 2 {
                let oldest = held.pop_front().unwrap();
                assert_eq!(Stamp::read(oldest.body()), Some(stamp(sequence - 2)));
            }
        }
        assert_eq!(bodies.lent.len(), 3);
    }
}
