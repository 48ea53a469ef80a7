use super::entries::{self, Container};
use crate::buffers::{self, TABLE_SCRATCH};
use crate::{EncodeError, FieldTable, FieldValue};

/// Builds a [`FieldTable`]. A mistake is reported by [`build`](Self::build).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FieldTableBuilder {
    encoded: Vec<u8>,
    /// Whether it may hold a float or a nested value; without them `build` need not read it.
    needs_check: bool,
    /// Boxed, since the builder is moved at each call.
    error: Option<Box<EncodeError>>,
}

impl FieldTableBuilder {
    #[inline]
    pub(super) fn starting_from(entries: &[u8]) -> Self {
        let mut encoded = buffers::take_scratch(&TABLE_SCRATCH);
        encoded.extend_from_slice(entries);
        Self { encoded, needs_check: !entries.is_empty(), error: None }
    }

    /// Appends an entry, even if the key is taken. To replace one, use [`set`](Self::set).
    #[inline]
    pub fn entry(mut self, key: impl AsRef<[u8]>, value: impl Into<FieldValue>) -> Self {
        self.append(key.as_ref(), value.into());
        self
    }

    /// Removes every entry that has this key, and appends this one.
    ///
    /// ```
    /// # use leveret_codec::FieldTable;
    /// let table = FieldTable::builder().entry("attempt", 1).set("attempt", 2).build()?;
    /// assert_eq!(table, FieldTable::builder().entry("attempt", 2).build()?);
    /// # Ok::<(), leveret_codec::EncodeError>(())
    /// ```
    pub fn set(self, key: impl AsRef<[u8]>, value: impl Into<FieldValue>) -> Self {
        self.remove(&key).entry(key, value)
    }

    /// Removes every entry that has this key.
    pub fn remove(mut self, key: impl AsRef<[u8]>) -> Self {
        entries::remove(&mut self.encoded, 0, key.as_ref());
        self
    }

    /// The table, unless a key is too long, a float is not finite or the nesting is too deep.
    pub fn build(self) -> Result<FieldTable, EncodeError> {
        if let Some(error) = self.error {
            return Err(*error);
        }
        if self.needs_check {
            entries::check_sendable(&self.encoded, Container::Table)?;
        }
        let table = FieldTable(buffers::copy_to_spare(&self.encoded));
        buffers::return_scratch(&TABLE_SCRATCH, self.encoded);
        Ok(table)
    }

    #[inline]
    fn append(&mut self, key: &[u8], value: FieldValue) {
        self.needs_check |= value.needs_check();
        if let Err(error) = entries::append(&mut self.encoded, 0, key, value) {
            self.error.get_or_insert_with(|| Box::new(error));
        }
    }
}
