//! A proxy that makes a sound broker look faulty.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use leveret_codec::{Frame, FrameDecoder, Method};

use super::Embedded;
use crate::Target;
use crate::wire::raw;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sender {
    Client,
    Broker,
}

/// What to pass on in place of a frame. `None` cuts the connection.
pub(super) type Rewrite = Arc<dyn Fn(Sender, Frame) -> Option<Vec<Frame>> + Send + Sync>;

pub(super) struct Proxy {
    pub(super) address: SocketAddr,
    is_dropped: Arc<AtomicBool>,
}

impl Proxy {
    pub(super) fn start(embedded: &Embedded, rewrite: Rewrite) -> Self {
        let upstream = embedded.broker.address();
        Self::towards(move || upstream, rewrite)
    }

    /// For an upstream whose address is known only once a client has come.
    pub(super) fn towards(
        upstream: impl Fn() -> SocketAddr + Send + 'static,
        rewrite: Rewrite,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), is_dropped: Arc::default() };
        let is_dropped = Arc::clone(&proxy.is_dropped);
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !is_dropped.load(Ordering::SeqCst)) {
                let (client, broker) = (client.unwrap(), TcpStream::connect(upstream()).unwrap());
                relay(Sender::Client, &client, &broker, Arc::clone(&rewrite));
                relay(Sender::Broker, &broker, &client, Arc::clone(&rewrite));
            }
        });
        proxy
    }

    pub(super) fn target(&self) -> Target {
        Target::new("127.0.0.1", self.address.port())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::SeqCst);
        // Wakes the listener.
        _ = TcpStream::connect(self.address);
    }
}

fn relay(sender: Sender, from: &TcpStream, to: &TcpStream, rewrite: Rewrite) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let (mut decoder, mut buffer, mut block) =
            (FrameDecoder::new(), BytesMut::new(), [0; 4096]);
        'stream: while let Ok(length @ 1..) = from.read(&mut block) {
            buffer.extend_from_slice(&block[..length]);
            while let Some(frame) =
                decoder.decode(&mut buffer).expect("the case sends valid frames")
            {
                let Some(frames) = rewrite(sender, frame) else { break 'stream };
                _ = to.write_all(&raw::encode(&frames));
            }
        }
        _ = to.shutdown(Shutdown::Both);
    });
}

/// Changes each `M` on its way.
pub(super) fn edit<M: TryFrom<Method> + Into<Method> + 'static>(change: fn(&mut M)) -> Rewrite {
    replace(move |mut method: M| {
        change(&mut method);
        Some(vec![method.into()])
    })
}

/// Loses each `M`.
pub(super) fn lose<M: TryFrom<Method> + 'static>() -> Rewrite {
    replace(|_: M| Some(Vec::new()))
}

/// Passes on other methods in place of each `M`.
pub(super) fn replace<M: TryFrom<Method>>(
    by: impl Fn(M) -> Option<Vec<Method>> + Send + Sync + 'static,
) -> Rewrite {
    Arc::new(move |_, frame| {
        if let Frame::Method { channel, ref method } = frame
            && let Ok(method) = M::try_from(method.clone())
        {
            let frames = by(method)?.into_iter().map(|method| Frame::Method { channel, method });
            return Some(frames.collect());
        }
        Some(vec![frame])
    })
}

/// Passes on one side's heartbeats only every three seconds.
pub(super) fn slow_heartbeats(of: Sender) -> Rewrite {
    let due = Mutex::new(Instant::now());
    Arc::new(move |sender, frame| {
        if sender == of && frame == Frame::Heartbeat {
            let mut due = due.lock().unwrap();
            if Instant::now() < *due {
                return Some(Vec::new());
            }
            *due = Instant::now() + Duration::from_secs(3);
        }
        Some(vec![frame])
    })
}

/// Passes on other frames in place of each of one side's.
pub(super) fn frames(of: Sender, by: fn(Frame) -> Vec<Frame>) -> Rewrite {
    Arc::new(move |sender, frame| Some(if sender == of { by(frame) } else { vec![frame] }))
}
