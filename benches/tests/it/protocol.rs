use std::io::{Read, Write};

use bytes::Buf;
use leveret_benches::{Count, CountingBroker, Pace, Supply};
use leveret_codec::{
    Command, Frame, Method, PROTOCOL_HEADER, ReplyCode, basic, channel, confirm, connection, queue,
    tx,
};

use crate::client::{Client, consume};

#[test]
fn messages_are_counted_and_confirmed_from_the_select_on() {
    let (broker, mut client) = start();
    client.publish(1);
    client.call::<confirm::SelectOk>(confirm::Select::default());
    for size in [0, 100, 1_000_000] {
        client.publish(size);
    }
    while client.expect::<basic::Ack>() != ack(3, true) {}
    assert_eq!(broker.tally().published, Count { messages: 4, bytes: 1_000_101 });
}

#[test]
fn one_ack_confirms_a_whole_read_before_any_later_reply() {
    let (_broker, mut client) = start();
    client.call::<confirm::SelectOk>(confirm::Select::default());
    (0..10).for_each(|_| client.publish(10));
    assert_eq!(client.call::<basic::Ack>(channel::Close::default()), ack(10, true));
    client.expect::<channel::CloseOk>();

    client.channel = 0;
    client.call::<connection::CloseOk>(connection::Close::default());
    assert_eq!(client.socket.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_message_is_not_counted_until_its_last_byte() {
    let (broker, mut client) = start();
    let mut other = Client::open(&broker.url());
    client.call::<confirm::SelectOk>(confirm::Select::default());
    client.publish(5);
    client.socket.set_nodelay(true).unwrap();
    while client.output.has_remaining() {
        other.call::<basic::QosOk>(prefetch(0));
        assert_eq!(broker.tally().published.messages, 0);
        client.socket.write_all(&[client.output.get_u8()]).unwrap();
    }
    assert_eq!(client.expect::<basic::Ack>(), ack(1, true));
}

#[test]
fn each_settled_delivery_makes_room_for_one_more() {
    let (broker, mut client) = start();
    client.call::<basic::QosOk>(prefetch(3));
    client.call::<basic::ConsumeOk>(consume("q.size-10"));
    assert_eq!(client.deliveries(3), [(1, 10), (2, 10), (3, 10)]);

    client.send(ack(2, false));
    assert_eq!(client.deliveries(1), [(4, 10)]);
    client.send(ack(3, true));
    assert_eq!(client.deliveries(2), [(5, 10), (6, 10)]);
    client.send(basic::Reject { delivery_tag: 5, requeue: true });
    assert_eq!(client.deliveries(1), [(7, 10)]);
    client.send(ack(0, true));
    client.deliveries(3);

    client.call::<basic::QosOk>(prefetch(3));
    let tally = broker.tally();
    let counts = [10, 6, 1].map(|messages| Count { messages, bytes: messages * 10 });
    assert_eq!([tally.delivered, tally.acked, tally.rejected], counts);
}

#[test]
fn consumers_share_a_counted_supply_until_the_queue_is_deleted() {
    let (broker, mut first) = start();
    let request = consume("q.count-5.size-10000");
    first.call::<basic::QosOk>(prefetch(2));
    first.call::<basic::ConsumeOk>(request.clone());
    first.deliveries(2);

    let mut second = Client::open(&broker.url());
    second.call::<basic::ConsumeOk>(request.clone());
    assert_eq!(second.deliveries(3), [(1, 10_000), (2, 10_000), (3, 10_000)]);

    let declare = queue::Declare { queue: request.queue.clone(), ..Default::default() };
    assert_eq!(first.call::<queue::DeclareOk>(declare.clone()).message_count, 0);
    drop(second);
    first.send(queue::Delete { queue: request.queue, no_wait: true, ..Default::default() });
    assert_eq!(first.call::<queue::DeclareOk>(declare).message_count, 5);
}

#[test]
fn an_endless_supply_runs_without_acks_until_it_is_cancelled() {
    let (broker, mut client) = start();
    client.call::<basic::QosOk>(prefetch(1));
    let started: basic::ConsumeOk = client.call(basic::Consume { no_ack: true, ..consume("q") });
    assert!(client.deliveries(1000).into_iter().eq((1..=1000).map(|tag| (tag, 1024))));

    client.send(basic::Cancel { consumer_tag: started.consumer_tag, no_wait: false });
    let mut received = 1000;
    while let (_, Command::Message(..)) = client.receive() {
        received += 1;
    }
    client.call::<basic::QosOk>(prefetch(1));
    assert_eq!(broker.tally().delivered.messages, received);
}

#[test]
fn channels_take_turns() {
    let (_broker, mut client) = start();
    client.open_next_channel();
    for channel in [1, 2] {
        client.channel = channel;
        client.send(basic::Consume { no_ack: true, no_wait: true, ..consume("q.size-300000") });
    }
    assert_eq!([(); 4].map(|()| client.receive().0), [1, 2, 1, 2]);
}

#[test]
fn a_client_that_asks_for_heartbeats_gets_them() {
    let (_broker, mut client) = start();
    assert_eq!(client.frame(), Frame::Heartbeat);
}

#[test]
fn a_mistake_closes_the_connection_with_its_cause() {
    let quiet = Method::from(basic::Consume { no_wait: true, ..consume("q.count-0") });
    let mistakes = [
        (vec![ack(1, false).into()], "delivery tag 1"),
        (vec![tx::Select.into()], "tx.select"),
        (vec![consume("q.size-1k").into()], "q.size-1k"),
        (vec![consume("q.size-4000000000").into()], "q.size-4000000000"),
        (vec![quiet; 2], "two consumers"),
        (vec![basic::Publish::default().into(); 2], "out of sequence"),
    ];
    for (methods, cause) in mistakes {
        let (_broker, mut client) = start();
        methods.into_iter().for_each(|method| client.send(method));
        let close: connection::Close = client.expect();
        assert!(close.reply_text.to_string().contains(cause), "{close:?}");
    }
}

#[test]
fn bytes_that_are_not_amqp_are_refused() {
    let (broker, _) = start();
    for bytes in [b"\x03\0\x01\xff\xff\xff\xff\0", b"\x08\0\0\0\0\0\0\0", b"\x09\0\0\0\0\0\0\xce"] {
        let mut client = Client::open(&broker.url());
        client.socket.write_all(bytes).unwrap();
        assert_eq!(client.expect::<connection::Close>().reply_code, ReplyCode::FRAME_ERROR);
    }
    let mut stranger = Client::dial(&broker.url());
    stranger.socket.write_all(b"GET / HTTP/1.1\r\n").unwrap();
    assert_eq!(stranger.frame(), Frame::ProtocolHeader(PROTOCOL_HEADER));
}

fn start() -> (CountingBroker, Client) {
    let broker = CountingBroker::start(0, Supply::default(), Pace::default()).unwrap();
    let client = Client::open(&broker.url());
    (broker, client)
}

fn ack(delivery_tag: u64, multiple: bool) -> basic::Ack {
    basic::Ack { delivery_tag, multiple }
}

fn prefetch(prefetch_count: u16) -> basic::Qos {
    basic::Qos { prefetch_count, ..Default::default() }
}
