//! AMQP 0-9-1 frames to bytes and back, for both directions of a connection.
//!
//! A [`FrameDecoder`] turns bytes into [`Frame`]s, and an [`Assembler`] for each channel joins
//! them into [`Command`]s. Strings, tables and bodies are slices of the bytes that were read.
//! A [`WriteQueue`] goes the other way, and splits messages into frames.
//!
//! ```
//! use bytes::{BufMut, BytesMut};
//! use leveret_codec::{Assembler, Command, FrameDecoder, Message, WriteQueue, basic};
//!
//! let publish = basic::Publish { routing_key: "orders".try_into()?, ..Default::default() };
//! let mut output = WriteQueue::new();
//! output.push_message(1, &publish, &Message::new("hello"), 4096)?;
//!
//! let mut wire = BytesMut::new();
//! wire.put(&mut output);
//!
//! let (mut decoder, mut channel) = (FrameDecoder::new(), Assembler::default());
//! while let Some(frame) = decoder.decode(&mut wire)? {
//!     if let Some(Command::Message(method, message)) = channel.push(frame)? {
//!         assert_eq!(method.spec().name(), "basic.publish");
//!         assert_eq!(message.body(), "hello");
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod assembler;
mod buffers;
mod decoder;
mod delivery;
mod error;
mod frame;
#[cfg(feature = "tokio-util")]
mod framed;
#[rustfmt::skip]
mod generated;
pub mod limits;
mod message;
mod method;
mod properties;
mod read_buffer;
mod route;
mod small_bytes;
mod strings;
mod table;
mod value;
mod wire;
mod write_queue;

pub use assembler::{Assembler, Command, OutOfSequence};
pub use decoder::FrameDecoder;
pub use delivery::WholeDelivery;
pub use error::{DecodeError, EncodeError, Malformed};
pub use frame::{Frame, PROTOCOL_HEADER};
#[cfg(feature = "tokio-util")]
pub use framed::{FrameCodec, FramedError};
pub use generated::{Method, basic, channel, confirm, connection, exchange, queue, tx};
pub use message::Message;
pub use method::{AnyMethod, Argument, MethodSpec, ReplyCode};
pub use properties::{Properties, PropertiesBuilder};
pub use read_buffer::ReadBuffer;
pub use route::Route;
pub use strings::{Escaped, Secret, ShortStr};
pub use table::{FieldArray, FieldTable, FieldTableBuilder};
pub use value::{Decimal, FieldValue};
pub use write_queue::WriteQueue;
