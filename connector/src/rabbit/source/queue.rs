//! One queue of a reader: opening its splits, and running them under its policies.

use std::future::pending;
use std::sync::Arc;

use leveret_conn::{
    ConnectionBuilder, Error as BrokerError, Event, Events, QueueType, Reason, Status,
};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::context::{Directive, ReaderContext, SplitContext};
use super::limit::{Limit, LimitKind};
use super::lost_connection::LostConnection;
use super::split::Start;
use super::stream::{Cursor, last_chunk};
use super::subscribe::PreparedQueue;
use super::task::{SplitTask, State};
use super::warnings::warn_if_queue_is_gone;
use super::window::Window;
use super::{Split, end};
use crate::rabbit::persist;
use crate::{Ending, Error, Result};

/// A queue whose splits have subscribed, and are yet to run.
pub(super) struct QueueTask {
    queue: Arc<SplitContext>,
    splits: Vec<(SplitTask, State)>,
    events: Events,
    /// The latest, if any has been lost.
    lost: Option<LostConnection>,
    /// For [`end::limit`].
    doubts_length: bool,
    /// For [`end::end_of_stream`].
    stream_end: u64,
}

impl QueueTask {
    /// Subscribes the queue's `splits`, each of which has its place among the reader's.
    pub(super) async fn open(
        reader: &ReaderContext,
        index: usize,
        mut queue: PreparedQueue,
        splits: &[(usize, Split)],
    ) -> Result<Self> {
        let start = splits.iter().find_map(|(_, split)| split.start.filter(|_| split.leads));
        let start = start.or_else(|| splits.iter().find_map(|(_, split)| split.start));
        queue.queue_type = find_type(reader, &queue, start.is_some()).await?;
        match Self::subscribe(reader, index, queue.clone(), splits, start).await {
            Err(Error::Broker(refusal)) if refusal.reason() == Some(Reason::QueueIsStream) => {
                queue.queue_type = Some(QueueType::Stream);
                Self::subscribe(reader, index, queue, splits, start).await
            }
            opened => opened,
        }
    }

    /// Where it reads a stream from, in a form that will mean the same after a restart.
    pub(super) fn stream_start(&self) -> Option<Start> {
        self.queue.stream.as_ref().map(Cursor::start)
    }

    pub(super) async fn run(mut self, mut stop: watch::Receiver<bool>) -> Result<Ending> {
        let queue = Arc::clone(&self.queue);
        let mut splits: JoinSet<_> =
            self.splits.drain(..).map(|(split, state)| split.run(state)).collect();
        let mut outcome = tokio::select! {
            biased;
            // A split ends by itself only if it fails.
            ended = splits.join_next() => match ended {
                Some(ended) => ended.map_err(Error::other).flatten().map(|()| Ending::Stopped),
                None => return Ok(Ending::Finished),
            },
            _ = stop.wait_for(|&stop| stop) => Ok(Ending::Stopped),
            found = self.find_end() => found.map(|()| Ending::Finished),
        };
        queue.direct(Directive::Finish);
        while let Some(ended) = splits.join_next().await {
            outcome = outcome.and_then(|ending| ended.map_err(Error::other)?.map(|()| ending));
        }

        let has_reached_limit = queue.ledger().has_reached_limit() && !self.doubts_length;
        let ending = outcome?;
        if (ending == Ending::Stopped || has_reached_limit) && may_be_auto_delete(&queue) {
            warn_if_queue_is_gone(&queue).await;
        }
        Ok(if has_reached_limit { Ending::Finished } else { ending })
    }

