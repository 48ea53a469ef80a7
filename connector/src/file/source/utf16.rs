use bytes::BytesMut;

/// Turns UTF-16 into UTF-8, in pieces that may be cut anywhere.
#[derive(Debug)]
pub(super) struct Utf16 {
    unit: fn([u8; 2]) -> u16,
    /// The start of a character whose end has not come yet.
    pending: Vec<u8>,
}

#[derive(Debug)]
pub(super) struct Invalid;

impl Utf16 {
    pub(super) fn new(unit: fn([u8; 2]) -> u16) -> Self {
        Self { unit, pending: Vec::new() }
    }

    /// Adds all that comes before any fault to `text`. An empty piece is the end of the input.
    pub(super) fn decode(&mut self, piece: &[u8], text: &mut BytesMut) -> Result<(), Invalid> {
        if piece.is_empty() && !self.pending.is_empty() {
            return Err(Invalid);
        }
        self.pending.extend_from_slice(piece);
        let (mut pairs, _) = self.pending.as_chunks();
        if let [whole @ .., last] = pairs
            && (0xd800..0xdc00).contains(&(self.unit)(*last))
        {
            pairs = whole;
        }
        for character in char::decode_utf16(pairs.iter().copied().map(self.unit)) {
            text.extend_from_slice(
                character.map_err(|_| Invalid)?.encode_utf8(&mut [0; 4]).as_bytes(),
            );
        }
        self.pending.drain(..pairs.len() * 2);
        Ok(())
    }
}
