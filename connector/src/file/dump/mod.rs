//! The `dump` format: one message as one line of JSON. `docs/formats.md` describes it.

mod headers;
mod text;

use leveret_codec::EncodeError;
use leveret_conn::{Message, Properties, PropertiesBuilder, Route, ShortStr};
use serde::{Deserialize, Serialize};

use self::headers::Headers;
use self::text::Text;
use crate::Record;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    dump: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exchange: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    routing_key: Option<Text>,
    #[serde(default)]
    properties: Fields,
    body: Text,
}

/// Reads only the version, to explain a line that this release cannot read.
#[derive(Deserialize)]
struct Versioned {
    dump: Option<u32>,
}

macro_rules! fields {
    (texts: $($text:ident $(as $json:literal)?),*; numbers: $($number:ident: $type:ty),*) => {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct Fields {
            $(#[serde($(rename = $json,)? skip_serializing_if = "Option::is_none")]
            $text: Option<Text>,)*
            $(#[serde(skip_serializing_if = "Option::is_none")]
            $number: Option<$type>,)*
            #[serde(skip_serializing_if = "Option::is_none")]
            headers: Option<Headers>,
        }

        impl Fields {
            fn of(properties: &Properties, headers: Option<Headers>) -> Self {
                Self {
                    $($text: properties.$text().as_ref().map(Text::of),)*
                    $($number: properties.$number(),)*
                    headers,
                }
            }

            fn to_builder(&self) -> PropertiesBuilder {
                let mut builder = Properties::builder();
                $(if let Some(text) = &self.$text {
                    builder = builder.$text(&text.0);
                })*
                $(if let Some(number) = self.$number {
                    builder = builder.$number(number);
                })*
                builder
            }
        }
    };
}

fields! {
    texts: content_type, content_encoding, correlation_id, reply_to, expiration, message_id,
        kind as "type", user_id, app_id, cluster_id;
    numbers: delivery_mode: u8, priority: u8, timestamp: u64
}

/// The longest line that a message within the limit can need: JSON takes six bytes for a control
/// character, and a header's name and type take room of their own.
pub(super) fn line_limit(max_message_bytes: usize) -> usize {
    max_message_bytes.saturating_mul(6).saturating_add(16 << 20)
}

/// Adds the record's line to `output`, without its line end.
pub(super) fn write(record: &Record, output: &mut Vec<u8>) -> Result<(), String> {
    let headers = record.properties().headers().map_err(|error| error.to_string())?;
    let part = |part: fn(&Route) -> ShortStr| record.route().map(|route| Text::of(&part(route)));
    let line = Line {
        dump: VERSION,
        exchange: part(Route::exchange),
        routing_key: part(Route::routing_key),
        properties: Fields::of(record.properties(), headers.as_ref().map(Headers::of)),
        body: Text(record.body().clone()),
    };
    serde_json::to_writer(output, &line).map_err(|error| error.to_string())
}

pub(super) fn read(line: &[u8], max_message_bytes: usize) -> Result<Record, String> {
    // Serde would take an array's items for the fields.
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err("it is not a JSON object".to_owned());
    }
    let parsed = serde_json::from_slice(line).ok().filter(|line: &Line| line.dump == VERSION);
    let Line { exchange, routing_key, properties, body, .. } =
        parsed.ok_or_else(|| explain(line))?;
    if body.0.len() > max_message_bytes {
        return Err(format!("its body is longer than the limit of {max_message_bytes} bytes"));
    }
    let mut builder = properties.to_builder();
    if let Some(headers) = properties.headers {
        builder = builder.headers(headers.into_table()?);
    }
    let properties = builder.build().map_err(|error: EncodeError| error.to_string())?;
    let record = Record::new(Message::from_parts(properties, body.0));
    if exchange.is_none() && routing_key.is_none() {
        return Ok(record);
    }
    let route = Route::new(exchange.unwrap_or_default().0, routing_key.unwrap_or_default().0);
    Ok(record.with_route(route.map_err(|error| error.to_string())?))
}

fn explain(line: &[u8]) -> String {
    match (serde_json::from_slice(line), serde_json::from_slice::<Line>(line)) {
        (Ok(Versioned { dump: None }), _) => {
            "it has no \"dump\" key, so it is not a line of a dump".to_owned()
        }
        (Ok(Versioned { dump: Some(version) }), _) if version != VERSION => {
            format!("it is of dump version {version}, and this Leveret reads version {VERSION}")
        }
        // Its own line number is always 1.
        (_, parsed) => parsed
            .err()
            .map(|error| error.to_string().replace(" at line 1 ", " at "))
            .unwrap_or_default(),
    }
}
