use super::prelude::*;
use super::quorum::{RULES, filled};
use super::quorum_counts::NEGATIVE_LIMIT;

const PRIORITY: &[&str] = &["x-queue-type=quorum", "priority"];
const NO_PRIORITIES: &str = "RabbitMQ 3's quorum queues ignore priorities";
const STRICT_PRIORITIES: &str = "RabbitMQ 4.3's quorum queues have 32 strict priorities";

pub(super) const CASES: Cases = &[
    extension(RABBITMQ, "front", RULES)
        .says("Under a delivery limit, a requeued message goes to the front")
        .check(|t| same("the order", after_requeue(t, 5, nack_requeue)?, ["a", "b", "c"])),
    extension(RABBITMQ, "back", RULES)
        .says("With no delivery limit, a nacked message goes to the back")
        .check(|t| same("the order", after_requeue(t, -1, nack_requeue)?, ["b", "c", "a"])),
    extension(RABBITMQ, "back-after-reject", RULES)
        .says("With no delivery limit, a rejected message goes to the back")
        .check(|t| {
            same("the order", after_requeue(t, -1, requeue)?, ["b", "c", "a"]).or_known_if(
                t.is_rabbitmq_4_3(),
                ["a", "b", "c"],
                "RabbitMQ 4.3 always puts a rejected message at the front",
            )
        }),
    extension(RABBITMQ, "as-returned", RULES)
        .says("Requeued messages come in the order of their return, not of their publishing")
        .check(|t| {
            let (ch, q) = t.queue_of(QUORUM, [("x-delivery-limit", 5.into())])?;
            ch.append(&q, &["a", "b", "c"])?;
            let [a, b] = ch.take_tags(&q)?;
            for (tag, ready) in [(b, 2), (a, 3)] {
                ch.send(requeue(tag));
                ch.has_ready(&q, ready)?;
            }
            ch.holds(&q, &["b", "a", "c"])
        }),
    extension(RABBITMQ, "channel-close", RULES)
        .says("What a consumer held when its channel closed goes to the front, in order")
        .check(|t| {
            let (ch, q) = filled(t, &["a", "b", "c"])?;
            ch.call(prefetch(2))?;
            ch.subscribe(&q)?;
            ch.receives("a")?;
            ch.receives("b")?;
            ch.close()?;
            let other = ch.conn.open()?;
            other.has_ready(&q, 3)?;
            other.holds(&q, &["a", "b", "c"])
        }),
    extension(RABBITMQ, "priority", PRIORITY)
        .says("A message of high priority overtakes one of normal priority")
        .check(|t| {
            same("the order", by_priority(t, &[4, 5])?, ["5", "4"])
                .or_known(["4", "5"], NO_PRIORITIES)
        }),
    extension(RABBITMQ, "two-priorities", PRIORITY)
        .says("Priorities up to 4 are all normal, and those above are all high")
        .check(|t| {
            same("the order", by_priority(t, &[1, 4, 5, 9])?, ["5", "9", "1", "4"])
                .or_known(["1", "4", "5", "9"], NO_PRIORITIES)
                .or_known_if(t.is_rabbitmq_4_3(), ["9", "5", "4", "1"], STRICT_PRIORITIES)
        }),
    extension(RABBITMQ, "priority-share", PRIORITY)
        .says("A message of normal priority gets its turn after two of high priority")
        .check(|t| {
            same("the order", by_priority(t, &[1, 9, 9, 9])?, ["9", "9", "1", "9"])
                .or_known(["1", "9", "9", "9"], NO_PRIORITIES)
                .or_known_if(t.is_rabbitmq_4_3(), ["9", "9", "9", "1"], STRICT_PRIORITIES)
        }),
];

/// What a queue of `a`, `b` and `c` holds once `a` has been taken and requeued.
fn after_requeue<M: Into<Method>>(
    t: &BrokerTester,
    limit: i32,
    requeue: fn(u64) -> M,
) -> Check<Vec<String>> {
    let (ch, q) = t.queue_of(QUORUM, [("x-delivery-limit", limit.into())])?;
    ch.append(&q, &["a", "b", "c"])?;
    let [a] = ch.take_tags(&q)?;
    ch.send(requeue(a));
    ch.has_ready(&q, 3).or_known_if(limit < 0, 2, NEGATIVE_LIMIT)?;
    ch.drain(&q, 3)
}

fn by_priority(t: &BrokerTester, priorities: &[u8]) -> Check<Vec<String>> {
    let (ch, q) = filled(t, &[])?;
    let with = |&priority: &u8| message(&priority.show(), Properties::builder().priority(priority));
    ch.offer(&q, &Vec::from_iter(priorities.iter().map(with)))?;
    ch.drain(&q, priorities.len())
}
