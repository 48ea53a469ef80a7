use super::prelude::*;

const REQUIRED: &[&str] = &["exchange/required-types"];
const RECOMMENDED: &[&str] = &["exchange/recommended-types"];

pub(super) const CASES: Cases = &[
    must(
        "direct",
        &["exchange/required-types", "queue.bind.routing-key/direct-exchange-key-matching"],
    )
    .says("A direct exchange matches the whole key, case included, and has no wildcards")
    .check(|t| by_key(t, "direct", "a.*", &["a.*"], &["a.b", "A.*", "a", ""])),
    must("direct-empty-key", REQUIRED)
        .says("The empty key is a key like any other")
        .check(|t| by_key(t, "direct", "", &[""], &["a"])),
    must("direct-shared-key", REQUIRED)
        .says("Every queue bound by a key gets a copy")
        .check(|t| reaches_both(t, "direct", ["key", "key"])),
    must("fanout", REQUIRED)
        .says("A fanout exchange copies to every bound queue, whatever the keys")
        .check(|t| reaches_both(t, "fanout", ["one", "two"])),
    should("topic-literal", RECOMMENDED)
        .says("A topic without wildcards matches only itself")
        .check(|t| by_key(t, "topic", "a.b", &["a.b"], &["a", "a.b.c", "A.b", "axb"])),
    should("topic-star", RECOMMENDED)
        .says("* stands for exactly one word")
        .check(|t| by_key(t, "topic", "a.*.c", &["a.b.c", "a.bb.c"], &["a.c", "a.b.b.c"])),
    should("topic-hash", RECOMMENDED)
        .says("# stands for any number of words, none included")
        .check(|t| by_key(t, "topic", "a.#", &["a", "a.b", "a.b.c"], &["b.a", "ab"])),
    should("topic-hash-inside", RECOMMENDED)
        .says("# may stand between words")
        .check(|t| by_key(t, "topic", "a.#.z", &["a.z", "a.b.z", "a.z.b.z"], &["a.z.b", "z"])),
    should("topic-hash-alone", RECOMMENDED)
        .says("# alone matches every key, even the empty one")
        .check(|t| by_key(t, "topic", "#", &["", "a", "a.b.c"], &[])),
    should("topic-mixed", RECOMMENDED)
        .says("Wildcards combine")
        .check(|t| by_key(t, "topic", "#.*.b.#", &["a.b", "x.a.b.c"], &["b", "b.a"])),
    should("topic-empty-key", RECOMMENDED)
        .says("The empty key has no word for * to match")
        .check(|t| by_key(t, "topic", "*", &["a"], &["", "a.b"])),
    extension(RABBITMQ, "topic-odd-words", RECOMMENDED)
        .says("A word may be empty, and a wildcard inside a word is plain text")
        .check(|t| by_key(t, "topic", "a*.*.b", &["a*..b", "a*.x.b"], &["ab.x.b", "a*.b"])),
    should("headers-all", RECOMMENDED).says("x-match all needs every header of the binding").check(
        |t| by_headers(t, one_and_two("all"), &["a=1 b=2", "a=1 b=2 c=3"], &["a=1", "a=1 b=3"]),
    ),
    should("headers-any", RECOMMENDED)
        .says("x-match any needs one header of the binding")
        .check(|t| by_headers(t, one_and_two("any"), &["a=1", "a=9 b=2"], &["a=2", "c=1", ""])),
    should("headers-presence", RECOMMENDED)
        .says("A binding's header with no value asks only that the header be there")
        .check(|t| {
            let binding = table([("x-match", "all".into()), ("a", FieldValue::Void)]);
            by_headers(t, binding, &["a=1", "a=2"], &["b=1"])
        }),
    should("headers-x-ignored", RECOMMENDED)
        .says("A binding's headers that start with x- are not matched")
        .check(|t| {
            let binding =
                table([("x-match", "all".into()), ("a", "1".into()), ("x-b", "2".into())]);
            by_headers(t, binding, &["a=1"], &["x-b=2"])
        }),
    extension(RABBITMQ, "headers-default", &["x-match"])
        .says("Without x-match, every header is needed")
        .check(|t| by_headers(t, table(pairs("a=1 b=2")), &["a=1 b=2"], &["a=1"])),
    extension(RABBITMQ, "headers-with-x", &["x-match"])
        .says("x-match all-with-x matches headers that start with x- too")
        .check(|t| by_headers(t, table(pairs("x-match=all-with-x x-b=2")), &["x-b=2"], &["a=1"])),
    extension(RABBITMQ, "headers-bad-mode", &["x-match"])
        .says("An unknown x-match is channel error 406")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            let binding = bind(&q, &ch.exchange("headers")?, "");
            ch.refuses(queue::Bind { arguments: one_and_two("most"), ..binding }, ChannelError(406))
        }),
    extension(RABBITMQ, "alternate", &["alternate-exchange"])
        .says("What an exchange cannot route goes to its alternate, and is not returned")
        .check(|t| {
            let (ch, x) = (t.channel()?, t.name());
            let alternate = ch.exchange("fanout")?;
            let arguments = entry("alternate-exchange", alternate.as_str());
            ch.call(exchange::Declare { arguments, ..declare_exchange(&x, "direct") })?;
            let (_, rest) = (ch.bound_queue(&x, "key")?, ch.bound_queue(&alternate, "")?);
            ch.publish(&x, "key", "routed");
            ch.send_message(mandatory(&x, "other"), &Message::new("unrouted"));
            ch.holds(&rest, &["unrouted"])?;
            ch.is_quiet()
        }),
    extension(RABBITMQ, "cc-and-bcc", &["CC", "BCC"])
        .says("CC and BCC headers add routing keys, and BCC is removed")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            let (seen, hidden) = (ch.queue()?, ch.queue()?);
            let keys = |key: &str| FieldArray::new([key]).map(FieldValue::from);
            let headers = table([("CC", keys(&seen)?), ("BCC", keys(&hidden)?)]);
            ch.send_message(to("", &q), &with_headers("a", headers));
            [q, seen, hidden]
                .iter()
                .try_for_each(|q| same("BCC", header(&ch.take(q)?.1, "BCC")?, None))
        }),
];

