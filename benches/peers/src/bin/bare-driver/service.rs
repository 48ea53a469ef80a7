//! The floor for a service: its tasks, its own allocations, one copy and one wake-up a message.
//! Tasks that outnumber the window also wait for room.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use leveret_benches::driver::{Handlers, Job, Measurement, Order, Scenario, Stopwatch, in_tasks};
use leveret_codec::{basic, confirm};
use tokio::sync::{Notify, Semaphore};

use crate::frames::{self, Received};
use crate::shared::share;
use crate::wire::{CHANNEL, Wire};

const END: [u8; 1] = [0xCE];
/// An ack's tag follows the frame's prefix and the method's id.
const ACK_TAG: Range<usize> = 11..19;

pub(crate) async fn publish(job: &Job, mut wire: Wire) -> Result<Measurement> {
    let &Job { scenario, size, .. } = job;
    let (message, mut channels) = (Order::new(0, size).into_message()?, Vec::new());
    for id in CHANNEL..=job.channels().try_into()? {
        wire.call::<confirm::SelectOk>(id, confirm::Select::default())?;
        let frames = frames::publish(job, id, &message)?;
        let head =
            frames.strip_suffix(&END).and_then(|rest| rest.strip_suffix(&message.body()[..]));
        channels.push((id, Arc::<[u8]>::from(head.context("the body must fit one frame")?)));
    }
    let is_crowded = job.tasks / channels.len() > job.window.into();
    let window = is_crowded.then(|| Arc::new(Semaphore::new(job.window.into())));
    share(wire, channels.len(), async |outbox, reader| {
        let stopwatch = Stopwatch::start();
        let tasks = in_tasks(job, &channels, |(id, head), numbers| {
            let (outbox, confirmed) = (Arc::clone(outbox), Arc::new(Notify::new()));
            let (window, prebuilt) = (window.clone(), Order::new(0, size));
            async move {
                for number in numbers {
                    let built =
                        (scenario != Scenario::ConfirmPrebuilt).then(|| Order::new(number, size));
                    let _room = match &window {
                        Some(window) => Some(window.acquire().await?),
                        None => None,
                    };
                    let body = &built.as_ref().unwrap_or(&prebuilt).body;
                    outbox.send(&[&head, body, &END], Some((id, Arc::clone(&confirmed))));
                    drop(black_box(built));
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
                outbox.send(&[&ack], None);
                Ok(())
            });
        }
        handlers.finish().await
    })
    .await?;
    Ok(stopwatch.stop())
}
