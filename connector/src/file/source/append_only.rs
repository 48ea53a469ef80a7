//! Notices a file that is cut short or written anew while it is being read.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

const SAMPLE_BYTES: u64 = 256;

/// A regular file that may grow while it is read. After any other change the next bytes, or the
/// end, would come in the middle of a line, and a torn line would pass for a message.
struct AppendOnly<R> {
    input: R,
    /// The file that `input` reads, with the same position.
    file: File,
    length: u64,
    position: u64,
    /// The bytes before `position`. A file that was written anew can be longer than it was.
    sample: Vec<u8>,
}

/// Guards `input`, if the `file` that it reads is a regular one.
pub(super) fn guard(
    input: impl Read + Send + 'static,
    file: File,
) -> io::Result<Box<dyn Read + Send>> {
    let metadata = file.metadata()?;
    // Files such as those of /proc have no length, and contents that are made up at each read.
    if !metadata.is_file() || metadata.len() == 0 {
        return Ok(Box::new(input));
    }
    Ok(Box::new(AppendOnly {
        input,
        file,
        length: metadata.len(),
        position: 0,
        sample: Vec::new(),
    }))
}

impl<R: Read> Read for AppendOnly<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        let position = self.file.stream_position()?;
        // The new sample comes first, so that no change can fall between the two unnoticed.
        let sample = sample_before(position, &self.file)?;
        let is_same = sample_before(self.position, &self.file)? == self.sample;
        self.file.seek(SeekFrom::Start(position))?;
        let length = self.file.metadata()?.len();
        if length < self.length {
            return Err(io::Error::other("it was cut short during the load"));
        }
        if !is_same {
            return Err(io::Error::other("it was written anew during the load"));
        }
        (self.length, self.position, self.sample) = (length, position, sample);
        Ok(count)
    }
}

fn sample_before(position: u64, mut file: &File) -> io::Result<Vec<u8>> {
    let (length, mut sample) = (position.min(SAMPLE_BYTES), Vec::new());
    file.seek(SeekFrom::Start(position - length))?;
    file.take(length).read_to_end(&mut sample)?;
    Ok(sample)
}
