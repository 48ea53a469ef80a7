//! What frames and tables cost to encode and decode, in memory.

use std::hint::black_box;
use std::io::IoSlice;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use criterion::{BenchmarkId, Criterion, Throughput};
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{
    AnyMethod, Assembler, Command, FieldArray, FieldTable, FieldValue, FrameDecoder, Message,
    Properties, ShortStr, WriteQueue, basic,
};

const BODY_SIZES: [usize; 3] = [100, 1 << 10, 64 << 10];
/// Messages are timed in batches, as a busy connection writes and reads them.
const BATCH: u64 = 100;
const ROUTING_KEY: ShortStr = ShortStr::from_static("orders");

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    frames(&mut criterion);
    tables(&mut criterion);
    messages(&mut criterion);
    criterion.final_summary();
}

fn frames(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("frames");
    group.throughput(Throughput::Elements(BATCH));
    for size in BODY_SIZES {
        let properties = Properties::builder().content_type("application/json").persistent(true);
        let message = Message::new(vec![b'x'; size]).with_properties(properties.build().unwrap());

        group.bench_function(BenchmarkId::new("encode", size), |bencher| {
            let publish = basic::Publish { routing_key: ROUTING_KEY, ..Default::default() };
            let mut output = WriteQueue::new();
            bencher.iter(|| {
                push_batch(&mut output, &publish, &message);
                drain(&mut output);
            });
        });

        group.bench_function(BenchmarkId::new("decode", size), |bencher| {
            let deliver = basic::Deliver {
                consumer_tag: ShortStr::from_static("consumer-1"),
                routing_key: ROUTING_KEY,
                ..Default::default()
            };
            let (mut output, mut wire, mut input) =
                (WriteQueue::new(), Vec::new(), BytesMut::new());
            push_batch(&mut output, &deliver, &message);
            wire.put(output);
            bencher.iter_custom(|batches| {
                let decode_one = |_| {
                    // The socket's copy is not the codec's cost.
                    input.extend_from_slice(&wire);
                    time_decoding(&mut input)
                };
                (0..batches).map(decode_one).sum()
            });
        });
    }
    group.finish();
}

fn push_batch(output: &mut WriteQueue, method: &impl AnyMethod, message: &Message) {
    for _ in 0..BATCH {
        output.push_message(1, black_box(method), black_box(message), DEFAULT_FRAME_BYTES).unwrap();
    }
}

/// Empties `output` as vectored writes would.
fn drain(output: &mut WriteQueue) {
    while output.has_remaining() {
        let mut slices = [IoSlice::new(&[]); 64];
        let filled = output.chunks_vectored(&mut slices);
        let bytes = black_box(&slices[..filled]).iter().map(|slice| slice.len()).sum();
        output.advance(bytes);
    }
}

fn time_decoding(input: &mut BytesMut) -> Duration {
    let (mut decoder, mut channel, mut messages) = (FrameDecoder::new(), Assembler::default(), 0);
    let start = Instant::now();
    while let Some(frame) = decoder.decode(input).unwrap() {
        if let Some(Command::Message(..)) = black_box(channel.push(frame).unwrap()) {
            messages += 1;
        }
    }
    let elapsed = start.elapsed();
    assert_eq!(messages, BATCH);
    elapsed
}

fn tables(criterion: &mut Criterion) {
    let encoded = headers().encoded_entries().clone();
    let parse = || FieldTable::from_encoded_entries(black_box(encoded.clone())).unwrap();
    let mut group = criterion.benchmark_group("tables");
    group.bench_function("encode", |bencher| bencher.iter(headers));
    group.bench_function("decode-all", |bencher| bencher.iter(|| visit(parse().into())));
    group.bench_function("decode-one", |bencher| bencher.iter(|| parse().get("attempt").unwrap()));
    group.finish();
}

/// What a service does for each message, with the clone that the client keeps until its confirm.
fn messages(criterion: &mut Criterion) {
    let body = Bytes::from(vec![b'x'; 1 << 10]);
    let (id, trace) = ("0b7e4c1a-52d9-4f36-a8c0-91e3d5f7b264", "5d1c0e7b92a84f36b7c41e09d3a6f852");
    let start = || Properties::builder().message_id(black_box(id)).content_type("application/json");
    let with_table = || {
        let headers = FieldTable::builder().entry("tenant", "acme").entry("attempt", 1);
        let headers = headers.entry("trace", black_box(trace)).build().unwrap();
        Message::persistent(body.clone()).with_properties(start().headers(headers).build().unwrap())
    };
    let with_headers = || {
        let properties = start().persistent(true).header("tenant", "acme").header("attempt", 1);
        let properties = properties.header("trace", black_box(trace)).build().unwrap();
        Message::from_parts(properties, body.clone())
    };
    let message = with_table();
    assert_eq!(message, with_headers());

    let mut group = criterion.benchmark_group("messages");
    group.bench_function("build-with-table", |bencher| bencher.iter(|| with_table().clone()));
    group.bench_function("build-with-headers", |bencher| bencher.iter(|| with_headers().clone()));
    group.bench_function("read-header", |bencher| {
        bencher.iter(|| black_box(&message).properties().header_i64("attempt"));
    });
    group.bench_function("change-header", |bencher| {
        bencher.iter(|| message.clone().with_header("attempt", 2).unwrap());
    });
    group.finish();
}

/// The headers of a traced message that has been dead-lettered once.
fn headers() -> FieldTable {
    let death = FieldTable::builder()
        .entry("count", 1i64)
        .entry("reason", "expired")
        .entry("queue", "orders.retry")
        .entry("time", FieldValue::Timestamp(1_700_000_000));
    FieldTable::builder()
        .entry("traceparent", black_box("00-5d1c0e7b92a84f36b7c41e09d3a6f852-7a3e91c4d05b268f-01"))
        .entry("tenant", "north")
        .entry("urgent", false)
        .entry("x-death", FieldArray::new([death.build().unwrap()]).unwrap())
        .entry("attempt", 2)
        .build()
        .unwrap()
}

fn visit(value: FieldValue) {
    match value {
        FieldValue::Table(table) => table.iter().for_each(|entry| visit(black_box(entry).1)),
        FieldValue::Array(array) => array.iter().for_each(visit),
        leaf => drop(black_box(leaf)),
    }
}
