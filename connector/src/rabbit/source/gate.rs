use std::convert::Infallible;
use std::fmt;
use std::future::pending;
use std::sync::Arc;

use leveret_conn::{Connection, Consumer, Envelope, Error, Queue};
use tokio::sync::watch;

use super::context::{Directive, SplitContext};
use super::ledger::Deliveries;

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

    /// Has the splits consume while the gate is open.
    pub(super) async fn direct(&self, queue: &SplitContext) -> Infallible {
        let mut open = self.open.clone();
        loop {
            let is_open = *open.borrow_and_update();
            queue.direct(if is_open { Directive::Consume } else { Directive::Pause });
            if open.changed().await.is_err() {
                return pending().await;
            }
        }
    }

    /// Takes out the deliveries that may not pass.
    pub(super) fn turn_back(&self, deliveries: &mut Deliveries) -> Deliveries {
        deliveries.extract_if(.., |(envelope, _)| !(self.admits)(envelope)).collect()
    }

    /// Starts the marker's consumer.
    pub(super) async fn mark(&self, connection: &Connection) -> Result<Consumer, Error> {
        let marker = connection.declare_queue(self.marker.clone()).await?;
        connection.consumer(&marker).prefetch(1).open().await
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").field("open", &*self.open.borrow()).finish_non_exhaustive()
    }
}
