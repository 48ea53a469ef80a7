//! The source on brokers that answer otherwise than the embedded one, as a relay plays them.

use leveret_broker::Broker;
use leveret_codec::{FieldTable, Frame, Method, ReplyCode};
use leveret_connector::conn::{Queue, StreamOffset};
use leveret_connector::{Context, Peek, Pipeline, RabbitSource, Source};

use crate::support::*;

/// Its ordinary queues ignore an offset.
fn lavinmq(rig: &Rig) -> Relay {
    let relay = Relay::to(rig);
    relay.pose_as("LavinMQ");
    relay.filter(|_, mut frame, _| {
        if let Frame::Method { method: Method::BasicConsume(consume), .. } = &mut frame {
            consume.arguments = FieldTable::default();
        }
        Some(frame)
    });
    relay
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_would_ignore_an_offset_is_neither_drained_nor_deleted() {
    let rig = Rig::bare(Broker::builder());
    rig.declare(Queue::new(JOBS).auto_delete(true)).await;
    rig.fill(JOBS, 0..5).await;
    let (relay, shelf) = (lavinmq(&rig), Shelf::default());
    Pipeline::new(Peek::new(relay.builder(), JOBS, 2), shelf.clone()).run().await.unwrap();
    assert_eq!(shelf.bodies(), numbers(0..2));

    let source = RabbitSource::new(relay.builder(), JOBS).stream_offset(StreamOffset::First);
    assert_fails(source.open(Context::default()).await, "is not a stream");
    assert_eq!(rig.bodies(JOBS).await, numbers(0..5));
}

#[tokio::test(start_paused = true)]
async fn a_login_that_may_not_ask_about_its_queue_still_reads_it() {
    let rig = Rig::holding(600).await;
    let (relay, shelf) = (Relay::to(&rig), Shelf::default());
    relay.refuse(ReplyCode::ACCESS_REFUSED, "ACCESS_REFUSED - configure access", |method| {
        matches!(method, Method::QueueDeclare(_) | Method::ExchangeDeclare(_))
    });
    Pipeline::new(Peek::new(relay.builder(), JOBS, 1), shelf.clone()).run().await.unwrap();
    let source = RabbitSource::new(relay.builder(), JOBS).until_empty(true);
    Pipeline::new(source, shelf.clone()).run().await.unwrap();
    assert_eq!(shelf.bodies(), [numbers(0..1), numbers(0..600)].concat());
}
