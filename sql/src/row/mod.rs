//! Messages to rows, and rows to messages.

mod cell;
mod decode;
mod encode;
mod json;
mod metadata;

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::Encoder;
pub(crate) use self::metadata::Metadata;
