//! The task that keeps one split subscribed, and ends its subscription without a redelivery.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use leveret_conn::{Connection, Consumer, Envelope, Error, Event, Receipt, ReplyCode, Status};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::ledger::{AccountId, SharedLedger};
use super::subscribe::{consume, prepare_queue};
use super::{Gate, RabbitSource, Split};
use crate::rabbit::persist;

/// A pause in deliveries this long is taken to mean that none is in flight.
const QUIET: Duration = Duration::from_millis(100);
/// How long a stop waits for such a pause. A steady trickle never gives one.
const QUIET_PATIENCE: Duration = Duration::from_secs(1);
/// A stream's count says nothing of what is unread, so only silence shows its end.
const STREAM_SILENCE: Duration = Duration::from_secs(1);

/// Deliveries on their way to the reader's poll.
#[derive(Debug)]
pub(super) struct Chunk {
    pub(super) split: usize,
    pub(super) account: AccountId,
    pub(super) deliveries: Vec<(Envelope, Option<Receipt>)>,
}

/// What the feeders of one reader share.
#[derive(Clone, Debug)]
pub(super) struct Crew {
    pub(super) source: Arc<RabbitSource>,
    pub(super) connection: Connection,
    pub(super) ledger: SharedLedger,
    pub(super) chunks: mpsc::Sender<Result<Chunk, Error>>,
    pub(super) halt: watch::Sender<bool>,
}

pub(super) struct Feeder {
    pub(super) crew: Crew,
    pub(super) index: usize,
    pub(super) split: Split,
    pub(super) queue: Vec<u8>,
    /// Its share of the prefetch that a limit leaves.
    pub(super) window: u16,
}

pub(super) struct Subscription {
    consumer: Consumer,
    account: AccountId,
    /// The gate's marker, and the deliveries that the gate has turned back.
    marker: Option<Consumer>,
    refused: Vec<Receipt>,
    /// It has been cancelled for the length of a stall.
    is_suspended: bool,
}

enum Step {
    Forwarded,
    Quiet,
    Ended,
}

/// Why a subscription is to end.
enum Reason {
    Halted,
    LooksEmpty,
    GateShut,
    /// It has been cancelled for a stall, which is now over.
    Suspended,
    /// To send the acks that a limit holds back.
    Released,
}

impl Feeder {
    /// Subscribes, unless the split has nothing to read.
    pub(super) async fn subscribe(&mut self) -> Result<Option<Subscription>, Error> {
        let Crew { connection, ledger, source, .. } = &self.crew;
        let marker = match &source.gate {
            Some(gate) => Some(gate.enter(connection).await?),
            None => None,
        };
        let window = ledger.lock().reserve_window(self.window);
        if window == 0 {
            return Ok(None);
        }
        let Some(consumer) = consume(connection, &self.queue, &mut self.split, window).await?
        else {
            ledger.lock().refund(window.into());
            return Ok(None);
        };
        let account = ledger.lock().open_account(consumer.acker(), window, self.is_stream());
        Ok(Some(Subscription {
            consumer,
            account,
            marker,
            refused: Vec::new(),
            is_suspended: false,
        }))
    }

    pub(super) async fn run_behind_gate(mut self) {
        let halted = halted(&self.crew);
        let first = tokio::select! {
            biased;
            () = halted => return,
            first = self.subscribe() => first,
        };
        self.run(first).await;
    }

    pub(super) async fn run(mut self, mut next: Result<Option<Subscription>, Error>) {
        while let Ok(Some(subscription)) = next {
            next = self.serve(subscription).await;
        }
        if let Err(error) = next {
            let _ = self.crew.chunks.send(Err(error)).await;
        }
    }

    /// Sees one subscription through, and gives the next if there is to be one.
    async fn serve(
        &mut self,
        mut subscription: Subscription,
    ) -> Result<Option<Subscription>, Error> {
        let reason = self.feed(&mut subscription).await;
        let mut events = self.crew.connection.events();
        let was_ready = self.is_ready();
        let wound_down = self.wind_down(subscription).await;
        let halted = halted(&self.crew);
        let resubscribe = async {
            match reason.and_then(|reason| wound_down.map(|()| reason)) {
                Ok(Reason::Halted) => return Ok(None),
                Ok(Reason::GateShut | Reason::Suspended | Reason::Released) => {}
                Ok(Reason::LooksEmpty) if self.is_stream() => return Ok(None),
                Ok(Reason::LooksEmpty) => {
                    let is_empty = match self.ready_messages().await {
                        // An auto-delete queue has gone with its consumer.
                        Err(error) if error.code() == Some(ReplyCode::NOT_FOUND) => {
                            return Ok(None);
                        }
                        counted => counted? == 0,
                    };
                    // A loss meanwhile would put messages back, perhaps after they were counted.
                    if is_empty
                        && was_ready
                        && timeout(Duration::ZERO, events.recv()).await.is_err()
                    {
                        return Ok(None);
                    }
                }
                Err(error @ Error::Cancelled { .. }) if self.may_declare() => {
                    self.declare_again(&error).await?
                }
                Err(error) => return Err(error),
            }
            self.subscribe().await
        };
        tokio::select! {
            biased;
            () = halted => Ok(None),
            next = resubscribe => next,
        }
    }

