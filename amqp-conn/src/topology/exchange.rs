use leveret_codec::{FieldValue, ShortStr, exchange};

use super::{Arguments, Name, exchange_name, text};
use crate::Result;

/// An exchange to declare. It is durable unless told otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct Exchange {
    name: Name,
    kind: String,
    durable: bool,
    auto_delete: bool,
    internal: bool,
    arguments: Arguments,
}

impl Exchange {
    /// An exchange of any type, such as a plugin's `x-consistent-hash`.
    pub fn new(name: impl AsRef<[u8]>, kind: impl Into<String>) -> Self {
        Self {
            name: Name::new(name),
            kind: kind.into(),
            durable: true,
            auto_delete: false,
            internal: false,
            arguments: Arguments::default(),
        }
    }

    /// Routes to the bindings whose key equals the routing key.
    pub fn direct(name: impl AsRef<[u8]>) -> Self {
        Self::new(name, "direct")
    }

    /// Routes to every binding.
    pub fn fanout(name: impl AsRef<[u8]>) -> Self {
        Self::new(name, "fanout")
    }

    /// Routes by patterns of dotted words, where `*` is one word and `#` is any number.
    pub fn topic(name: impl AsRef<[u8]>) -> Self {
        Self::new(name, "topic")
    }

    /// Routes by headers: see [`Binding::header_match`](crate::Binding::header_match).
    pub fn headers(name: impl AsRef<[u8]>) -> Self {
        Self::new(name, "headers")
    }

    /// Whether it survives a broker restart.
    pub fn durable(self, durable: bool) -> Self {
        Self { durable, ..self }
    }

    /// Whether it is deleted when its last binding is.
    pub fn auto_delete(self, auto_delete: bool) -> Self {
        Self { auto_delete, ..self }
    }

    /// Whether only other exchanges may send to it.
    pub fn internal(self, internal: bool) -> Self {
        Self { internal, ..self }
    }

    /// Passes what it cannot route to this exchange.
    pub fn alternate_exchange(self, exchange: impl AsRef<[u8]>) -> Self {
        self.argument("alternate-exchange", text(exchange))
    }

    /// Sets any argument.
    pub fn argument(mut self, key: impl AsRef<[u8]>, value: impl Into<FieldValue>) -> Self {
        self.arguments.set(key, value);
        self
    }

    /// The name.
    pub fn name(&self) -> &[u8] {
        self.name.as_ref()
    }

    pub(crate) fn to_declare(&self) -> Result<exchange::Declare> {
        Ok(exchange::Declare {
            exchange: exchange_name(&self.name)?,
            kind: ShortStr::new("the exchange type", &self.kind)?,
            durable: self.durable,
            auto_delete: self.auto_delete,
            internal: self.internal,
            arguments: self.arguments.build()?,
            ..Default::default()
        })
    }
}
