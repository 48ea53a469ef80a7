//! What the HTTP API sees of the machine, and does to it.

use std::time::Instant;

use super::Machine;
use super::connection::ConnectionView;
use crate::model::{Addresses, ConnectionId, Refusal};
use crate::store::Store;

impl Machine {
    /// Lets `change` use [`store_mut`](Self::store_mut), and then does all that it made possible.
    pub(crate) fn administer<T>(&mut self, now: Instant, change: impl FnOnce(&mut Self) -> T) -> T {
        self.handle_expiry(now);
        let result = change(self);
        self.catch_up(now);
        result
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    pub(crate) fn set_addresses(&mut self, id: ConnectionId, addresses: Option<Addresses>) {
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.introduction.addresses = addresses;
        }
    }

    /// Oldest first.
    pub(crate) fn open_connections(&self) -> impl Iterator<Item = ConnectionView<'_>> {
        self.connections.values().filter_map(|connection| connection.view())
    }

    /// Closes those that are `doomed` with code 320.
    pub(crate) fn close_connections(
        &mut self,
        reason: &str,
        now: Instant,
        doomed: impl Fn(&ConnectionView) -> bool,
    ) {
        let refusal = Refusal::Forced(reason.to_owned());
        self.for_each_connection(now, |connection, store| {
            if connection.view().is_some_and(|view| doomed(&view)) {
                connection.close(&refusal, None, store, now);
            }
        });
    }

    /// A channel otherwise goes on publishing to an exchange that it was once let write to.
    pub(crate) fn check_permissions_again(&mut self) {
        self.connections.values_mut().for_each(|connection| connection.check_permissions_again());
    }
}
