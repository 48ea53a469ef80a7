//! The acks and nacks that a channel owes its publisher.

use leveret_codec::basic;

use crate::machine::outbox::Outbox;

#[derive(Debug)]
pub(crate) struct Confirms {
    channel: u16,
    /// The last sequence number, once the channel is in confirm mode.
    published: Option<u64>,
    /// In order of sequence number.
    owed: Vec<Confirm>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Ack,
    Nack,
}

#[derive(Clone, Copy, Debug)]
struct Confirm {
    tag: u64,
    outcome: Outcome,
}

impl Confirms {
    pub(super) fn new(channel: u16) -> Self {
        Self { channel, published: None, owed: Vec::new() }
    }

    pub(super) fn select(&mut self) {
        self.published.get_or_insert(0);
    }

    pub(super) fn is_selected(&self) -> bool {
        self.published.is_some()
    }

    pub(super) fn record(&mut self, outcome: Outcome) {
        if let Some(tag) = &mut self.published {
            *tag += 1;
            self.owed.push(Confirm { tag: *tag, outcome });
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.owed.is_empty()
    }

    pub(crate) fn owed(&self) -> impl Iterator<Item = u64> {
        self.owed.iter().map(|confirm| confirm.tag)
    }

    /// Sends them all, in as few frames as will do.
    pub(crate) fn send_all(&mut self, outbox: &mut Outbox) {
        for run in runs(&self.owed) {
            self.send(run[run.len() - 1], run.len() > 1, outbox);
        }
        self.owed.clear();
    }

    /// Sends the one for `tag`, and with `multiple` those before it.
    pub(crate) fn release(&mut self, tag: u64, multiple: bool, outbox: &mut Outbox) {
        let Ok(last) = self.owed.binary_search_by_key(&tag, |confirm| confirm.tag) else { return };
        let released = if multiple { 0..=last } else { last..=last };
        for run in runs(&self.owed[released.clone()]) {
            self.send(run[run.len() - 1], multiple, outbox);
        }
        self.owed.drain(released);
    }

    fn send(&self, Confirm { tag, outcome }: Confirm, multiple: bool, outbox: &mut Outbox) {
        match outcome {
            Outcome::Ack => {
                outbox.method(self.channel, &basic::Ack { delivery_tag: tag, multiple });
            }
            Outcome::Nack => {
                let nack = basic::Nack { delivery_tag: tag, multiple, requeue: true };
                outbox.method(self.channel, &nack);
            }
        }
    }
}

fn runs(confirms: &[Confirm]) -> impl Iterator<Item = &[Confirm]> {
    confirms.chunk_by(|a, b| a.outcome == b.outcome)
}
