//! The limits on what the codec accepts. Each is checked before memory is set aside.

/// The smallest `frame_max` that peers may agree on, in bytes.
pub const MIN_FRAME_BYTES: u32 = 4096;

/// The `frame_max` that RabbitMQ offers, and the one assumed until a connection is tuned.
pub const DEFAULT_FRAME_BYTES: u32 = 128 << 10;

/// The default cap on a received header frame. It is apart from `frame_max` because headers
/// cannot be split, so RabbitMQ sends them whole whatever was agreed.
pub const DEFAULT_HEADER_BYTES: u32 = 1 << 20;

/// The default cap on a received message's body.
pub const DEFAULT_MESSAGE_BYTES: u64 = 128 << 20;

/// How deep tables and arrays may nest, counting the outermost.
pub const MAX_NESTING: usize = 64;

/// The largest block that a [`ReadBuffer`](crate::ReadBuffer) reads into, beside the start of a
/// frame carried over from the block before. Any slice that is kept holds its block in memory.
pub const READ_BLOCK_BYTES: usize = 256 << 10;
