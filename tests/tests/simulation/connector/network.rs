//! A job's way to each broker: as slow as the plan says, and past a tap that may mislead.

use std::future::ready;
use std::io;
use std::time::{Duration, Instant};

use bytes::Buf;
use leveret_broker::internals::{ConnectionId, Machine};
use leveret_codec::WriteQueue;
use leveret_conn::{Connection, ConnectionBuilder, Recovery};
use tokio::io::DuplexStream;
use tokio::task::yield_now;
use tokio::time::sleep;

use super::faults::Fault;
use super::tap::{Scene, Tap};
use super::world::{self, Side, plan};
use crate::network::{self, Direction, Health, Path};
use crate::random::{one_in, up_to};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CableId(pub(super) Side, pub(super) ConnectionId);

pub(super) struct Cable {
    pub(super) health: Health,
    tap: Tap,
}

pub(super) fn builder(side: Side) -> ConnectionBuilder {
    let recovery = Recovery::new().backoff(Duration::from_millis(100), Duration::from_secs(2));
    Connection::builder(format!("amqp://{side:?}.invalid"))
        .transport(move |_, _| ready(dial(side)))
        .heartbeat(plan().heartbeat)
        .timeout(plan().timeout)
        .recovery(plan().recovers.then_some(recovery))
}

fn dial(side: Side) -> io::Result<DuplexStream> {
    if world::suffers(side, Fault::Outage) || world::suffers(side, Fault::Restart) {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    let id = CableId(side, world::broker(side, |broker, now| broker.accept(now)));
    world::with(|world| {
        world.cables.insert(id, Cable { health: Health::default(), tap: Tap::new() });
        world.audit.run.dials += 1;
    });
    Ok(network::open(id, plan().pipe_bytes))
}

impl CableId {
    /// Uses the tap, and gives the broker whatever the tap then has for it.
    fn with_tap<T>(self, act: impl FnOnce(&mut Tap, &mut Scene<'_>) -> T) -> T {
        let (outcome, mut input) = world::change(|world| {
            let tap = &mut world.cables.get_mut(&self).unwrap().tap;
            let (faults, audit) = (&world.faults_in_force, &mut world.audit);
            (act(tap, &mut Scene { cable: self, faults, audit }), tap.take_input())
        });
        if !input.is_empty() {
            let input = input.copy_to_bytes(input.len());
            self.broker(|broker, id, now| broker.handle_input(id, &input, now));
        }
        outcome
    }
}

impl Path for CableId {
    fn broker<T>(self, act: impl FnOnce(&mut Machine, ConnectionId, Instant) -> T) -> T {
        world::broker(self.0, |broker, now| act(broker, self.1, now))
    }

    fn health<T>(self, act: impl FnOnce(&mut Health) -> T) -> T {
        world::with(|world| act(&mut world.cables.get_mut(&self).unwrap().health))
    }

    fn chunk_size(self) -> usize {
        fastrand::usize(1..=plan().longest_chunk)
    }

    fn buffer_bytes(self) -> usize {
        plan().pipe_bytes
    }

    async fn travel(self, direction: Direction, bytes: usize) {
        world::change(|world| world.traffic += 1);
        // A fault that waits for traffic can then strike ahead of this very piece.
        if world::with(|world| world.is_stormy) {
            yield_now().await;
        }
        let at_rate = |rate| Duration::from_secs_f64(bytes as f64 / rate as f64);
        let mut time = plan().bytes_per_second.map_or(Duration::ZERO, at_rate);
        if one_in(4) {
            time += up_to(plan().longest_delay);
        }
        if !time.is_zero() {
            sleep(time).await;
        }
        let pauses = [Fault::Pause, Fault::PauseOneWay(direction)];
        let is_paused = || pauses.iter().any(|&pause| world::suffers(self.0, pause));
        network::until(self, || (!is_paused()).then_some(())).await;
    }

    fn deliver(self, bytes: &[u8]) {
        self.with_tap(|tap, scene| tap.client_sent(bytes, scene));
        // The tap holds back part of a frame, which is a sign of life all the same.
        self.broker(|broker, id, now| broker.handle_input(id, &[], now));
    }

    fn tap(self, output: WriteQueue) -> WriteQueue {
        self.with_tap(|tap, scene| tap.broker_sent(output, scene))
    }

    fn forget(self) {
        world::change(|world| world.cables.remove(&self));
    }
}
