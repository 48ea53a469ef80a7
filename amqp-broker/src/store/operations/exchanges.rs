//! Declaring and deleting exchanges.

use leveret_codec::{FieldTable, FieldValue, ShortStr, exchange};

use super::{check_unreserved, exchange_name, is_reserved};
use crate::model::{Caller, Kind, Refusal, Right, erlang};
use crate::routing::{Exchange, ExchangeType};
use crate::store::Store;

impl Store {
    pub(crate) fn declare_exchange(
        &mut self,
        caller: &Caller,
        declare: &exchange::Declare,
    ) -> Result<(), Refusal> {
        if declare.passive {
            let name = exchange_name(&declare.exchange)?;
            self.authorize_passive(caller, Kind::Exchange, &name)?;
            return self.find_exchange(caller, &name).map(drop);
        }
        ExchangeType::parse(&declare.kind, self.like)?;
        let name = exchange_name(&declare.exchange)?;
        self.authorize(caller, Right::Configure, Kind::Exchange, &name)?;
        if let Some(exchange) = self.vhost(caller.vhost).exchange(&name) {
            return exchange.check_repeated(declare, &caller.exchange(&name));
        }
        check_unreserved(Kind::Exchange, &name)?;
        self.authorize_relay(
            caller,
            Kind::Exchange,
            &name,
            &declare.arguments,
            Exchange::ALTERNATE,
        )?;
        let declare = exchange::Declare { exchange: name, ..declare.clone() };
        let exchange = Exchange::new(&declare, self.like)?;
        self.vhost_mut(caller.vhost).add_exchange(exchange);
        Ok(())
    }

    pub(crate) fn delete_exchange(
        &mut self,
        caller: &Caller,
        name: &ShortStr,
        if_unused: bool,
    ) -> Result<(), Refusal> {
        let name = exchange_name(name)?;
        if is_reserved(&name) {
            return Err(Refusal::SystemExchange(caller.exchange(&name)));
        }
        self.authorize(caller, Right::Configure, Kind::Exchange, &name)?;
        let vhost = self.vhost_mut(caller.vhost);
        if if_unused && vhost.exchange(&name).is_some_and(Exchange::is_in_use) {
            return Err(Refusal::InUse(caller.exchange(&name)));
        }
        vhost.remove_exchange(name);
        Ok(())
    }

    pub(crate) fn find_exchange(
        &self,
        caller: &Caller,
        name: &ShortStr,
    ) -> Result<&Exchange, Refusal> {
        let exchange = self.vhost(caller.vhost).exchange(name);
        exchange.ok_or_else(|| Refusal::NotFound(caller.exchange(name)))
    }

    /// If `argument` names an exchange to pass messages on to, the caller must be free to move
    /// them there.
    pub(super) fn authorize_relay(
        &self,
        caller: &Caller,
        kind: Kind,
        name: &ShortStr,
        arguments: &FieldTable,
        argument: &'static str,
    ) -> Result<(), Refusal> {
        match arguments.get(argument) {
            None => Ok(()),
            Some(FieldValue::String(target)) => {
                let target = ShortStr::truncated(&String::from_utf8_lossy(&target));
                self.authorize(caller, Right::Read, kind, name)?;
                self.authorize(caller, Right::Write, Kind::Exchange, &target)
            }
            Some(other) => {
                let resource = caller.resource(kind, name);
                Err(Refusal::InvalidType { resource, argument, kind: erlang::type_name(&other) })
            }
        }
    }
}
