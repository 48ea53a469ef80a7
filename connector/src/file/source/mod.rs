//! The file source. A thread reads and parses, so that a stalled pipe holds up nothing else.

mod lines;
mod resume;
mod scanner;
mod utf16;

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, thread};

use tokio::sync::mpsc;
use tokio::time::timeout;

use self::resume::Progress;
use self::scanner::{Scanned, Scanner};
use super::Format;
use crate::disk::unblock;
use crate::record::body_bytes;
use crate::{
    Batch, Committer, Context, Count, Ending, Error, Meter, Origin, Reader, Result, Source, State,
};

const POLL_TIMEOUT: Duration = Duration::from_millis(100);
/// A crash repeats at most about this many records, however fast they go.
const CHECKPOINT_RECORDS: u64 = 8192;

/// Reads records from a file or a stream.
///
/// With stored checkpoints it resumes where it was, and refuses an input that has changed. It then
/// gives each record a `message-id` that is the same whenever that record is sent again, and that a
/// [`FileSink`](crate::FileSink) uses to write it once. A [dump](Format::Dump) keeps its own ids.
#[derive(Debug)]
#[must_use]
pub struct FileSource {
    input: Input,
    format: Format,
    max_message_bytes: usize,
}

enum Input {
    Path(PathBuf),
    Stream(String, Box<dyn Read + Send>),
}

impl FileSource {
    /// Reads the file at `path`.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self::of(Input::Path(path.into()))
    }

    /// Reads standard input, which cannot be resumed.
    pub fn stdin() -> Self {
        Self::stream("stdin", io::stdin())
    }

    /// Reads a stream, which cannot be resumed. Errors call it by `name`.
    pub fn stream(name: impl Into<String>, stream: impl Read + Send + 'static) -> Self {
        Self::of(Input::Stream(name.into(), Box::new(stream)))
    }

    /// How the input is laid out. The default is a body a line.
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Reading fails at a larger body, which in a dump is a bad record. The default is 128 MiB.
    pub fn max_message_bytes(self, max_message_bytes: u64) -> Self {
        Self { max_message_bytes: max_message_bytes.try_into().unwrap_or(usize::MAX), ..self }
    }

    fn of(input: Input) -> Self {
        Self { input, format: Format::Lines, max_message_bytes: 128 << 20 }
    }

    fn open_blocking(self, context: &Context) -> Result<(Scanner, Option<Progress>)> {
        let (name, format, limit) = (self.input.name(), self.format, self.max_message_bytes);
        let (stream, progress) = match self.input {
            Input::Path(path) if context.is_durable() => {
                let (stream, progress) = resume::open(&path, format, context.restored())?;
                (stream, Some(progress))
            }
            Input::Path(path) => {
                let file = File::open(path).map_err(Error::io("open", &name))?;
                (Box::new(file) as Box<dyn Read + Send>, None)
            }
            Input::Stream(..) if context.is_durable() => return Err(resume::not_a_file(&name)),
            Input::Stream(_, stream) => (stream, None),
        };
        Ok((Scanner::new(name, stream, format, limit, progress.as_ref()), progress))
    }
}

impl Source for FileSource {
    type Reader = FileReader;

    async fn open(self, context: Context) -> Result<FileReader> {
        let meter = context.meter().clone();
        let (scanner, progress) = unblock(move || self.open_blocking(&context)).await?;
        let resumed = progress.as_ref().map_or(0, |progress| progress.records);
        meter.add(Count::Resumed, resumed);
        let (sender, scanned) = mpsc::channel(2);
        let thread = thread::Builder::new().name("leveret-read".to_owned());
        thread.spawn(move || scanner.run(&sender)).map_err(Error::io("start", "a thread"))?;
        Ok(FileReader {
            scanned,
            progress,
            handed_out: resumed,
            covered: resumed,
            ceiling: u64::MAX,
            meter,
        })
    }
}

/// An open [`FileSource`].
#[derive(Debug)]
pub struct FileReader {
    scanned: mpsc::Receiver<Scanned>,
    progress: Option<Progress>,
    handed_out: u64,
    covered: u64,
    /// No checkpoint covers a record after this one.
    ceiling: u64,
    meter: Meter,
}

impl Reader for FileReader {
    async fn poll(&mut self, batch: &mut Batch) -> Result<Option<Ending>> {
        match timeout(POLL_TIMEOUT, self.scanned.recv()).await {
            Ok(Some(Scanned::Batch(mut found))) => {
                self.handed_out += found.len() as u64;
                self.meter.add(Count::RecordsIn, found.len() as u64);
                self.meter.add(Count::BytesIn, body_bytes(&found.records));
                batch.records.append(&mut found.records);
                batch.bad.append(&mut found.bad);
                Ok(None)
            }
            Ok(Some(Scanned::End(end))) => end.map(|()| Some(Ending::Finished)),
            Ok(None) => Ok(Some(Ending::Stopped)),
            Err(_) => Ok(None),
        }
    }

    fn barrier(&mut self, _: u64) -> State {
        self.covered = self.handed_out;
        let Some(progress) = &mut self.progress else { return State::default() };
        progress.records = self.handed_out.min(self.ceiling);
        progress.to_state()
    }

    fn committer(&self) -> Committer {
        Committer::default()
    }

    fn wants_checkpoint(&self) -> bool {
        self.handed_out - self.covered >= CHECKPOINT_RECORDS
    }

    fn withhold(&mut self, from: Origin) {
        self.ceiling = self.ceiling.min(from.position().saturating_sub(1));
    }

    fn stop(&mut self) {
        self.scanned.close();
    }

    async fn close(self) -> Result<()> {
        Ok(())
    }
}

impl Input {
    fn name(&self) -> String {
        match self {
            Self::Path(path) => path.display().to_string(),
            Self::Stream(name, _) => name.clone(),
        }
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}
