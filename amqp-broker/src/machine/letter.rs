//! A message with its address, as the broker routes and keeps it.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use bytes::Bytes;
use leveret_codec::{EncodeError, FieldTable, FieldValue, Message, Properties, ShortStr};

use super::refusal::Refusal;
use super::store::History;
use super::tables;

/// As a queue to consume and as a `reply-to`, it asks for direct reply-to.
pub(super) const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";
/// Ten years, RabbitMQ's limit.
pub(super) const MAX_TTL_MILLIS: i64 = 315_360_000_000;
/// Matching a topic costs each word of each key against the bindings, so the words are limited.
const MAX_COPY_WORDS: usize = 1024;

/// It shares no memory with a read buffer, which it would keep alive unseen by the memory limit.
#[derive(Debug)]
pub(crate) struct Letter {
    pub(super) address: Arc<Address>,
    pub(super) copies: Option<Box<Copies>>,
    /// As consumers will see it.
    pub(super) message: Message,
    pub(super) history: Option<Box<History>>,
    /// What its dead letters have cost. Atomic only so that the machine can change threads.
    pub(super) spent: AtomicU64,
}

/// Where a letter was published to. A run of letters to one place shares it.
#[derive(Debug)]
pub(super) struct Address {
    pub(super) exchange: ShortStr,
    pub(super) routing_key: ShortStr,
}

/// The routing keys in the headers `CC` and `BCC`.
#[derive(Clone, Debug, Default)]
pub(super) struct Copies {
    keys: Vec<Bytes>,
    /// Those from `BCC`, which no consumer may learn.
    blind: Vec<Bytes>,
}

impl Letter {
    /// Reads the properties that RabbitMQ acts on, and rewrites those that it does.
    pub(super) fn new(
        address: Arc<Address>,
        message: &Message,
        reply_queue: Option<&ShortStr>,
    ) -> Result<Self, Refusal> {
        let mut copies = None;
        let properties = match message.properties() {
            none if none.is_empty() => Properties::default(),
            properties => accept(properties, reply_queue, &mut copies)?,
        };
        let message = Message::from_parts(properties, Bytes::copy_from_slice(message.body()));
        Ok(Self { address, copies, message, history: None, spent: AtomicU64::new(0) })
    }

    /// Its own time to live.
    pub(super) fn ttl(&self) -> Option<Duration> {
        let properties = Some(self.message.properties()).filter(|some| !some.is_empty())?;
        parse_millis(&properties.expiration()?).map(Duration::from_millis)
    }

    pub(super) fn routing_keys(&self) -> impl Iterator<Item = &[u8]> {
        let copies = self.copies.iter().flat_map(|copies| copies.keys());
        iter::once(self.address.routing_key.as_bytes()).chain(copies)
    }

    /// Its routing keys, less one for each in `BCC`.
    pub(super) fn public_keys(&self) -> impl Iterator<Item = &[u8]> {
        let mut secrets = BTreeMap::<&[u8], usize>::new();
        for key in self.copies.iter().flat_map(|copies| &copies.blind) {
            *secrets.entry(key).or_default() += 1;
        }
        self.routing_keys().filter(move |key| match secrets.get_mut(key) {
            Some(count @ 1..) => {
                *count -= 1;
                false
            }
            _ => true,
        })
    }

    pub(super) fn headers(&self) -> FieldTable {
        self.message.properties().headers().ok().flatten().unwrap_or_default()
    }
}

impl Address {
    pub(super) fn is(&self, exchange: &ShortStr, routing_key: &ShortStr) -> bool {
        self.exchange == *exchange && self.routing_key == *routing_key
    }
}

impl Copies {
    pub(super) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.iter().map(|key| &key[..])
    }

    /// For a letter that is given a new routing key: none routes it, but the secrets stay.
    pub(super) fn readdressed(&self) -> Self {
        Self { keys: Vec::new(), blind: self.blind.clone() }
    }

    /// The memory that they take.
    pub(super) fn bytes(&self) -> usize {
        self.keys.iter().chain(&self.blind).map(|key| key.len() + 2 * size_of::<Bytes>()).sum()
    }
}

/// The properties as consumers will see them.
fn accept(
    properties: &Properties,
    reply_queue: Option<&ShortStr>,
    copies: &mut Option<Box<Copies>>,
) -> Result<Properties, Refusal> {
    let headers = properties.headers().map_err(Refusal::BadHeaders)?;
    let headers = headers.filter(|headers| !is_plain(headers));
    let wants_reply = properties.reply_to().is_some_and(|name| name == DIRECT_REPLY_TO);
    let expiration = properties.expiration();
    if headers.is_none() && !wants_reply && expiration.is_none() {
        return Ok(properties.detached());
    }
    let mut rewritten = properties.to_builder();
    if let Some(headers) = headers {
        let mut entries: Vec<_> = headers.iter().collect();
        if !entries.iter().all(|(_, value)| tables::is_finite(value)) {
            return Err(EncodeError::NotFinite.into());
        }
        *copies = read_copies(&entries)?;
        entries.retain(|(key, _)| key != "BCC");
        rewritten = rewritten.headers(tables::sorted(entries)?);
    }
    if wants_reply {
        let missing = Refusal::DirectReply("fast reply consumer does not exist");
        rewritten = rewritten.reply_to(reply_queue.ok_or(missing)?);
    }
    if let Some(text) = expiration {
        let millis = parse_millis(&text).ok_or(Refusal::InvalidExpiration(text))?;
        rewritten = rewritten.expiration(millis.to_string());
    }
    Ok(rewritten.build()?)
}

fn parse_millis(text: &ShortStr) -> Option<u64> {
    let millis: i64 = text.to_str()?.parse().ok()?;
    (0..=MAX_TTL_MILLIS).contains(&millis).then_some(millis.unsigned_abs())
}

/// Whether headers mean nothing to the broker, and would come out of it as they went in.
fn is_plain(headers: &FieldTable) -> bool {
    let mut previous = None;
    !tables::may_be_respelled(headers)
        && headers.iter().all(|(key, value)| {
            let is_plain = key != "CC" && key != "BCC" && tables::is_finite(&value);
            let is_in_order = previous.as_ref().is_none_or(|previous| *previous < key);
            previous = Some(key);
            is_plain && is_in_order
        })
}

fn read_copies(headers: &[(ShortStr, FieldValue)]) -> Result<Option<Box<Copies>>, Refusal> {
    let text = |value| match value {
        FieldValue::String(key) => Some(Bytes::copy_from_slice(&key)),
        _ => None,
    };
    let keys = |header| match headers.iter().find(|(key, _)| *key == header) {
        None => Ok(Vec::new()),
        Some((_, FieldValue::Array(keys))) => Ok(keys.iter().filter_map(text).collect()),
        Some(_) => Err(Refusal::NotAnArray(header)),
    };
    let (open, blind) = (keys("CC")?, keys("BCC")?);
    let copies = Copies { keys: [open, blind.clone()].concat(), blind };
    match copies.keys().map(|key| key.split(|&byte| byte == b'.').count()).sum() {
        0 => Ok(None),
        1..=MAX_COPY_WORDS => Ok(Some(Box::new(copies))),
        _ => Err(Refusal::TooManyCopies(MAX_COPY_WORDS)),
    }
}
