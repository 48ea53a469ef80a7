//! A message with its address, as the broker routes and keeps it.

use std::collections::BTreeMap;
use std::iter;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use bytes::Bytes;
use leveret_codec::{
    EncodeError, FieldArray, FieldTable, FieldValue, Message, Properties, ShortStr,
};

use super::arguments::MAX_TTL_MILLIS;
use super::deaths::{Death, Reason};
use super::queue::DIRECT_REPLY_TO;
use super::refusal::Refusal;
use super::{erlang, tables};

/// Matching a topic costs each word of each key against the bindings, so the words are limited.
const MAX_KEY_WORDS: usize = 1024;

/// It shares no memory with a read buffer, which it would keep alive unseen by the memory limit.
#[derive(Debug)]
pub(crate) struct StoredMessage {
    pub(crate) address: Arc<Address>,
    pub(crate) extra_keys: Option<Box<ExtraKeys>>,
    /// As consumers will see it.
    pub(crate) message: Message,
    pub(crate) history: Option<Box<History>>,
    /// What its dead letters have cost. Atomic only so that the machine can change threads.
    pub(crate) spent: AtomicU64,
}

/// A share in a message, which counts against the limit until the last is passed to
/// `Memory::release`. However many queues hold a message, its bytes count once.
#[derive(Debug)]
#[must_use]
pub(crate) struct MessageRef(pub(super) Arc<StoredMessage>);

/// Where a dead letter has been.
#[derive(Debug)]
pub(crate) struct History {
    /// The message as published, which accounts for the body that they share.
    pub(crate) original: MessageRef,
    /// Latest first, one for each queue and reason.
    pub(crate) deaths: Vec<Death>,
}

/// Where a message was published to. A run of messages to one place shares it.
#[derive(Debug)]
pub(crate) struct Address {
    pub(crate) exchange: ShortStr,
    pub(crate) routing_key: ShortStr,
}

/// The routing keys in the headers `CC` and `BCC`.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExtraKeys {
    keys: Vec<Bytes>,
    /// Those from `BCC`, which no consumer may learn.
    blind: Vec<Bytes>,
}

impl StoredMessage {
    /// Reads the properties that RabbitMQ acts on, and rewrites those that it does.
    pub(crate) fn new(
        address: Arc<Address>,
        message: &Message,
        reply_queue: Option<&ShortStr>,
    ) -> Result<Self, Refusal> {
        let mut extra_keys = None;
        let properties = match message.properties() {
            none if none.is_empty() => Properties::default(),
            properties => accept(properties, reply_queue, &mut extra_keys)?,
        };
        let message = Message::from_parts(properties, Bytes::copy_from_slice(message.body()));
        Ok(Self { address, extra_keys, message, history: None, spent: AtomicU64::new(0) })
    }

    pub(crate) fn is_persistent(&self) -> bool {
        self.message.properties().delivery_mode() == Some(2)
    }

    /// Its own time to live.
    pub(crate) fn ttl(&self) -> Option<Duration> {
        let properties = Some(self.message.properties()).filter(|some| !some.is_empty())?;
        parse_millis(&properties.expiration()?).ok().map(Duration::from_millis)
    }

    pub(crate) fn routing_keys(&self) -> impl Iterator<Item = &[u8]> {
        let extra_keys = self.extra_keys.iter().flat_map(|extra_keys| extra_keys.keys());
        iter::once(self.address.routing_key.as_bytes()).chain(extra_keys)
    }

