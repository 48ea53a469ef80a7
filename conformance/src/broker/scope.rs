use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt;

use leveret_codec::{Method, ShortStr, exchange, queue};

pub(crate) const PREFIX: &str = "leveret-conformance.";

/// The names of one case, and what it has declared under them.
pub(super) struct Scope {
    prefix: String,
    names: Cell<u32>,
    declared: RefCell<BTreeSet<Resource>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Resource {
    Queue(ShortStr),
    Exchange(ShortStr),
}

impl Scope {
    pub(super) fn new() -> Self {
        let prefix = format!("{PREFIX}{:012x}", fastrand::u64(..1 << 48));
        Self { prefix, names: Cell::new(0), declared: RefCell::default() }
    }

    /// A name that nothing has yet.
    pub(super) fn name(&self) -> String {
        self.names.set(self.names.get() + 1);
        format!("{}.{}", self.prefix, self.names.get())
    }

    /// Remembers what `method` may create, even if the broker ought to refuse it. An exclusive
    /// queue counts too, in case it outlives its connection.
    pub(super) fn note(&self, method: &Method) {
        let (name, resource): (_, fn(_) -> _) = match method {
            Method::QueueDeclare(declare) if !declare.passive => (&declare.queue, Resource::Queue),
            Method::ExchangeDeclare(declare) if !declare.passive => {
                (&declare.exchange, Resource::Exchange)
            }
            _ => return,
        };
        if name.to_string().contains(&self.prefix) {
            self.declared.borrow_mut().insert(resource(name.clone()));
        }
    }

    pub(super) fn take_declared(&self) -> BTreeSet<Resource> {
        self.declared.take()
    }
}

impl Resource {
    pub(super) fn deletion(&self) -> Method {
        match self {
            Self::Queue(name) => queue::Delete { queue: name.clone(), ..Default::default() }.into(),
            Self::Exchange(name) => {
                exchange::Delete { exchange: name.clone(), ..Default::default() }.into()
            }
        }
    }

    pub(super) fn lookup(&self) -> Method {
        match self {
            Self::Queue(name) => {
                queue::Declare { queue: name.clone(), passive: true, ..Default::default() }.into()
            }
            Self::Exchange(name) => {
                exchange::Declare { exchange: name.clone(), passive: true, ..Default::default() }
                    .into()
            }
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(name) => write!(f, "queue {name}"),
            Self::Exchange(name) => write!(f, "exchange {name}"),
        }
    }
}
