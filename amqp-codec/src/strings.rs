//! Wire strings. They are bytes, which need not be UTF-8.

use std::borrow::Borrow;
use std::fmt::{self, Write};

use bytes::Bytes;

use crate::EncodeError;
use crate::small_bytes::SmallBytes;

/// A string of at most 255 bytes: a name, a key or a tag.
///
/// It displays [`Escaped`], so that a peer's text cannot drive a terminal.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShortStr(pub(crate) SmallBytes);

impl ShortStr {
    /// The most bytes that one can hold.
    pub const MAX_LEN: usize = 255;

    /// Copies `text`. If it is too long, the error names `field`.
    pub fn new(field: &'static str, text: impl AsRef<[u8]>) -> Result<Self, EncodeError> {
        let text = text.as_ref();
        EncodeError::check_length(field, text.len(), Self::MAX_LEN)?;
        Ok(Self(SmallBytes::concat([text])))
    }

    /// Wraps a literal.
    ///
    /// # Panics
    ///
    /// If it is too long; in a constant, that is a compile error.
    pub const fn from_static(text: &'static str) -> Self {
        assert!(text.len() <= Self::MAX_LEN, "a short string holds at most 255 bytes");
        Self(SmallBytes::Shared(Bytes::from_static(text.as_bytes())))
    }

    /// Copies as many whole characters of `text` as fit.
    pub fn truncated(text: &str) -> Self {
        let end = text.floor_char_boundary(Self::MAX_LEN);
        Self(SmallBytes::concat([&text.as_bytes()[..end]]))
    }

    /// A copy that does not hold the buffer that this string was read into.
    pub fn detached(&self) -> Self {
        Self(SmallBytes::concat([&self.0]))
    }

    /// The bytes, as they are on the wire.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The text, if it is UTF-8.
    pub fn to_str(&self) -> Option<&str> {
        str::from_utf8(&self.0).ok()
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl TryFrom<&str> for ShortStr {
    type Error = EncodeError;

    fn try_from(text: &str) -> Result<Self, EncodeError> {
        Self::new("a short string", text)
    }
}

impl From<ShortStr> for Bytes {
    fn from(text: ShortStr) -> Self {
        text.0.into()
    }
}

impl AsRef<[u8]> for ShortStr {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for ShortStr {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl PartialEq<str> for ShortStr {
    fn eq(&self, other: &str) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl PartialEq<&str> for ShortStr {
    fn eq(&self, other: &&str) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl fmt::Display for ShortStr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped::new(self).fmt(f)
    }
}

impl fmt::Debug for ShortStr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

/// Displays bytes as text, with control characters and invalid UTF-8 written as escapes.
#[derive(Clone, Copy, Debug)]
pub struct Escaped<'a>(&'a [u8]);

impl<'a> Escaped<'a> {
    /// Wraps `text` for display.
    pub fn new(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self(text.as_ref())
    }
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                let reorders_text =
                    matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
                if character.is_control() || reorders_text {
                    write!(f, "{}", character.escape_default())?;
                } else {
                    f.write_char(character)?;
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// A password or token. `Debug` hides it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(pub(crate) Bytes);

impl Secret {
    /// Wraps `secret`.
    pub fn new(secret: impl Into<Bytes>) -> Self {
        Self(secret.into())
    }

    /// The secret itself.
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}
