use std::collections::VecDeque;
use std::mem;

use bytes::BytesMut;

use crate::limits::READ_BLOCK_BYTES;

const FIRST_BLOCK_BYTES: usize = 8 << 10;
/// Full blocks that are kept for reuse. A new one costs a page fault for every 4 KiB.
const SPARE_BLOCKS: usize = 8;

/// Memory to read a socket into, in blocks that grow with the traffic and are reused once no
/// decoded frame points into them.
#[derive(Debug, Default)]
pub struct ReadBuffer {
    block: BytesMut,
    block_bytes: usize,
    spares: VecDeque<BytesMut>,
}

impl ReadBuffer {
    /// An empty buffer, which allocates when it is first used.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes not yet decoded, with spare capacity for the next read.
    pub fn with_room(&mut self) -> &mut BytesMut {
        let room = self.block.capacity() - self.block.len();
        if room <= self.block_bytes / 8 {
            self.renew(room);
        }
        &mut self.block
    }

    /// The bytes not yet decoded, for [`FrameDecoder::decode`](crate::FrameDecoder::decode).
    pub fn unread(&mut self) -> &mut BytesMut {
        &mut self.block
    }

    fn renew(&mut self, room: usize) {
        // Only a read that was cut short by the block's end shows that the block is too small.
        if room == 0 {
            self.block_bytes = (self.block_bytes * 2).clamp(FIRST_BLOCK_BYTES, READ_BLOCK_BYTES);
        }
        // Twice the unread bytes, so that a frame larger than a block is moved only a few times.
        let capacity = self.block_bytes.max(self.block.len() * 2);
        if self.block.try_reclaim(capacity - self.block.len()) {
            return;
        }
        let free = self.spares.iter_mut().position(|spare| spare.try_reclaim(capacity));
        let next = free.and_then(|index| self.spares.remove(index));
        let mut full = mem::replace(
            &mut self.block,
            next.unwrap_or_else(|| BytesMut::with_capacity(capacity)),
        );
        self.block.extend_from_slice(&full);
        if self.block_bytes == READ_BLOCK_BYTES && capacity == READ_BLOCK_BYTES {
            full.clear();
            self.spares.truncate(SPARE_BLOCKS - 1);
            self.spares.push_front(full);
        }
    }
}
