//! Publishes with confirms, which it awaits at once, later or never.

use leveret_conn::{
    BatchConfirm, Confirm, Connection, Error, FieldTable, Message, PublishError, Publisher, Route,
};
use tokio::task::yield_now;

use super::{Proof, pause, route_to_work, steps};
use crate::client::ledger::{ChannelId, MessageId};
use crate::client::watch::{INSTANT, attempt, attempt_steps, finish, must};
use crate::client::world::{ledger, plan};
use crate::journal::{milestone, trace};
use crate::random::one_in;

struct Publishing {
    publisher: Publisher,
    channel: ChannelId,
    /// Any failure among this many of the channel's messages may have come out of its flushes.
    heard: usize,
    kept: Vec<Promise>,
}

enum Promise {
    One(Confirm, MessageId),
    Batch(BatchConfirm, Vec<MessageId>),
}

pub(super) async fn run(connection: Connection, shared: Option<(Publisher, ChannelId)>) -> Proof {
    let may_close = shared.is_none();
    let mut current = shared.map(|(publisher, channel)| Publishing::new(publisher, channel));
    for _ in steps() {
        pause().await;
        match &mut current {
            None => current = attempt("opening", open(&connection)).await.and_then(Result::ok),
            Some(publishing) if may_close && one_in(12) => {
                publishing.leave().await;
                current = None;
            }
            Some(publishing) => publishing.step().await,
        }
    }
    Box::pin(async move {
        match current {
            Some(publishing) => publishing.prove().await,
            None => must("opening", open(&connection)).await.prove().await,
        }
    })
}

async fn open(connection: &Connection) -> Result<Publishing, Error> {
    let publisher = connection.publisher().max_unconfirmed(plan().window).open().await?;
    Ok(Publishing::new(publisher, ledger(|ledger| ledger.new_channel())))
}

impl Publishing {
    fn new(publisher: Publisher, channel: ChannelId) -> Self {
        Self { publisher, channel, heard: 0, kept: Vec::new() }
    }

    async fn step(&mut self) {
        match fastrand::u8(..10) {
            0..5 => {
                for _ in 0..fastrand::usize(1..=plan().longest_burst()) {
                    let promise = self.publish_one().await;
                    self.deal_with(promise).await;
                }
            }
            5..7 => {
                let promise = self.publish_batch().await;
                self.deal_with(promise).await;
            }
            7 => self.redeem_all().await,
            _ => self.flush().await,
        }
    }

    async fn publish_one(&self) -> Option<Promise> {
        let (id, route, message) = self.new_message();
        trace!("publishing message {id} to {route}");
        let Some(Ok(confirm)) =
            attempt("publishing", self.publisher.publish(&route, &message)).await
        else {
            ledger(|ledger| ledger.rule_out(id, "its publish failed or was dropped"));
            return None;
        };
        ledger(|ledger| {
            ledger.sent(id);
            ledger.backlog.admitted(message.body().len());
        });
        Some(Promise::One(confirm, id))
    }

    async fn publish_batch(&self) -> Option<Promise> {
        let (ids, batch): (Vec<_>, Vec<_>) = (0..fastrand::usize(..6))
            .map(|_| self.new_message())
            .map(|(id, route, message)| (id, (route, message)))
            .unzip();
        trace!("publishing messages {ids:?}");
        let outcome =
            attempt_steps("a batch", ids.len(), self.publisher.publish_each(&batch)).await?;
        ledger(|ledger| match outcome {
            Ok(_) => ids.iter().for_each(|&id| ledger.sent(id)),
            Err(_) => ids.iter().for_each(|&id| ledger.rule_out(id, "its batch failed")),
        });
        Some(Promise::Batch(outcome.ok()?, ids))
    }

    async fn deal_with(&mut self, promise: Option<Promise>) {
        match (promise, fastrand::u8(..4)) {
            (Some(promise), 0) => promise.redeem().await,
            (Some(promise), 1) => self.kept.push(promise),
            _ => {}
        }
    }

    async fn redeem_all(&mut self) {
        fastrand::shuffle(&mut self.kept);
        while let Some(promise) = self.kept.pop() {
            promise.redeem().await;
        }
    }

    async fn flush(&mut self) {
        let owed = ledger(|ledger| ledger.owed(self.channel, self.heard));
        if let Some(flushed) = attempt("a flush", self.publisher.flush()).await {
            self.check(&owed, &flushed);
        }
    }

    /// Closes the publisher or not, before it is dropped. Its confirms outlive it or not.
    async fn leave(&mut self) {
        let owed = ledger(|ledger| ledger.owed(self.channel, self.heard));
        if fastrand::bool()
            && let Some(closed) = attempt("closing a publisher", self.publisher.close()).await
        {
            self.check(&owed, &closed);
        }
        if fastrand::bool() {
            self.redeem_all().await;
        }
    }

    async fn prove(mut self) {
        finish("confirms", INSTANT, self.redeem_all()).await;
        if fastrand::bool() {
            finish("a flush", INSTANT, self.flush()).await;
        }
        let (id, message) = ledger(|ledger| ledger.new_message(Some(self.channel)));
        let confirm = must("publishing", self.publisher.publish(&route_to_work(), message)).await;
        must("a confirm", confirm).await;
        ledger(|ledger| ledger.resolved(id, None));
    }

    fn check(&mut self, owed: &[MessageId], outcome: &Result<(), Error>) {
        trace!("channel {} is flushed: {outcome:?}", self.channel);
        if ledger(|ledger| ledger.answered_for(owed, outcome)) {
            milestone("flush failed");
            self.heard = ledger(|ledger| ledger.reported(self.channel));
        }
    }

    fn new_message(&self) -> (MessageId, Route, Message) {
        let (id, message) = ledger(|ledger| ledger.new_message(Some(self.channel)));
        let route = match fastrand::u8(..40) {
            _ if !plan().misroutes => route_to_work(),
            0 => Route::new("missing", "").unwrap(),
            1..5 => Route::queue("nowhere").unwrap(),
            // Only a header tells these apart, and a return cannot be matched by that.
            5..20 => {
                let headers = FieldTable::builder().entry("routable", !one_in(3)).build().unwrap();
                let properties = message.properties().to_builder().headers(headers).build();
                let route = Route::new("amq.headers", "").unwrap();
                return (id, route, message.with_properties(properties.unwrap()));
            }
            _ => route_to_work(),
        };
        (id, route, message)
    }
}

impl Promise {
    async fn redeem(self) {
        let redeeming = async {
            let failures = match self {
                Self::One(confirm, id) => vec![(id, confirm.await.err())],
                Self::Batch(confirm, ids) => {
                    let mut failures: Vec<_> = ids.into_iter().map(|id| (id, None)).collect();
                    for (index, cause) in confirm.await.failures() {
                        let (id, failure) = &mut failures[index];
                        assert!(failure.replace(cause.clone()).is_none(), "{id} is resolved twice");
                    }
                    failures
                }
            };
            let mut has_lapsed = false;
            for (id, failure) in failures {
                ledger(|ledger| ledger.resolved(id, failure.as_ref()));
                has_lapsed |= matches!(failure, Some(PublishError::InDoubt(Error::Timeout { .. })));
            }
            // Another confirm's timeout may end this one early, and need not wake it for that.
            if has_lapsed {
                yield_now().await;
            }
        };
        attempt("a confirm", redeeming).await;
    }
}
