//! The RabbitMQ ends.

mod peek;
mod sink;
mod source;

use leveret_conn::{Connection, ConnectionBuilder, Error, Event, Queue, ReplyCode, Status};

pub use self::peek::{Peek, PeekReader};
pub use self::sink::{Fate, RabbitSink};
pub(crate) use self::source::Gate;
pub use self::source::{AckMode, Enumerator, RabbitReader, RabbitSource, Split};
use crate::{Condition, Count, Meter};

/// Connects, and shows the connection's health on the meter for as long as it lasts.
async fn connect(builder: ConnectionBuilder, meter: &Meter) -> Result<Connection, Error> {
    let connection = builder.connect().await?;
    let (mut events, meter) = (connection.events(), meter.clone());
    tokio::spawn(async move {
        let indicator = meter.indicator();
        while let Some(event) = events.recv().await {
            if let Event::Recovered { .. } = event {
                meter.add(Count::Reconnects, 1);
            }
            indicator.show(match event {
                Event::Blocked { reason, .. } => Condition::Blocked(reason.to_string()),
                Event::Lost { cause, .. }
                | Event::ChannelLost { cause, .. }
                | Event::Retrying { cause, .. } => Condition::Retrying(cause.to_string()),
                Event::Unblocked | Event::Recovered { .. } | Event::ChannelRecovered { .. } => {
                    Condition::Flowing
                }
                _ => continue,
            });
        }
    });
    Ok(connection)
}

/// Repeats a request that is safe to repeat, for as long as only the link is at fault.
pub(crate) async fn persist<T, F>(
    connection: &Connection,
    mut request: impl FnMut() -> F,
) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    loop {
        match request().await {
            Err(Error::Timeout { .. }) if matches!(connection.status(), Status::Recovering(_)) => {}
            Err(error @ Error::Timeout { .. }) => return Err(error),
            Err(error) if error.is_transient() && !has_ended(connection) => {}
            outcome => return outcome,
        }
    }
}

/// Checks that a queue exists, and creates it if not, given a declaration. Asking first needs no
/// permission, and leaves an existing queue of any type as it is.
async fn ensure_queue(
    connection: &Connection,
    name: &[u8],
    declaration: Option<&Queue>,
) -> Result<(), Error> {
    let Err(error) = persist(connection, || connection.inspect_queue(name)).await else {
        return Ok(());
    };
    match (error.code(), declaration) {
        (Some(ReplyCode::NOT_FOUND), Some(queue)) => {
            persist(connection, || connection.declare_queue(queue.clone())).await.map(drop)
        }
        // It exists, and is another connection's.
        (Some(ReplyCode::RESOURCE_LOCKED), _) => Ok(()),
        _ => Err(error),
    }
}

fn has_ended(connection: &Connection) -> bool {
    matches!(connection.status(), Status::Closed(_))
}
