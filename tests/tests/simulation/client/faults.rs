//! What goes wrong, and when.

use std::time::Duration;

use leveret_codec::ReplyCode;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::client::workload::{LOG, WORK};
use crate::client::world::{self, World, plan};
use crate::journal::{milestone, trace};
use crate::network::Damage;
use crate::random::{one_in, pick, up_to};

const MOST_FAULTS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Cut(Damage),
    /// A cut, after which dials are refused.
    Outage,
    /// The broker closes its connections, forgets what is transient, and refuses dials meanwhile.
    Restart,
    Silence,
    Block,
    Nack,
    /// Confirms are held, and let go in any order.
    Reorder,
    CloseChannels,
    CancelConsumers,
}

impl Fault {
    pub(crate) const ALL: [Self; 11] = [
        Self::Cut(Damage::BothKnow),
        Self::Cut(Damage::ClientKnows),
        Self::Cut(Damage::NeitherKnows),
        Self::Outage,
        Self::Restart,
        Self::Silence,
        Self::Block,
        Self::Nack,
        Self::Reorder,
        Self::CloseChannels,
        Self::CancelConsumers,
    ];

    /// Whether only missed heartbeats would bring it to light.
    pub(crate) fn needs_heartbeats(self) -> bool {
        matches!(self, Self::Cut(damage) if damage != Damage::BothKnow)
    }

    pub(crate) fn refuses_dials(self) -> bool {
        matches!(self, Self::Outage | Self::Restart)
    }

    /// Whether it holds back the broker's answers while it lasts.
    pub(crate) fn stalls(self) -> bool {
        matches!(self, Self::Silence | Self::Block | Self::Reorder)
    }

    async fn strike(self) {
        let length =
            up_to(pick([Duration::from_millis(50), plan().timeout / 2, plan().timeout * 3]));
        trace!("fault: {self:?}");
        self.set(true);
        match self {
            Self::Reorder => release_confirms(length).await,
            _ => sleep(length).await,
        }
        trace!("fault over: {self:?}");
        self.set(false);
    }

    fn set(self, on: bool) {
        world::stir();
        world::with(|world| {
            world.faults_in_force.retain(|fault| *fault != self);
            world.faults_in_force.extend(on.then_some(self));
        });
        match (self, on) {
            (Self::Cut(damage), true) => cut(damage),
            (Self::Outage, true) => cut(Damage::BothKnow),
            (Self::Restart, true) => restart(),
            _ => world::broker(|broker, now| match (self, on) {
                (Self::Silence, _) => broker.go_silent(on, now),
                (Self::Block, true) => broker.block("low on memory"),
                (Self::Block, false) => broker.unblock(now),
                (Self::Nack, _) => broker.nack_publishes(on),
                (Self::Reorder, _) => broker.hold_confirms(on, now),
                (Self::CloseChannels, true) => {
                    broker.close_channels(ReplyCode::PRECONDITION_FAILED, World::INJECTED, now);
                }
                (Self::CancelConsumers, true) => {
                    [WORK, LOG].into_iter().for_each(|queue| broker.cancel_consumers(queue, now));
                }
                _ => {}
            }),
        }
    }
}

/// Strikes with the plan's faults, which may overlap, until it is dropped.
pub(crate) async fn storm() {
    let faults: Vec<_> = plan().faults.into_iter().flatten().collect();
    let mut strikes = JoinSet::new();
    for fault in (0..MOST_FAULTS).filter_map(|_| fastrand::choice(&faults).copied()) {
        // One fault hard on another's heels lands in the middle of recovery.
        let gap =
            if one_in(3) { plan().first_backoff * 2 } else { plan().longest_gap_between_faults };
        sleep(up_to(gap)).await;
        strikes.spawn(fault.strike());
    }
    std::future::pending().await
}

/// Ends every fault. A cable that is damaged stays so.
pub(crate) fn clear() {
    trace!("the faults are over");
    world::with(|world| world.is_stormy = false);
    Fault::ALL.into_iter().for_each(|fault| fault.set(false));
}

fn cut(damage: Damage) {
    world::with(|world| {
        for cable in world.cables.values_mut() {
            cable.health.cut(damage);
        }
    });
}

fn restart() {
    milestone("restart");
    world::broker(|broker, now| broker.restart(now));
    // A broker that is killed sends no close.
    if one_in(3) {
        cut(Damage::BothKnow);
    }
}

async fn release_confirms(length: Duration) {
    let (start, pace) = (Instant::now(), pick([length / 30, length / 3]));
    while start.elapsed() < length {
        sleep(up_to(pace) + Duration::from_millis(1)).await;
        world::broker(|broker, _| {
            if let Some(confirm) = fastrand::choice(broker.held_confirms()) {
                broker.release_confirm(confirm, one_in(3));
            }
        });
    }
}
