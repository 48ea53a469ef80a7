//! Descriptions of queues, exchanges and bindings. A mistake in one is reported when it is used.

mod binding;
mod exchange;
mod queue;

use std::time::Duration;

use leveret_codec::{FieldTable, FieldTableBuilder, FieldValue, ShortStr};

pub use self::binding::{Binding, HeaderMatch};
pub use self::exchange::Exchange;
pub use self::queue::{DeleteIf, Overflow, Queue, QueueInfo};
use crate::{Error, Result};

/// The optional arguments of a declaration or a consumer. Setting a key again replaces it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arguments(FieldTableBuilder);

impl Arguments {
    pub(crate) fn set(&mut self, key: impl AsRef<[u8]>, value: impl Into<FieldValue>) {
        self.0 = std::mem::take(&mut self.0).remove(&key).entry(&key, value);
    }

    pub(crate) fn build(&self) -> Result<FieldTable> {
        Ok(self.0.clone().build()?)
    }
}

/// The name of an existing queue. The protocol reads an empty one as whichever queue the channel
/// declared last, which on a shared channel could be anyone's.
pub(crate) fn queue_name(name: impl AsRef<[u8]>) -> Result<ShortStr> {
    if name.as_ref().is_empty() {
        return Err(Error::Invalid("the queue name is empty"));
    }
    Ok(ShortStr::new("the queue name", name)?)
}

pub(crate) fn exchange_name(name: impl AsRef<[u8]>) -> Result<ShortStr> {
    Ok(ShortStr::new("the exchange name", name)?)
}

pub(crate) fn text(bytes: impl AsRef<[u8]>) -> FieldValue {
    FieldValue::String(bytes.as_ref().to_vec().into())
}

/// An age in the form that streams take.
pub(crate) fn age(duration: Duration) -> String {
    format!("{}s", duration.as_secs())
}

pub(crate) fn saturated(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
