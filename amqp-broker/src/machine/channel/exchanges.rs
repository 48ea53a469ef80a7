//! The `exchange` class, and bindings of both kinds.

use leveret_codec::{FieldTable, ShortStr, exchange, queue};

use super::Channel;
use crate::machine::outbox::Outbox;
use crate::model::{Kind, Refusal};
use crate::store::{BindingRequest, Store};

impl Channel {
    pub(super) fn declare_exchange(
        &self,
        declare: &exchange::Declare,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        store.declare_exchange(&self.caller, declare)?;
        self.reply(&exchange::DeclareOk, declare.no_wait, outbox);
        Ok(())
    }

    pub(super) fn delete_exchange(
        &self,
        delete: &exchange::Delete,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        store.delete_exchange(&self.caller, &delete.exchange, delete.if_unused)?;
        self.reply(&exchange::DeleteOk, delete.no_wait, outbox);
        Ok(())
    }

    pub(super) fn bind_queue(
        &self,
        queue::Bind { exchange, queue, routing_key, arguments, no_wait, .. }: queue::Bind,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        store.bind(&self.caller, &self.to_queue(exchange, &queue, routing_key, arguments)?)?;
        self.reply(&queue::BindOk, no_wait, outbox);
        Ok(())
    }

    pub(super) fn unbind_queue(
        &self,
        queue::Unbind { exchange, queue, routing_key, arguments, .. }: queue::Unbind,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        store.unbind(&self.caller, &self.to_queue(exchange, &queue, routing_key, arguments)?)?;
        outbox.method(self.number, &queue::UnbindOk);
        Ok(())
    }

    pub(super) fn bind_exchange(
        &self,
        bind: exchange::Bind,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let exchange::Bind { source, destination, routing_key: key, arguments, no_wait, .. } = bind;
        let request = BindingRequest { source, kind: Kind::Exchange, destination, key, arguments };
        store.bind(&self.caller, &request)?;
        self.reply(&exchange::BindOk, no_wait, outbox);
        Ok(())
    }

    pub(super) fn unbind_exchange(
        &self,
        unbind: exchange::Unbind,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let exchange::Unbind { source, destination, routing_key: key, arguments, no_wait, .. } =
            unbind;
        let request = BindingRequest { source, kind: Kind::Exchange, destination, key, arguments };
        store.unbind(&self.caller, &request)?;
        self.reply(&exchange::UnbindOk, no_wait, outbox);
        Ok(())
    }

    fn to_queue(
        &self,
        source: ShortStr,
        queue: &ShortStr,
        key: ShortStr,
        arguments: FieldTable,
    ) -> Result<BindingRequest, Refusal> {
        let destination = self.queue_name(queue)?;
        // With both left empty, the last declared queue is bound by its own name.
        let key = if queue.is_empty() && key.is_empty() { destination.clone() } else { key };
        Ok(BindingRequest { source, kind: Kind::Queue, destination, key, arguments })
    }
}
