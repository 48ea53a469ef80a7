//! A message with its address, as the broker routes and keeps it.

use std::iter;

use bytes::Bytes;
use leveret_codec::{FieldTable, FieldValue, Message, Properties, ShortStr};

use super::refusal::Refusal;
use super::tables;

/// Matching a topic costs each word of each key against the bindings, so the words are limited.
const MAX_COPY_WORDS: usize = 1024;

/// It shares no memory with a read buffer, which it would keep alive unseen by the memory limit.
#[derive(Debug)]
pub(crate) struct Letter {
    pub(super) exchange: ShortStr,
    pub(super) routing_key: ShortStr,
    pub(super) copies: Option<Box<Copies>>,
    /// As consumers will see it.
    pub(super) message: Message,
}

/// The routing keys in the headers `CC` and `BCC`.
#[derive(Clone, Debug, Default)]
pub(super) struct Copies {
    pub(super) open: Vec<Bytes>,
    pub(super) blind: Vec<Bytes>,
}

impl Letter {
    /// Reads the properties that RabbitMQ acts on, and rewrites those that it does.
    pub(super) fn new(
        exchange: ShortStr,
        routing_key: ShortStr,
        message: &Message,
    ) -> Result<Self, Refusal> {
        let body = Message::new(Bytes::copy_from_slice(message.body()));
        let mut letter = Self { exchange, routing_key, copies: None, message: body };
        if !message.properties().is_empty() {
            let properties = letter.read_properties(message.properties())?;
            letter.message = letter.message.with_properties(properties);
        }
        Ok(letter)
    }

    pub(super) fn routing_keys(&self) -> impl Iterator<Item = &[u8]> {
        let copies = self.copies.iter().flat_map(|copies| copies.open.iter().chain(&copies.blind));
        iter::once(self.routing_key.as_bytes()).chain(copies.map(|key| &key[..]))
    }

    pub(super) fn headers(&self) -> FieldTable {
        self.message.properties().headers().ok().flatten().unwrap_or_default()
    }

    fn read_properties(&mut self, properties: &Properties) -> Result<Properties, Refusal> {
        if properties.expiration().is_some() {
            return Err(Refusal::Unimplemented("the expiration property"));
        }
        let headers = properties.headers().map_err(Refusal::BadHeaders)?;
        match headers.filter(|headers| !is_plain(headers)) {
            None => Ok(properties.detached()),
            Some(headers) => {
                Ok(properties.to_builder().headers(self.read_headers(&headers)?).build()?)
            }
        }
    }

    fn read_headers(&mut self, headers: &FieldTable) -> Result<FieldTable, Refusal> {
        let shown = tables::sorted(headers.iter().filter(|(key, _)| key != "BCC"))?;
        let copies = Copies { open: keys(headers, "CC")?, blind: keys(headers, "BCC")? };
        let all = copies.open.iter().chain(&copies.blind);
        match all.map(|key| key.split(|&byte| byte == b'.').count()).sum() {
            0 => {}
            1..=MAX_COPY_WORDS => self.copies = Some(Box::new(copies)),
            _ => return Err(Refusal::TooManyCopies(MAX_COPY_WORDS)),
        }
        Ok(shown)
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

fn keys(headers: &FieldTable, header: &'static str) -> Result<Vec<Bytes>, Refusal> {
    let text = |value| match value {
        FieldValue::String(key) => Some(Bytes::copy_from_slice(&key)),
        _ => None,
    };
    match headers.get(header) {
        None => Ok(Vec::new()),
        Some(FieldValue::Array(keys)) => Ok(keys.iter().filter_map(text).collect()),
        Some(_) => Err(Refusal::NotAnArray(header)),
    }
}
