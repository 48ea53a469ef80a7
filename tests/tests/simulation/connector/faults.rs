//! What goes wrong, and when.

use std::time::Duration;

use leveret_codec::ReplyCode;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::operator::{DESTINATION, SOURCE};
use super::plan::{Job, Plan, Policy};
use super::world::{self, Side, plan};
use crate::journal::{milestone, trace};
use crate::network::{Damage, Direction};
use crate::random::{one_in, pick, up_to};

const MOST_FAULTS: usize = 6;
const TRIGGER_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Cut(Damage),
    /// A cut, after which dials are refused.
    Outage,
    /// The broker closes its connections, forgets what is transient, and refuses dials meanwhile.
    Restart,
    /// Bytes are held up, and none is lost.
    Pause,
    PauseOneWay(Direction),
    Silence,
    Block,
    Nack,
    /// Confirms are held, and let go in any order.
    Reorder,
    CloseChannels,
    CancelConsumers,

    /// Every queue is said to have no messages.
    FalseLength,
    /// Every queue is said to have neither messages nor consumers.
    FalseCounts,
    /// The queue's node is down: its consumers are cancelled, and it is not found.
    QueueDown,
    /// The queue's node is down, and what is published for it comes back as unroutable.
    FalseReturns,
    /// Each publish closes its channel with code 406.
    LowDisk,
    DenyPassive,
    NackBeforeReturn,

    /// The sink in memory takes nothing, and a host engine does not poll.
    StallSink,
    FailSink,
    FailTransform,
}

impl Fault {
    pub(super) const ALL: [Self; 25] = [
        Self::Cut(Damage::BothKnow),
        Self::Cut(Damage::ClientKnows),
        Self::Cut(Damage::BrokerKnows),
        Self::Cut(Damage::NeitherKnows),
        Self::Outage,
        Self::Restart,
        Self::Pause,
        Self::PauseOneWay(Direction::ToBroker),
        Self::PauseOneWay(Direction::ToClient),
        Self::Silence,
        Self::Block,
        Self::Nack,
        Self::Reorder,
        Self::CloseChannels,
        Self::CancelConsumers,
        Self::FalseLength,
        Self::FalseCounts,
        Self::QueueDown,
        Self::FalseReturns,
        Self::LowDisk,
        Self::DenyPassive,
        Self::NackBeforeReturn,
        Self::StallSink,
        Self::FailSink,
        Self::FailTransform,
    ];

    pub(super) fn suits(self, plan: &Plan) -> bool {
        match self {
            // Only missed heartbeats would bring it to light.
            Self::Cut(damage) => damage == Damage::BothKnow || !plan.heartbeat.is_zero(),
            Self::Block | Self::Nack | Self::Reorder | Self::LowDisk => plan.job.publishes(),
            Self::NackBeforeReturn => plan.job.publishes() && plan.has_misfits,
            // Any other policy takes the broker at its word.
            Self::FalseReturns => {
                plan.policy == Policy::Hold
                    && plan.job.publishes()
                    && plan.job != Job::QueueFederation
            }
            Self::StallSink | Self::FailSink => !plan.job.publishes(),
            Self::FailTransform => plan.job.has_transform(),
            _ => true,
        }
    }

    /// One plan in so many has it. A late answer leaves more in doubt than any refusal does.
    pub(super) fn odds(self) -> u32 {
        match self {
            Self::Pause | Self::PauseOneWay(_) | Self::Silence => 3,
            // Few plans suit these.
            Self::NackBeforeReturn | Self::FalseReturns => 1,
            _ => 6,
        }
    }

    /// Whether a job that has started, and whose connections recover, may fail with what a broker
    /// says under it.
    fn may_be_final(self) -> bool {
        matches!(self, Self::CloseChannels | Self::DenyPassive)
    }

    fn choose_side(self) -> Side {
        match self {
            Self::Block | Self::Nack | Self::Reorder | Self::LowDisk | Self::NackBeforeReturn => {
                Side::Downstream
            }
            Self::StallSink | Self::FailSink | Self::FailTransform => Side::Downstream,
            Self::FalseReturns => Side::Downstream,
            Self::CancelConsumers if plan().job != Job::QueueFederation => Side::Upstream,
            _ if plan().job.publishes() => pick([Side::Upstream, Side::Downstream]),
            _ => Side::Upstream,
        }
    }

