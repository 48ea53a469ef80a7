//! The file source. A thread reads and parses, so that a stalled pipe holds up nothing else.

mod append_only;
mod fault;
mod lines;
mod resume;
mod scanner;
mod utf16;

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, thread};

use leveret_codec::Escaped;
use tokio::sync::mpsc;
use tokio::time::timeout;

use self::resume::Progress;
use self::scanner::{Scanned, Scanner};
use super::Format;
use crate::disk::unblock;
use crate::record::body_bytes;
use crate::{
    Batch, Committer, Context, Count, Ending, Error, Meter, Origin, Reader, Record, Result, Source,
    State,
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
    warn_of_transient: bool,
}

enum Input {
    Path(PathBuf),
    Stdin,
    Stream(String, Box<dyn Read + Send>),
}

impl FileSource {
    /// Reads the file at `path`. Reading fails if the file is cut short or written anew meanwhile.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self::of(Input::Path(path.into()))
    }

    /// Reads standard input, which cannot be resumed.
    pub fn stdin() -> Self {
        Self::of(Input::Stdin)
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

    /// Warns of the first line of a dump that has no `delivery_mode`, which a broker takes for
    /// transient. It is off by default, since a sink may fill the mode in.
    pub fn warn_of_transient(self, warn_of_transient: bool) -> Self {
        Self { warn_of_transient, ..self }
    }

    fn of(input: Input) -> Self {
        Self {
            input,
            format: Format::Lines,
            max_message_bytes: 128 << 20,
            warn_of_transient: false,
        }
    }

    fn open_blocking(self, context: &Context) -> Result<(Scanner, Option<Progress>)> {
        let (name, format, limit) = (self.input.name(), self.format, self.max_message_bytes);
        let (stream, progress) = match self.input {
            Input::Path(path) if context.is_durable() => {
                let (stream, progress) = resume::open(&path, format, context.restored())?;
                (stream, Some(progress))
            }
            _ if context.is_durable() => return Err(resume::not_a_file(&name)),
            input => (input.open().map_err(Error::io("open", &name))?, None),
        };
        Ok((Scanner::new(name, stream, format, limit, progress.as_ref()), progress))
    }
}

impl Source for FileSource {
    type Reader = FileReader;

    async fn open(self, context: Context) -> Result<FileReader> {
        let (name, meter) = (self.input.name(), context.meter().clone());
        let warn_of_transient = self.warn_of_transient && self.format == Format::Dump;
        let (scanner, progress) = unblock(move || self.open_blocking(&context)).await?;
        let resumed = progress.as_ref().map_or(0, |progress| progress.records);
        meter.add(Count::Resumed, resumed);
        let (sender, scanned) = mpsc::channel(2);
        let thread = thread::Builder::new().name("leveret-read".to_owned());
        thread.spawn(move || scanner.run(&sender)).map_err(Error::io("start", "a thread"))?;
        Ok(FileReader {
            name,
            scanned,
            end: None,
            warn_of_transient,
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
    name: String,
    scanned: mpsc::Receiver<Scanned>,
    /// Why `scanned` will close. If it closes with no reason, the thread has died.
    end: Option<Result<Ending>>,
    warn_of_transient: bool,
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
                self.warn_once_of_transient(&found);
                self.handed_out += found.len() as u64;
                self.meter.add(Count::RecordsIn, found.len() as u64);
                self.meter.add(Count::BytesIn, body_bytes(&found.records));
                batch.records.append(&mut found.records);
                batch.bad.append(&mut found.bad);
                Ok(None)
            }
            Ok(Some(Scanned::End(end))) => {
                self.end = Some(end.map(|()| Ending::Finished));
                self.end.clone().transpose()
            }
            Ok(None) if self.end.is_some() => self.end.clone().transpose(),
            Ok(None) => Err(Error::io("read", &self.name)(io::Error::other("its reader panicked"))),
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
        // A thread that has already gone has sent its own end, or has died.
        if !self.scanned.is_closed() {
            self.end.get_or_insert(Ok(Ending::Stopped));
        }
        self.scanned.close();
    }

    async fn close(self) -> Result<()> {
        Ok(())
    }
}

impl FileReader {
    fn warn_once_of_transient(&mut self, batch: &Batch) {
        let lacks_mode = |record: &&Record| record.properties().delivery_mode().is_none();
        if self.warn_of_transient
            && let Some(record) = batch.records.iter().find(lacks_mode)
        {
            self.warn_of_transient = false;
            tracing::warn!(
                "{} of {} has no delivery_mode; such messages are transient, and a broker that \
                 restarts may lose them",
                record.origin(),
                Escaped::new(&self.name),
            );
        }
    }
}

impl Input {
    fn open(self) -> io::Result<Box<dyn Read + Send>> {
        match self {
            Self::Path(path) => {
                let file = File::open(path)?;
                append_only::guard(file.try_clone()?, file)
            }
            #[cfg(unix)]
            Self::Stdin => append_only::guard(io::stdin(), crate::disk::file_behind(io::stdin())?),
            #[cfg(not(unix))]
            Self::Stdin => Ok(Box::new(io::stdin())),
            Self::Stream(_, stream) => Ok(stream),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Path(path) => path.display().to_string(),
            Self::Stdin => "stdin".to_owned(),
            Self::Stream(name, _) => name.clone(),
        }
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}
