use bytes::Buf;

/// The start of an audited message's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    /// Random, so that another run's messages are not taken for this one's.
    pub(super) run: u32,
    pub(super) publisher: u32,
    /// Each publisher counts from 0.
    pub(super) sequence: u64,
    /// When it was to be sent, in nanoseconds from the start of the run.
    pub(super) due: u64,
}

impl Stamp {
    pub(super) const BYTES: usize = 24;

    /// The body must be long enough.
    pub(super) fn write(self, body: &mut [u8]) {
        body[..4].copy_from_slice(&self.run.to_be_bytes());
        body[4..8].copy_from_slice(&self.publisher.to_be_bytes());
        body[8..16].copy_from_slice(&self.sequence.to_be_bytes());
        body[16..24].copy_from_slice(&self.due.to_be_bytes());
    }

    pub(super) fn read(mut body: &[u8]) -> Option<Self> {
        Some(Self {
            run: body.try_get_u32().ok()?,
            publisher: body.try_get_u32().ok()?,
            sequence: body.try_get_u64().ok()?,
            due: body.try_get_u64().ok()?,
        })
    }
}
