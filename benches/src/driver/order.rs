use std::fmt::Write;

use anyhow::Result;
use leveret_codec::{FieldTable, Message, Properties};

/// What a service has in hand before any client makes a message of it.
#[derive(Clone, Debug)]
pub struct Order {
    /// The body.
    pub body: Vec<u8>,
    /// The message id.
    pub id: String,
    /// The header that is a number.
    pub number_header: (&'static str, i64),
}

impl Order {
    /// The headers that are text.
    pub const TEXT_HEADERS: [(&str, &str); 2] =
        [("tenant", "acme-west"), ("event", "order.created")];

    /// How many allocations [`new`](Self::new) makes: the body and the id.
    pub const ALLOCATIONS: u8 = 2;

    const ID_BYTES: usize = 22;

    /// The order of this `number`, with a body of `size` bytes.
    pub fn new(number: usize, size: usize) -> Self {
        let mut id = String::with_capacity(Self::ID_BYTES);
        write!(id, "order-{number:016x}").expect("a string takes any text");
        Self { body: vec![b'x'; size], id, number_header: ("sequence", number as i64) }
    }

    /// The message, built as a user of Leveret would.
    pub fn into_message(self) -> Result<Message> {
        let Self { body, id, number_header: (name, number) } = self;
        let mut headers = FieldTable::builder();
        for (name, text) in Self::TEXT_HEADERS {
            headers = headers.entry(name, text);
        }
        let headers = headers.entry(name, number).build()?;
        let properties = Properties::builder().message_id(id).headers(headers).build()?;
        Ok(Message::persistent(body).with_properties(properties))
    }
}
