//! Makes calls on channels that others use too, some of which the broker refuses, and publishes
//! without confirms on channels that come and go.

use leveret_conn::{Binding, Channel, Connection, Queue, QueueInfo, Result, Route};

use super::{Proof, WORK, pause, route_to_work, steps};
use crate::client::faults::Fault;
use crate::client::watch::{attempt, must};
use crate::client::world::{ledger, plan};
use crate::journal::trace;
use crate::random::one_in;

pub(super) async fn run(connection: Connection, shared: Channel) -> Proof {
    let prefix = fastrand::u64(..);
    for step in steps().step_by(2) {
        pause().await;
        let name = format!("{prefix:x}.{step}");
        match fastrand::u8(..6) {
            0 => expect_own_reply(&name, connection.declare_queue(Queue::new(&name))).await,
            1 => expect_own_reply(&name, shared.declare_queue(Queue::new(&name))).await,
            2 => _ = attempt("inspecting", connection.inspect_queue("missing")).await,
            3 if plan().misroutes => {
                _ = attempt("inspecting", shared.inspect_queue("missing")).await
            }
            4 => {
                attempt("declaring", connection.declare_queue(Queue::new(&name))).await;
                attempt("binding", connection.bind(Binding::new("amq.direct", &name))).await;
                attempt("deleting", connection.delete_queue(&name)).await;
            }
            // Without confirms, nothing shows that the broker has discarded a message.
            _ if plan().has(Fault::Nack) => {}
            _ => publish_and_close(&connection).await,
        }
    }
    Box::pin(async move {
        must("inspecting", connection.inspect_queue(WORK)).await;
        must("inspecting", shared.inspect_queue(WORK)).await;
    })
}

async fn expect_own_reply(name: &str, declaring: impl Future<Output = Result<QueueInfo>>) {
    if let Some(Ok(declared)) = attempt("declaring", declaring).await {
        assert_eq!(declared.name(), name, "a call has got another's reply");
    }
}

async fn publish_and_close(connection: &Connection) {
    let Some(Ok(channel)) = attempt("opening", connection.channel()).await else { return };
    let record = ledger(|ledger| ledger.new_channel());
    for _ in 0..fastrand::usize(1..4) {
        let (id, message) = ledger(|ledger| ledger.new_message(Some(record)));
        let is_misrouted = plan().misroutes && one_in(4);
        let route = if is_misrouted { Route::queue("nowhere").unwrap() } else { route_to_work() };
        trace!("publishing message {id} to {route}, unconfirmed");
        if let Some(Ok(())) =
            attempt("publishing", channel.publish_unconfirmed(&route, message)).await
        {
            ledger(|ledger| ledger.sent(id));
        }
        pause().await;
    }
    if let Some(closed) = attempt("closing a channel", channel.close()).await {
        trace!("channel {record} is closed: {closed:?}");
        let owed = ledger(|ledger| ledger.unreported(record));
        ledger(|ledger| ledger.answered_for(&owed, &closed).then(|| ledger.reported(record)));
    }
}
