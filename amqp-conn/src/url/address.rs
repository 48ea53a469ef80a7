//! One broker's `host[:port]`.

use std::net::Ipv6Addr;

use super::{UrlError, decode};

/// The host and the port, either of which may be left out.
pub(super) fn parse(address: &str) -> Result<(Option<String>, Option<u16>), UrlError> {
    let (host, rest, is_valid): (_, _, fn(&str) -> bool) = match address.strip_prefix('[') {
        Some(bracketed) => {
            let (host, rest) = bracketed.split_once(']').ok_or(UrlError::Host)?;
            (host, rest, is_ipv6)
        }
        None => {
            let (host, rest) = address.split_at(address.find(':').unwrap_or(address.len()));
            (host, rest, is_name)
        }
    };
    let host = String::from_utf8(decode(host, "host")?).ok().filter(|host| is_valid(host));
    let host = host.ok_or(UrlError::Host)?;
    Ok(((!host.is_empty()).then_some(host), port(rest)?))
}

fn is_name(host: &str) -> bool {
    host.chars().all(|character| character.is_alphanumeric() || "-._~".contains(character))
}

fn is_ipv6(host: &str) -> bool {
    let (address, zone) = host.split_once('%').unwrap_or((host, ""));
    address.parse::<Ipv6Addr>().is_ok() && is_name(zone)
}

fn port(after_host: &str) -> Result<Option<u16>, UrlError> {
    if matches!(after_host, "" | ":") {
        return Ok(None);
    }
    // A second colon is the sign of an IPv6 address without its brackets.
    let digits = after_host.strip_prefix(':').filter(|digits| !digits.contains(':'));
    let digits = digits.ok_or(UrlError::Host)?;
    let port = digits.parse().ok().filter(|&port| port != 0 && !digits.starts_with('+'));
    port.map(Some).ok_or(UrlError::Port)
}
