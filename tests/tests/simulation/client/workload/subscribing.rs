//! Listens to the fanout exchange through a queue of its own, which a loss takes away.

use leveret_conn::{Binding, Connection, Consumer, Error, Queue, Route};

use super::consuming::Held;
use super::{FANOUT, Proof, pause, steps};
use crate::client::ledger::{Verdict, message_id};
use crate::client::watch::{INSTANT, attempt_steps, must, within};
use crate::client::world::{ledger, plan};
use crate::journal::milestone;
use crate::random::{one_in, pick};

/// Small enough for a few messages to overflow it.
const BUFFER_BYTES: usize = 1000;

pub(super) async fn run(connection: Connection) -> Proof {
    let no_ack = one_in(3);
    let Some(Ok(mut consumer)) = attempt_steps("subscribing", 5, open(&connection, no_ack)).await
    else {
        return Box::pin(async {});
    };
    for _ in steps() {
        pause().await;
        if !catch_up(&mut consumer, no_ack).await {
            return Box::pin(async {});
        }
    }
    Box::pin(async move {
        if catch_up(&mut consumer, no_ack).await {
            prove(connection, consumer).await;
        }
    })
}

async fn open(connection: &Connection, no_ack: bool) -> Result<Consumer, Error> {
    let queue = pick([
        Queue::temporary(),
        Queue::temporary().auto_delete(true),
        Queue::new("feed").exclusive(true),
        Queue::new("feed").auto_delete(true),
    ]);
    let queue = connection.declare_queue(queue).await?;
    connection.bind(Binding::new(FANOUT, &queue)).await?;
    let builder = connection.consumer(&queue).prefetch(plan().prefetch).no_ack(no_ack);
    builder.max_buffered_bytes(BUFFER_BYTES).open().await
}

/// Takes all that has come. The answer is false if the consumer has ended.
async fn catch_up(consumer: &mut Consumer, no_ack: bool) -> bool {
    let mut batch = Vec::new();
    while let Some(taken) = within("receiving", INSTANT, consumer.recv_many(&mut batch, 1000)).await
    {
        let bound_holds = match no_ack {
            true => {
                batch.iter().rev().skip(1).map(|held| held.body().len()).sum::<usize>()
                    <= BUFFER_BYTES
            }
            false => batch.len() <= plan().prefetch.into(),
        };
        assert!(bound_holds, "a consumer has buffered too much");
        batch.drain(..).for_each(|delivery| Held::whole(delivery).settle_as(Verdict::Ack));
        match taken {
            Ok(1..) => continue,
            Err(Error::FellBehind { .. }) if no_ack => milestone("consumer overflowed"),
            ending => assert!(!plan().survives(), "a subscriber has ended unbidden: {ending:?}"),
        }
        return false;
    }
    true
}

async fn prove(connection: Connection, mut consumer: Consumer) {
    let publisher = must("opening", connection.publisher().open()).await;
    let (id, message) = ledger(|ledger| ledger.new_message(None));
    must("publishing", publisher.publish(&Route::new(FANOUT, "").unwrap(), message)).await;
    let delivery = must("receiving", consumer.recv()).await.expect("it has not ended");
    assert_eq!(message_id(delivery.properties()), id);
    Held::whole(delivery).settle_as(Verdict::Ack);
}
