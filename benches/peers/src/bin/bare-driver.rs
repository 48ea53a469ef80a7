//! The limit: a blocking socket that writes frames encoded beforehand, and only skims what it reads.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::time::Instant;

use amq_protocol::uri::AMQPUri;
use anyhow::{Context, Result, bail, ensure};
use bytes::BufMut;
use leveret_benches::driver::{self, Job, Measurement, Scenario, Stopwatch};
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{
    Frame, FrameDecoder, Method, PROTOCOL_HEADER, Secret, WriteQueue, basic, channel, confirm,
    connection,
};

const BLOCK_BYTES: usize = 256 << 10;
const CHANNEL: u16 = 1;
const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;

fn main() -> Result<()> {
    driver::main(async |job| run(&job))
}

fn run(job: &Job) -> Result<Measurement> {
    let mut wire = Wire::open(job.url.parse().map_err(anyhow::Error::msg)?)?;
    let mut waits = Vec::new();
    let stopwatch = Stopwatch::start();
    match job.scenario {
        Scenario::Publish => publish(job, &mut wire)?,
        Scenario::Latency => waits = publish_one_at_a_time(job, &mut wire)?,
        Scenario::Consume => consume(job, &mut wire)?,
        other => bail!("this driver has no scenario {other}"),
    }
    wire.call::<channel::CloseOk>(CHANNEL, channel::Close::default())?;
    wire.call::<connection::CloseOk>(0, connection::Close::default())?;
    Ok(stopwatch.stop_with(waits))
}

fn publish(job: &Job, wire: &mut Wire) -> Result<()> {
    wire.call::<confirm::SelectOk>(CHANNEL, confirm::Select::default())?;
    let message = encode_message(job)?;
    let per_write = BLOCK_BYTES.div_ceil(message.len());
    let (block, mut sent) = (message.repeat(per_write), 0);
    for batch in job.batches() {
        for done in (0..batch).step_by(per_write) {
            wire.socket.write_all(&block[..per_write.min(batch - done) * message.len()])?;
        }
        wire.await_confirm(sent)?;
        sent += batch;
    }
    wire.await_confirm(sent)
}

fn publish_one_at_a_time(job: &Job, wire: &mut Wire) -> Result<Vec<f64>> {
    wire.call::<confirm::SelectOk>(CHANNEL, confirm::Select::default())?;
    let (message, mut waits) = (encode_message(job)?, Vec::new());
    for sent in 1..=job.count {
        let start = Instant::now();
        wire.socket.write_all(&message)?;
        wire.await_confirm(sent)?;
        waits.push(start.elapsed().as_secs_f64());
    }
    Ok(waits)
}

fn encode_message(job: &Job) -> Result<Vec<u8>> {
    let routing_key = job.queue.as_str().try_into()?;
    let publish = basic::Publish { routing_key, mandatory: true, ..Default::default() };
    let (mut frames, mut bytes) = (WriteQueue::new(), Vec::new());
    frames.push_message(CHANNEL, &publish, &job.message(), DEFAULT_FRAME_BYTES)?;
    bytes.put(frames);
    Ok(bytes)
}

fn consume(job: &Job, wire: &mut Wire) -> Result<()> {
    let qos = basic::Qos { prefetch_count: job.window, ..Default::default() };
    wire.call::<basic::QosOk>(CHANNEL, qos)?;
    let consume = basic::Consume { queue: job.queue.as_str().try_into()?, ..Default::default() };
    wire.call::<basic::ConsumeOk>(CHANNEL, consume)?;
    let (mut wanted, mut headers, mut bytes) = (0, 0, 0);
    for batch in job.batches() {
        wanted += batch;
        while headers < wanted || bytes < wanted * job.size {
            match wire.frame()? {
                [HEADER, ..] => headers += 1,
                frame @ [BODY, ..] => bytes += frame.len() - 8,
                _ => {}
            }
        }
        wire.send(CHANNEL, basic::Ack { delivery_tag: wanted as u64, multiple: true })?;
    }
    Ok(())
}

struct Wire {
    socket: TcpStream,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// The highest number confirmed. One queue confirms in order.
    confirmed: u64,
}

impl Wire {
    fn open(AMQPUri { authority: at, vhost, .. }: AMQPUri) -> Result<Self> {
        let socket = TcpStream::connect((at.host, at.port))?;
        socket.set_nodelay(true)?;
        let mut wire = Self { socket, buffer: vec![0; BLOCK_BYTES], unread: 0..0, confirmed: 0 };
        wire.socket.write_all(&PROTOCOL_HEADER)?;
        wire.expect::<connection::Start>()?;
        let login = connection::StartOk {
            mechanism: "PLAIN".try_into()?,
            response: Secret::new(format!("\0{}\0{}", at.userinfo.username, at.userinfo.password)),
            ..Default::default()
        };
        let connection::Tune { channel_max, .. } = wire.call(0, login)?;
        let frame_max = DEFAULT_FRAME_BYTES;
        wire.send(0, connection::TuneOk { channel_max, frame_max, heartbeat: 0 })?;
        let virtual_host = vhost.as_str().try_into()?;
        wire.call::<connection::OpenOk>(
            0,
            connection::Open { virtual_host, ..Default::default() },
        )?;
        wire.call::<channel::OpenOk>(CHANNEL, channel::Open::default())?;
        Ok(wire)
    }

    fn await_confirm(&mut self, number: usize) -> Result<()> {
        while self.confirmed < number as u64 {
            let &[METHOD, _, _, _, _, _, _, 0, 60, 0, 80, ref tag @ .., _, _] = self.frame()?
            else {
                bail!("a message was refused");
            };
            let tag = u64::from_be_bytes(tag.try_into()?);
            self.confirmed = self.confirmed.max(tag);
        }
        Ok(())
    }

    fn call<T: TryFrom<Method>>(&mut self, channel: u16, method: impl Into<Method>) -> Result<T> {
        self.send(channel, method)?;
        self.expect()
    }

    fn send(&mut self, channel: u16, method: impl Into<Method>) -> Result<()> {
        let (mut frames, mut bytes) = (WriteQueue::new(), Vec::new());
        frames.push_method(channel, &method.into(), DEFAULT_FRAME_BYTES)?;
        bytes.put(frames);
        Ok(self.socket.write_all(&bytes)?)
    }

    fn expect<T: TryFrom<Method>>(&mut self) -> Result<T> {
        let frame = FrameDecoder::new().decode(&mut self.frame()?.into())?;
        let Some(Frame::Method { method, .. }) = frame else { bail!("unexpected {frame:?}") };
        method.clone().try_into().ok().with_context(|| format!("unexpected {method:?}"))
    }

    /// The next frame, with its framing.
    fn frame(&mut self) -> Result<&[u8]> {
        loop {
            let Range { start, end } = self.unread;
            if let Some(&[_, _, _, size @ ..]) = self.buffer[start..end].first_chunk::<7>()
                && let frame_end = start + u32::from_be_bytes(size) as usize + 8
                && frame_end <= end
            {
                self.unread.start = frame_end;
                return Ok(&self.buffer[start..frame_end]);
            }
            self.buffer.copy_within(start..end, 0);
            let read = self.socket.read(&mut self.buffer[end - start..])?;
            ensure!(read > 0, "the broker has closed the connection");
            self.unread = 0..end - start + read;
        }
    }
}
