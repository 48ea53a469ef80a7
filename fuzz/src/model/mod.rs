//! A broker whose every choice is the fuzzer's.

mod broker;
mod moves;

use leveret_codec::{Message, Properties};

pub use self::broker::{Broker, MESSAGE_MAX};
pub use self::moves::{Fate, Move};

/// Few bodies, so that there are twins. One is too large to come back whole. The timestamp tells
/// the broker which publish this is.
pub fn message(index: usize, body: u8) -> Message {
    let length = [0, 1, 2, MESSAGE_MAX as usize + 1][usize::from(body % 4)];
    let properties = Properties::builder().timestamp(index as u64).build().unwrap();
    Message::new(vec![0; length]).with_properties(properties)
}