    async fn feed(&mut self, subscription: &mut Subscription) -> Result<Reason, Error> {
        let mut last_active = Instant::now();
        let patience = self.crew.source.consumer_timeout / 2;
        while !*self.crew.halt.borrow() {
            let is_shut = |gate: &Gate| !gate.is_open() || !subscription.refused.is_empty();
            if self.crew.source.gate.as_ref().is_some_and(is_shut) {
                return Ok(Reason::GateShut);
            }
            if self.crew.ledger.lock().should_release(subscription.account, patience) {
                return Ok(Reason::Released);
            }
            match self.step(subscription).await? {
                Step::Forwarded => last_active = Instant::now(),
                Step::Ended if subscription.is_suspended => return Ok(Reason::Suspended),
                Step::Ended => return Err(Error::Closed),
                Step::Quiet => {
                    let halted = halted(&self.crew);
                    let look = self.look_around(subscription.account, &mut last_active);
                    tokio::select! {
                        biased;
                        () = halted => {}
                        looks_empty = look => if looks_empty? {
                            return Ok(Reason::LooksEmpty);
                        },
                    }
                }
            }
        }
        Ok(Reason::Halted)
    }

    /// Stops acking, lets deliveries go quiet, cancels, and only then acks what is committed. In
    /// any other order a quorum queue may redeliver.
    async fn wind_down(&self, mut subscription: Subscription) -> Result<(), Error> {
        let (ledger, account) = (&self.crew.ledger, subscription.account);
        ledger.lock().begin_cancel(account);
        let began = Instant::now();
        let cancel = async {
            while !ledger.lock().has_reached_limit()
                && began.elapsed() < QUIET_PATIENCE
                && matches!(self.step(&mut subscription).await?, Step::Forwarded)
            {}
            subscription.consumer.cancel().await?;
            while !matches!(self.step(&mut subscription).await?, Step::Ended) {}
            Ok(())
        };
        let cancelled = cancel.await;
        // Before any ack, which would take them along.
        let acker = subscription.consumer.acker();
        subscription.refused.into_iter().for_each(|receipt| _ = acker.requeue(receipt));
        ledger.lock().finish_cancel(account);
        drop(subscription.marker);
        cancelled
    }

    async fn step(&self, subscription: &mut Subscription) -> Result<Step, Error> {
        let Crew { source, ledger, chunks, halt, .. } = &self.crew;
        let (mut deliveries, account) = (Vec::new(), subscription.account);
        let receive = subscription.consumer.recv_many_split(&mut deliveries, source.batch_size);
        let Ok(received) = timeout(QUIET, receive).await else { return Ok(Step::Quiet) };
        if received? == 0 {
            return Ok(Step::Ended);
        }
        if let Some(gate) = &source.gate {
            let refused = deliveries.extract_if(.., |(envelope, _)| !gate.admits(envelope));
            subscription.refused.extend(refused.filter_map(|(_, receipt)| receipt));
            if !subscription.refused.is_empty() {
                ledger.lock().begin_cancel(account);
            }
        }
        let wanted = ledger.lock().receive(account, deliveries.len());
        deliveries.truncate(wanted);
        if ledger.lock().has_reached_limit() {
            halt.send_replace(true);
        }
        // If the reader is closing, they are left for the channel's close to requeue.
        if wanted > 0 {
            let mut send = pin!(chunks.send(Ok(Chunk { split: self.index, account, deliveries })));
            tokio::select! {
                biased;
                _ = &mut send => return Ok(Step::Forwarded),
                () = self.broker_takes_back() => subscription.is_suspended = true,
            }
            // Each new delivery to a stalled job would spend some of a quorum queue's limit.
            subscription.consumer.cancel().await?;
            let _ = send.await;
        }
        Ok(Step::Forwarded)
    }

    /// Completes when the broker has taken back what a stalled job holds, or is about to.
    async fn broker_takes_back(&self) {
        sleep(QUIET_PATIENCE).await;
        if self.is_stream() {
            return pending().await;
        }
        let mut events = self.crew.connection.events();
        let lost = async {
            while !matches!(
                events.recv().await,
                None | Some(Event::Lost { .. } | Event::ChannelLost { .. })
            ) {}
        };
        let _ = timeout(self.crew.source.consumer_timeout, lost).await;
    }

    /// Uses a pause in deliveries. The answer is true if the source should end here.
    async fn look_around(
        &mut self,
        account: AccountId,
        last_active: &mut Instant,
    ) -> Result<bool, Error> {
        if let Status::Recovering(cause) = self.crew.connection.status()
            && cause.code() == Some(ReplyCode::NOT_FOUND)
            && self.may_declare()
            && last_active.elapsed() >= QUIET_PATIENCE
        {
            *last_active = Instant::now();
            // It fails while the queue's node is down, and recovery goes on trying.
            let _ = self.declare_again(&cause).await;
        }
        if !self.crew.source.until_empty {
            return Ok(false);
        }
        if !self.is_stream() {
            return Ok(self.ready_messages().await? == 0);
        }
        if !self.is_ready() || !self.crew.ledger.lock().holds_nothing(account) {
            *last_active = Instant::now();
        }
        Ok(last_active.elapsed() >= STREAM_SILENCE)
    }

    async fn declare_again(&mut self, cause: &Error) -> Result<(), Error> {
        tracing::warn!("{cause}; declaring the queue again");
        let Crew { connection, source, .. } = &self.crew;
        self.queue = prepare_queue(connection, source, &self.split.queue).await?;
        Ok(())
    }

    async fn ready_messages(&self) -> Result<u32, Error> {
        let connection = &self.crew.connection;
        Ok(persist(connection, || connection.inspect_queue(&self.queue)).await?.ready())
    }

    /// A stream that is made again starts from offset 0, which its checkpoints would belie.
    fn may_declare(&self) -> bool {
        self.crew.source.declare_queue && !self.is_stream()
    }

    fn is_stream(&self) -> bool {
        self.split.start.is_some()
    }

    fn is_ready(&self) -> bool {
        matches!(self.crew.connection.status(), Status::Ready)
    }
}

fn halted(crew: &Crew) -> impl Future<Output = ()> + use<> {
    let mut halt = crew.halt.subscribe();
    async move { drop(halt.wait_for(|&halted| halted).await) }
}
