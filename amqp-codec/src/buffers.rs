//! Where builders get their memory, so that a message's properties cost one allocation.
//!
//! Each thread keeps three small buffers between messages. They only save allocations: when one is
//! in use, or the thread is ending, a new one does the same job.

use std::cell::Cell;
use std::thread::LocalKey;

use bytes::{Bytes, BytesMut};

/// Enough for the properties of most messages.
const FIRST_SCRATCH_BYTES: usize = 256;
/// A scratch buffer that has grown past this is freed, so that one large table is not held for good.
const MAX_SCRATCH_BYTES: usize = 4096;
/// The size of the spare buffer, by which it is also recognised when it comes back.
const SPARE_BYTES: usize = 248;

thread_local! {
    // One for each kind of builder, since a table is often built in the middle of properties.
    pub(crate) static TABLE_SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    pub(crate) static PROPERTIES_SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    static SPARE: Cell<Option<BytesMut>> = const { Cell::new(None) };
}

type Scratch = &'static LocalKey<Cell<Vec<u8>>>;

/// An empty buffer to build in.
#[inline]
pub(crate) fn take_scratch(scratch: Scratch) -> Vec<u8> {
    let mut buffer = scratch.try_with(Cell::take).unwrap_or_default();
    buffer.reserve(FIRST_SCRATCH_BYTES);
    buffer
}

/// Keeps a buffer for the thread's next builder.
#[inline]
pub(crate) fn return_scratch(scratch: Scratch, mut buffer: Vec<u8>) {
    if buffer.capacity() <= MAX_SCRATCH_BYTES {
        buffer.clear();
        _ = scratch.try_with(|kept| kept.set(buffer));
    }
}

/// Copies a string or table that is likely to be written into a builder and [`recycle`]d at once.
///
/// Builders take `impl Into<FieldValue>`, so a `&str` cannot reach them without becoming `Bytes`.
#[inline]
pub(crate) fn copy_to_spare(contents: &[u8]) -> Bytes {
    if (1..=SPARE_BYTES).contains(&contents.len())
        && let Ok(Some(mut spare)) = SPARE.try_with(Cell::take)
    {
        spare.extend_from_slice(contents);
        return spare.freeze();
    }
    Bytes::copy_from_slice(contents)
}

/// Drops `used`, and leaves the thread with a spare buffer: that of `used`, if it was the spare.
#[inline]
pub(crate) fn recycle(used: Bytes) {
    _ = SPARE.try_with(|kept| {
        let spare = kept.take().unwrap_or_else(|| match used.try_into_mut() {
            Ok(mut spare) if spare.capacity() == SPARE_BYTES => {
                spare.clear();
                spare
            }
            _ => new_spare(),
        });
        kept.set(Some(spare));
    });
}

#[cold]
fn new_spare() -> BytesMut {
    // Splitting gives it a reference count now, which each `freeze` would otherwise allocate.
    BytesMut::with_capacity(SPARE_BYTES).split_off(0)
}

/// Joins `parts`. Up to 1 KiB takes one allocation, however often the result is cloned.
#[inline]
pub(crate) fn concat<const PARTS: usize>(parts: [&[u8]; PARTS]) -> Bytes {
    // `Bytes` stores an array beside its reference count, where a `Vec` would be a second block.
    #[inline(always)]
    fn in_array<const SIZE: usize>(parts: &[&[u8]]) -> Bytes {
        let (mut array, mut end) = ([0; SIZE], 0);
        for part in parts {
            array[end..end + part.len()].copy_from_slice(part);
            end += part.len();
        }
        let mut joined = Bytes::from_owner(array);
        joined.truncate(end);
        joined
    }
    match parts.iter().map(|part| part.len()).sum() {
        0..=48 => in_array::<48>(&parts),
        49..=112 => in_array::<112>(&parts),
        113..=176 => in_array::<176>(&parts),
        177..=304 => in_array::<304>(&parts),
        305..=560 => in_array::<560>(&parts),
        561..=1024 => in_array::<1024>(&parts),
        1025usize.. => parts.concat().into(),
    }
}
