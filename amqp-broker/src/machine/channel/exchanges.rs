//! The `exchange` class, and bindings of both kinds.

use leveret_codec::{FieldTable, ShortStr, exchange, queue};

use super::{Channel, check_unreserved, is_reserved, without_line_breaks};
use crate::machine::access::Right;
use crate::machine::outbox::Outbox;
use crate::machine::refusal::Refusal;
use crate::machine::store::Store;
use crate::machine::vhost::{Binding, Destination, Exchange, ExchangeType, Kind};

/// A binding as a client names it.
pub(super) struct Request {
    source: ShortStr,
    kind: Kind,
    destination: ShortStr,
    key: ShortStr,
    arguments: FieldTable,
}

/// Exchanges.
impl Channel {
    pub(super) fn declare_exchange(
        &self,
        mut declare: exchange::Declare,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        if !declare.passive {
            ExchangeType::parse(&declare.kind)?;
        }
        declare.exchange = exchange_name(&declare.exchange)?;
        if declare.passive {
            self.find_exchange(&declare.exchange, store)?;
        } else {
            self.ensure_exchange(&declare, store)?;
        }
        self.reply(&exchange::DeclareOk, declare.no_wait, outbox);
        Ok(())
    }

    fn ensure_exchange(
        &self,
        declare: &exchange::Declare,
        store: &mut Store,
    ) -> Result<(), Refusal> {
        let (client, name) = (&self.client, &declare.exchange);
        client.check(Right::Configure, Kind::Exchange, name)?;
        let vhost = store.vhost_mut(client.vhost);
        if let Some(exchange) = vhost.exchange(name) {
            return exchange.check_repeated(declare, client.exchange(name));
        }
        check_unreserved(Kind::Exchange, name)?;
        let exchange = Exchange::new(declare, &client.exchange(name))?;
        if let Some(alternate) = &exchange.alternate {
            client.check(Right::Read, Kind::Exchange, name)?;
            client.check(Right::Write, Kind::Exchange, alternate)?;
        }
        vhost.add_exchange(exchange);
        Ok(())
    }

    pub(super) fn delete_exchange(
        &self,
        delete: &exchange::Delete,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let name = exchange_name(&delete.exchange)?;
        if is_reserved(&name) {
            return Err(Refusal::SystemExchange(self.client.exchange(&name)));
        }
        self.client.check(Right::Configure, Kind::Exchange, &name)?;
        let vhost = store.vhost_mut(self.client.vhost);
        if delete.if_unused && vhost.exchange(&name).is_some_and(Exchange::is_in_use) {
            return Err(Refusal::InUse(self.client.exchange(&name)));
        }
        vhost.remove_exchange(name);
        self.reply(&exchange::DeleteOk, delete.no_wait, outbox);
        Ok(())
    }

    pub(super) fn find_exchange<'a>(
        &self,
        name: &ShortStr,
        store: &'a Store,
    ) -> Result<&'a Exchange, Refusal> {
        let exchange = store.vhost(self.client.vhost).exchange(name);
        exchange.ok_or_else(|| Refusal::NotFound(self.client.exchange(name)))
    }
}

/// Bindings.
impl Channel {
    pub(super) fn bind_queue(
        &self,
        bind: queue::Bind,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let request = self.to_queue(&bind.exchange, &bind.queue, bind.routing_key, bind.arguments);
        self.bind(&request?, store)?;
        self.reply(&queue::BindOk, bind.no_wait, outbox);
        Ok(())
    }

    pub(super) fn unbind_queue(
        &self,
        unbind: queue::Unbind,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let queue::Unbind { exchange, queue, routing_key, arguments, .. } = unbind;
        self.unbind(&self.to_queue(&exchange, &queue, routing_key, arguments)?, store)?;
        outbox.method(self.number, &queue::UnbindOk);
        Ok(())
    }

    pub(super) fn bind_exchange(
        &self,
        bind: exchange::Bind,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let request =
            to_exchange(&bind.source, &bind.destination, bind.routing_key, bind.arguments);
        self.bind(&request?, store)?;
        self.reply(&exchange::BindOk, bind.no_wait, outbox);
        Ok(())
    }

    pub(super) fn unbind_exchange(
        &self,
        unbind: exchange::Unbind,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let exchange::Unbind { source, destination, routing_key, arguments, no_wait, .. } = unbind;
        self.unbind(&to_exchange(&source, &destination, routing_key, arguments)?, store)?;
        self.reply(&exchange::UnbindOk, no_wait, outbox);
        Ok(())
    }

    fn bind(&self, request: &Request, store: &mut Store) -> Result<(), Refusal> {
        let binding = self.resolve(request, store)?;
        store.vhost_mut(self.client.vhost).bind(binding)
    }

    fn unbind(&self, request: &Request, store: &mut Store) -> Result<(), Refusal> {
        match self.resolve(request, store) {
            Ok(binding) => store.vhost_mut(self.client.vhost).unbind(&binding),
            Err(Refusal::NotFound(_)) => {}
            Err(refusal) => return Err(refusal),
        }
        Ok(())
    }

    fn resolve(&self, request: &Request, store: &Store) -> Result<Binding, Refusal> {
        let Request { source, kind, destination, key, arguments } = request;
        self.client.check(Right::Write, *kind, destination)?;
        self.client.check(Right::Read, Kind::Exchange, source)?;
        self.find_exchange(source, store)?;
        let destination = match kind {
            Kind::Queue => Destination::Queue(self.find_queue(destination, store)?),
            Kind::Exchange => {
                Destination::Exchange(self.find_exchange(destination, store)?.name.clone())
            }
        };
        Binding::new(source, destination, key, arguments)
    }

    fn to_queue(
        &self,
        source: &ShortStr,
        queue: &ShortStr,
        key: ShortStr,
        arguments: FieldTable,
    ) -> Result<Request, Refusal> {
        let destination = without_line_breaks(&self.queue_name(queue)?);
        // With both left empty, the last declared queue is bound by its own name.
        let key = if queue.is_empty() && key.is_empty() { destination.clone() } else { key };
        Ok(Request {
            source: exchange_name(source)?,
            kind: Kind::Queue,
            destination,
            key,
            arguments,
        })
    }
}

fn to_exchange(
    source: &ShortStr,
    destination: &ShortStr,
    key: ShortStr,
    arguments: FieldTable,
) -> Result<Request, Refusal> {
    let (source, destination) = (exchange_name(source)?, exchange_name(destination)?);
    Ok(Request { source, kind: Kind::Exchange, destination, key, arguments })
}

/// The name of an exchange other than the default one, which only takes publishes.
fn exchange_name(name: &ShortStr) -> Result<ShortStr, Refusal> {
    Some(without_line_breaks(name)).filter(|name| !name.is_empty()).ok_or(Refusal::DefaultExchange)
}
