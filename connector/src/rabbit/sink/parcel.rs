//! Messages that are published, and heard of, together.

use std::time::Duration;

use leveret_conn::{
    BatchConfirm, Connection, Error, Message, PublishError, Publisher, Route, Status,
};
use tokio::time::{Instant, timeout_at};

use crate::rabbit::persist;
use crate::{Count, Meter, Origin, Record};

/// A confirm that takes this long from a broker that is not blocked is taken to be lost.
const CONFIRM_PATIENCE: Duration = Duration::from_secs(30);

/// A record that is ready to be published.
pub(super) struct Letter {
    pub(super) route: Route,
    pub(super) message: Message,
    pub(super) origin: Origin,
}

pub(super) struct Failure {
    pub(super) letter: Letter,
    pub(super) cause: PublishError,
}

/// Letters that have been published.
pub(super) struct Parcel {
    messages: Vec<(Route, Message)>,
    origins: Vec<Origin>,
    pub(super) bytes: usize,
    confirm: Result<BatchConfirm, PublishError>,
    pub(super) deadline: Deadline,
    overdue_at: Instant,
}

/// When the sink gives up on a record.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub(super) at: Instant,
    after: Duration,
}

/// The sink's way to the broker.
pub(super) struct Post {
    pub(super) connection: Connection,
    /// Absent after it has ended, or has lost a confirm, which would hold up its window for ever.
    publisher: Option<Publisher>,
    meter: Meter,
}

impl Post {
    pub(super) async fn open(connection: Connection, meter: Meter) -> Result<Self, Error> {
        let mut post = Self { connection, publisher: None, meter };
        post.publisher().await?;
        Ok(post)
    }

    pub(super) async fn send(
        &mut self,
        letters: impl Iterator<Item = Letter>,
        deadline: Deadline,
    ) -> Parcel {
        let (messages, origins): (Vec<_>, Vec<_>) =
            letters.map(|letter| ((letter.route, letter.message), letter.origin)).unzip();
        let publish = async { self.publisher().await?.publish_each(&messages).await };
        let confirm = match timeout_at(deadline.at, publish).await {
            Ok(Ok(confirm)) => Ok(confirm),
            Ok(Err(cause)) => {
                self.publisher = None;
                Err(PublishError::NotSent(cause))
            }
            Err(_) => Err(self.in_doubt(deadline.after)),
        };
        let bytes = messages.iter().map(|(_, message)| weight(message)).sum();
        Parcel {
            messages,
            origins,
            bytes,
            confirm,
            deadline,
            overdue_at: Instant::now() + CONFIRM_PATIENCE,
        }
    }

    /// Waits for a parcel's outcome, and takes its failures out. Dropped while waiting, it changes
    /// nothing.
    pub(super) async fn hear(&mut self, parcel: &mut Parcel) -> Vec<Failure> {
        let causes = self.await_causes(parcel).await;
        let fail = |(index, cause): (usize, PublishError)| {
            let (route, message) = parcel.messages[index].clone();
            Failure { letter: Letter { route, message, origin: parcel.origins[index] }, cause }
        };
        let failures: Vec<_> = causes.into_iter().map(fail).collect();
        let sent: usize = parcel.messages.iter().map(|(_, message)| message.body().len()).sum();
        let failed: usize =
            failures.iter().map(|failure| failure.letter.message.body().len()).sum();
        self.meter.add(Count::RecordsOut, (parcel.len() - failures.len()) as u64);
        self.meter.add(Count::BytesOut, (sent - failed) as u64);
        failures
    }

    async fn await_causes(&mut self, parcel: &mut Parcel) -> Vec<(usize, PublishError)> {
        let cause = loop {
            let confirm = match &mut parcel.confirm {
                Ok(confirm) => confirm,
                Err(cause) => break cause.clone(),
            };
            if let Ok(outcome) =
                timeout_at(parcel.overdue_at.min(parcel.deadline.at), confirm).await
            {
                return outcome.failures().map(|(index, cause)| (index, cause.clone())).collect();
            }
            if parcel.deadline.has_passed() {
                break self.in_doubt(parcel.deadline.after);
            }
            // What a blocked broker has not read yet, it will. Sending it again would duplicate it.
            if !matches!(self.connection.status(), Status::Blocked(_)) {
                self.publisher = None;
                break self.in_doubt(CONFIRM_PATIENCE);
            }
            parcel.overdue_at = Instant::now() + CONFIRM_PATIENCE;
        };
        (0..parcel.len()).map(|index| (index, cause.clone())).collect()
    }

    async fn publisher(&mut self) -> Result<&Publisher, Error> {
        let publisher = match self.publisher.take() {
            Some(publisher) => publisher,
            None => {
                // The courier keeps the window and the deadlines.
                let settings =
                    self.connection.publisher().max_unconfirmed(usize::MAX).timeout(Duration::MAX);
                persist(&self.connection, || settings.clone().open()).await?
            }
        };
        Ok(self.publisher.insert(publisher))
    }

    fn in_doubt(&self, after: Duration) -> PublishError {
        let obstacle = match self.connection.status() {
            Status::Blocked(reason) => Some(Error::Blocked(reason)),
            Status::Recovering(cause) | Status::Closed(cause) => Some(cause),
            _ => None,
        };
        PublishError::InDoubt(Error::timeout("a confirm", after, obstacle))
    }
}

impl Parcel {
    pub(super) fn len(&self) -> usize {
        self.messages.len()
    }
}

impl Deadline {
    pub(super) fn after(timeout: Option<Duration>) -> Self {
        const NEVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);
        let after = timeout.unwrap_or(NEVER).min(NEVER);
        Self { at: Instant::now() + after, after }
    }

    pub(super) fn has_passed(self) -> bool {
        self.at <= Instant::now()
    }
}

impl Letter {
    pub(super) fn into_record(self) -> Record {
        Record::new(self.message).with_route(self.route).with_origin(self.origin)
    }
}

pub(super) fn weight(message: &Message) -> usize {
    message.body().len() + message.properties().encoded_len()
}
