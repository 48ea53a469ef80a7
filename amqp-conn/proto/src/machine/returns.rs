//! What is kept in order to tell which publish a return belongs to.

use std::collections::VecDeque;

use bytes::Bytes;
use leveret_codec::Message;

use super::confirms::Verdict;
use crate::{Reply, Route};

/// Each route, with the sequence number from which it was used. Neighbours mostly share one, and a
/// comparison costs less than a clone.
#[derive(Debug, Default)]
pub(super) struct Routes(VecDeque<(u64, Route)>);

/// What a return shows of its message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint {
    pub(super) route: Route,
    pub(super) body: Bytes,
}

/// The publishes that have one fingerprint.
#[derive(Debug, Default)]
pub(super) struct Twins {
    pub(super) awaiting_verdict: usize,
    pub(super) suspects: Option<Suspects>,
}

/// The twins that were in flight when one came back. Once all have a verdict, counting their
/// returns shows whether every one came back, or only some that cannot be named.
#[derive(Debug)]
pub(super) struct Suspects {
    /// Their sequence numbers are below this.
    pub(super) below: u64,
    pub(super) awaiting_verdict: usize,
    pub(super) acked: Vec<u64>,
    pub(super) nacked: Vec<u64>,
    pub(super) returns: usize,
    pub(super) reply: Reply,
}

impl Routes {
    #[inline]
    pub(super) fn note(&mut self, sequence: u64, route: &Route) {
        if self.0.back().is_none_or(|(_, latest)| latest != route) {
            self.0.push_back((sequence, route.clone()));
        }
    }

    pub(super) fn forget_before(&mut self, sequence: u64) {
        while self.0.get(1).is_some_and(|&(from, _)| from <= sequence) {
            self.0.pop_front();
        }
    }

    pub(super) fn get(&self, sequence: u64) -> &Route {
        &self.0[self.0.partition_point(|&(from, _)| from <= sequence) - 1].1
    }

    pub(super) fn fingerprint(&self, sequence: u64, message: &Message) -> Fingerprint {
        Fingerprint { route: self.get(sequence).clone(), body: message.body().clone() }
    }
}

impl Twins {
    /// Whether the publish must be held, because it may be one that came back.
    pub(super) fn take_verdict(&mut self, sequence: u64, verdict: Verdict) -> bool {
        self.awaiting_verdict -= 1;
        let Some(suspects) = self.suspects.as_mut().filter(|suspects| sequence < suspects.below)
        else {
            return false;
        };
        suspects.awaiting_verdict -= 1;
        match verdict {
            Verdict::Ack => suspects.acked.push(sequence),
            Verdict::Nack => suspects.nacked.push(sequence),
        }
        true
    }
}
