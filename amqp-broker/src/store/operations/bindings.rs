//! Binding a queue or an exchange to an exchange, and unbinding it.

use leveret_codec::{FieldTable, ShortStr};

use super::{exchange_name, without_line_breaks};
use crate::model::{Caller, Kind, Refusal, Right};
use crate::routing::{Binding, Destination};
use crate::store::Store;

/// A binding as a user names it.
#[derive(Clone, Debug)]
pub(crate) struct BindingRequest {
    pub(crate) source: ShortStr,
    /// Of the destination.
    pub(crate) kind: Kind,
    pub(crate) destination: ShortStr,
    pub(crate) key: ShortStr,
    pub(crate) arguments: FieldTable,
}

impl Store {
    pub(crate) fn bind(
        &mut self,
        caller: &Caller,
        request: &BindingRequest,
    ) -> Result<(), Refusal> {
        let binding = self.resolve(caller, request)?;
        self.vhost_mut(caller.vhost).bind(binding)
    }

    /// A binding that is missing, or whose ends are, is no error.
    pub(crate) fn unbind(
        &mut self,
        caller: &Caller,
        request: &BindingRequest,
    ) -> Result<(), Refusal> {
        match self.resolve(caller, request) {
            Ok(binding) => self.vhost_mut(caller.vhost).unbind(&binding),
            Err(Refusal::NotFound(_)) => {}
            Err(refusal) => return Err(refusal),
        }
        Ok(())
    }

    fn resolve(&self, caller: &Caller, request: &BindingRequest) -> Result<Binding, Refusal> {
        let source = exchange_name(&request.source)?;
        let name = match request.kind {
            Kind::Queue => without_line_breaks(&request.destination),
            Kind::Exchange => exchange_name(&request.destination)?,
        };
        self.authorize(caller, Right::Write, request.kind, &name)?;
        self.authorize(caller, Right::Read, Kind::Exchange, &source)?;
        self.find_exchange(caller, &source)?;
        let destination = match request.kind {
            Kind::Queue => Destination::Queue(self.find_queue(caller, &name)?),
            Kind::Exchange => {
                Destination::Exchange(self.find_exchange(caller, &name)?.name.clone())
            }
        };
        Binding::new(&source, destination, &request.key, &request.arguments)
    }
}
