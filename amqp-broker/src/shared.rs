//! The machine, shared by the tasks that serve its sockets.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};

use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};

use crate::machine::Machine;
use crate::model::{Addresses, Config, ConnectionId};

pub(crate) struct Shared {
    state: Mutex<State>,
    runtime: Handle,
    expiry_changed: Notify,
    /// Each task holds a receiver, so that their end can be awaited.
    tasks: watch::Sender<()>,
}

struct State {
    machine: Machine,
    wakers: BTreeMap<ConnectionId, Arc<Notify>>,
    /// The machine's next expiry, as last announced.
    expiry: Option<Instant>,
}

impl Shared {
    pub(crate) fn new(config: Config) -> Arc<Self> {
        let epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let machine = Machine::with_config(Config { epoch, ..config });
        let shared = Self {
            state: Mutex::new(State { machine, wakers: BTreeMap::new(), expiry: None }),
            runtime: Handle::current(),
            expiry_changed: Notify::new(),
            tasks: watch::Sender::new(()),
        };
        // The first time that the machine is told is the one that `epoch` dates.
        shared.update(Machine::handle_expiry);
        Arc::new(shared)
    }

    /// Expires messages and queues when they are due, for as long as it is polled.
    pub(crate) async fn run_expiry(self: Arc<Self>) {
        loop {
            let due = self.inspect(Machine::poll_expiry);
            tokio::select! {
                () = sleep_until(due) => {}
                () = self.expiry_changed.notified() => {}
            }
        }
    }

    /// Looks at the machine, once it has caught up with the time.
    pub(crate) fn inspect<T>(&self, look: impl FnOnce(&Machine) -> T) -> T {
        self.update(|machine, now| {
            machine.handle_expiry(now);
            look(machine)
        })
    }

    /// Changes the machine, and wakes the task of each connection that this affected.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Machine, Instant) -> T) -> T {
        let state = &mut *self.lock();
        let result = change(&mut state.machine, self.now());
        while let Some(id) = state.machine.poll_changed() {
            if let Some(waker) = state.wakers.get(&id) {
                waker.notify_one();
            }
        }
        let expiry = state.machine.poll_expiry();
        if mem::replace(&mut state.expiry, expiry) != expiry {
            self.expiry_changed.notify_one();
        }
        result
    }

    /// Adds a connection, which `changed` is told about until [`Shared::disconnect`].
    pub(crate) fn accept(
        &self,
        addresses: Option<Addresses>,
        changed: Arc<Notify>,
    ) -> ConnectionId {
        let id = self.update(Machine::accept);
        self.update(|machine, _| machine.set_addresses(id, addresses));
        self.lock().wakers.insert(id, changed);
        id
    }

    pub(crate) fn disconnect(&self, id: ConnectionId) {
        self.lock().wakers.remove(&id);
        self.update(|machine, now| machine.handle_disconnect(id, now));
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let running = self.tasks.subscribe();
        self.runtime.spawn(async move {
            task.await;
            drop(running);
        });
    }

    pub(crate) async fn all_closed(&self) {
        self.tasks.closed().await;
    }

    /// The time on the broker's own runtime, which may be paused, whichever thread asks.
    fn now(&self) -> Instant {
        let _entered = self.runtime.enter();
        tokio::time::Instant::now().into_std()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
