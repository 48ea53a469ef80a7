use std::ops::Range;

use super::layout::{TABLE_PREFIX_BYTES, flag, locate};
use super::{PERSISTENT, TRANSIENT};
use crate::buffers::{self, PROPERTIES_SCRATCH};
use crate::generated::properties::{HEADERS, LAYOUT};
use crate::table::entries::{self, Container};
use crate::wire::{Reader, Wire, write_short};
use crate::{EncodeError, FieldTable, FieldValue, Properties, ShortStr};

/// Builds [`Properties`]. A mistake is reported by [`build`](Self::build).
///
/// Properties may be set in any order, and setting one again replaces it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PropertiesBuilder {
    flags: u16,
    /// The values that `flags` names, always in their wire form and order.
    values: Vec<u8>,
    headers: Headers,
    /// Boxed, since the builder is moved at each call.
    error: Option<Box<EncodeError>>,
}

/// What is known of the headers, so that they are not checked twice.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Headers {
    /// There are none, or a broker would accept them.
    #[default]
    Sendable,
    /// They came from other properties, and are passed on unread unless one is set.
    Unread,
    /// They can be parsed, but `build` must check their floats and nesting.
    NeedCheck,
}

impl PropertiesBuilder {
    #[inline]
    pub(super) fn starting_from(flags: u16, values: &[u8]) -> Self {
        let headers = if flags & flag(HEADERS) == 0 { Headers::Sendable } else { Headers::Unread };
        let values = buffers::take_scratch(&PROPERTIES_SCRATCH, values);
        Self { flags, values, headers, error: None }
    }

    /// Sets `delivery-mode` to 2, for a message that a durable queue writes to disk, or else to 1.
    #[inline]
    pub fn persistent(self, persistent: bool) -> Self {
        self.delivery_mode(if persistent { PERSISTENT } else { TRANSIENT })
    }

    /// Sets one header, in place of any that have this key. It goes last, and the other headers
    /// keep their bytes and their order.
    ///
    /// If the headers were received and cannot be parsed, [`build`](Self::build) fails with
    /// [`EncodeError::MalformedHeaders`].
    ///
    /// ```
    /// # use leveret_codec::Properties;
    /// let first = Properties::builder().header("tenant", "acme").header("attempt", 1).build()?;
    /// let second = first.to_builder().header("attempt", 2).build()?;
    /// assert_eq!(second.header_str("tenant"), Some("acme"));
    /// assert_eq!(second.header_i64("attempt"), Some(2));
    /// # Ok::<(), leveret_codec::EncodeError>(())
    /// ```
    #[inline]
    pub fn header(mut self, key: impl AsRef<[u8]>, value: impl Into<FieldValue>) -> Self {
        if let Err(error) = self.write_header(key.as_ref(), value.into()) {
            self.fail(error);
        }
        self
    }

    /// The properties, unless a string is too long or a header cannot be sent, such as a float
    /// that is not finite.
    pub fn build(self) -> Result<Properties, EncodeError> {
        if let Some(error) = self.error {
            return Err(*error);
        }
        if self.headers == Headers::NeedCheck {
            let table = &self.values[self.locate(HEADERS)][TABLE_PREFIX_BYTES..];
            entries::check_sendable(table, Container::Table)?;
        }
        let properties = match self.flags {
            0 => Properties::default(),
            flags => {
                Properties::from_checked(buffers::concat([&flags.to_be_bytes(), &self.values]))
            }
        };
        buffers::return_scratch(&PROPERTIES_SCRATCH, self.values);
        Ok(properties)
    }

    #[inline]
    pub(crate) fn set(mut self, index: usize, value: &impl Wire) -> Self {
        self.replace(index, |output| value.write(output));
        self
    }

    #[inline]
    pub(crate) fn set_text(mut self, index: usize, text: &[u8]) -> Self {
        match EncodeError::check_length(LAYOUT[index].0, text.len(), ShortStr::MAX_LEN) {
            Ok(()) => self.replace(index, |output| write_short(text, output)),
            Err(error) => self.fail(error),
        }
        self
    }

    #[inline]
    pub(crate) fn set_headers(mut self, table: FieldTable) -> Self {
        match entries::check_sendable(&table.0, Container::Table) {
            Ok(()) => self.replace(HEADERS, |output| table.write(output)),
            Err(error) => self.fail(error),
        }
        self.headers = Headers::Sendable;
        buffers::recycle(table.0);
        self
    }

    #[inline]
    pub(crate) fn unset(mut self, index: usize) -> Self {
        self.values.drain(self.locate(index));
        self.flags &= !flag(index);
        if index == HEADERS {
            self.headers = Headers::Sendable;
        }
        self
    }

    fn write_header(&mut self, key: &[u8], value: FieldValue) -> Result<(), EncodeError> {
        if self.flags & flag(HEADERS) == 0 {
            self.replace(HEADERS, |output| 0u32.write(output));
        }
        let Range { start: prefix, end } = self.locate(HEADERS);
        let start = prefix + TABLE_PREFIX_BYTES;
        if self.headers == Headers::Unread {
            let table = &self.values[start..end];
            let finite = entries::check(Reader::new(table, table), Container::Table, "headers")
                .map_err(|_| EncodeError::MalformedHeaders)?;
            self.headers = if finite { Headers::Sendable } else { Headers::NeedCheck };
        }
        if value.needs_check() {
            self.headers = Headers::NeedCheck;
        }

        let end = entries::remove(&mut self.values, start..end, key);
        let appended_at = self.values.len();
        entries::append(&mut self.values, key, value)?;
        let length = end - start + (self.values.len() - appended_at);
        entries::check_length(length)?;
        self.move_appended(appended_at, end);
        self.values[prefix..start].copy_from_slice(&(length as u32).to_be_bytes());
        Ok(())
    }

    fn replace(&mut self, index: usize, write: impl FnOnce(&mut Vec<u8>)) {
        let old = self.locate(index);
        if !old.is_empty() {
            self.values.drain(old.clone());
        }
        let appended_at = self.values.len();
        write(&mut self.values);
        self.move_appended(appended_at, old.start);
        self.flags |= flag(index);
    }

    /// Moves the bytes from `appended_at` onwards to `position`, ahead of those that were there.
    #[inline]
    fn move_appended(&mut self, appended_at: usize, position: usize) {
        if position < appended_at {
            self.values[position..].rotate_left(appended_at - position);
        }
    }

    #[inline]
    fn locate(&self, index: usize) -> Range<usize> {
        locate(self.flags, &self.values, index)
    }

    /// Keeps the first error. The values go, since their lengths may no longer add up.
    #[cold]
    fn fail(&mut self, error: EncodeError) {
        self.error.get_or_insert_with(|| Box::new(error));
        self.values.clear();
        self.flags = 0;
    }
}
