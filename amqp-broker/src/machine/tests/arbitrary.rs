//! Seeded runs of arbitrary frames and faults, beside a client that minds its own business.

use fastrand::Rng;

use super::rig::*;

const QUEUES: [&str; 3] = ["a", "b", ""];
const EXCHANGES: [&str; 5] = ["", "", "x", "amq.fanout", "amq.topic"];

#[test]
fn arbitrary_frames_harm_no_other_connection_and_lose_nothing() {
    (0..80).for_each(|seed| _ = run(seed));
}

#[test]
fn a_seed_decides_everything() {
    assert_eq!(run(7), run(7));
}

fn run(seed: u64) -> Vec<Event> {
    let mut rng = Rng::with_seed(seed);
    let (mut rig, bystander) = Rig::with_queue();
    rig.machine.record_events();
    rig.call(bystander, consume("q"));
    let mut clients = [(); 3].map(|()| rig.connect());

    for tag in 1..=300 {
        let client = &mut clients[rng.usize(..3)];
        let input = arbitrary_input(&mut rng);
        input.chunks(rng.usize(1..200)).for_each(|part| rig.send_bytes(*client, part));
        let closed = rig.names(*client).iter().any(|name| name.contains(".close"));
        if rng.u8(..50) == 0 || closed && rng.bool() {
            rig.machine.handle_disconnect(*client, rig.now);
            *client = if rng.u8(..20) == 0 { rig.greet() } else { rig.connect() };
        }
        if rng.u8(..50) == 0 {
            rig.machine.cancel_consumers(QUEUES[rng.usize(..3)], rig.now);
        }
        rig.pass(rng.u64(..3));

        rig.publish(bystander, "q", "x");
        assert_eq!(rig.received(bystander), "x", "seed {seed}");
        rig.send(bystander, ack(tag, false));
    }

    rig.machine.drop_connections(rig.now);
    let events = rig.events();
    let mut kept = 0;
    let sweeper = rig.connect();
    for event in &events {
        match event {
            Event::Enqueued { queue, .. } => {
                kept += 1 - rig.machine.messages(queue.to_str().unwrap()).len() as i64;
                rig.call(sweeper, queue::Delete { queue: queue.clone(), ..Default::default() });
            }
            Event::Removed { .. } => kept -= 1,
            _ => {}
        }
    }
    assert_eq!((kept, rig.machine.memory_used()), (0, 0), "seed {seed}");
    rig.pass(1000);
    assert_eq!(rig.machine.poll_expiry(), None, "seed {seed}");
    events
}

fn arbitrary_input(rng: &mut Rng) -> Vec<u8> {
    let channel = if rng.u8(..30) == 0 { rng.u16(..3) } else { 1 };
    let mut bytes = match rng.u8(..60) {
        0 => encode(&Frame::Body { channel, chunk: "stray".into() }),
        1 => {
            let (body_size, properties) = (rng.u64(..) >> rng.u32(..64), Properties::default());
            let header = Frame::Header { channel, body_size, properties };
            [encode(&Frame::Method { channel, method: to("a").into() }), encode(&header)].concat()
        }
        2..25 => publication(
            &via(EXCHANGES[rng.usize(..5)], QUEUES[rng.usize(..3)]),
            &arbitrary_message(rng),
        ),
        _ => encode(&Frame::Method { channel, method: arbitrary_method(rng) }),
    };
    if rng.u8(..30) == 0 {
        let index = rng.usize(..bytes.len());
        // Never the bystander's queue, which anyone who names it may use.
        bytes[index] = Some(rng.u8(..)).filter(|byte| *byte != b'q').unwrap_or_default();
    }
    bytes
}

fn arbitrary_message(rng: &mut Rng) -> Message {
    let properties = Properties::builder().priority(rng.u8(..3));
    let properties = match rng.u8(..20) {
        0..4 => properties.expiration(rng.u8(..9).to_string()),
        4..8 => properties.headers(table([("BCC", array(["a", "b"]))])),
        8 => properties.reply_to("amq.rabbitmq.reply-to"),
        _ => properties,
    };
    with(&"m".repeat(rng.usize(..9)), properties)
}

fn arbitrary_arguments(rng: &mut Rng) -> FieldTable {
    let overflow = ["drop-head", "reject-publish", "reject-publish-dlx"][rng.usize(..3)];
    let arguments: [(_, FieldValue); 9] = [
        ("x-max-length", rng.u8(..3).into()),
        ("x-max-length-bytes", rng.u8(..20).into()),
        ("x-overflow", overflow.into()),
        ("x-message-ttl", rng.u8(..9).into()),
        ("x-expires", rng.u8(1..).into()),
        ("x-max-priority", 2.into()),
        ("x-single-active-consumer", true.into()),
        ("x-consumer-timeout", rng.u8(..).into()),
        ("x-dead-letter-exchange", EXCHANGES[rng.usize(..5)].into()),
    ];
    let chosen = arguments.into_iter().filter(|_| rng.bool());
    chosen
        .fold(FieldTable::builder(), |table, (key, value)| table.entry(key, value))
        .build()
        .unwrap()
}

fn arbitrary_method(rng: &mut Rng) -> Method {
    let (queue, tag) = (QUEUES[rng.usize(..3)], rng.u64(..4));
    let [one, other, rare] = [rng.bool(), rng.bool(), rng.u8(..8) == 0];
    let [source, destination] = [(); 2].map(|()| EXCHANGES[rng.usize(2..5)]);
    match rng.u8(..36) {
        0 => declare(queue).into(),
        1..4 => queue::Declare { arguments: arbitrary_arguments(rng), ..declare(queue) }.into(),
        4 => queue::Declare { exclusive: one, auto_delete: other, ..declare(queue) }.into(),
        5 => basic::Consume { no_ack: true, ..consume("amq.rabbitmq.reply-to") }.into(),
        6 => queue::Delete { if_empty: rare, no_wait: one, ..delete(queue) }.into(),
        7 => queue::Purge { queue: name(queue), no_wait: one, ..Default::default() }.into(),
        8..11 => basic::Consume { no_ack: rare, exclusive: one && other, ..consume(queue) }.into(),
        11 => cancel(queue).into(),
        12 | 13 => basic::Get { no_ack: rare, ..get(queue) }.into(),
        14 | 15 => basic::Qos { global: one, ..qos(rng.u16(..3)) }.into(),
        16 => ack(tag, one),
        17 => nack(tag, one, other),
        18 => basic::Recover { requeue: !rare }.into(),
        19 => confirm::Select { no_wait: one }.into(),
        20 => channel::Open::default().into(),
        21 => channel::CloseOk.into(),
        22 if rare => connection::Close::default().into(),
        22 => channel::Close::default().into(),
        23..27 => bind(source, queue, queue).into(),
        27 => unbind(bind(source, queue, queue)).into(),
        28 => link(source, "#", destination).into(),
        29 | 30 => exchange::Declare { auto_delete: one, ..exchange("x", "headers") }.into(),
        31 => exchange::Delete { exchange: name("x"), ..Default::default() }.into(),
        32 => tx::Select.into(),
        33 | 34 if rare => tx::Rollback.into(),
        33 | 34 => tx::Commit.into(),
        _ => login("AMQPLAIN", &[rng.u8(..)]).into(),
    }
}
