//! Publishes and settles in transactions.

use leveret_conn::{Channel, Connection, Error, Route};

use super::consuming::Held;
use super::{IDLE, Proof, WORK, pause, steps};
use crate::client::ledger::MessageId;
use crate::client::watch::{attempt, attempt_steps, must};
use crate::client::world::{ledger, plan};
use crate::journal::{milestone, trace};
use crate::random::one_in;

pub(super) async fn run(connection: Connection) -> Proof {
    let open = async {
        let channel = connection.channel().await?;
        channel.use_transactions().await.map(|()| channel)
    };
    let Some(Ok(channel)) = attempt_steps("opening", 2, open).await else {
        return Box::pin(async {});
    };
    for _ in steps().step_by(2) {
        let messages = fill(&channel).await;
        // The end of the transaction must then wait its turn behind the consumer's cancel.
        if one_in(3) {
            let consumer = channel.consumer(IDLE).prefetch(plan().prefetch);
            attempt_steps("opening", 2, consumer.open()).await;
        }
        if one_in(4) {
            let outcome = attempt("a rollback", channel.rollback()).await;
            trace!("rollback of {messages:?}: {outcome:?}");
            if let Some(Ok(())) = outcome {
                messages.iter().for_each(|&id| ledger(|ledger| ledger.rule_out(id, "rolled back")));
            }
        } else {
            let outcome = attempt("a commit", channel.commit()).await;
            trace!("commit of {messages:?}: {outcome:?}");
            check_commit(&messages, outcome);
        }
        ledger(|ledger| ledger.new_transaction(messages));
    }
    Box::pin(prove(channel))
}

async fn fill(channel: &Channel) -> Vec<MessageId> {
    let mut messages = Vec::new();
    for _ in 0..fastrand::usize(..4) {
        pause().await;
        if one_in(4) {
            let fetched = attempt("get", channel.get(WORK)).await.and_then(|got| got.ok()?);
            fetched.map(Held::whole).into_iter().for_each(Held::settle);
        }
        let (id, message) = ledger(|ledger| ledger.new_message(None));
        match attempt("publishing", channel.publish_unconfirmed(&route(), message)).await {
            Some(Ok(())) => messages.push(id),
            _ => ledger(|ledger| ledger.rule_out(id, "its publish failed or was dropped")),
        }
    }
    messages
}

fn check_commit(messages: &[MessageId], outcome: Option<Result<(), Error>>) {
    match outcome {
        // Every route here leads to a queue, so the undelivered are an earlier transaction's.
        Some(Ok(()) | Err(Error::Undelivered { .. })) => {
            ledger(|ledger| ledger.vouched_for(messages, "committed"));
        }
        Some(Err(_)) => milestone("commit failed"),
        None => {}
    }
}

async fn prove(channel: Channel) {
    // This takes the blame for the storm's last losses.
    let _ = channel.commit().await;
    let (discarded, message) = ledger(|ledger| ledger.new_message(None));
    must("publishing", channel.publish_unconfirmed(&route(), message)).await;
    must("a rollback", channel.rollback()).await;
    ledger(|ledger| ledger.rule_out(discarded, "rolled back"));

    let mut kept = Vec::new();
    for _ in 0..plan().longest_burst() {
        let (id, message) = ledger(|ledger| ledger.new_message(None));
        must("publishing", channel.publish_unconfirmed(&route(), message)).await;
        kept.push(id);
    }
    must("a commit", channel.commit()).await;
    ledger(|ledger| ledger.vouched_for(&kept, "committed"));
    must("closing", channel.close()).await;
}

/// Not through the fanout exchange, whose other queues come and go. A commit to one that has gone
/// is done in part, and costs the connection.
fn route() -> Route {
    Route::queue(WORK).unwrap()
}
