//! Groups of flags that several commands share, and parsers of values.

mod binding;
mod broker;
mod policy;
mod values;

pub(crate) use self::binding::BindingArgs;
pub(crate) use self::broker::{BrokerArgs, ConnectArgs};
pub(crate) use self::policy::{OnErrorArgs, PolicyArgs};
pub(crate) use self::values::{
    FormatArg, QueueTypeArg, pair, queue_name, rate, seconds, size, socket_address,
};
