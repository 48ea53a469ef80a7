use std::net::Ipv6Addr;
use std::str::FromStr;

use leveret_codec::{Escaped, Secret, ShortStr};
use percent_encoding::percent_decode_str;

use crate::Error;

/// A broker on plain TCP, and an account that may declare, publish and consume there.
///
/// It parses from `amqp://[user[:password]@]host[:port][/vhost]`. `Debug` hides the password.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Target {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) user: String,
    pub(crate) password: Secret,
    pub(crate) vhost: String,
}

impl Target {
    /// A broker that lets `guest` with password `guest` into the virtual host `/`.
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        let (user, password) = ("guest".into(), Secret::new("guest"));
        Self { host: host.into(), port, user, password, vhost: "/".into() }
    }

    /// Sets the account.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: user.into(), password: Secret::new(password.into()), ..self }
    }

    /// Sets the virtual host.
    pub fn vhost(self, vhost: impl Into<String>) -> Self {
        Self { vhost: vhost.into(), ..self }
    }

    pub(crate) fn address(&self) -> String {
        let host = Escaped::new(&self.host);
        if self.host.contains(':') {
            return format!("[{host}]:{}", self.port);
        }
        format!("{host}:{}", self.port)
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self, Error> {
        let rest = match url.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("amqp") => rest,
            _ => return Err(Error::Url("the suite speaks plain TCP, so it must start amqp://")),
        };
        if rest.contains(['?', '#']) {
            return Err(Error::Url("the cases set their own options, so it takes no ? or #"));
        }
        let (authority, vhost) = split(rest, '/');
        // Otherwise part of a password would be taken for the host, and printed.
        if vhost.is_some_and(|vhost| vhost.contains(['/', '@'])) {
            return Err(Error::Url("write / as %2F and @ as %40 in a password or virtual host"));
        }
        let (account, address) = match authority.rsplit_once('@') {
            Some((account, address)) => (Some(split(account, ':')), address),
            None => (None, authority),
        };

        let mut target = parse_address(address)?;
        if let Some((user, password)) = account {
            target = target.login(decode(user)?, decode(password.unwrap_or("guest"))?);
        }
        if let Some(vhost) = vhost {
            target = target.vhost(decode(vhost)?);
        }
        if target.vhost.len() > ShortStr::MAX_LEN {
            return Err(Error::Url("the virtual host is longer than 255 bytes"));
        }
        Ok(target)
    }
}

fn parse_address(address: &str) -> Result<Target, Error> {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, port.parse().ok()),
        _ => (address, Some(5672)),
    };
    let port = port.ok_or(Error::Url("the port is not a number up to 65535"))?;
    let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(literal) if literal.parse::<Ipv6Addr>().is_ok() => literal.into(),
        None if host.is_empty() => "localhost".into(),
        None if !host.contains([':', '[', ']']) => decode(host)?,
        _ => return Err(Error::Url("the host is not a name or an address")),
    };
    Ok(Target::new(host, port))
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail)))
}

fn decode(part: &str) -> Result<String, Error> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    match percent_decode_str(part).decode_utf8() {
        Ok(text) if part.split('%').skip(1).all(is_escape) => Ok(text.into()),
        _ => Err(Error::Url("a % escape is incomplete, or is not UTF-8")),
    }
}
