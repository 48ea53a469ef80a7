//! Small things that durable files need.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// Locks a file until it is closed. A file system that has no locks is used without.
pub(crate) fn lock_file(file: File) -> io::Result<File> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::new(io::ErrorKind::ResourceBusy, "another process is using it"))
        }
        Err(TryLockError::Error(error)) if error.kind() != io::ErrorKind::Unsupported => Err(error),
        _ => Ok(file),
    }
}

/// Makes a file's name as durable as its contents.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    // Elsewhere a folder cannot be opened as a file.
    if !cfg!(unix) {
        return Ok(());
    }
    match path.canonicalize()?.parent().map(File::open) {
        Some(Ok(parent)) => parent.sync_all(),
        // A folder that may be written but not read cannot be synced by anyone but its owner.
        Some(Err(error)) if error.kind() != io::ErrorKind::PermissionDenied => Err(error),
        _ => Ok(()),
    }
}

/// Runs blocking work off the runtime's threads.
pub(crate) async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::other)?
}

/// Hashes all of `input`, and says how many bytes that was.
pub(crate) fn hash_into(hash: &mut Sha256, mut input: impl Read) -> io::Result<u64> {
    let (mut block, mut total) = (vec![0; 256 << 10], 0);
    loop {
        let count = read_some(&mut input, &mut block)?;
        if count == 0 {
            return Ok(total);
        }
        hash.update(&block[..count]);
        total += count as u64;
    }
}

/// One read, which a signal does not cut short.
pub(crate) fn read_some(input: &mut impl Read, block: &mut [u8]) -> io::Result<usize> {
    loop {
        match input.read(block) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}
