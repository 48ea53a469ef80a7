//! Reads the stream, and now and then starts again from the offset that it has reached.

use std::ops::RangeInclusive;
use std::time::Duration;

use leveret_conn::{Channel, Connection, Consumer, Error, ShortStr, StreamOffset};

use super::consuming::Held;
use super::{LOG, Proof, pause, steps};
use crate::client::watch::{INSTANT, attempt_steps, must, within};
use crate::client::world::{self, plan};
use crate::journal::{milestone, trace};
use crate::random::{pick, up_to};

struct Reading {
    connection: Connection,
    shared: Option<Channel>,
    consumer: Option<Consumer>,
    /// Where it starts, until something has come.
    start: Option<StreamOffset>,
    /// The offsets that the next delivery may have.
    due: RangeInclusive<u64>,
    /// The tag that the consumer had at its last delivery.
    last_tag: Option<ShortStr>,
    held: Vec<Held>,
}

pub(super) async fn run(connection: Connection, shared: Option<Channel>) -> Proof {
    let start =
        pick([None, Some(StreamOffset::First), Some(StreamOffset::Next), Some(StreamOffset::Last)]);
    let (consumer, last_tag, held) = Default::default();
    let mut reading = Reading { connection, shared, consumer, start, due: 0..=0, last_tag, held };
    for _ in steps().chain(steps()) {
        pause().await;
        reading.step().await;
    }
    Box::pin(reading.prove())
}

impl Reading {
    async fn step(&mut self) {
        match fastrand::u8(..20) {
            _ if self.consumer.is_none() => _ = attempt_steps("opening", 3, self.open()).await,
            0 => self.consumer = None,
            1..8 => self.held.drain(..).for_each(Held::settle),
            _ => _ = self.receive(up_to(plan().longest_pause * 3)).await,
        }
    }

    async fn open(&mut self) -> Result<(), Error> {
        let mut builder = match &self.shared {
            Some(channel) => channel.consumer(LOG),
            None => self.connection.consumer(LOG),
        };
        if let Some(start) = self.start {
            builder = builder.stream_offset(start);
        }
        self.consumer = Some(builder.prefetch(plan().prefetch).open().await?);
        self.last_tag = None;
        // A start that is relative to the end may go back by the clock, and must skip nothing.
        if !matches!(self.start, Some(StreamOffset::First | StreamOffset::At(_))) {
            self.due = 0..=world::with(|world| world.log.end());
        }
        Ok(())
    }

    /// The answer is false if nothing happened.
    async fn receive(&mut self, patience: Duration) -> bool {
        let Some(consumer) = &mut self.consumer else { return false };
        match within("reading", patience, consumer.recv()).await {
            None => return false,
            Some(Ok(Some(delivery))) => {
                let offset = world::with(|world| world.log.check(&delivery, &self.due));
                trace!("offset {offset} is read");
                (self.start, self.due) =
                    (Some(StreamOffset::At(offset + 1)), offset + 1..=offset + 1);
                let tag = consumer.tag();
                if self.last_tag.replace(tag.clone()).is_some_and(|last| last != tag) {
                    milestone("stream resumed");
                }
                self.held.push(Held::whole(delivery));
            }
            Some(Err(Error::Cancelled { .. })) if self.shared.is_some() => self.consumer = None,
            Some(ending) => {
                assert!(!plan().survives(), "a reader has ended unbidden: {:?}", ending.err());
                self.consumer = None;
            }
        }
        true
    }

    /// It must get to the end of the stream.
    async fn prove(mut self) {
        loop {
            if self.consumer.is_none() {
                must("opening", self.open()).await;
            }
            self.held.drain(..).for_each(Held::settle);
            if !self.receive(INSTANT).await {
                break;
            }
        }
        let end = world::with(|world| world.log.end());
        assert!(self.due.contains(&end), "a reader has stopped at {:?}, short of {end}", self.due);
    }
}
