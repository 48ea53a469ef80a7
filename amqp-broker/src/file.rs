//! Reads the files that a broker is started with.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use leveret_codec::Escaped;

const MAX_BYTES: u64 = 64 << 20;

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| io::Error::new(error.kind(), unusable(path, &error)))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(unusable(path, format_args!("it is longer than {} MiB", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Decodes UTF-8, or UTF-16 that has a byte order mark.
pub(crate) fn text(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    match UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text),
        (_, encoding, _) => Err(format!("it is not {} text", encoding.name())),
    }
}

pub(crate) fn unusable(path: &Path, problem: impl Display) -> io::Error {
    let path = Escaped::new(path.as_os_str().as_encoded_bytes());
    io::Error::new(ErrorKind::InvalidData, format!("cannot use {path}: {problem}"))
}
