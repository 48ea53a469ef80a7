//! Which message a broker has refused. A close does not say, but its text may name a part of it.

use leveret_codec::{FieldTable, Properties, Route};

use super::Reason;
use crate::reply::Reply;

impl Reply {
    /// Whether this could be the refusal of that message, given its body's size and its properties if
    /// they were kept.
    pub(crate) fn may_be_about(
        &self,
        route: &Route,
        message: Option<(usize, &Properties)>,
    ) -> bool {
        let text = self.explanation();
        let after = |start: &str| text.strip_prefix(start.as_bytes());
        let (exchange, routing_key) = (route.exchange(), route.routing_key());
        let exchange = if exchange.is_empty() { b"amq.default" } else { exchange.as_bytes() };

        if let Some(rest) = after("no exchange '")
            .or_else(|| after("write access to exchange '"))
            .or_else(|| after("access to exchange '"))
            .or_else(|| after("cannot publish to internal exchange '"))
            .or_else(|| after("Exchange '"))
        {
            return names(rest, exchange);
        }
        if let Some(rest) = after("write access to topic '").or_else(|| after("access to topic '"))
        {
            return names(rest, routing_key.as_bytes());
        }
        let Some((size, properties)) =
            message.filter(|_| self.reason() == Some(Reason::BadMessage))
        else {
            return true;
        };
        if let Some(rest) = after("message size ") {
            let limit = str::from_utf8(rest).ok().and_then(|rest| rest.rsplit(' ').next());
            let limit = limit.and_then(|limit| limit.parse().ok());
            limit.is_none_or(|limit: usize| size > limit)
        } else if let Some(rest) = after("user_id property set to '") {
            properties.user_id().is_some_and(|user| names(rest, user.as_bytes()))
        } else if let Some(rest) = after("invalid expiration '") {
            properties.expiration().is_some_and(|expiration| names(rest, expiration.as_bytes()))
        } else if after("fast reply consumer").is_some() {
            properties.reply_to().is_some()
        } else if after("invalid message: ").is_some() {
            let may_copy =
                |headers: FieldTable| ["CC", "BCC"].iter().any(|key| headers.get(key).is_some());
            properties.headers().map_or(true, |headers| headers.is_some_and(may_copy))
        } else {
            true
        }
    }
}

/// Whether the text begins with this name and its closing quote, or was cut short within them.
fn names(text: &[u8], name: &[u8]) -> bool {
    let is_cut_short = name.starts_with(text.strip_suffix(b"...").unwrap_or(text));
    is_cut_short || text.strip_prefix(name).is_some_and(|rest| rest.starts_with(b"'"))
}

#[cfg(test)]
mod tests {
    use leveret_codec::{ReplyCode, ShortStr};

    use super::*;

    #[test]
    fn a_refusal_fits_only_the_routes_that_it_names() {
        for (text, exchange, fits) in [
            ("no exchange 'sale' in vhost '/'", "sale", true),
            ("no exchange 'sale' in vhost '/'", "sales", false),
            ("no exchange 'sales' in vhost '/'", "sale", false),
            ("no exchange 'sale' in vhost '/'", "", false),
            ("no exchange 'a very lo...", "a very long name", true),
            ("write access to exchange 'amq.default' in vhost '/' refused", "", true),
            ("write access to topic 'key' in exchange 'x' in vhost '/' refused", "x", true),
            ("write access to topic 'other' in exchange 'x' in vhost '/' refused", "x", false),
            ("something new", "x", true),
        ] {
            let reply = Reply::new(ReplyCode::NOT_FOUND, &ShortStr::truncated(text));
            let route = Route::new(exchange, "key").unwrap();
            assert_eq!(reply.may_be_about(&route, None), fits, "{text}, {exchange}");
        }
    }
}
