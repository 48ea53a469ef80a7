//! An AMQP 0-9-1 client for tokio.
#![allow(dead_code, unused_imports)]

mod credentials;
mod error;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod machine;
#[cfg(not(feature = "internals"))]
#[allow(unreachable_pub, reason = "it is public with the feature")]
mod machine;
mod route;
mod tls;
mod topology;
mod url;

pub use leveret_codec::{
    Decimal, FieldArray, FieldTable, FieldValue, Message, Properties, ReplyCode, ShortStr,
};

pub use crate::credentials::{Credentials, Mechanism};
pub use crate::error::{Error, PublishError, Reply, Result, Violation};
pub use crate::route::{Envelope, Route};
pub use crate::tls::TlsOptions;
pub use crate::topology::{Binding, DeleteIf, Exchange, HeaderMatch, Overflow, Queue, QueueInfo};
pub use crate::url::{BindingUrl, Url, UrlError};
