//! One run: set up, work through a storm of faults, recover, prove it, and close.

use std::future::ready;
use std::time::Duration;

use leveret_conn::{Connection, Error, Event, Events, Recovery, Status};
use tokio::time::sleep;

use crate::client::plan::{self, Plan};
use crate::client::watch::{INSTANT, finish, longest_wait, must};
use crate::client::workload::Workload;
use crate::client::world::{self, plan};
use crate::client::{faults, network};
use crate::journal::{milestone, trace};
use crate::random::up_to;

const LONGEST_BACKOFF: Duration = Duration::from_secs(1);
/// Covers a dial that hangs, three missed heartbeats, a reply that never comes, and the backoff.
const RECOVERY_LIMIT: Duration = Duration::from_secs(45);

pub(crate) async fn play() {
    world::create(Plan::random());
    trace!("{:?}", plan());
    let connection = must("connecting", connect()).await;
    let listener = tokio::spawn(listen(connection.events()));
    let workload = Workload::set_up(&connection).await;

    world::with(|world| (world.client, world.is_stormy) = (Some(connection.clone()), true));
    let storm = tokio::spawn(faults::storm());
    let (mut proofs, ()) = tokio::join!(workload.run(), close_if_planned(&connection));
    storm.abort();
    // Lets the storm's own tasks be dropped.
    sleep(INSTANT).await;
    faults::clear();

    match plan().ack_timeout.filter(|_| plan().survives()) {
        Some(timeout) => proofs.acking_during(outlast(timeout, &connection)).await,
        None => settle(&connection).await,
    }
    if plan().survives() {
        assert!(matches!(connection.status(), Status::Ready), "{:?}", connection.status());
        proofs.run().await;
        match close(&connection, INSTANT).await {
            Ok(()) => milestone("closed in order"),
            Err(error) => assert!(matches!(error, Error::Undelivered { .. }), "{error}"),
        }
    } else {
        let _ = close(&connection, INSTANT).await;
    }
    finish("the end of events", INSTANT, listener).await.unwrap();
    world::ledger(|ledger| ledger.check_transactions());
}

async fn connect() -> leveret_conn::Result<Connection> {
    let recovery = Recovery::new().backoff(plan().first_backoff, LONGEST_BACKOFF);
    Connection::builder("amqp://simulation.invalid")
        .transport(|_, _| ready(network::dial()))
        .max_frame_bytes(8192)
        .heartbeat(plan().heartbeat)
        .timeout(plan().timeout)
        .connect_timeout(plan().timeout)
        .recovery(match plan().recovery {
            plan::Recovery::Always => Some(recovery),
            plan::Recovery::ForAWhile => Some(recovery.give_up_after(plan().timeout)),
            plan::Recovery::Never => None,
        })
        .connect()
        .await
}

async fn listen(mut events: Events) {
    while let Some(event) = events.recv().await {
        trace!("event: {event}");
        match event {
            Event::Recovered { .. } => milestone("connection recovered"),
            Event::ChannelRecovered { .. } => milestone("channel recovered"),
            Event::ChannelLost { cause: Error::Timeout { .. }, .. } => {
                milestone("channel given up")
            }
            Event::Retrying { .. } => milestone("step of recovery retried"),
            Event::QueueRenamed { .. } => milestone("queue renamed"),
            Event::Lost { cause: Error::Protocol(violation), .. } => {
                panic!("the client claims: {violation}")
            }
            _ => {}
        }
    }
}

async fn close_if_planned(connection: &Connection) {
    if plan().closes_early {
        sleep(up_to(plan().longest_pause * 10 + plan().longest_delay * 10)).await;
        let _ = close(connection, longest_wait()).await;
        milestone("closed under faults");
    }
}

async fn close(connection: &Connection, limit: Duration) -> Result<(), Error> {
    let closed = finish("closing", limit, connection.close()).await;
    trace!("closed: {closed:?}");
    world::ledger(|ledger| ledger.closed(&closed));
    closed
}

/// Waits until the client is ready or has ended, and the broker has dropped every dead link.
async fn settle(connection: &Connection) {
    let has_settled = || {
        world::with(|world| world.is_whole())
            && matches!(connection.status(), Status::Ready | Status::Closed(_))
    };
    finish("recovery", RECOVERY_LIMIT, async {
        // A consumer that has just been cancelled waits a little before it consumes again.
        sleep(Duration::from_millis(250)).await;
        while !has_settled() {
            sleep(LONGEST_BACKOFF / 2).await;
        }
    })
    .await
}

/// Waits out the ack timeouts of what was delivered during the storm, and what they cause.
async fn outlast(ack_timeout: Duration, connection: &Connection) {
    settle(connection).await;
    sleep(ack_timeout).await;
    settle(connection).await;
}
