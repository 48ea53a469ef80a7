//! Bytes that are held in place when they are few.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};

use bytes::Bytes;

/// The most that fit without making [`SmallBytes`] larger than `Bytes`.
const INLINE_BYTES: usize = 23;

/// Like `Bytes`, but making, cloning or dropping a short one touches no reference count.
#[derive(Clone)]
pub(crate) enum SmallBytes {
    /// The bytes after `length` mean nothing.
    Inline {
        bytes: [u8; INLINE_BYTES],
        length: u8,
    },
    Shared(Bytes),
}

const _: () = assert!(size_of::<usize>() < 8 || size_of::<SmallBytes>() == size_of::<Bytes>());

impl SmallBytes {
    /// Joins `parts`, and allocates only if they do not fit in place.
    #[inline]
    pub(crate) fn concat<const PARTS: usize>(parts: [&[u8]; PARTS]) -> Self {
        if parts.iter().map(|part| part.len()).sum::<usize>() > INLINE_BYTES {
            return Self::Shared(parts.concat().into());
        }
        let (mut bytes, mut end) = ([0; INLINE_BYTES], 0);
        for part in parts {
            bytes[end..end + part.len()].copy_from_slice(part);
            end += part.len();
        }
        Self::Inline { bytes, length: end as u8 }
    }

    /// Keeps `part`, which lies within `source`.
    #[inline(always)]
    pub(crate) fn keep(source: &Bytes, part: &[u8]) -> Self {
        let start = part.as_ptr().addr() - source.as_ptr().addr();
        // Copying a fixed size takes a few instructions, where the exact size would call `memcpy`.
        match source[start..].first_chunk() {
            Some(&bytes) if part.len() <= INLINE_BYTES => {
                Self::Inline { bytes, length: part.len() as u8 }
            }
            _ => Self::Shared(source.slice_ref(part)),
        }
    }

    #[inline]
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Inline { .. } => Self::concat([&self[range]]),
            Self::Shared(bytes) => Self::Shared(bytes.slice(range)),
        }
    }
}

impl Default for SmallBytes {
    #[inline]
    fn default() -> Self {
        Self::Inline { bytes: [0; INLINE_BYTES], length: 0 }
    }
}

impl Deref for SmallBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline { bytes, length } => &bytes[..usize::from(*length)],
            Self::Shared(bytes) => bytes,
        }
    }
}

impl From<SmallBytes> for Bytes {
    #[inline]
    fn from(small: SmallBytes) -> Self {
        match small {
            SmallBytes::Inline { .. } => Self::copy_from_slice(&small),
            SmallBytes::Shared(bytes) => bytes,
        }
    }
}

impl PartialEq for SmallBytes {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for SmallBytes {}

impl PartialOrd for SmallBytes {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for SmallBytes {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl Hash for SmallBytes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}
