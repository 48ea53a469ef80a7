//! The floor for a service: its tasks, its own allocations, one copy and one wake-up a message.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use leveret_benches::driver::{Handlers, Job, Measurement, Order, Scenario, Stopwatch, in_tasks};
use leveret_codec::{basic, confirm};
use tokio::sync::Notify;

use crate::frames::{self, Received};
use crate::shared::share;
use crate::wire::{CHANNEL, Wire};

/// An ack's tag follows the frame's prefix and the method's id.
const ACK_TAG: Range<usize> = 11..19;

pub(crate) async fn publish(job: &Job, mut wire: Wire) -> Result<Measurement> {
    let &Job { scenario, size, .. } = job;
    let (message, mut channels) = (Order::new(0, size).into_message()?, Vec::new());
    for id in CHANNEL..=job.channels().try_into()? {
        wire.call::<confirm::SelectOk>(id, confirm::Select::default())?;
        channels.push((id, Arc::<[u8]>::from(frames::publish(job, id, &message)?)));
    }
    share(wire, channels.len(), async |outbox, reader| {
        let stopwatch = Stopwatch::start();
        let tasks = in_tasks(job, &channels, |(id, frames), numbers| {
            let (outbox, confirmed) = (Arc::clone(outbox), Arc::new(Notify::new()));
            async move {
                for number in numbers {
                    if scenario != Scenario::ConfirmPrebuilt {
                        black_box(Order::new(number, size));
                    }
                    outbox.send(&frames, Some((id, Arc::clone(&confirmed))));
                    confirmed.notified().await;
                }
                Ok(())
            }
        });
        tokio::select! {
            biased;
            failure = outbox.read_confirms(reader) => failure?,
            outcome = tasks => outcome?,
        }
        Ok(stopwatch.stop())
    })
    .await
}

pub(crate) async fn consume(job: &Job, mut wire: Wire) -> Result<Measurement> {
    let mut ack: [u8; 21] = frames::method(CHANNEL, basic::Ack::default())?[..].try_into()?;
    let stopwatch = Stopwatch::start();
    wire.subscribe(job)?;
    share(wire, 1, async |outbox, reader| {
        let (mut handlers, mut received) = (Handlers::default(), Received::default());
        for tag in 1..=job.count {
            while !received.has(tag, job.size) {
                received.add(reader.frame().await?);
            }
            ack[ACK_TAG].copy_from_slice(&(tag as u64).to_be_bytes());
            let outbox = Arc::clone(outbox);
            handlers.spawn(async move {
                outbox.send(&ack, None);
                Ok(())
            });
        }
        handlers.finish().await
    })
    .await?;
    Ok(stopwatch.stop())
}