    async fn strike(self) {
        let (side, timeout) = (self.choose_side(), plan().timeout);
        let length = match one_in(3) {
            // The client gives up on a reply, which then comes after all.
            true => timeout + up_to(timeout / 4),
            false => up_to(pick([Duration::from_millis(200), timeout / 2, timeout * 2])),
        };
        trace!("fault: {self:?} at {side:?}");
        world::change(|world| world.faults_in_force.push((side, self)));
        world::audit(|audit| audit.note_setback());
        note_disturbance();
        self.begin(side);
        apply(side);
        if self == Self::Reorder {
            let _ = tokio::time::timeout(length, release_confirms(length / 10)).await;
        } else {
            sleep(length).await;
        }
        trace!("fault over: {self:?} at {side:?}");
        world::change(|world| {
            let index = world.faults_in_force.iter().position(|fault| *fault == (side, self));
            world.faults_in_force.remove(index.expect("it is in force"));
        });
        apply(side);
    }

    fn begin(self, side: Side) {
        match self {
            Self::Cut(damage) => cut(side, damage, one_in(3)),
            Self::Outage => cut(side, Damage::BothKnow, false),
            Self::Restart => {
                milestone("restart");
                world::broker(side, |broker, now| broker.restart(now));
                // A broker that is killed sends no close.
                if one_in(3) {
                    cut(side, Damage::BothKnow, false);
                }
            }
            Self::CloseChannels => world::broker(side, |broker, now| {
                broker.close_channels(ReplyCode::PRECONDITION_FAILED, "injected", now);
            }),
            Self::CancelConsumers | Self::QueueDown => {
                let queue = if side == Side::Upstream { SOURCE } else { DESTINATION };
                world::broker(side, |broker, now| broker.cancel_consumers(queue, now));
                drop_dead_connections(side);
            }
            _ => {}
        }
    }
}

/// Strikes with the plan's faults, which may overlap, and ends when the last is over.
pub(super) async fn storm() {
    let faults: Vec<_> = plan().faults.into_iter().flatten().collect();
    let mut strikes = JoinSet::new();
    for _ in 0..fastrand::usize(1..=MOST_FAULTS) {
        let Some(&fault) = fastrand::choice(&faults) else { break };
        some_time().await;
        strikes.spawn(fault.strike());
    }
    strikes.join_all().await;
    trace!("the faults are over");
    world::change(|world| world.is_stormy = false);
}

/// Ends at a random moment. A job may do all its work in no time, so traffic counts as time too.
pub(super) async fn some_time() {
    if plan().trigger.is_some() && !one_in(3) {
        let seen = world::audit(|audit| audit.triggers);
        let _ = timeout(TRIGGER_PATIENCE, world::until(|world| world.audit.triggers > seen)).await;
        return;
    }
    let longest = up_to(plan().longest_gap);
    let pieces = fastrand::usize(1..pick([3, 10, 60, 300]));
    let traffic = world::with(|world| world.traffic) + pieces;
    let _ = timeout(longest, world::until(|world| world.traffic >= traffic)).await;
}

/// Tells the audit of the faults that are in force.
pub(super) fn note_disturbance() {
    world::with(|world| {
        for (_, fault) in &world.faults_in_force {
            world.audit.run.is_disturbed = true;
            world.audit.run.may_be_refused |= fault.may_be_final();
        }
    });
}

pub(super) fn cut(side: Side, damage: Damage, spares_some: bool) {
    world::with(|world| {
        for (id, cable) in &mut world.cables {
            if id.0 == side && !(spares_some && fastrand::bool()) {
                cable.health.cut(damage);
            }
        }
    });
}

/// A real broker's cancel requeues what the consumer held. A tap does that only on a link that works.
fn drop_dead_connections(side: Side) {
    let dead: Vec<_> = world::with(|world| {
        let cables =
            world.cables.iter().filter(|(id, cable)| id.0 == side && cable.health.damage.is_some());
        cables.map(|(id, _)| id.1).collect()
    });
    world::broker(side, |broker, now| {
        dead.into_iter().for_each(|id| broker.handle_disconnect(id, now))
    });
}

/// Makes a broker and its cables follow the faults that are in force.
fn apply(side: Side) {
    let [silent, blocks, nacks, is_down, holds] =
        [Fault::Silence, Fault::Block, Fault::Nack, Fault::QueueDown, Fault::Reorder]
            .map(|fault| world::suffers(side, fault));
    world::broker(side, |broker, now| {
        broker.nack_publishes(nacks || is_down);
        match blocks {
            true => broker.block("low on memory"),
            false => broker.unblock(now),
        }
        broker.hold_confirms(holds, now);
        broker.go_silent(silent, now);
    });
    world::with(|world| world.cables.values_mut().for_each(|cable| cable.health.wake()));
}

async fn release_confirms(pace: Duration) {
    loop {
        sleep(up_to(pace) + Duration::from_millis(1)).await;
        world::broker(Side::Downstream, |broker, _| {
            if let Some(confirm) = fastrand::choice(broker.held_confirms()) {
                broker.release_confirm(confirm, one_in(3));
            }
        });
    }
}
