//! Exchanges that give each message to one destination, chosen by a hash.
//!
//! The hash is not Erlang's, so a key keeps to one destination but not to the one that RabbitMQ
//! would choose.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use leveret_codec::{FieldTable, FieldValue, ShortStr};

use super::binding::Destination;
use crate::model::{Refusal, StoredMessage, erlang};

/// An `x-consistent-hash` exchange. A new destination takes keys from the others, and moves none
/// between them.
#[derive(Debug)]
pub(super) struct Ring {
    hashed: Hashed,
    /// For each destination, its place in the order of binding and its weight.
    members: BTreeMap<Destination, (u64, u32)>,
    bound: u64,
    /// Each destination in order, after the number that ends its buckets. Made when first needed,
    /// so that many changes in a row cost no more than one.
    buckets: OnceLock<Vec<(u64, Destination)>>,
}

/// The part of a message that is hashed.
#[derive(Debug)]
enum Hashed {
    RoutingKey,
    Header(Vec<u8>),
    CorrelationId,
    MessageId,
    Timestamp,
}

impl Ring {
    pub(super) fn new(arguments: &FieldTable) -> Result<Self, Refusal> {
        let hashed = Hashed::new(arguments)?;
        Ok(Self { hashed, members: BTreeMap::new(), bound: 0, buckets: OnceLock::new() })
    }

    /// A binding's key is its weight. Only the first binding to a destination counts.
    pub(super) fn add(&mut self, key: &ShortStr, to: &Destination) -> Result<(), Refusal> {
        let refused = |rule| Refusal::Precondition(format!("The binding key must be {rule}"));
        let weight = match key.to_str().and_then(|key| key.parse::<i64>().ok()) {
            Some(weight @ 1..) => weight.try_into().unwrap_or(u32::MAX),
            Some(_) => return Err(refused("greater than 0".into())),
            None => return Err(refused(format!("an integer: {}", erlang::binary(key.as_bytes())))),
        };
        self.bound += 1;
        self.members.entry(to.clone()).or_insert((self.bound, weight));
        self.buckets.take();
        Ok(())
    }

    pub(super) fn remove(&mut self, destination: &Destination) {
        self.members.remove(destination);
        self.buckets.take();
    }

    pub(super) fn select(&self, stored: &StoredMessage) -> Option<&Destination> {
        let buckets = self.buckets.get_or_init(|| self.lay_out());
        let bucket = jump(self.hashed.hash(stored), buckets.last()?.0);
        buckets.get(buckets.partition_point(|(end, _)| *end <= bucket)).map(|(_, found)| found)
    }

    fn lay_out(&self) -> Vec<(u64, Destination)> {
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_unstable_by_key(|(_, (place, _))| *place);
        let mut end = 0;
        let with_end = |(destination, (_, weight)): (&Destination, &(u64, u32))| {
            end += u64::from(*weight);
            (end, destination.clone())
        };
        members.into_iter().map(with_end).collect()
    }
}

impl Hashed {
    fn new(arguments: &FieldTable) -> Result<Self, Refusal> {
        let text = |name| match arguments.get(name) {
            Some(FieldValue::String(text)) => Ok(Some(text)),
            Some(_) => Err(Refusal::Crash),
            None => Ok(None),
        };
        let refused = |text: String| Err(Refusal::Precondition(text));
        match (text("hash-header")?, text("hash-property")?) {
            (None, None) => Ok(Self::RoutingKey),
            (Some(header), None) => Ok(Self::Header(header.into())),
            (None, Some(property)) => match &property[..] {
                b"correlation_id" => Ok(Self::CorrelationId),
                b"message_id" => Ok(Self::MessageId),
                b"timestamp" => Ok(Self::Timestamp),
                _ => {
                    let property = erlang::bare(&FieldValue::String(property));
                    refused(format!("Unsupported property: {property}"))
                }
            },
            _ => refused("hash-header and hash-property are mutually exclusive".into()),
        }
    }

    /// Messages that lack the part all have one hash.
    fn hash(&self, stored: &StoredMessage) -> u64 {
        let properties = stored.message.properties();
        match self {
            Self::RoutingKey => hash(stored.address.routing_key.as_bytes()),
            Self::Header(name) => hash(properties.header(name).as_ref().map(erlang::term)),
            Self::CorrelationId => hash(properties.correlation_id()),
            Self::MessageId => hash(properties.message_id()),
            Self::Timestamp => hash(properties.timestamp()),
        }
    }
}

/// The destination that an `x-modulus-hash` exchange chooses, as an index among so many.
pub(super) fn modulus(stored: &StoredMessage, destinations: usize) -> Option<usize> {
    (Hashed::RoutingKey.hash(stored) as usize).checked_rem(destinations)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Lamping and Veach's jump consistent hash.
fn jump(key: u64, buckets: u64) -> u64 {
    let mut random = fastrand::Rng::with_seed(key);
    let (mut bucket, mut next) = (0, 0);
    while next < buckets {
        bucket = next;
        next = ((bucket + 1) as f64 / (1.0 - random.f64())) as u64;
    }
    bucket
}
