//! Runs the connector's ends through their public API.

use std::sync::LazyLock;

use leveret_connector::{Batch, Context, Ending, FileSource, Reader, Result, Source};
use tokio::runtime::{Builder, Runtime};

/// The runtime has no driver for sockets, so nothing on it can connect.
pub fn block_on<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(future)
}

/// All that a source hands out, and how it ends.
pub fn read_all(source: FileSource) -> (Batch, Result<()>) {
    let mut batch = Batch::default();
    let end = block_on(async {
        let mut reader = source.open(Context::default()).await?;
        loop {
            if let Some(ending) = reader.poll(&mut batch).await? {
                assert_eq!(ending, Ending::Finished);
                return Ok(());
            }
        }
    });
    (batch, end)
}
