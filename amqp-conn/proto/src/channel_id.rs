use std::fmt;

/// A channel as its user knows it, which lasts through any number of losses. No two of one
/// connection are equal. It is not the number on the wire, which changes at each loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChannelId(pub(crate) u64);

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
