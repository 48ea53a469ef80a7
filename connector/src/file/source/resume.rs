//! A load that can be resumed: how far it has come, and proof that its input is the same.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::disk::hash_into;
use crate::file::load::{is_load_id, new_load_id};
use crate::{Error, Format, Result, State};

const KIND: &str = "file source";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) load: String,
    /// How many are committed.
    pub(super) records: u64,
    format: String,
    sha256: String,
}

impl Progress {
    pub(super) fn to_state(&self) -> State {
        State::encode(KIND, self)
    }
}

pub(super) fn open(
    path: &Path,
    format: Format,
    restored: Option<&State>,
) -> Result<(Box<dyn Read + Send>, Progress)> {
    let name = path.display();
    // Opening a named pipe would wait for a writer.
    if !fs::metadata(path).map_err(Error::io("open", &name))?.is_file() {
        return Err(not_a_file(&name.to_string()));
    }
    let (file, sha256) = Unchanging::open(path).map_err(Error::io("read", &name))?;
    let Some(state) = restored else {
        let progress =
            Progress { load: new_load_id()?, records: 0, format: format.name().to_owned(), sha256 };
        return Ok((Box::new(file), progress));
    };
    let progress: Progress = state.decode(KIND)?;
    // A sink would not know the repeats of such a load.
    if !is_load_id(&progress.load) {
        return Err(Error::Checkpoint("the id of its load is malformed".to_owned()));
    }
    if progress.sha256 != sha256 {
        return Err(Error::Checkpoint(format!(
            "{name} has changed, or is not the file that was being loaded"
        )));
    }
    if progress.format != format.name() {
        return Err(Error::Checkpoint(format!("{name} was being read in another format")));
    }
    Ok((Box::new(file), progress))
}

pub(super) fn not_a_file(name: &str) -> Error {
    Error::option(
        "checkpoint_dir",
        format!("{name} is not a regular file, so it cannot be read again to resume"),
    )
}

/// A file that fails to be read once it has been written to, since its ids would then be wrong.
struct Unchanging {
    file: File,
    stamp: (u64, Option<SystemTime>),
}

impl Unchanging {
    fn open(path: &Path) -> io::Result<(Self, String)> {
        let file = File::open(path)?;
        let mut opened = Self { stamp: stamp(&file)?, file };
        let mut hash = Sha256::new();
        hash_into(&mut hash, &mut opened)?;
        opened.file.rewind()?;
        Ok((opened, hex::encode(hash.finalize())))
    }
}

impl Read for Unchanging {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        if stamp(&self.file)? != self.stamp {
            return Err(io::Error::other("it has changed during the load"));
        }
        Ok(count)
    }
}

fn stamp(file: &File) -> io::Result<(u64, Option<SystemTime>)> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}
