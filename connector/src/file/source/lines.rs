//! Splits bytes into lines, however they are cut into pieces.

use bytes::{Buf, Bytes, BytesMut};

use super::fault::Fault;
use super::utf16::Utf16;

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";
const UTF16_LE_BOM: &[u8] = b"\xff\xfe";
const UTF16_BE_BOM: &[u8] = b"\xfe\xff";
const UTF32_BOMS: [&[u8]; 2] = [b"\xff\xfe\0\0", b"\0\0\xfe\xff"];

#[derive(Debug)]
pub(super) struct Lines {
    encoding: Encoding,
    text: BytesMut,
    /// What came before `text`.
    open: Option<OpenLine>,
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

/// The start of a line that spans pieces of the input.
#[derive(Debug)]
struct OpenLine {
    /// `None` once memory has run out. The line is still measured, to say whether it is too long.
    bytes: Option<Vec<u8>>,
    length: usize,
}

impl Lines {
    pub(super) fn new(limit: usize) -> Self {
        let encoding = Encoding::Unknown(Vec::new());
        Self {
            encoding,
            text: BytesMut::new(),
            open: None,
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
            let line = if let Some(at) = memchr::memchr(b'\n', &self.text) {
                let end = self.text.split_to(at).freeze();
                self.text.advance(1);
                let mut line = self.finish_line(end)?;
                line.truncate(line.len() - usize::from(line.ends_with(b"\r")));
                line
            } else {
                let rest = self.text.split();
                self.extend_line(&rest)?;
                if !self.ended || self.fault.is_some() || self.open.is_none() {
                    return self.fault.map_or(Ok(None), Err);
                }
                self.finish_line(Bytes::new())?
            };
            if line.len() > self.limit {
                return Err(Fault::TooLong(self.limit));
            }
            self.number += 1;
            if !line.is_empty() {
                return Ok(Some(line));
            }
        }
    }

    /// The number of the line that was last given. A fault is in the one after.
    pub(super) fn number(&self) -> u64 {
        self.number
    }

    fn extend_line(&mut self, more: &[u8]) -> Result<(), Fault> {
        let Some(&last) = more.last() else { return Ok(()) };
        let open = self.open.get_or_insert(OpenLine { bytes: Some(Vec::new()), length: 0 });
        open.length += more.len();
        // A CR may turn out to be part of the line's end.
        if open.length - usize::from(last == b'\r') > self.limit {
            return Err(Fault::TooLong(self.limit));
        }
        let room = open.length.next_power_of_two().min(self.limit.saturating_add(1));
        open.bytes = open.bytes.take().and_then(|mut bytes| {
            bytes.try_reserve_exact(room - bytes.len()).ok()?;
            bytes.extend_from_slice(more);
            Some(bytes)
        });
        Ok(())
    }

    fn finish_line(&mut self, end: Bytes) -> Result<Bytes, Fault> {
        if self.open.is_some() {
            self.extend_line(&end)?;
        }
        let Some(OpenLine { bytes, length }) = self.open.take() else { return Ok(end) };
        bytes.map(Bytes::from).ok_or(Fault::OutOfMemory(length))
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
