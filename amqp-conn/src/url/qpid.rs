//! Qpid's connection URL, in which the brokers are an option and the host's place holds a client id.

use leveret_codec::ShortStr;

use super::{
    Endpoint, Url, UrlError, boolean, check_broker_count, milliseconds, number, printable,
};

pub(super) fn parse(mut common: Endpoint, query: &str) -> Result<Url, UrlError> {
    if common.vhost.is_empty() {
        common.vhost = ShortStr::from_static("/");
    }
    let mut url = Url::of(Vec::new());
    let (mut brokers, mut first_only, mut secure) = ("", false, None);
    for (name, value) in options(query)? {
        match name {
            "brokerlist" => brokers = value,
            "maxprefetch" => url.prefetch = Some(number("maxprefetch", value)?),
            "sync_persistence" => url.confirms_each |= boolean("sync_persistence", value)?,
            "sync_publish" => url.confirms_each |= sync_publish(value)?,
            "ssl" => secure = Some(boolean("ssl", value)?),
            "failover" => first_only = failover(value, &mut url)?,
            _ => url.ignored.push(printable(name)),
        }
    }
    let brokers = split_unquoted(brokers, b";")?;
    check_broker_count(brokers.len())?;
    for broker in brokers {
        let mut endpoint = self::broker(&common, broker, &mut url.ignored)?;
        // The connection's ssl overrides each broker's, but nothing turns amqps:// off.
        endpoint.secure = common.secure || secure.unwrap_or(endpoint.secure);
        url.endpoints.push(endpoint);
    }
    if url.endpoints.is_empty() {
        return Err(UrlError::option("brokerlist", BROKER_FORM));
    }
    if first_only {
        url.endpoints.truncate(1);
    }
    Ok(url)
}

const BROKER_FORM: &str = "one or more of tcp://host:port, joined by ;";

fn broker(common: &Endpoint, text: &str, ignored: &mut Vec<String>) -> Result<Endpoint, UrlError> {
    let (location, query) = text.split_once('?').unwrap_or((text, ""));
    let address = match location.split_once("://") {
        Some(("tcp", address)) => address,
        Some(_) => return Err(UrlError::option("brokerlist", BROKER_FORM)),
        None => location,
    };
    let mut endpoint = common.at(address)?;
    for (name, value) in options(query)? {
        match name {
            "heartbeat" => endpoint.heartbeat = Some(number("heartbeat", value)?),
            "retries" => endpoint.retries = number("retries", value)?,
            "connectdelay" => endpoint.retry_delay = milliseconds("connectdelay", value)?,
            "connecttimeout" => {
                endpoint.connect_timeout = Some(milliseconds("connecttimeout", value)?)
            }
            "ssl" => endpoint.secure = boolean("ssl", value)?,
            _ => ignored.push(printable(name)),
        }
    }
    Ok(endpoint)
}

fn sync_publish(value: &str) -> Result<bool, UrlError> {
    match value {
        "all" | "persistent" | "true" => Ok(true),
        "" | "false" => Ok(false),
        _ => Err(UrlError::option("sync_publish", "all, persistent or empty")),
    }
}

/// Whether only the first broker is to be used.
fn failover(value: &str, url: &mut Url) -> Result<bool, UrlError> {
    let (method, query) = value.split_once('?').unwrap_or((value, ""));
    url.ignored.extend(options(query)?.into_iter().map(|(name, _)| printable(name)));
    url.forbids_recovery = method == "nofailover";
    match method {
        "roundrobin" => Ok(false),
        "singlebroker" | "nofailover" => Ok(true),
        _ => Err(UrlError::option("failover", "roundrobin, singlebroker or nofailover")),
    }
}

/// The `name=value` pairs of a query, each value without its outermost quotes.
pub(super) fn options(query: &str) -> Result<Vec<(&str, &str)>, UrlError> {
    let pairs = split_unquoted(query, b"&,")?.into_iter().map(|option| {
        let (name, value) = option.split_once('=').filter(|(name, _)| !name.contains('\''))?;
        Some((
            name,
            value.strip_prefix('\'').map_or(Some(value), |quoted| quoted.strip_suffix('\''))?,
        ))
    });
    pairs.collect::<Option<_>>().ok_or(UrlError::Quoting)
}

/// Splits at the separators that are outside all quotes. Quotes nest without escapes: one closes
/// if a separator, a quote or the end follows it, and otherwise opens.
fn split_unquoted<'a>(text: &'a str, separators: &[u8]) -> Result<Vec<&'a str>, UrlError> {
    let bytes = text.as_bytes();
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0usize);
    for (index, byte) in bytes.iter().enumerate() {
        if *byte == b'\'' {
            // A quote that starts a value opens it even if the value is empty. Inside a broker's
            // option, the same three characters end a value such as base64.
            let starts_value = depth == 0 || depth == 1 && bytes[index - 1..].starts_with(b"=''");
            let closes =
                !starts_value && bytes.get(index + 1).is_none_or(|next| b"&,;'".contains(next));
            depth = if closes { depth - 1 } else { depth + 1 };
        } else if depth == 0 && separators.contains(byte) {
            parts.push(&text[start..index]);
            start = index + 1;
        }
    }
    parts.push(&text[start..]);
    parts.retain(|part| !part.is_empty());
    if depth == 0 { Ok(parts) } else { Err(UrlError::Quoting) }
}
