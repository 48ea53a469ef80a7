//! Splits bytes into lines, however they are cut into pieces.

use bytes::{Buf, Bytes, BytesMut};

use super::utf16::Utf16;

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";
const UTF16_LE_BOM: &[u8] = b"\xff\xfe";
const UTF16_BE_BOM: &[u8] = b"\xfe\xff";
const UTF32_BOMS: [&[u8]; 2] = [b"\xff\xfe\0\0", b"\0\0\xfe\xff"];

#[derive(Debug)]
pub(super) struct Lines {
    encoding: Encoding,
    text: BytesMut,
    /// This much of `text` is known to hold no line end.
    searched: usize,
    number: u64,
    limit: usize,
    ended: bool,
    /// It is reported after the lines that came before it.
    fault: Option<Fault>,
}

#[derive(Debug)]
enum Encoding {
    /// These first bytes may yet be a BOM.
    Unknown(Vec<u8>),
    Bytes,
    Utf16(Utf16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Fault {
    #[error("is longer than the limit of {0} bytes")]
    TooLong(usize),
    #[error("is not valid UTF-16")]
    InvalidUtf16,
    #[error("is UTF-32, which is not supported; save it as UTF-8")]
    Utf32,
}

impl Lines {
    pub(super) fn new(limit: usize) -> Self {
        let encoding = Encoding::Unknown(Vec::new());
        Self {
            encoding,
            text: BytesMut::new(),
            searched: 0,
            number: 0,
            limit,
            ended: false,
            fault: None,
        }
    }

    /// Takes the next piece of the input. An empty one is its end.
    pub(super) fn feed(&mut self, piece: &[u8]) {
        self.ended = piece.is_empty();
        let Encoding::Unknown(start) = &mut self.encoding else { return self.decode(piece) };
        start.extend_from_slice(piece);
        let may_grow = |bom: &&[u8]| bom.len() > start.len() && bom.starts_with(start);
        if !self.ended && UTF32_BOMS.iter().chain([&UTF8_BOM, &UTF16_BE_BOM]).any(may_grow) {
            return;
        }
        let start = std::mem::take(start);
        let (encoding, rest) = if UTF32_BOMS.iter().any(|bom| start.starts_with(bom)) {
            self.fault = Some(Fault::Utf32);
            return;
        } else if let Some(rest) = start.strip_prefix(UTF16_LE_BOM) {
            (Encoding::Utf16(Utf16::new(u16::from_le_bytes)), rest)
        } else if let Some(rest) = start.strip_prefix(UTF16_BE_BOM) {
            (Encoding::Utf16(Utf16::new(u16::from_be_bytes)), rest)
        } else {
            (Encoding::Bytes, start.strip_prefix(UTF8_BOM).unwrap_or(&start))
        };
        self.encoding = encoding;
        self.decode(rest);
        if self.ended {
            self.decode(&[]);
        }
    }

    /// The next line that is not empty, if it has come in full.
    pub(super) fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        loop {
            let found =
                memchr::memchr(b'\n', &self.text[self.searched..]).map(|at| self.searched + at);
            let length = found.unwrap_or(self.text.len());
            let is_last = found.is_none() && self.ended && self.fault.is_none();
            let line = &self.text[..length];
            let body = if is_last { line } else { line.strip_suffix(b"\r").unwrap_or(line) }.len();
            if body > self.limit {
                self.fault = Some(Fault::TooLong(self.limit));
            } else if found.is_some() || is_last && length > 0 {
                let line = self.text.split_to(body).freeze();
                self.text.advance(length - body + usize::from(!is_last));
                (self.searched, self.number) = (0, self.number + 1);
                if line.is_empty() {
                    continue;
                }
                return Ok(Some(line));
            }
            self.searched = length;
            return self.fault.map_or(Ok(None), Err);
        }
    }

    /// The number of the line that was last given. A fault is in the one after.
    pub(super) fn number(&self) -> u64 {
        self.number
    }

    fn decode(&mut self, piece: &[u8]) {
        match &mut self.encoding {
            Encoding::Utf16(decoder) => {
                if decoder.decode(piece, &mut self.text).is_err() {
                    self.fault = Some(Fault::InvalidUtf16);
                }
            }
            _ => self.text.extend_from_slice(piece),
        }
    }
}
