//! Names come from short lists, so that requests meet each other.

use arbitrary::Arbitrary;
use leveret_codec::ShortStr;

pub const REPLY_TO: &str = "amq.rabbitmq.reply-to";
/// The exchanges that a client may declare.
pub const OWN_EXCHANGES: [&str; 2] = ["x", "y"];

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Name(pub u8);

impl Name {
    pub fn of_queue(self) -> ShortStr {
        self.among(&["a", "b", "c", "", REPLY_TO])
    }

    pub fn of_exchange(self) -> ShortStr {
        let [x, y] = OWN_EXCHANGES;
        self.among(&["", x, y, "amq.fanout", "amq.topic", "amq.headers"])
    }

    pub fn of_exchange_type(self) -> ShortStr {
        self.among(&[
            "direct",
            "fanout",
            "topic",
            "headers",
            "x-delayed-message",
            "x-consistent-hash",
            "x-modulus-hash",
            "other",
        ])
    }

    /// The numbers are weights to a hashing exchange.
    pub fn of_key(self) -> ShortStr {
        self.among(&["a", "b", "c", "", "a.b", "*.b", "#", "a.#.b", "1", "4000000000"])
    }

    pub fn among(self, names: &[&'static str]) -> ShortStr {
        ShortStr::from_static(names[usize::from(self.0) % names.len()])
    }
}
