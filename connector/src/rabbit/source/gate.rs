use std::fmt;
use std::sync::Arc;

use leveret_conn::{Connection, Consumer, Envelope, Error, Queue};
use tokio::sync::watch;

use crate::rabbit::persist;

/// Lets queue federation say when a source is subscribed, and turn single messages back.
#[derive(Clone)]
pub(crate) struct Gate {
    open: watch::Receiver<bool>,
    /// An empty queue that is consumed along with the real one, for other links to count.
    marker: Queue,
    admits: Arc<dyn Fn(&Envelope) -> bool + Send + Sync>,
}

impl Gate {
    /// `admits` must shut the gate when it refuses a message, which is requeued after the cancel.
    pub(crate) fn new(
        open: watch::Receiver<bool>,
        marker: Queue,
        admits: impl Fn(&Envelope) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { open, marker, admits: Arc::new(admits) }
    }

    pub(super) fn is_open(&self) -> bool {
        *self.open.borrow()
    }

    pub(super) fn admits(&self, envelope: &Envelope) -> bool {
        (self.admits)(envelope)
    }

    /// Waits for the gate to open, and starts the marker's consumer.
    pub(super) async fn enter(&self, connection: &Connection) -> Result<Consumer, Error> {
        self.open.clone().wait_for(|&open| open).await.map_err(|_| Error::Closed)?;
        let marker = persist(connection, || connection.declare_queue(self.marker.clone())).await?;
        persist(connection, || connection.consumer(&marker).prefetch(1).open()).await
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").field("open", &self.is_open()).finish_non_exhaustive()
    }
}
