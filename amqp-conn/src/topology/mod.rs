//! Descriptions of queues, exchanges and bindings. A mistake in one is reported when it is used.

mod binding;
mod exchange;
mod queue;

use std::fmt;

use leveret_codec::{Escaped, FieldTable, FieldTableBuilder, FieldValue, ShortStr};

pub use self::binding::{Binding, HeaderMatch};
pub use self::exchange::Exchange;
pub use self::queue::{DeleteIf, Overflow, Queue, QueueInfo, QueueType};
use crate::{Error, Result};

/// A name or key whose length is not yet checked.
#[derive(Clone, Default)]
struct Name(Vec<u8>);

impl Name {
    fn new(name: impl AsRef<[u8]>) -> Self {
        Self(name.as_ref().to_vec())
    }
}

impl AsRef<[u8]> for Name {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", Escaped::new(&self.0))
    }
}

/// The optional arguments of a declaration or a consumer. Setting a key again replaces it.
#[derive(Clone, Default)]
pub(crate) struct Arguments(FieldTableBuilder);

impl Arguments {
    pub(crate) fn set(&mut self, key: impl AsRef<[u8]>, value: impl Into<FieldValue>) {
        self.0 = std::mem::take(&mut self.0).remove(&key).entry(&key, value);
    }

    pub(crate) fn build(&self) -> Result<FieldTable> {
        Ok(self.0.clone().build()?)
    }
}

impl fmt::Debug for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.build() {
            Ok(table) => table.fmt(f),
            Err(mistake) => write!(f, "<{mistake}>"),
        }
    }
}

/// The name of an existing queue. The protocol reads an empty one as whichever queue the channel
/// declared last, which on a shared channel could be anyone's.
pub(crate) fn queue_name(name: impl AsRef<[u8]>) -> Result<ShortStr> {
    if name.as_ref().is_empty() {
        return Err(Error::Invalid("the queue name is empty".into()));
    }
    Ok(ShortStr::new("the queue name", name)?)
}

pub(crate) fn exchange_name(name: impl AsRef<[u8]>) -> Result<ShortStr> {
    Ok(ShortStr::new("the exchange name", name)?)
}

pub(crate) fn text(bytes: impl AsRef<[u8]>) -> FieldValue {
    FieldValue::String(bytes.as_ref().to_vec().into())
}

pub(crate) fn saturated(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

#[test]
fn debug_shows_names_and_arguments_as_text() {
    let shown = format!(
        "{:?}",
        (
            Queue::quorum("billing"),
            Exchange::topic("news"),
            Binding::new("a", "b").routing_key("#")
        )
    );
    for text in ["billing", "x-queue-type", "quorum", "news", "\"#\""] {
        assert!(shown.contains(text), "{text} is not in {shown}");
    }
}
