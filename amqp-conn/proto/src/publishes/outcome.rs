use crate::{Error, PublishError, Result};

/// Which messages of a batch were delivered.
#[derive(Clone, Debug)]
#[must_use = "some of the messages may have failed"]
pub struct BatchOutcome {
    count: usize,
    failed: Vec<(usize, PublishError)>,
}

impl BatchOutcome {
    #[inline]
    pub(super) fn new(count: usize, mut failed: Vec<(usize, PublishError)>) -> Self {
        failed.sort_by_key(|&(index, _)| index);
        Self { count, failed }
    }

    pub(super) const ONE_CONFIRMED: Self = Self { count: 1, failed: Vec::new() };

    /// How many the broker confirmed and did not return.
    pub fn confirmed(&self) -> usize {
        self.count - self.failed.len()
    }

    /// The others, by their index in the batch, in order.
    #[inline]
    pub fn failures(&self) -> impl ExactSizeIterator<Item = (usize, &PublishError)> {
        self.failed.iter().map(|(index, cause)| (*index, cause))
    }

    /// An error unless every message was delivered.
    pub fn into_result(self) -> Result<()> {
        let count = self.failed.len() as u64;
        main_cause(&self.failed).map_or(Ok(()), |cause| Err(Error::undelivered(count, cause)))
    }
}

/// The failure that is the likeliest to explain the others.
#[inline]
pub(super) fn main_cause(failed: &[(usize, PublishError)]) -> Option<PublishError> {
    failed.iter().map(|(_, cause)| cause).min_by_key(|cause| cause.is_bystander()).cloned()
}