/// Misses go first, so that one wrongly routed is in the queue by the time that the hits are.
fn by_key(t: &BrokerTester, kind: &str, binding: &str, hits: &[&str], misses: &[&str]) -> Check {
    let ch = t.channel()?;
    let x = ch.exchange(kind)?;
    let q = ch.bound_queue(&x, binding)?;
    misses.iter().chain(hits).for_each(|key| ch.publish(&x, key, &format!("key {key}")));
    let expected: Vec<_> = hits.iter().map(|key| format!("key {key}")).collect();
    same("the messages routed", ch.drain(&q, hits.len())?, expected)
}

fn by_headers(t: &BrokerTester, arguments: FieldTable, hits: &[&str], misses: &[&str]) -> Check {
    let (ch, q) = t.queue(&[])?;
    let x = ch.exchange("headers")?;
    ch.call(queue::Bind { arguments, ..bind(&q, &x, "") })?;
    for headers in misses.iter().chain(hits) {
        ch.send_message(to(&x, "ignored"), &with_headers(headers, table(pairs(headers))));
    }
    ch.holds(&q, hits)
}

fn reaches_both(t: &BrokerTester, kind: &str, keys: [&str; 2]) -> Check {
    let ch = t.channel()?;
    let x = ch.exchange(kind)?;
    let queues = [ch.bound_queue(&x, keys[0])?, ch.bound_queue(&x, keys[1])?];
    ch.publish(&x, "key", "a");
    queues.iter().try_for_each(|q| ch.holds(q, &["a"]))
}

fn one_and_two(mode: &str) -> FieldTable {
    table(pairs(&format!("x-match={mode} a=1 b=2")))
}

/// Reads `a=1 b=2` as two string headers.
fn pairs(text: &str) -> impl Iterator<Item = (&str, FieldValue)> {
    text.split(' ').filter_map(|pair| pair.split_once('=')).map(|(key, value)| (key, value.into()))
}
