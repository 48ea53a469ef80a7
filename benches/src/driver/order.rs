use std::fmt::Write;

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
}
