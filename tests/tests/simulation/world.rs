//! All of one run that is not the client. A run stays on one thread, so its world belongs to that.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Instant;

use leveret_broker::internals::{ConnectionId, Event, Limits, Machine};
use leveret_codec::ReplyCode;

use crate::journal::trace;
use crate::ledger::Ledger;
use crate::network::Cable;
use crate::plan::Plan;
use crate::workload::WORK;

thread_local! {
    static PLAN: Cell<Option<Plan>> = const { Cell::new(None) };
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

pub(crate) struct World {
    pub(crate) broker: Machine,
    pub(crate) cables: BTreeMap<ConnectionId, Cable>,
    pub(crate) ledger: Ledger,
    pub(crate) refuses_dials: bool,
    /// While this is false there are no faults, delays or dropped futures.
    pub(crate) is_stormy: bool,
}

pub(crate) fn create(plan: Plan) {
    let mut broker = Machine::new(Limits::default());
    broker.record_events();
    PLAN.set(Some(plan));
    WORLD.set(Some(World {
        broker,
        cables: BTreeMap::new(),
        ledger: Ledger::default(),
        refuses_dials: false,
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

/// Acts on the broker, checks what it did, and wakes the cables that this concerns.
pub(crate) fn broker<T>(act: impl FnOnce(&mut Machine, Instant) -> T) -> T {
    with(|world| {
        let outcome = act(&mut world.broker, tokio::time::Instant::now().into_std());
        while let Some(event) = world.broker.poll_event() {
            world.check(event);
        }
        while let Some(id) = world.broker.poll_changed() {
            world.cables.get_mut(&id).into_iter().for_each(Cable::wake);
        }
        outcome
    })
}

impl World {
    /// The text of the channel closes that are faults, and not the client's doing.
    pub(crate) const INJECTED: &str = "injected";

    fn check(&mut self, event: Event) {
        match event {
            Event::Enqueued { queue, message } if queue == WORK => self.ledger.enqueued(&message),
            Event::Removed { queue, message, cause } if queue == WORK => {
                self.ledger.removed(&message, cause);
            }
            Event::Enqueued { .. } | Event::Removed { .. } => {}
            Event::ChannelError { code, text, .. } => {
                let is_provoked = matches!(code, ReplyCode::NOT_FOUND | ReplyCode::RESOURCE_LOCKED)
                    || text.as_bytes().ends_with(b"partial tx completion");
                assert!(is_provoked || text == Self::INJECTED, "the broker refused: {text}");
            }
            Event::ConnectionError { text, .. } => {
                let is_provoked = text.as_bytes().ends_with(b"was deleted before the commit");
                assert!(is_provoked, "the broker hung up: {text}");
            }
            Event::TimedOut { connection } => {
                trace!("{connection:?} has timed out");
                let is_damaged = self.cables[&connection].damage.is_some();
                assert!(is_damaged, "the client fell silent on a link that works");
            }
        }
    }
}