    async fn subscribe(
        reader: &ReaderContext,
        index: usize,
        queue: PreparedQueue,
        splits: &[(usize, Split)],
        start: Option<Start>,
    ) -> Result<Self> {
        let (source, mut events) = (&reader.source, reader.connection.events());
        let mut queue = SplitContext::new(reader.clone(), index, queue);
        let is_stream = queue.queue_type == Some(QueueType::Stream);
        // A stream cannot be shared.
        let splits: Vec<_> = splits.iter().filter(|(_, split)| split.leads || !is_stream).collect();
        let mut stream_end = 0;
        if is_stream && !splits.is_empty() {
            (queue.stream, stream_end) =
                place_cursor(&queue, start.unwrap_or(Start::First)).await?;
        }
        let (limit, doubts_length) = choose_limit(&queue).await?;
        let anchored = queue.stream.as_ref().map(|cursor| cursor.start().anchored());
        let queue = Arc::new(queue);

        // All subscribe before any runs, so that one's acks cannot use up the credit for another's
        // window.
        let share = limit.map_or(u64::MAX, |limit| limit.div_ceil(splits.len().max(1) as u64));
        let counts_deliveries = queue.queue_type == Some(QueueType::Quorum) && !source.peeks;
        let (mut tasks, mut lost) = (Vec::new(), None);
        for (index, split) in splits {
            let prefetch =
                if doubts_length { u64::MAX } else { share }.clamp(1, split.prefetch.into());
            let window =
                Window::new(prefetch as u16, counts_deliveries.then_some(source.delivery_limit));
            let task = SplitTask::new(Arc::clone(&queue), *index, split.clone(), window);
            let mut first = None;
            // After a loss, the policies say when to subscribe.
            if source.gate.is_none() && lost.is_none() {
                tokio::select! {
                    biased;
                    made = persist(&reader.connection, || task.subscribe()) => first = made?,
                    loss = next_loss(&mut events, &queue) => {
                        lost = Some(loss.map(|()| LostConnection::new(&queue, None))?);
                    }
                }
            }
            tasks.push((task, first.map_or(State::Idle(Instant::now()), State::Consuming)));
        }
        queue.stream.iter().zip(anchored).for_each(|(cursor, anchored)| cursor.anchor(anchored));
        if source.gate.is_none() && lost.is_none() {
            queue.direct(Directive::Consume);
        }
        Ok(Self { queue, splits: tasks, events, lost, doubts_length, stream_end })
    }

    /// Runs the policies until one finds the end. The loss of the connection starts them again.
    async fn find_end(&mut self) -> Result<()> {
        let Self { queue, events, lost, doubts_length, stream_end, .. } = self;
        loop {
            tokio::select! {
                biased;
                event = next_loss(events, queue) => event?,
                found = apply_policies(queue, *lost, doubts_length, stream_end) => return found,
            }
            queue.note_change();
            *lost = Some(LostConnection::new(queue, *lost));
        }
    }
}

async fn apply_policies(
    queue: &SplitContext,
    lost: Option<LostConnection>,
    doubts_length: &mut bool,
    stream_end: &mut u64,
) -> Result<()> {
    let source = &queue.reader.source;
    if let Some(gate) = &source.gate {
        match gate.direct(queue).await {}
    }
    // The messages that it holds come first, and a limit must not be filled with later ones.
    if let Some(lost) = lost.filter(|_| source.has_an_end() && queue.stream.is_none()) {
        queue.pause().await;
        if !queue.ledger().has_reached_limit() {
            lost.until_dropped(queue).await?;
        }
    }
    queue.direct(Directive::Consume);
    let empty = async {
        match &queue.stream {
            _ if !source.until_empty => pending().await,
            Some(cursor) => end::end_of_stream(queue, cursor, stream_end).await,
            None => end::empty_queue(queue, lost).await,
        }
    };
    tokio::select! {
        biased;
        reached = end::limit(queue, doubts_length) => reached,
        empty = empty => empty,
        standby = end::explain_standby(queue) => match standby? {},
    }
}

/// Fails once the connection has ended, which idle splits would not notice.
async fn next_loss(events: &mut Events, queue: &SplitContext) -> Result<(), BrokerError> {
    while let Some(event) = events.recv().await {
        if let Event::Lost { .. } | Event::Missed(_) = event {
            return Ok(());
        }
    }
    match queue.reader.connection.status() {
        Status::Closed(cause) => Err(cause),
        _ => Err(BrokerError::Closed),
    }
}

