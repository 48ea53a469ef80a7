//! A connection on a blocking socket.

use std::io::{Read, Write};
use std::net::TcpStream;

use amq_protocol::uri::AMQPUri;
use anyhow::{Context, Result, bail, ensure};
use leveret_benches::driver::Job;
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{
    Frame, FrameDecoder, Method, PROTOCOL_HEADER, Secret, basic, channel, connection,
};

use crate::frames::{self, Input};

/// The first channel.
pub(crate) const CHANNEL: u16 = 1;

pub(crate) struct Wire {
    pub(crate) socket: TcpStream,
    pub(crate) input: Input,
    /// The highest number confirmed. One queue confirms in order.
    confirmed: u64,
}

impl Wire {
    /// Logs in, and opens the job's channels.
    pub(crate) fn open(job: &Job) -> Result<Self> {
        ensure!(job.ca_file().is_none(), "this driver has no TLS");
        let AMQPUri { authority: at, vhost, .. } = job.url.parse().map_err(anyhow::Error::msg)?;
        let socket = TcpStream::connect((at.host, at.port))?;
        socket.set_nodelay(true)?;
        let mut wire = Self { socket, input: Input::new(), confirmed: 0 };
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
        for id in CHANNEL..=job.channels().try_into()? {
            wire.call::<channel::OpenOk>(id, channel::Open::default())?;
        }
        Ok(wire)
    }

    pub(crate) fn subscribe(&mut self, job: &Job) -> Result<()> {
        let qos = basic::Qos { prefetch_count: job.window, ..Default::default() };
        self.call::<basic::QosOk>(CHANNEL, qos)?;
        let queue = job.queue.as_str().try_into()?;
        self.call::<basic::ConsumeOk>(CHANNEL, basic::Consume { queue, ..Default::default() })?;
        Ok(())
    }

    pub(crate) fn await_confirm(&mut self, number: usize) -> Result<()> {
        while self.confirmed < number as u64 {
            let (_, tag) = frames::confirm(self.frame()?)?;
            self.confirmed = self.confirmed.max(tag);
        }
        Ok(())
    }

    pub(crate) fn call<T: TryFrom<Method>>(
        &mut self,
        channel: u16,
        method: impl Into<Method>,
    ) -> Result<T> {
        self.send(channel, method)?;
        self.expect()
    }

    pub(crate) fn send(&mut self, channel: u16, method: impl Into<Method>) -> Result<()> {
        Ok(self.socket.write_all(&frames::method(channel, method)?)?)
    }

    fn expect<T: TryFrom<Method>>(&mut self) -> Result<T> {
        let frame = FrameDecoder::new().decode(&mut self.frame()?.into())?;
        let Some(Frame::Method { method, .. }) = frame else { bail!("unexpected {frame:?}") };
        method.clone().try_into().ok().with_context(|| format!("unexpected {method:?}"))
    }

    /// The next frame, with its framing.
    pub(crate) fn frame(&mut self) -> Result<&[u8]> {
        loop {
            if let Some(length) = self.input.next_length() {
                return Ok(self.input.take(length));
            }
            let read = self.socket.read(self.input.room())?;
            self.input.filled(read)?;
        }
    }
}
