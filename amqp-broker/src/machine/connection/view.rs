//! What the HTTP API sees of a connection.

use leveret_codec::{FieldTable, ShortStr, connection};

use super::Connection;
use crate::machine::channel::{Channel, ChannelView};
use crate::model::{Addresses, Caller, ConnectionId, tables};

/// Where a client came from, and what it said in the handshake.
#[derive(Debug, Default)]
pub(crate) struct Introduction {
    /// A connection in memory has none.
    pub(crate) addresses: Option<Addresses>,
    pub(crate) mechanism: ShortStr,
    pub(crate) properties: FieldTable,
    pub(crate) tuning: connection::TuneOk,
}

/// A connection that is open.
pub(crate) struct ConnectionView<'a> {
    pub(crate) id: ConnectionId,
    pub(crate) caller: &'a Caller,
    pub(crate) introduction: &'a Introduction,
    pub(crate) is_blocked: bool,
    connection: &'a Connection,
}

impl Introduction {
    pub(super) fn note_start(&mut self, start: &connection::StartOk) {
        self.mechanism = start.mechanism.detached();
        self.properties = tables::sorted(start.client_properties.iter()).unwrap_or_default();
    }

    pub(super) fn note_tuning(&mut self, tuning: &connection::TuneOk) {
        self.tuning = tuning.clone();
    }
}

impl Connection {
    pub(in crate::machine) fn view(&self) -> Option<ConnectionView<'_>> {
        Some(ConnectionView {
            id: self.id,
            caller: self.caller.as_deref().filter(|_| self.is_open())?,
            introduction: &self.introduction,
            is_blocked: self.is_blocked(),
            connection: self,
        })
    }

    pub(in crate::machine) fn check_permissions_again(&mut self) {
        self.channels.values_mut().for_each(Channel::check_permissions_again);
    }
}

impl ConnectionView<'_> {
    pub(crate) fn user(&self) -> &[u8] {
        self.caller.user.as_deref().unwrap_or_default()
    }

    pub(crate) fn channels(&self) -> impl Iterator<Item = ChannelView> {
        self.connection.channels.values().map(Channel::view)
    }
}
