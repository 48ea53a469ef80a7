//! The client's way to the broker: random pieces and random delays, past a tap.

use std::io;
use std::time::{Duration, Instant};

use leveret_broker::internals::{ConnectionId, Machine};
use leveret_codec::WriteQueue;
use tokio::io::DuplexStream;
use tokio::time::sleep;

use crate::client::ledger::Ledger;
use crate::client::tap::Tap;
use crate::client::world::{self, plan};
use crate::network::{self, Direction, Health, Path, TICK};
use crate::random::{one_in, up_to};

/// One connection's way through the network, for as long as the broker knows of it.
pub(crate) struct Cable {
    pub(crate) health: Health,
    tap: Tap,
}

pub(crate) fn dial() -> io::Result<DuplexStream> {
    if world::with(|world| world.faults_in_force.iter().any(|fault| fault.refuses_dials())) {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    let id = world::broker(|broker, now| broker.accept(now));
    world::with(|world| {
        world.cables.insert(id, Cable { health: Health::default(), tap: Tap::new() });
        world.ledger.backlog.restart();
    });
    Ok(network::open(id, plan().pipe_bytes))
}

impl Path for ConnectionId {
    fn broker<T>(self, act: impl FnOnce(&mut Machine, ConnectionId, Instant) -> T) -> T {
        world::broker(|broker, now| act(broker, self, now))
    }

    fn health<T>(self, act: impl FnOnce(&mut Health) -> T) -> T {
        world::with(|world| act(&mut world.cables.get_mut(&self).unwrap().health))
    }

    fn shortest_timer(self) -> Duration {
        plan().ack_timeout.unwrap_or(TICK)
    }

    fn chunk_size(self) -> usize {
        fastrand::usize(1..=plan().longest_chunk)
    }

    fn buffer_bytes(self) -> usize {
        0
    }

    async fn travel(self, direction: Direction, bytes: usize) {
        if bytes == 0 {
            return;
        }
        if direction == Direction::ToBroker {
            world::ledger(|ledger| ledger.backlog.carried(bytes));
        }
        world::stir();
        let longest = plan().longest_delay;
        if !longest.is_zero() && world::is_stormy() && one_in(4) {
            sleep(up_to(longest)).await;
        }
    }

    fn deliver(self, bytes: &[u8]) {
        with_tap(self, |tap, ledger| tap.client_sent(bytes, ledger));
        world::broker(|broker, now| broker.handle_input(self, bytes, now));
    }

    fn tap(self, output: WriteQueue) -> WriteQueue {
        with_tap(self, |tap, ledger| tap.broker_sent(output, ledger))
    }

    fn forget(self) {
        world::with(|world| world.cables.remove(&self));
    }
}

fn with_tap<T>(id: ConnectionId, act: impl FnOnce(&mut Tap, &mut Ledger) -> T) -> T {
    world::with(|world| act(&mut world.cables.get_mut(&id).unwrap().tap, &mut world.ledger))
}
