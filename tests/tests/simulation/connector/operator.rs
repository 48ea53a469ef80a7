//! The brokers' other users. They speak raw frames straight to a broker, past the network.

use std::time::Duration;

use bytes::Buf;
use leveret_broker::internals::ConnectionId;
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{
    FieldTable, Frame, Method, PROTOCOL_HEADER, Secret, ShortStr, WriteQueue, basic, channel,
    connection, exchange, queue,
};
use tokio::time::sleep;

use super::audit::Kind;
use super::world::{self, Side, plan};
use crate::brokers::QueueKind;

/// On both brokers. Upstream it leads to [`SOURCE`], and downstream to [`DESTINATION`].
pub(super) const EXCHANGE: &str = "orders";
/// Every job reads this queue. It has the name that exchange federation gives to its own.
pub(super) const SOURCE: &str = "leveret.federation.orders";
pub(super) const DESTINATION: &str = "destination";
pub(super) const DEAD_LETTERS: &str = "dead-letters";
pub(super) const ROUTABLE: &str = "wanted";

pub(super) fn set_up() {
    let topic = exchange::Declare {
        exchange: name(EXCHANGE),
        kind: name("topic"),
        durable: true,
        ..Default::default()
    };
    for (side, queue, kind, key) in [
        (Side::Upstream, SOURCE, plan().source, "#"),
        (Side::Downstream, DESTINATION, plan().destination, ROUTABLE),
    ] {
        let bind = queue::Bind {
            queue: name(queue),
            exchange: name(EXCHANGE),
            routing_key: name(key),
            ..Default::default()
        };
        let methods = [topic.clone().into(), declare(queue, kind), bind.into()];
        hang_up(side, connect(side, methods.map(on_channel)));
    }
    hang_up(
        Side::Downstream,
        connect(Side::Downstream, [on_channel(declare(DEAD_LETTERS, QueueKind::Classic))]),
    );
}

fn declare(queue: &'static str, kind: QueueKind) -> Method {
    let entries = kind.arguments().into_iter();
    let table = entries.fold(FieldTable::builder(), |table, (key, value)| table.entry(key, value));
    let (queue, arguments) = (name(queue), table.build().unwrap());
    queue::Declare { queue, durable: true, arguments, ..Default::default() }.into()
}

/// Publishes new messages upstream. A broker that is at fault may drop them.
pub(super) fn publish(count: usize) {
    let publication = |_| {
        let (kind, message) = world::audit(|audit| audit.new_message());
        let routing_key = name(if kind == Kind::Unroutable { "unwanted" } else { ROUTABLE });
        let publish =
            basic::Publish { exchange: name(EXCHANGE), routing_key, ..Default::default() };
        let (properties, chunk) = (message.properties().clone(), message.into_body());
        let header = Frame::Header { channel: 1, body_size: chunk.len() as u64, properties };
        [on_channel(publish.into()), header, Frame::Body { channel: 1, chunk }]
    };
    hang_up(Side::Upstream, connect(Side::Upstream, (0..count).flat_map(publication)));
}

/// Keeps a consumer on the destination, which is what makes queue federation move messages.
pub(super) async fn keep_consuming() {
    let side = Side::Downstream;
    let consume = basic::Consume { queue: name(DESTINATION), no_ack: true, ..Default::default() };
    loop {
        let id = connect(side, [on_channel(consume.clone().into())]);
        sleep(Duration::from_secs(2)).await;
        while world::broker(side, |broker, _| broker.queue(DESTINATION).unwrap().consumers() > 0) {
            sleep(Duration::from_secs(2)).await;
        }
        hang_up(side, id);
    }
}

/// Opens a connection with no heartbeats, and a channel, and sends these frames.
fn connect(side: Side, frames: impl IntoIterator<Item = Frame>) -> ConnectionId {
    let login = connection::StartOk {
        mechanism: name("PLAIN"),
        response: Secret::new(&b"\0guest\0guest"[..]),
        ..Default::default()
    };
    let tuning =
        connection::TuneOk { channel_max: 1, frame_max: DEFAULT_FRAME_BYTES, heartbeat: 0 };
    let open = connection::Open { virtual_host: name("/"), ..Default::default() };
    let handshake = [login.into(), tuning.into(), open.into()]
        .map(|method| Frame::Method { channel: 0, method });
    let opening = handshake.into_iter().chain([on_channel(channel::Open::default().into())]);
    let mut input = WriteQueue::new();
    opening.chain(frames).for_each(|frame| input.push_frame(&frame, DEFAULT_FRAME_BYTES).unwrap());
    world::broker(side, |broker, now| {
        let id = broker.accept(now);
        broker.handle_input(id, &PROTOCOL_HEADER, now);
        broker.handle_input(id, &input.copy_to_bytes(input.len()), now);
        id
    })
}

fn hang_up(side: Side, id: ConnectionId) {
    world::broker(side, |broker, now| broker.handle_disconnect(id, now));
}

fn on_channel(method: Method) -> Frame {
    Frame::Method { channel: 1, method }
}

fn name(text: &'static str) -> ShortStr {
    ShortStr::from_static(text)
}
