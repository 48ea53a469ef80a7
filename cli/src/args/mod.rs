//! Groups of flags that several commands share, and one parser for each kind of value.

mod binding;
mod broker;
mod fields;
mod line;
mod numbers;
mod policy;
mod values;

pub(crate) use self::binding::BindingArgs;
pub(crate) use self::broker::{BrokerArgs, ConnectArgs};
pub(crate) use self::fields::{Field, argument, header, key_and_value};
pub(crate) use self::line::{forgiving, parse};
pub(crate) use self::numbers::{count, duration, duration_or_zero, rate, size};
pub(crate) use self::policy::{OnErrorArgs, PolicyArgs};
pub(crate) use self::values::{
    FormatArg, QueueTypeArg, choice, queue_name, socket_address, stream_offset,
};
