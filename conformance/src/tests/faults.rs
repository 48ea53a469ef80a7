//! The broker suite can fail: each fault is caught by the case that is about it.

use leveret_codec::{
    FieldTable, FieldValue, Frame, Method, Properties, ReplyCode, basic, channel, connection,
    exchange, queue, tx,
};

use super::notation::assert_no_debug_syntax;
use super::proxy::{Proxy, Rewrite, Sender, edit, frames, lose, replace, slow_heartbeats};
use super::{Embedded, assert_failures};
use crate::wire::{entry, short};
use crate::{Options, check_broker};

/// Each line is a test: its name, the case, what the case must find, and the fault.
macro_rules! faults {
    ($($name:ident: $case:literal finds $actual:literal by $fault:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_caught($case, $actual, $fault);
        }
    )*};
}

faults! {
    wrong_version: "handshake.version" finds "0 and 8"
        by edit(|start: &mut connection::Start| start.version_minor = 8);
    no_english: "handshake.locale" finds "fr_FR"
        by edit(|start: &mut connection::Start| start.locales = "fr_FR".into());
    any_mechanism_will_do: "handshake.unknown-mechanism" finds "success"
        by edit(|login: &mut connection::StartOk| login.mechanism = short("PLAIN"));
    frame_size_ignored: "tuning.body-resplit" finds "over the limit of 8192"
        by edit(|tuning: &mut connection::TuneOk| tuning.frame_max = 131_072);
    channel_limit_ignored: "tuning.channel-limit" finds "success"
        by edit(|tuning: &mut connection::TuneOk| tuning.channel_max = 100);
    disconnect_for_a_large_header: "tuning.header-too-large" finds "a disconnect"
        by replace(|_: basic::Get| None);
    silence_for_a_large_header: "tuning.header-too-large" finds "nothing before the deadline"
        by lose::<basic::Get>();
    heartbeats_too_rare: "heartbeat.sent" finds "only"
        by slow_heartbeats(Sender::Broker);
    no_heartbeats: "heartbeat.sent" finds "only 0"
        by frames(Sender::Broker, without_heartbeats);
    heartbeats_unheard: "heartbeat.keep-alive" finds "a disconnect"
        by frames(Sender::Client, without_heartbeats);
    body_corrupted: "content.every-byte" finds "a change at byte 206"
        by frames(Sender::Broker, without_frame_ends_in_bodies);
    property_lost: "fields.some-properties" finds "no properties"
        by frames(Sender::Broker, |frame| with_properties(frame, Properties::builder()));
    integer_widened: "fields.signed-integers" finds "int64 -128"
        by frames(Sender::Broker, |frame| {
            with_properties(frame, Properties::builder().headers(entry("a", -128i64)))
        });
    disconnect_for_a_code: "channel.opened-twice" finds "a disconnect"
        by replace(|_: connection::Close| None);
    wrong_channel_code: "queue.passive-missing" finds "channel error 406"
        by edit(|close: &mut channel::Close| close.reply_code = ReplyCode::PRECONDITION_FAILED);
    neither_the_rule_nor_rabbitmq: "exchange.other-type" finds "channel error 403"
        by edit(|close: &mut channel::Close| close.reply_code = ReplyCode::ACCESS_REFUSED);
    culprit_unnamed: "channel.error-names-method" finds "0 and 10"
        by edit(|close: &mut channel::Close| close.class_id = 0);
    close_unanswered: "channel.crossed-close" finds "nothing before the deadline"
        by lose::<channel::CloseOk>();
    internal_ignored: "publish.internal-exchange" finds "nothing before the deadline"
        by edit(|declare: &mut exchange::Declare| declare.internal = false);
    direct_is_fanout: "routing.direct" finds "key a.b"
        by edit(|declare: &mut exchange::Declare| declare.kind = short("fanout"));
    star_is_hash: "routing.topic-star" finds "key a.c"
        by edit(|bind: &mut queue::Bind| bind.routing_key = short("a.#.c"));
    binding_headers_ignored: "routing.headers-all" finds "a=1 b=3"
        by edit(|bind: &mut queue::Bind| bind.arguments = FieldTable::default());
    unbind_ignored: "binding.unbind" finds "unbound"
        by edit(|unbind: &mut queue::Unbind| unbind.routing_key = short("another"));
    exclusive_ignored: "queue.exclusive-locked" finds "success"
        by edit(|declare: &mut queue::Declare| declare.exclusive = false);
    if_empty_ignored: "removal.delete-not-empty" finds "success"
        by edit(|delete: &mut queue::Delete| delete.if_empty = false);
    purge_miscounted: "removal.purge" finds "4"
        by edit(|purged: &mut queue::PurgeOk| purged.message_count += 1);
    prefetch_overrun: "qos.limit" finds "basic.deliver"
        by edit(|qos: &mut basic::Qos| qos.prefetch_count += 1);
    delivery_tags_from_zero: "consume.deliver" finds "delivery-tag=0"
        by edit(|deliver: &mut basic::Deliver| deliver.delivery_tag -= 1);
    acks_lost: "ack.single" finds "\"b\""
        by lose::<basic::Ack>();
    multiple_ignored: "ack.multiple" finds "\"a\""
        by edit(|ack: &mut basic::Ack| ack.multiple = false);
    redelivery_unmarked: "requeue.channel-close" finds "false"
        by edit(|got: &mut basic::GetOk| got.redelivered = false);
    requeue_discards: "requeue.reject" finds "none"
        by edit(|reject: &mut basic::Reject| reject.requeue = false);
    mandatory_ignored: "confirm.return-first" finds "basic.ack"
        by edit(|publish: &mut basic::Publish| publish.mandatory = false);
    confirmed_twice: "confirm.from-select" finds "basic.ack"
        by replace(|ack: basic::Ack| Some(vec![ack.clone().into(), ack.into()]));
    confirms_misnumbered: "confirm.unroutable" finds "2"
        by edit(|ack: &mut basic::Ack| ack.delivery_tag += 1);
    refusal_acked: "limit.reject-publish" finds "[true]"
        by replace(|nack: basic::Nack| {
            Some(vec![basic::Ack { delivery_tag: nack.delivery_tag, multiple: false }.into()])
        });
    rollback_commits: "tx.rollback-publishes" finds "dropped"
        by rollback_as_commit();
    quorum_is_classic: "quorum-count.reject" finds "none"
        by edit(|declare: &mut queue::Declare| declare.arguments = FieldTable::default());
    delivery_limit_off_by_one: "quorum-count.limit" finds "2"
        by argument("x-delivery-limit", 1);
    requeued_to_the_back: "quorum-order.front" finds r#"["b", "c", "a"]"#
        by argument("x-delivery-limit", -1);
    strategy_ignored: "quorum-limit.at-least-once-keeps" finds "false"
        by argument("x-dead-letter-strategy", "at-most-once");
    every_consumer_active: "quorum.single-active" finds "second"
        by argument("x-single-active-consumer", false);
    stream_credit_overrun: "stream.credit" finds "basic.deliver"
        by edit(|qos: &mut basic::Qos| qos.prefetch_count += 1);
    offset_ignored: "stream-offset.last" finds r#""3" and 3"#
        by edit(|consume: &mut basic::Consume| consume.arguments = FieldTable::default());
    hash_header_ignored: "consistent-hash.header" finds "[]"
        by edit(|declare: &mut exchange::Declare| declare.arguments = FieldTable::default());
    delay_ignored: "delayed.order" finds r#"["late", "soon""#
        by edit(|declare: &mut exchange::Declare| declare.kind = short("direct"));
}

