//! All of one seed that is not the job. A seed stays on one thread, so its world belongs to that.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use leveret_broker::internals::{Config, ConnectionId, Event, Limits, Machine, Removal};

use super::audit::Audit;
use super::faults::Fault;
use super::network::{Cable, CableId};
use super::operator::{DEAD_LETTERS, DESTINATION, SOURCE};
use super::plan::Plan;
use crate::brokers::{RESTARTING, is_ack_timeout};
use crate::journal::{milestone, trace};

/// More than every message of a run could cause.
const MOST_REFUSALS_A_SECOND: usize = 300;

thread_local! {
    static PLAN: Cell<Option<Plan>> = const { Cell::new(None) };
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

/// One of the two brokers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    Upstream,
    Downstream,
}

pub(super) struct World {
    brokers: [Machine; 2],
    pub(super) cables: BTreeMap<CableId, Cable>,
    pub(super) audit: Audit,
    /// One that has struck twice is here twice.
    pub(super) faults_in_force: Vec<(Side, Fault)>,
    pub(super) is_stormy: bool,
    /// How many pieces have crossed the network.
    pub(super) traffic: usize,
    /// When each channel that a broker has closed in the last second was closed.
    refusals: VecDeque<Instant>,
    waiting: Vec<Waker>,
}

pub(super) fn create(plan: Plan) {
    let limits = Limits { message_bytes: plan.longest_body as u64, ..Limits::default() };
    let upstream =
        Config { like: plan.like, consumer_timeout: plan.ack_timeout, ..Config::default() };
    let downstream = Config { like: plan.like, limits, ..Config::default() };
    let mut brokers = [upstream, downstream].map(Machine::with_config);
    brokers.iter_mut().for_each(Machine::record_events);
    PLAN.set(Some(plan));
    WORLD.set(Some(World {
        brokers,
        cables: BTreeMap::new(),
        audit: Audit::default(),
        faults_in_force: Vec::new(),
        is_stormy: true,
        traffic: 0,
        refusals: VecDeque::new(),
        waiting: Vec::new(),
    }));
}

pub(super) fn plan() -> Plan {
    PLAN.get().expect("there is a world")
}

pub(super) fn with<T>(act: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(|world| act(world.as_mut().expect("there is a world")))
}

pub(super) fn audit<T>(act: impl FnOnce(&mut Audit) -> T) -> T {
    with(|world| act(&mut world.audit))
}

pub(super) fn suffers(side: Side, fault: Fault) -> bool {
    with(|world| world.faults_in_force.contains(&(side, fault)))
}

/// Changes something that [`until`] may be waiting for.
pub(super) fn change<T>(act: impl FnOnce(&mut World) -> T) -> T {
    with(|world| {
        world.waiting.drain(..).for_each(Waker::wake);
        act(world)
    })
}

pub(super) async fn until(holds: impl Fn(&World) -> bool) {
    poll_fn(|cx| {
        with(|world| {
            if holds(world) {
                return Poll::Ready(());
            }
            if !world.waiting.iter().any(|waker| waker.will_wake(cx.waker())) {
                world.waiting.push(cx.waker().clone());
            }
            Poll::Pending
        })
    })
    .await
}

/// Acts on a broker, checks what it did, and wakes the cables that this concerns.
pub(super) fn broker<T>(side: Side, act: impl FnOnce(&mut Machine, Instant) -> T) -> T {
    with(|world| {
        let now = tokio::time::Instant::now().into_std();
        let broker = &mut world.brokers[side as usize];
        let outcome = act(broker, now);
        while let Some(id) = broker.poll_changed() {
            match world.cables.get_mut(&CableId(side, id)) {
                Some(cable) => cable.health.wake(),
                // It is the operator's, who reads no answers.
                None => while broker.poll_transmit(id, now).is_some() {},
            }
        }
        while let Some(event) = world.brokers[side as usize].poll_event() {
            world.check(side, event, now);
        }
        outcome
    })
}

impl World {
    fn check(&mut self, side: Side, event: Event, now: Instant) {
        match event {
            Event::Enqueued { queue, message } if queue == SOURCE => self.audit.enqueued(&message),
            Event::Enqueued { queue, message } if queue == DESTINATION => {
                self.audit.stored(&message);
            }
            Event::Enqueued { queue, message } if queue == DEAD_LETTERS => {
                self.audit.dead_lettered(&message);
            }
            Event::Removed { queue, message, cause } if queue == SOURCE => {
                self.audit.removed(&message, cause);
            }
            Event::Removed { queue, cause: Removal::Restarted, .. } => {
                panic!("a message in {queue} was not persistent")
            }
            Event::Enqueued { .. } | Event::Removed { .. } => {}
            Event::ChannelError { text, .. } => {
                self.refusals.retain(|&earlier| now - earlier < Duration::from_secs(1));
                self.refusals.push_back(now);
                assert!(
                    self.refusals.len() < MOST_REFUSALS_A_SECOND,
                    "it retries with no pause: {text}"
                );
                let is_bad_tag = text.to_string().contains("unknown delivery tag");
                assert!(!is_bad_tag, "the broker refused: {text}");
                if is_ack_timeout(&text) {
                    milestone("ack timeout");
                    self.audit.note_setback();
                }
            }
            Event::ConnectionError { code: RESTARTING, .. } => {}
            // Where a refusal hides the queue's type, the source asks by a get, on a spare connection.
            Event::ConnectionError { text, .. }
                if self.audit.run.may_be_refused && text.to_string().contains("basic.get not") => {}
            Event::ConnectionError { text, .. } => panic!("the broker hung up: {text}"),
            Event::TimedOut { connection } => self.check_timeout(side, connection),
        }
    }

    fn check_timeout(&self, side: Side, connection: ConnectionId) {
        let id = CableId(side, connection);
        trace!("{id:?} has timed out");
        assert!(self.audit.run.is_disturbed, "{id:?} fell silent without a fault");
    }
}
