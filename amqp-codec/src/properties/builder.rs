use std::ops::Range;

use bytes::Bytes;

use super::layout::{TABLE_PREFIX_BYTES, flag, locate};
use super::{PERSISTENT, TRANSIENT};
use crate::buffers::{self, PROPERTIES_SCRATCH};
use crate::generated::properties::{HEADERS, LAYOUT};
use crate::table::entries::{self, Container};
use crate::wire::Reader;
use crate::{EncodeError, FieldTable, FieldValue, Properties, ShortStr};

/// Builds [`Properties`]. A mistake is reported by [`build`](Self::build).
///
/// Properties may be set in any order, and setting one again replaces it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PropertiesBuilder {
    flags: u16,
    /// The other properties in their wire form and order, and then the entries of the headers.
    /// Those come last so that adding one moves nothing.
    buffer: Vec<u8>,
    headers_start: usize,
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
        let mut buffer = buffers::take_scratch(&PROPERTIES_SCRATCH);
        let (mut headers, mut headers_start) = (Headers::Sendable, values.len());
        if flags & flag(HEADERS) == 0 {
            buffer.extend_from_slice(values);
        } else {
            let table = locate(flags, values, HEADERS);
            buffer.extend_from_slice(&values[..table.start]);
            buffer.extend_from_slice(&values[table.end..]);
            (headers, headers_start) = (Headers::Unread, buffer.len());
            buffer.extend_from_slice(&values[table][TABLE_PREFIX_BYTES..]);
        }
        Self { flags, buffer, headers_start, headers, error: None }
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
        let (others, table) = self.buffer.split_at(self.headers_start);
        if self.headers == Headers::NeedCheck {
            entries::check_sendable(table, Container::Table)?;
        }
        let flags = self.flags.to_be_bytes();
        let encoded = if self.flags == 0 {
            Bytes::new()
        } else if self.flags & flag(HEADERS) == 0 {
            buffers::concat([&flags, others])
        } else {
            let (before, after) = others.split_at(self.locate(HEADERS).start);
            buffers::concat([&flags, before, &(table.len() as u32).to_be_bytes(), table, after])
        };
        buffers::return_scratch(&PROPERTIES_SCRATCH, self.buffer);
        Ok(Properties::from_checked(encoded))
    }

    #[inline]
    pub(crate) fn set<const SIZE: usize>(mut self, index: usize, value: [u8; SIZE]) -> Self {
        self.make_room(index, SIZE).copy_from_slice(&value);
        self
    }

    #[inline]
    pub(crate) fn set_text(mut self, index: usize, text: &[u8]) -> Self {
        match EncodeError::check_length(LAYOUT[index].0, text.len(), ShortStr::MAX_LEN) {
            Ok(()) => {
                let room = self.make_room(index, 1 + text.len());
                room[0] = text.len() as u8;
                room[1..].copy_from_slice(text);
            }
            Err(error) => self.fail(error),
        }
        self
    }

    #[inline]
    pub(crate) fn set_headers(mut self, table: FieldTable) -> Self {
        self.clear_headers();
        match entries::check_sendable(&table.0, Container::Table) {
            Ok(()) => self.buffer.extend_from_slice(&table.0),
            Err(error) => self.fail(error),
        }
        self.flags |= flag(HEADERS);
        buffers::recycle(table.0);
        self
    }

    #[inline]
    pub(crate) fn unset(mut self, index: usize) -> Self {
        if index == HEADERS {
            self.clear_headers();
        } else {
            self.make_room(index, 0);
        }
        self.flags &= !flag(index);
        self
    }

    /// Sets a property's flag, and gives it `length` bytes to be filled, in place of those it had.
    fn make_room(&mut self, index: usize, length: usize) -> &mut [u8] {
        let (old, old_total) = (self.locate(index), self.buffer.len());
        let (new_end, new_total) = (old.start + length, old_total - old.len() + length);
        self.buffer.resize(new_total.max(old_total), 0);
        if old.end < old_total {
            self.buffer.copy_within(old.end..old_total, new_end);
        }
        self.buffer.truncate(new_total);
        self.headers_start = self.headers_start - old.len() + length;
        self.flags |= flag(index);
        &mut self.buffer[old.start..new_end]
    }

    /// Where a property lies in the buffer, or would among those that are not headers.
    #[inline]
    fn locate(&self, index: usize) -> Range<usize> {
        locate(self.flags & !flag(HEADERS), &self.buffer, index)
    }

    #[inline]
    fn clear_headers(&mut self) {
        self.buffer.truncate(self.headers_start);
        self.headers = Headers::Sendable;
    }

    #[inline]
    fn write_header(&mut self, key: &[u8], value: FieldValue) -> Result<(), EncodeError> {
        if self.headers == Headers::Unread {
            self.headers = self.read_headers()?;
        }
        if value.needs_check() {
            self.headers = Headers::NeedCheck;
        }
        self.flags |= flag(HEADERS);
        entries::remove(&mut self.buffer, self.headers_start, key);
        entries::append(&mut self.buffer, self.headers_start, key, value)
    }

    fn read_headers(&self) -> Result<Headers, EncodeError> {
        let table = &self.buffer[self.headers_start..];
        let finite = entries::check(Reader::new(table, table), Container::Table, "headers");
        let finite = finite.map_err(|_| EncodeError::MalformedHeaders)?;
        Ok(if finite { Headers::Sendable } else { Headers::NeedCheck })
    }

    /// Keeps the first error for `build`.
    #[cold]
    fn fail(&mut self, error: EncodeError) {
        self.error.get_or_insert_with(|| Box::new(error));
    }
}