fn assert_caught(case: &str, actual: &str, fault: Rewrite) {
    let (embedded, options) = (Embedded::start(), Options::new().filter(case));
    let run = |rewrite| check_broker(&Proxy::start(&embedded, rewrite).target(), &options).unwrap();

    let sound = run(frames(Sender::Broker, |frame| vec![frame]));
    assert_failures(&sound, &[]);

    let faulty = run(fault);
    assert_failures(&faulty, &[case]);
    let json: serde_json::Value = faulty.to_json().parse().unwrap();
    let found = &json["cases"][0]["mismatch"];
    assert!(found["actual"].as_str().unwrap().contains(actual), "{found:#}");
    assert_no_debug_syntax(&faulty);
}

/// Gives this value to each queue that is declared with the argument.
fn argument(key: &'static str, value: impl Into<FieldValue>) -> Rewrite {
    let value = value.into();
    replace(move |mut declare: queue::Declare| {
        if declare.arguments.get(key).is_some() {
            let others = declare.arguments.iter().filter(|(name, _)| *name != key);
            let table =
                others.fold(FieldTable::builder(), |table, (name, old)| table.entry(name, old));
            declare.arguments = table.entry(key, value.clone()).build().unwrap();
        }
        Some(vec![declare.into()])
    })
}

fn without_heartbeats(frame: Frame) -> Vec<Frame> {
    Vec::from_iter((frame != Frame::Heartbeat).then_some(frame))
}

fn without_frame_ends_in_bodies(mut frame: Frame) -> Vec<Frame> {
    if let Frame::Body { chunk, .. } = &mut frame {
        *chunk = chunk.iter().map(|&byte| if byte == 0xCE { 0 } else { byte }).collect();
    }
    vec![frame]
}

fn with_properties(mut frame: Frame, others: leveret_codec::PropertiesBuilder) -> Vec<Frame> {
    if let Frame::Header { properties, .. } = &mut frame {
        *properties = others.build().unwrap();
    }
    vec![frame]
}

/// Commits first, and hides the reply to that.
fn rollback_as_commit() -> Rewrite {
    let is_hiding = std::sync::Mutex::new(false);
    replace(move |method: Method| {
        let is_hiding = &mut *is_hiding.lock().unwrap();
        Some(match method {
            Method::TxRollback(_) => {
                *is_hiding = true;
                vec![tx::Commit.into(), method]
            }
            Method::TxCommitOk(_) if std::mem::take(is_hiding) => Vec::new(),
            _ => vec![method],
        })
    })
}
