use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::{BufMut, BytesMut};
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{Message, Properties, ShortStr, WriteQueue, basic};

use super::{Job, Measurement, Stopwatch};

const BLOCK_BYTES: usize = 64 << 10;

/// One read's worth of deliveries, as RabbitMQ would send them.
#[derive(Debug)]
pub struct Deliveries {
    wire: Vec<u8>,
    count: usize,
}

impl Deliveries {
    /// Deliveries with bodies of `size` bytes.
    pub fn new(size: usize) -> Result<Self> {
        let properties = Properties::builder().content_type("application/json").persistent(true);
        let message = Message::new(vec![b'x'; size]).with_properties(properties.build()?);
        let mut deliver = basic::Deliver {
            consumer_tag: ShortStr::from_static("amq.ctag-Zx3kq0Jt7mWc1pLr8vNd4g"),
            routing_key: ShortStr::from_static("orders"),
            ..Default::default()
        };
        let (mut frames, mut wire) = (WriteQueue::new(), Vec::new());
        while frames.len() < BLOCK_BYTES {
            deliver.delivery_tag += 1;
            frames.push_message(1, &deliver, &message, DEFAULT_FRAME_BYTES)?;
        }
        wire.put(frames);
        Ok(Self { wire, count: deliver.delivery_tag as usize })
    }

    /// Times `decode`, which empties a buffer of deliveries and says how many there were. Filling
    /// the buffer is the socket's work, and is left out of the median.
    pub fn time(
        &self,
        job: &Job,
        mut decode: impl FnMut(&mut BytesMut) -> Result<usize>,
    ) -> Result<Measurement> {
        let (mut input, mut seconds_each) = (BytesMut::new(), Vec::new());
        let stopwatch = Stopwatch::start();
        for _ in 0..job.count.div_ceil(self.count) {
            input.extend_from_slice(&self.wire);
            let start = Instant::now();
            let decoded = decode(&mut input)?;
            seconds_each.push(start.elapsed().as_secs_f64() / self.count as f64);
            ensure!(decoded == self.count, "decoded {decoded} of {} deliveries", self.count);
        }
        Ok(stopwatch.stop_with(seconds_each))
    }
}
