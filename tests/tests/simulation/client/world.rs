//! All of one run that is not the client. A run stays on one thread, so its world belongs to that.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use leveret_broker::internals::{Config, ConnectionId, Event, Machine};
use leveret_codec::ReplyCode;
use leveret_conn::{Connection, Status};

use crate::brokers::{RESTARTING, is_ack_timeout};
use crate::client::faults::Fault;
use crate::client::ledger::Ledger;
use crate::client::network::Cable;
use crate::client::plan::Plan;
use crate::client::stream::StreamLog;
use crate::client::workload::{LOG, WORK};
use crate::journal::{milestone, trace};

/// Longer than any delay of the network's.
const LULL: Duration = Duration::from_millis(100);

thread_local! {
    static PLAN: Cell<Option<Plan>> = const { Cell::new(None) };
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

pub(crate) struct World {
    pub(crate) broker: Machine,
    pub(crate) cables: BTreeMap<ConnectionId, Cable>,
    pub(crate) ledger: Ledger,
    pub(crate) log: StreamLog,
    pub(crate) client: Option<Connection>,
    pub(crate) faults_in_force: Vec<Fault>,
    /// When bytes last moved, or a fault began or ended.
    last_stirred: tokio::time::Instant,
    /// While this is false there are no faults, delays or dropped futures.
    pub(crate) is_stormy: bool,
}

pub(crate) fn create(plan: Plan) {
    let mut broker = Machine::with_config(Config { like: plan.like, ..Config::default() });
    broker.record_events();
    PLAN.set(Some(plan));
    WORLD.set(Some(World {
        broker,
        cables: BTreeMap::new(),
        ledger: Ledger::default(),
        log: StreamLog::default(),
        client: None,
        faults_in_force: Vec::new(),
        last_stirred: tokio::time::Instant::now(),
        is_stormy: false,
    }));
}

pub(crate) fn plan() -> Plan {
    PLAN.get().expect("there is a world")
}

pub(crate) fn with<T>(act: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(|world| act(world.as_mut().expect("there is a world")))
}

pub(crate) fn ledger<T>(act: impl FnOnce(&mut Ledger) -> T) -> T {
    with(|world| act(&mut world.ledger))
}

pub(crate) fn is_stormy() -> bool {
    with(|world| world.is_stormy)
}

pub(crate) fn stir() {
    with(|world| world.last_stirred = tokio::time::Instant::now());
}

/// Whether nothing is under way and nothing is in the way, so that no call has a reason to wait.
pub(crate) fn is_at_rest() -> bool {
    with(|world| {
        let status = world.client.as_ref().map(Connection::status);
        world.last_stirred.elapsed() > LULL
            && !world.faults_in_force.iter().any(|fault| fault.stalls())
            && world.is_whole()
            && !matches!(status, Some(Status::Recovering(_)))
    })
}

/// Acts on the broker, checks what it did, and wakes the cables that this concerns.
pub(crate) fn broker<T>(act: impl FnOnce(&mut Machine, Instant) -> T) -> T {
    with(|world| {
        let outcome = act(&mut world.broker, tokio::time::Instant::now().into_std());
        while let Some(event) = world.broker.poll_event() {
            world.check(event);
        }
        while let Some(id) = world.broker.poll_changed() {
            world.cables.get_mut(&id).into_iter().for_each(|cable| cable.health.wake());
        }
        outcome
    })
}

impl World {
    /// The text of the channel closes that are faults, and not the client's doing.
    pub(crate) const INJECTED: &str = "injected";

    /// Whether the broker has dropped every damaged cable.
    pub(crate) fn is_whole(&self) -> bool {
        self.cables.values().all(|cable| cable.health.damage.is_none())
    }

    fn check(&mut self, event: Event) {
        match event {
            Event::Enqueued { queue, message } if queue == WORK => self.ledger.enqueued(&message),
            Event::Removed { queue, message, cause } if queue == WORK => {
                self.ledger.removed(&message, cause);
            }
            Event::Enqueued { queue, message } if queue == LOG => self.log.appended(&message),
            Event::Removed { queue, .. } if queue == LOG => self.log.trimmed(),
            Event::Enqueued { .. } | Event::Removed { .. } => {}
            Event::ChannelError { text, .. } if is_ack_timeout(&text) => {
                assert!(plan().ack_timeout.is_some(), "the broker refused: {text}");
                milestone("ack timeout");
            }
            Event::ChannelError { code, text, .. } => {
                let is_provoked = matches!(code, ReplyCode::NOT_FOUND | ReplyCode::RESOURCE_LOCKED)
                    || text.as_bytes().ends_with(b"partial tx completion");
                assert!(is_provoked || text == Self::INJECTED, "the broker refused: {text}");
            }
            Event::ConnectionError { code: RESTARTING, .. } => {}
            Event::ConnectionError { text, .. } => {
                let is_provoked =
                    text.to_string().contains("failed to deliver message: {not_found");
                assert!(is_provoked, "the broker hung up: {text}");
            }
            Event::TimedOut { connection } => {
                trace!("{connection:?} has timed out");
                let is_damaged = self.cables[&connection].health.damage.is_some();
                assert!(is_damaged, "the client fell silent on a link that works");
            }
        }
    }
}
