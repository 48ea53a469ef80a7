use super::bindings::is_unbound;
use super::prelude::*;

pub(super) const CASES: Cases = &[
    chain("routes", &["exchange.bind"])
        .says("A message passes from one exchange to the next, and names the first")
        .check(|t| {
            let Chain { ch, source, q, .. } = Chain::new(t)?;
            ch.publish(&source, "other", "unbound");
            ch.publish(&source, "key", "a");
            let (got, message) = ch.take(&q)?;
            same("the body", text(&message), "a")?;
            same("the exchange", got.exchange, source.as_str())
        }),
    chain("repeated", &["exchange.bind/duplicates"])
        .says("Repeating an exchange binding makes no second one, and unbinding removes it")
        .check(|t| {
            let Chain { ch, source, destination, q } = Chain::new(t)?;
            ch.call(bind_exchange(&destination, &source, "key"))?;
            ch.call(unbind_exchange(&destination, &source, "key"))?;
            is_unbound(&ch, &q, &source)
        }),
    chain("cycle", &["exchange.bind/cyclical"])
        .says("Exchanges may be bound in a ring or to themselves; a message goes round once")
        .check(|t| {
            let Chain { ch, source, destination, q } = Chain::new(t)?;
            ch.call(bind_exchange(&source, &destination, "key"))?;
            ch.call(bind_exchange(&source, &source, "key"))?;
            arrives_once(&ch, &source, &q)
        }),
    chain("two-paths", &["exchange.bind/unique"])
        .says("A message that can reach an exchange by two paths reaches it once")
        .check(|t| {
            let Chain { ch, source, destination, q } = Chain::new(t)?;
            let detour = ch.exchange("fanout")?;
            ch.call(bind_exchange(&detour, &source, "key"))?;
            ch.call(bind_exchange(&destination, &detour, ""))?;
            arrives_once(&ch, &source, &q)
        }),
    chain("through-internal", &["exchange.bind"])
        .says("An internal exchange takes messages from another exchange")
        .check(|t| {
            let (ch, inner) = (t.channel()?, t.name());
            ch.call(exchange::Declare { internal: true, ..declare_exchange(&inner, "fanout") })?;
            let (outer, q) = (ch.exchange("fanout")?, ch.bound_queue(&inner, "")?);
            ch.call(bind_exchange(&inner, &outer, ""))?;
            arrives_once(&ch, &outer, &q)
        }),
    chain("missing-destination", &["exchange.bind.destination/exchange-existence"])
        .says("Binding a missing destination is channel error 404")
        .check(|t| alone(t, |x| bind_exchange(&t.name(), x, ""))?.reacts(ChannelError(404))),
    chain("missing-source", &["exchange.bind.source/exchange-existence"])
        .says("Binding to a missing source is channel error 404")
        .check(|t| alone(t, |x| bind_exchange(x, &t.name(), ""))?.reacts(ChannelError(404))),
    chain("default-destination", &["exchange.bind.destination/default-exchange"])
        .says("The default exchange may be a binding's destination")
        .check(|t| allows_default(alone(t, |x| bind_exchange("", x, "key"))?)),
    chain("default-source", &["exchange.bind.source/default-exchange"])
        .says("The default exchange may be a binding's source")
        .check(|t| allows_default(alone(t, |x| bind_exchange(x, "", x))?)),
    chain("unbind-missing-binding", &["exchange.unbind/01"])
        .says("Removing an exchange binding that does not exist is an error")
        .check(|t| {
            alone(t, |x| unbind_exchange(x, x, "never bound"))?
                .reacts_with_any(&[ConnectionError(404), ChannelError(404)])
                .or_known(Accepted, IDEMPOTENT)
        }),
    chain("unbind-missing-destination", &["exchange.unbind.destination/must-exist"])
        .says("Unbinding a missing destination is channel error 404")
        .check(|t| is_not_found(alone(t, |x| unbind_exchange(&t.name(), x, ""))?)),
    chain("unbind-missing-source", &["exchange.unbind.source/must-exist"])
        .says("Unbinding from a missing source is channel error 404")
        .check(|t| is_not_found(alone(t, |x| unbind_exchange(x, &t.name(), ""))?)),
    chain("unbind-default-destination", &["exchange.unbind.destination/default-exchange"])
        .says("The default exchange may be unbound as a destination")
        .check(|t| unbinds_default(t, |x| ("", x))),
    chain("unbind-default-source", &["exchange.unbind.source/default-exchange"])
        .says("The default exchange may be unbound as a source")
        .check(|t| unbinds_default(t, |x| (x, ""))),
];

const fn chain(name: &'static str, rules: &'static [&'static str]) -> Claim {
    extension(EXCHANGE_BINDINGS, name, rules)
}

/// A direct exchange, bound by `key` to a fanout exchange, which feeds a queue.
struct Chain {
    ch: Channel,
    source: String,
    destination: String,
    q: String,
}

impl Chain {
    fn new(t: &BrokerTester) -> Check<Self> {
        let ch = t.channel()?;
        let (source, destination) = (ch.exchange("direct")?, ch.exchange("fanout")?);
        ch.call(bind_exchange(&destination, &source, "key"))?;
        let q = ch.bound_queue(&destination, "")?;
        Ok(Self { ch, source, destination, q })
    }
}

fn arrives_once(ch: &Channel, exchange: &str, q: &str) -> Check {
    ch.publish(exchange, "key", "a");
    ch.publish(exchange, "key", "b");
    ch.holds(q, &["a", "b"])
}

/// Sends a request about a new exchange that has no bindings.
fn alone<M: Into<Method>>(t: &BrokerTester, request: impl Fn(&str) -> M) -> Check<Channel> {
    let ch = t.channel()?;
    ch.send(request(&ch.exchange("direct")?));
    Ok(ch)
}

fn allows_default(ch: Channel) -> Check {
    ch.reacts(Accepted).or_known(ChannelError(403), NO_DEFAULT_BINDINGS)
}

fn is_not_found(ch: Channel) -> Check {
    ch.reacts(ChannelError(404)).or_known(Accepted, IDEMPOTENT)
}

/// Makes the binding first where the broker allows that, so that there is one to remove.
fn unbinds_default(t: &BrokerTester, ends: fn(&str) -> (&str, &str)) -> Check {
    let ch = t.channel()?;
    let x = ch.exchange("direct")?;
    let (destination, source) = ends(&x);
    ch.conn.open()?.attempt(bind_exchange(destination, source, &x))?;
    ch.send(unbind_exchange(destination, source, &x));
    allows_default(ch)
}
