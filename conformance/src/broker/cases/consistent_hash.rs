use leveret_codec::PropertiesBuilder;

use super::prelude::*;

const KIND: &str = "x-consistent-hash";
const RULES: &[&str] = &[KIND];
/// So many that no fair hash sends them all one way.
const KEYS: usize = 40;

pub(super) const CASES: Cases = &[
    extension(RABBITMQ, "routing-key", RULES)
        .says("Routing keys are spread over the queues, and each always goes to the same one")
        .check(|t| spreads(t, table([]), by_key)),
    extension(RABBITMQ, "header", RULES)
        .says("With hash-header, that header takes the routing key's place")
        .check(|t| {
            let address = |key| (String::new(), Properties::builder().headers(entry("id", key)));
            spreads(t, entry("hash-header", "id"), address)
        }),
    extension(RABBITMQ, "property", RULES)
        .says("With hash-property, that property takes the routing key's place")
        .check(|t| {
            let address = |key: String| (String::new(), Properties::builder().message_id(&key));
            spreads(t, entry("hash-property", "message_id"), address)
        }),
    extension(RABBITMQ, "weights", RULES)
        .says("A binding's key is its weight, and a heavier queue gets more")
        .check(|t| {
            let (ch, x) = hashing(t)?;
            let queues = [ch.bound_queue(&x, "1")?, ch.bound_queue(&x, "20")?];
            let [light, heavy] = route(&ch, &x, &queues, by_key)?.map(|keys| keys.len());
            satisfies("the shares", (light, heavy), heavy > 3 * light, "far more in the second")
        }),
    extension(RABBITMQ, "new-queue", RULES)
        .says("A queue that joins takes keys from the others, and none moves between those")
        .check(|t| {
            let (ch, x) = hashing(t)?;
            let [a, b] = [ch.bound_queue(&x, "1")?, ch.bound_queue(&x, "1")?];
            let before = route(&ch, &x, &[a.clone(), b.clone()], by_key)?;
            let after = route(&ch, &x, &[a, b, ch.bound_queue(&x, "1")?], by_key)?;
            satisfies("the new queue's keys", &after[2], !after[2].is_empty(), "some")?;
            before.into_iter().zip(&after).try_for_each(|(mut kept, keys)| {
                kept.retain(|key| !after[2].contains(key));
                same("an old queue's keys", keys, &kept)
            })
        }),
    extension(RABBITMQ, "unbind", RULES)
        .says("The keys of a queue that is unbound go to the others")
        .check(|t| {
            let (ch, x) = hashing(t)?;
            let queues = [ch.bound_queue(&x, "1")?, ch.bound_queue(&x, "1")?];
            ch.call(unbind(&queues[0], &x, "1"))?;
            same("the shares", route(&ch, &x, &queues, by_key)?.map(|keys| keys.len()), [0, KEYS])
        }),
    extension(RABBITMQ, "bad-weight", RULES)
        .says("A binding key that is not a positive integer is channel error 406")
        .check(|t| {
            let (ch, x) = hashing(t)?;
            let q = ch.queue()?;
            ["key", "0"]
                .into_iter()
                .try_for_each(|key| ch.conn.open()?.refuses(bind(&q, &x, key), ChannelError(406)))
        }),
    extension(RABBITMQ, "bad-arguments", RULES)
        .says("A property that cannot be hashed, or one beside a header, is channel error 406")
        .check(|t| {
            let (ch, _) = hashing(t)?;
            let both = table([("hash-header", "id".into()), ("hash-property", "timestamp".into())]);
            [entry("hash-property", "app_id"), both].into_iter().try_for_each(|arguments| {
                let request = exchange::Declare { arguments, ..declare_exchange(&t.name(), KIND) };
                ch.conn.open()?.refuses(request, ChannelError(406))
            })
        }),
];

/// The routing key and properties of the message that stands for a key.
type Address = fn(String) -> (String, PropertiesBuilder);

fn by_key(key: String) -> (String, PropertiesBuilder) {
    (key, Properties::builder())
}

fn hashing(t: &BrokerTester) -> Check<(Channel, String)> {
    let ch = t.channel()?;
    let x = ch.plugin_exchange(KIND, table([]))?;
    Ok((ch, x))
}

fn spreads(t: &BrokerTester, arguments: FieldTable, address: Address) -> Check {
    let ch = t.channel()?;
    let x = ch.plugin_exchange(KIND, arguments)?;
    let queues = [ch.bound_queue(&x, "1")?, ch.bound_queue(&x, "1")?];
    let shares = route(&ch, &x, &queues, address)?;
    satisfies("the keys by queue", &shares, !shares.iter().any(Vec::is_empty), "some in each")?;
    same("the keys by queue", route(&ch, &x, &queues, address)?, shares)
}

/// Publishes each key once, and returns the keys that each queue got.
fn route<const N: usize>(
    ch: &Channel,
    x: &str,
    queues: &[String; N],
    address: Address,
) -> Check<[Vec<String>; N]> {
    let publisher = ch.conn.open()?;
    publisher.call(confirm::Select::default())?;
    for key in (0..KEYS).map(|key| key.show()) {
        let (routing_key, properties) = address(key.clone());
        publisher.send_message(to(x, &routing_key), &message(&key, properties));
    }
    publisher.confirms(1..=KEYS as u64)?;
    let mut shares = [const { Vec::new() }; N];
    for (share, q) in shares.iter_mut().zip(queues) {
        *share = ch.drain(q, 0)?;
    }
    same("the messages routed", shares.iter().map(Vec::len).sum::<usize>(), KEYS).map(|()| shares)
}
