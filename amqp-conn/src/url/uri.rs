//! The hosts and query of a standard AMQP URI. The parameters are those of RabbitMQ's Erlang client.

use leveret_codec::Secret;

use super::{Endpoint, Url, UrlError, check_broker_count, decode, milliseconds, number, printable};
use crate::Mechanism;
use crate::tls::Sni;

pub(super) fn parse(mut common: Endpoint, hosts: &str, query: &str) -> Result<Url, UrlError> {
    let mut ignored = Vec::new();
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let malformed = UrlError::option("list", "name=value pairs, joined by &");
        let (name, value) = parameter.split_once('=').ok_or(malformed)?;
        let value =
            String::from_utf8(decode(value, "query")?).map_err(|_| UrlError::Escape("query"))?;
        if !apply(&mut common, name, value)? {
            ignored.push(printable(name));
        }
    }
    let addresses: Vec<_> = hosts.split(',').collect();
    check_broker_count(addresses.len())?;
    // A stray comma must not send the password to the default host.
    if addresses.len() > 1 && addresses.contains(&"") {
        return Err(UrlError::Host);
    }
    let endpoints =
        addresses.into_iter().map(|address| common.at(address)).collect::<Result<_, _>>()?;
    Ok(Url { ignored, ..Url::of(endpoints) })
}

/// Whether the parameter is known.
fn apply(endpoint: &mut Endpoint, name: &str, value: String) -> Result<bool, UrlError> {
    let tls = &mut endpoint.tls;
    match name {
        "heartbeat" => endpoint.heartbeat = Some(number("heartbeat", &value)?),
        "connection_timeout" => {
            endpoint.connect_timeout = Some(milliseconds("connection_timeout", &value)?)
        }
        "channel_max" => endpoint.channel_max = Some(number("channel_max", &value)?),
        "frame_max" => endpoint.frame_max = Some(number("frame_max", &value)?),
        "auth_mechanism" => {
            let mechanism = mechanism(&value)?;
            if !endpoint.mechanisms.contains(&mechanism) {
                endpoint.mechanisms.push(mechanism);
            }
        }
        "cacertfile" => tls.ca_file = Some(value.into()),
        "certfile" => tls.certificate_file = Some(value.into()),
        "keyfile" => tls.key_file = Some(value.into()),
        "password" => tls.key_password = Some(Secret::new(value)),
        "server_name_indication" if value == "disable" => tls.server_name = Some(Sni::Disabled),
        "server_name_indication" => tls.server_name = Some(Sni::Name(value)),
        "verify" => tls.verify = Some(verify(&value)?),
        _ => return Ok(false),
    }
    Ok(true)
}

fn mechanism(value: &str) -> Result<Mechanism, UrlError> {
    Mechanism::from_name(value)
        .ok_or(UrlError::option("auth_mechanism", "plain, amqplain or external"))
}

fn verify(value: &str) -> Result<bool, UrlError> {
    match value {
        "verify_peer" => Ok(true),
        "verify_none" => Ok(false),
        _ => Err(UrlError::option("verify", "verify_peer or verify_none")),
    }
}
