use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use leveret_connector::{Batch, FileSource, Reader, Result};
use tempfile::TempDir;

use super::{reader, soon, until};

/// A scratch folder.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub(crate) fn append(&self, name: &str, contents: impl AsRef<[u8]>) {
        let file = File::options().append(true).open(self.path(name));
        file.unwrap().write_all(contents.as_ref()).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn lines(&self, name: &str) -> Vec<String> {
        self.read(name).lines().map(str::to_owned).collect()
    }

    /// Waits for the threads of a job that was dropped to let go of these files.
    pub(crate) async fn unlocked(&self, names: &[&str]) {
        let is_free =
            |name: &&str| File::open(self.path(name)).map_or(true, |file| file.try_lock().is_ok());
        until(|| names.iter().all(is_free)).await;
    }
}

/// A stream whose contents can be read from outside, and that fails once it holds `room` bytes.
#[derive(Clone)]
pub(crate) struct SharedBuffer {
    bytes: Arc<Mutex<Vec<u8>>>,
    room: usize,
    failure: io::ErrorKind,
}

impl SharedBuffer {
    pub(crate) fn new() -> Self {
        Self::failing(usize::MAX, io::ErrorKind::OutOfMemory)
    }

    pub(crate) fn failing(room: usize, failure: io::ErrorKind) -> Self {
        Self { bytes: Arc::default(), room, failure }
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.bytes.lock().unwrap().clone()
    }
}

impl Write for SharedBuffer {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        let mut bytes = self.bytes.lock().unwrap();
        match self.room - bytes.len() {
            0 => Err(self.failure.into()),
            room => bytes.write(&more[..more.len().min(room)]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// All that a file source hands out, and how it ends.
pub(crate) async fn read_records(source: FileSource) -> (Batch, Result<()>) {
    let (mut reader, mut batch) = (reader(source).await, Batch::default());
    let read = async {
        while reader.poll(&mut batch).await?.is_none() {}
        Ok(())
    };
    let end = soon(read).await;
    (batch, end)
}
