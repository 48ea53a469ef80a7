//! The machine, shared by the tasks that serve its sockets.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};

use crate::machine::{Config, ConnectionId, Machine};

pub(crate) struct Hub {
    state: Mutex<State>,
    runtime: Handle,
    /// Each task holds a receiver, so that their end can be awaited.
    tasks: watch::Sender<()>,
}

struct State {
    machine: Machine,
    wakers: BTreeMap<ConnectionId, Arc<Notify>>,
}

impl Hub {
    pub(crate) fn new(config: Config) -> Self {
        let state = State { machine: Machine::with_config(config), wakers: BTreeMap::new() };
        Self { state: Mutex::new(state), runtime: Handle::current(), tasks: watch::Sender::new(()) }
    }

    pub(crate) fn inspect<T>(&self, look: impl FnOnce(&Machine) -> T) -> T {
        look(&self.lock().machine)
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
        result
    }

    /// Adds a connection, which `changed` is told about until [`Hub::disconnect`].
    pub(crate) fn accept(&self, changed: Arc<Notify>) -> ConnectionId {
        let mut state = self.lock();
        let id = state.machine.accept(self.now());
        state.wakers.insert(id, changed);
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