/// Asking costs an error in the broker's log, so it is done only where the answer matters.
async fn find_type(
    reader: &ReaderContext,
    queue: &PreparedQueue,
    has_offset: bool,
) -> Result<Option<QueueType>> {
    let ReaderContext { connection, source, .. } = reader;
    let may_hold_messages = queue.found.as_ref().is_none_or(|found| found.ready() > 0);
    if !(has_offset || may_hold_messages || source.gate.is_some()) {
        return Ok(None);
    }
    let found = persist(connection, || connection.queue_type(&queue.name)).await?;
    match found {
        _ if !has_offset => Ok(found),
        Some(QueueType::Stream) => Ok(found),
        None if refuses_get(&source.broker, &queue.name).await? => Ok(Some(QueueType::Stream)),
        _ => Err(Error::NotAStream { queue: queue.label.clone() }),
    }
}

/// Some brokers let an ordinary queue ignore an offset, and reading it would then empty it. No
/// stream allows a get, and that may cost the connection. A message that it fetches goes back.
async fn refuses_get(broker: &ConnectionBuilder, queue: &[u8]) -> Result<bool, BrokerError> {
    let connection = broker.clone().recovery(None).connect().await?;
    let fetched =
        connection.channel().await?.get(queue).await.map(|got| got.map(|got| got.split()));
    let _ = connection.close().await;
    match fetched {
        Ok(_) | Err(BrokerError::MessageTooLarge { .. }) => Ok(false),
        Err(refusal) if refusal.reply().is_some() && !refusal.is_transient() => Ok(true),
        Err(failure) => Err(failure),
    }
}

/// Gives a stream's cursor, and the offset at which the stream ends now if that matters.
async fn place_cursor(queue: &SplitContext, start: Start) -> Result<(Option<Cursor>, u64)> {
    let source = &queue.reader.source;
    let last = match source.until_empty || matches!(start, Start::Next | Start::Last) {
        true => last_chunk(queue).await?,
        false => 0..0,
    };
    // Asked for again after a loss, these two would skip what was written meanwhile.
    let start = match start {
        Start::Next | Start::Last if last.is_empty() => Start::First,
        Start::Next => Start::At(last.end),
        Start::Last => Start::At(last.start),
        start => start,
    };
    Ok((Some(Cursor::new(start, source.until_initial_length.then_some(last.end))), last.end))
}

/// Sets the ledger's limit. Gives that, and whether it rests on a count of 0.
async fn choose_limit(queue: &SplitContext) -> Result<(Option<u64>, bool)> {
    let ReaderContext { connection, source, .. } = &queue.reader;
    let is_stream = queue.queue_type == Some(QueueType::Stream);
    let (ready, name) = (queue.found.as_ref().map(|found| found.ready()), queue.name());
    let limit = match (source.until_initial_length && !is_stream, ready) {
        (false, _) => source.limit,
        (true, Some(length)) => Some(length.max(1).into()),
        (true, None) => {
            let why = "this login may not ask for its length";
            return Err(Error::EndUnknown { queue: queue.label.clone(), why });
        }
    };
    if let (Some(limit @ 1..), Some(ready)) = (limit, ready)
        && limit < ready.into()
        && queue.others_at_start() == 0
        && may_be_auto_delete(queue)
        && persist(connection, || connection.is_auto_delete(&name)).await? == Some(true)
    {
        return Err(Error::AutoDelete { queue: queue.label.clone(), ready, limit });
    }
    let kind = match (is_stream, source.until_empty) {
        (true, _) => LimitKind::OfStream,
        (false, true) => LimitKind::AtMost,
        (false, false) => LimitKind::Exactly,
    };
    queue.ledger().limit = limit.map(|limit| Limit::new(limit, kind));
    Ok((limit, source.until_initial_length && !is_stream && ready == Some(0)))
}

fn may_be_auto_delete(queue: &SplitContext) -> bool {
    queue.found.is_some() && matches!(queue.queue_type, None | Some(QueueType::Classic))
}
