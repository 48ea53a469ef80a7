//! The policies that find the end of a job. Each goes by evidence from a link that has just
//! answered: silence and counts only say when to look.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use leveret_codec::Escaped;
use leveret_conn::QueueInfo;
use tokio::time::{Instant, sleep};

use super::context::{Directive, SplitContext};
use super::ledger::Ledger;
use super::lost_connection::LostConnection;
use super::stream::{Cursor, last_chunk};
use super::warnings::warn_that_queue_is_gone;
use crate::rabbit::is_missing;
use crate::{Error, Result};

/// The pause after a look that has not found the end.
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// After this long without the offsets that it is known to have, a stream is asked again.
const STREAM_PATIENCE: Duration = Duration::from_secs(30);
/// How long a split that gets nothing waits to ask why.
const STANDBY_PATIENCE: Duration = Duration::from_secs(2);

/// Ends when the limit's last message has been dealt with.
///
/// A queue without a leader counts 0 whatever it holds. So where the limit is a length that was
/// counted as 0, it is 1 instead, and if that one message comes the queue is counted again.
pub(super) async fn limit(queue: &SplitContext, is_doubted: &mut bool) -> Result<()> {
    loop {
        queue.until_idle(Ledger::has_reached_limit).await;
        queue.ledger().look_for_losses();
        if !queue.ledger().has_reached_limit() {
            continue;
        }
        if !*is_doubted {
            return Ok(());
        }
        let length = count(queue).await?.map_or(0, |counts| counts.ready());
        *is_doubted = length == 0;
        queue.ledger().raise_limit(length.max(1).into());
    }
}

/// Ends when a consumer with room gets nothing up to the reply to its cancel, and the queue counts
/// no message before that or after.
pub(super) async fn empty_queue(queue: &SplitContext, lost: Option<LostConnection>) -> Result<()> {
    loop {
        let rest = queue.until_at_rest().await;
        let changes = queue.changes();
        let counts = count(queue).await?;
        let others =
            counts.as_ref().map(|counts| counts.consumers().saturating_sub(rest.consumers));
        // A count that leaves out this very consumer has not come from the queue.
        let looks_empty = match counts {
            Some(counts) => counts.ready() == 0 && counts.consumers() > 0,
            None => queue.found.is_none() && rest.has_room,
        };
        if looks_empty
            && changes == queue.changes()
            && lost.map_or(Ok(true), |lost| lost.is_dropped(queue, others))?
        {
            // Whatever was still on its way to a consumer is now here, or back in the queue.
            queue.pause().await;
            let counts = count(queue).await?;
            let is_gone = counts.is_none() && queue.found.is_some();
            // A full window shows nothing, so the next look is through a new one.
            let got_nothing = rest.has_room && changes == queue.changes();
            if got_nothing && counts.is_none_or(|counts| counts.ready() == 0) {
                warn_of_other_consumers(queue, others);
                return Ok(());
            }
            if is_gone {
                warn_that_queue_is_gone(queue);
                return Ok(());
            }
            queue.direct(Directive::Consume);
        }
        sleep(BETWEEN_LOOKS).await;
    }
}

/// Ends when the stream's last offset has come. `end` is the furthest that it has been seen to
/// reach, since a replica that has just restarted may show less.
pub(super) async fn end_of_stream(
    queue: &SplitContext,
    cursor: &Cursor,
    end: &mut u64,
) -> Result<()> {
    let (mut changes, mut changed_at) = (queue.changes(), Instant::now());
    loop {
        if cursor.fixed_end.is_some_and(|end| cursor.has_passed(end) == Some(true)) {
            return Ok(());
        }
        if changes != queue.changes() {
            (changes, changed_at) = (queue.changes(), Instant::now());
        } else if cursor.has_passed(*end) != Some(false) || changed_at.elapsed() > STREAM_PATIENCE {
            queue.until_at_rest().await;
            let seen = last_chunk(queue).await?.end;
            *end = seen.max(*end);
            match cursor.has_passed(*end) {
                _ if changes != queue.changes() => {}
                Some(false)
                    if cursor.has_passed(seen) == Some(true)
                        && changed_at.elapsed() > STREAM_PATIENCE =>
                {
                    let why = "it now ends before an offset that it had";
                    return Err(Error::EndUnknown { queue: queue.label.clone(), why });
                }
                Some(false) => {}
                // A start by the clock that has had nothing, while a later consumer has, is past the end.
                Some(true) | None => {
                    warn_if_start_is_past_end(queue, cursor, *end);
                    return Ok(());
                }
            }
        }
        sleep(BETWEEN_LOOKS / 2).await;
    }
}

/// Says why nothing comes, if the queue serves only others. A peek cannot wait for its turn.
pub(super) async fn explain_standby(queue: &SplitContext) -> Result<Infallible> {
    let mut patience = STANDBY_PATIENCE;
    while queue.changes() == 0 && queue.others_at_start() > 0 {
        sleep(patience).await;
        patience = STREAM_PATIENCE.min(patience * 2);
        queue.until_at_rest().await;
        let Some(counts) = count(queue).await? else { break };
        if counts.ready() > 0 && queue.changes() == 0 {
            let standby = Error::Standby { queue: queue.label.clone() };
            if queue.reader.source.peeks {
                return Err(standby);
            }
            tracing::warn!("{standby}; waiting for that to leave");
            break;
        }
    }
    pending().await
}

/// There are none if this login may not ask, or the queue is gone, which its splits will find too.
async fn count(queue: &SplitContext) -> Result<Option<QueueInfo>> {
    if queue.found.is_none() {
        return Ok(None);
    }
    match queue.count().await {
        Err(refusal) if is_missing(&refusal) => Ok(None),
        counted => Ok(Some(counted?)),
    }
}

fn warn_of_other_consumers(queue: &SplitContext, others: Option<u32>) {
    if let Some(others @ 1..) = others.filter(|_| !queue.reader.source.peeks) {
        tracing::warn!(
            "queue \"{}\" has no ready message, but its other consumers ({others}) may hold some",
            Escaped::new(&queue.label)
        );
    }
}

fn warn_if_start_is_past_end(queue: &SplitContext, cursor: &Cursor, end: u64) {
    if cursor.has_passed(end + 1) == Some(true) {
        tracing::warn!(
            "stream \"{}\" ends at offset {end}, before the start that was asked for; if it has \
             been made again, none of it has been read",
            Escaped::new(&queue.label)
        );
    }
}