    /// Its routing keys, less one for each in `BCC`.
    pub(crate) fn public_keys(&self) -> impl Iterator<Item = &[u8]> {
        let mut secrets = BTreeMap::<&[u8], usize>::new();
        for key in self.extra_keys.iter().flat_map(|extra_keys| &extra_keys.blind) {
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

    pub(crate) fn headers(&self) -> FieldTable {
        self.message.properties().headers().ok().flatten().unwrap_or_default()
    }

    /// The message with these headers, in place of any of the same names.
    pub(crate) fn with_headers(
        &self,
        headers: impl IntoIterator<Item = (ShortStr, FieldValue)>,
    ) -> Result<Message, EncodeError> {
        let headers = tables::sorted(headers.into_iter().chain(self.headers().iter()))?;
        let properties = self.message.properties().to_builder().headers(headers).build()?;
        Ok(self.message.clone().with_properties(properties))
    }

    /// Its deaths with one more, and the message that tells of them.
    pub(crate) fn after_death(
        &self,
        queue: &ShortStr,
        reason: Reason,
        time: u64,
    ) -> Result<(Vec<Death>, Message), EncodeError> {
        let death = Death {
            queue: queue.clone(),
            reason,
            count: 1,
            time,
            exchange: self.address.exchange.clone(),
            routing_keys: self.public_keys().map(Bytes::copy_from_slice).collect(),
            expiration: self.message.properties().expiration(),
        };
        let mut headers: Vec<_> = death.summary("last").collect();
        let mut deaths = self.history.as_ref().map_or_else(Vec::new, |it| it.deaths.clone());
        if deaths.is_empty() {
            headers.extend(death.summary("first"));
        }
        let earlier = deaths.iter().position(|it| it.queue == *queue && it.reason == reason);
        let earlier = earlier.map(|index| deaths.remove(index));
        deaths.insert(0, earlier.map_or(death, |it| Death { count: it.count + 1, ..it }));

        let entries = deaths.iter().map(Death::entry).collect::<Result<Vec<_>, _>>()?;
        headers.push((ShortStr::from_static("x-death"), FieldArray::new(entries)?.into()));
        let message = self.with_headers(headers)?;
        // Left in, the expiration would kill the message again in its next queue.
        let properties = message.properties().to_builder().without_expiration().build()?;
        Ok((deaths, message.with_properties(properties)))
    }
}

impl Deref for MessageRef {
    type Target = StoredMessage;

    fn deref(&self) -> &StoredMessage {
        &self.0
    }
}

impl Address {
    pub(crate) fn is(&self, exchange: &ShortStr, routing_key: &ShortStr) -> bool {
        self.exchange == *exchange && self.routing_key == *routing_key
    }
}

impl ExtraKeys {
    pub(crate) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.iter().map(|key| &key[..])
    }

    /// For a message that is given a new routing key: none routes it, but the secrets stay.
    pub(crate) fn readdressed(&self) -> Self {
        Self { keys: Vec::new(), blind: self.blind.clone() }
    }

    /// The memory that they take.
    pub(crate) fn bytes(&self) -> usize {
        self.keys.iter().chain(&self.blind).map(|key| key.len() + 2 * size_of::<Bytes>()).sum()
    }
}

/// The properties as consumers will see them.
fn accept(
    properties: &Properties,
    reply_queue: Option<&ShortStr>,
    extra_keys: &mut Option<Box<ExtraKeys>>,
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
        *extra_keys = read_extra_keys(&entries)?;
        entries.retain(|(key, _)| key != "BCC");
        rewritten = rewritten.headers(tables::sorted(entries)?);
    }
    if wants_reply {
        let missing = Refusal::DirectReply("fast reply consumer does not exist");
        rewritten = rewritten.reply_to(reply_queue.ok_or(missing)?);
    }
    if let Some(text) = expiration {
        let millis =
            parse_millis(&text).map_err(|cause| Refusal::InvalidExpiration(text, cause))?;
        rewritten = rewritten.expiration(millis.to_string());
    }
    Ok(rewritten.build()?)
}

/// The error is the cause as RabbitMQ gives it.
fn parse_millis(text: &ShortStr) -> Result<u64, String> {
    let text = String::from_utf8_lossy(text.as_bytes());
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let rest = unsigned.trim_start_matches(|char: char| char.is_ascii_digit());
    match text.parse::<i64>() {
        Ok(millis @ 0..=MAX_TTL_MILLIS) => Ok(millis.unsigned_abs()),
        _ if rest == unsigned => Err("no_integer".into()),
        _ if !rest.is_empty() => Err(format!("{{leftover_string,{rest:?}}}")),
        _ if text.starts_with('-') => Err(format!("{{value_negative,{text}}}")),
        _ => Err(format!("{{value_too_large,{text}}}")),
    }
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

fn read_extra_keys(headers: &[(ShortStr, FieldValue)]) -> Result<Option<Box<ExtraKeys>>, Refusal> {
    let text = |value| match value {
        FieldValue::String(key) => Some(Bytes::copy_from_slice(&key)),
        _ => None,
    };
    let keys = |header| match headers.iter().find(|(key, _)| *key == header) {
        None => Ok(Vec::new()),
        Some((_, FieldValue::Array(keys))) => Ok(keys.iter().filter_map(text).collect()),
        Some((_, other)) => Err(Refusal::NotAnArray(header, erlang::type_name(other))),
    };
    let (open, blind) = (keys("CC")?, keys("BCC")?);
    let extra_keys = ExtraKeys { keys: [open, blind.clone()].concat(), blind };
    match extra_keys.keys().map(|key| key.split(|&byte| byte == b'.').count()).sum() {
        0 => Ok(None),
        1..=MAX_KEY_WORDS => Ok(Some(Box::new(extra_keys))),
        _ => Err(Refusal::TooManyKeys(MAX_KEY_WORDS)),
    }
}
