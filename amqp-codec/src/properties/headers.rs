//! Reads one header without parsing those after it.

use super::layout::TABLE_PREFIX_BYTES;
use crate::generated::properties::HEADERS;
use crate::table::entries::{Container, entries, is_well_formed};
use crate::value::RawValue;
use crate::{FieldValue, Properties};

impl Properties {
    /// The first header that has this key.
    ///
    /// It reads the headers only as far as that one. If they cannot be parsed that far it gives
    /// `None`, as for a missing header; [`headers`](Self::headers) tells the two cases apart.
    ///
    /// ```
    /// # use leveret_codec::Properties;
    /// let properties = Properties::builder().header("tenant", "acme").header("try", 2).build()?;
    /// assert_eq!(properties.header("try"), Some(2.into()));
    /// assert_eq!(properties.header_i64("try"), Some(2));
    /// assert_eq!(properties.header_str("tenant"), Some("acme"));
    /// assert_eq!(properties.header_str("try"), None);
    /// # Ok::<(), leveret_codec::EncodeError>(())
    /// ```
    pub fn header(&self, key: impl AsRef<[u8]>) -> Option<FieldValue> {
        let value = self.find_header(key.as_ref())?;
        is_well_formed(value).then(|| value.interpret(&self.encoded))
    }

    /// That [`header`](Self::header), if it is a string or byte array that is UTF-8.
    pub fn header_str(&self, key: impl AsRef<[u8]>) -> Option<&str> {
        let value = self.find_header(key.as_ref())?;
        matches!(value.tag, b'S' | b'x').then(|| str::from_utf8(value.payload).ok())?
    }

    /// That [`header`](Self::header), if it is an integer of any width. Text such as `"3"` is not.
    pub fn header_i64(&self, key: impl AsRef<[u8]>) -> Option<i64> {
        self.header(key)?.as_i64()
    }

    fn find_header(&self, key: &[u8]) -> Option<RawValue<'_>> {
        let table = &self.value(HEADERS)?[TABLE_PREFIX_BYTES..];
        entries(table, Container::Table).find(|entry| entry.key == key).map(|entry| entry.value)
    }
}
