/// What a connection has done since it was first opened, across reconnects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Messages that were queued for writing.
    pub published: u64,
    /// Those that the broker confirmed and did not return.
    pub confirmed: u64,
    /// Those that were nacked, returned or left in doubt by a loss.
    pub failed: u64,
    /// Messages that came for a consumer or a `get`.
    pub delivered: u64,
    /// Deliveries whose ack was queued for writing.
    pub acked: u64,
    /// Those that their user put back in the queue, or dropped unsettled.
    pub requeued: u64,
    /// Those that their user rejected.
    pub rejected: u64,
    /// Bytes that came from the broker, after each handshake.
    pub bytes_read: u64,
    /// Bytes that were taken for writing, after each handshake.
    pub bytes_written: u64,
    /// How often the connection was lost.
    pub connections_lost: u64,
    /// How often a channel was lost while its connection lived.
    pub channels_lost: u64,
}
