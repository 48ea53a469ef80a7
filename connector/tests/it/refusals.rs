//! A sink goes by the cause of a refusal, and not by its code.

use leveret_codec::{Frame, Method, ReplyCode, basic};
use leveret_connector::conn::{Binding, Queue};
use leveret_connector::{Condition, Context, Count, OnError, RabbitSink, Sink, Writer};
use tokio::time::sleep;

use crate::support::*;

const LOW_DISK: &str = "PRECONDITION_FAILED - Server low on disk space";
const NODE_DOWN: &str =
    "NOT_FOUND - home node 'rabbit@a' of durable queue 'out' in vhost '/' is down or inaccessible";

fn is_publish(method: &Method) -> bool {
    matches!(method, Method::BasicPublish(_))
}

/// A sink that drops whatever it takes to be bad or unroutable.
fn lenient(relay: &Relay) -> RabbitSink {
    RabbitSink::new(relay.builder()).queue(OUT).on_error(OnError::Skip).on_unroutable(OnError::Skip)
}

#[tokio::test(start_paused = true)]
async fn low_disk_and_a_node_that_is_down_are_waited_out_and_no_record_is_dropped() {
    let cases = [
        (ReplyCode::PRECONDITION_FAILED, LOW_DISK, "blocked: "),
        (ReplyCode::NOT_FOUND, NODE_DOWN, "retrying: "),
    ];
    for (code, text, condition) in cases {
        let rig = Rig::new().await;
        let relay = Relay::to(&rig);
        relay.refuse(code, text, is_publish);
        assert_fails(deliver(lenient(&relay), records(0..100)).await, text);

        let (mut writer, meter) = writer(lenient(&relay).confirm_timeout(None)).await;
        writer.write(records(0..100)).await.unwrap();
        for _ in 0..100 {
            sleep(seconds(1)).await;
            let shown = meter.condition().to_string();
            assert!(shown.starts_with(condition) && shown.contains(text), "{shown}");
        }
        assert!(meter.get(Count::Resent) < 50, "it is tried with one record at a time");
        relay.clear_filters();
        writer.barrier(1).await.unwrap().await.unwrap();
        assert_eq!((rig.bodies(OUT).await, meter.get(Count::Skipped)), (numbers(0..100), 0));
        assert_eq!(meter.condition(), Condition::Flowing);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_in_unknown_words_drops_no_record_and_fails_the_job_if_it_lasts() {
    for code in [ReplyCode::PRECONDITION_FAILED, ReplyCode::NOT_FOUND] {
        let rig = Rig::new().await;
        let (relay, mut left) = (Relay::to(&rig), 0..3);
        let sink = lenient(&relay).confirm_timeout(None);
        relay.refuse(code, "for now", move |method| is_publish(method) && left.next().is_some());
        deliver(sink.clone(), records(0..1)).await.unwrap();
        assert_eq!(rig.bodies(OUT).await, numbers(0..1));

        relay.refuse(code, "for good", is_publish);
        assert_fails(deliver(sink, records(0..20)).await, "for good");
    }
}

#[tokio::test(start_paused = true)]
async fn an_exchange_that_may_not_be_inspected_is_tried() {
    let rig = Rig::new().await;
    rig.connect().await.bind(Binding::new("amq.fanout", OUT)).await.unwrap();
    let relay = Relay::to(&rig);
    let is_declare = |method: &_| matches!(method, Method::ExchangeDeclare(_));
    relay.refuse(ReplyCode::ACCESS_REFUSED, "ACCESS_REFUSED - configure access", is_declare);
    let sink = |exchange| RabbitSink::new(relay.builder()).exchange(exchange).must_exist(true);
    deliver(sink("amq.fanout"), records(0..3)).await.unwrap();
    assert_eq!(rig.bodies(OUT).await, numbers(0..3));
    assert_fails(deliver(sink("missing"), records(0..3)).await, "no exchange");
}

#[tokio::test(start_paused = true)]
async fn a_queue_whose_node_is_down_is_waited_for_on_opening() {
    let rig = Rig::new().await;
    let relay = Relay::to(&rig);
    let mut left = 0..5;
    relay.refuse(ReplyCode::NOT_FOUND, NODE_DOWN, move |method| {
        matches!(method, Method::QueueDeclare(_)) && left.next().is_some()
    });
    let sink = lenient(&relay).must_exist(true).declare(Queue::new(OUT).max_length(1));
    soon(sink.open(Context::default())).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_record_that_is_nacked_and_then_returned_is_unroutable() {
    let relay = Relay::to(&Rig::new().await);
    let mut delivery_tag = 0;
    relay.filter(move |direction, frame, link| {
        match &frame {
            Frame::Method { channel, method: Method::BasicReturn(_) } => {
                delivery_tag += 1;
                let nack = basic::Nack { delivery_tag, ..Default::default() };
                link.send_method(direction, *channel, nack);
            }
            Frame::Method { method: Method::BasicAck(_), .. } => return None,
            _ => {}
        }
        Some(frame)
    });
    let meter = deliver(lenient(&relay).queue("nowhere"), records(0..5)).await.unwrap();
    assert_eq!([Count::Unroutable, Count::Resent].map(|count| meter.get(count)), [5, 0]);
}
