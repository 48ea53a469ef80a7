use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use leveret_conn::ShortStr;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

/// Bytes as a JSON string where they are UTF-8, and otherwise as [`Base64`].
#[derive(Default)]
pub(super) struct Text(pub(super) Bytes);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Base64 {
    base64: String,
}

impl Text {
    pub(super) fn of(text: &ShortStr) -> Self {
        Self(Bytes::copy_from_slice(text.as_bytes()))
    }
}

impl Base64 {
    pub(super) fn encode(bytes: &[u8]) -> Self {
        Self { base64: BASE64_STANDARD.encode(bytes) }
    }

    pub(super) fn decode_map<'de, A: MapAccess<'de>>(map: A) -> Result<Bytes, A::Error> {
        let Self { base64 } = Self::deserialize(MapAccessDeserializer::new(map))?;
        let bytes = BASE64_STANDARD.decode(base64);
        bytes.map(Bytes::from).map_err(|error| de::Error::custom(format!("bad base64 ({error})")))
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => Base64::encode(&self.0).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, or {\"base64\": string}")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Text, E> {
        Ok(Text(Bytes::copy_from_slice(text.as_bytes())))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Text, A::Error> {
        Base64::decode_map(map).map(Text)
    }
}
