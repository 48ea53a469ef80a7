//! Any interleaving of the owner's commands, a broker's moves and the passing of bytes and time.
//!
//! Until the broker's first lie, the machine must find no fault with it, report only what is true,
//! settle exactly what the owner settled, and leave nothing waiting.
#![no_main]

mod step;

use std::time::Duration;

use leveret_codec::confirm;
use leveret_conn::{Error, PublishError};
use leveret_fuzz::model::{Broker, Fate, MESSAGE_MAX, message};
use leveret_fuzz::{Owner, Steps, pick};
use leveret_proto::machine::{
    Answer, ConsumerId, Disposition, Event, Receipt, Settings, WireChannel,
};

use crate::step::Step;

struct World {
    owner: Owner,
    broker: Broker,
    consumers: Vec<(WireChannel, ConsumerId)>,
    deliveries: Vec<Delivery>,
    /// The channel of each return that has been reported, until that channel ends.
    returns: Vec<WireChannel>,
}

#[derive(Clone, Copy)]
struct Delivery {
    serial: u64,
    receipt: Receipt,
    consumer: Option<ConsumerId>,
}

libfuzzer_sys::fuzz_target!(|steps: Steps<Step>| {
    let mut world = World::new();
    for step in steps.0 {
        world.step(step);
        world.observe();
    }
    world.finish();
});

impl World {
    /// Starts with a channel that confirms and consumes.
    fn new() -> Self {
        let mut settings = Settings::default();
        (settings.message_max, settings.channel_max) = (MESSAGE_MAX, 2);
        let (owner, broker) = (Owner::new(settings), Broker::new());
        let mut world = Self {
            owner,
            broker,
            consumers: Vec::new(),
            deliveries: Vec::new(),
            returns: Vec::new(),
        };
        let consume = Step::Consume { channel: 0, no_ack: false };
        for step in [Step::Open, Step::Call(0, confirm::Select::default().into()), consume] {
            world.flush(Fate::Enqueued);
            world.step(step);
        }
        world.flush(Fate::Enqueued);
        world
    }

    fn step(&mut self, step: Step) -> Option<()> {
        let Self { owner, broker, consumers, deliveries, .. } = self;
        match step {
            Step::Open => owner.open_channel(),
            Step::Close(channel) => owner.machine.close_channel(pick(&owner.channels, channel)?),
            Step::CloseConnection { seconds } => {
                owner.machine.close(Duration::from_secs(seconds.into()), owner.now);
            }
            Step::Call(channel, request) => owner.call(pick(&owner.channels, channel)?, request),
            Step::Consume { channel, no_ack } => {
                let id = pick(&owner.channels, channel)?;
                consumers.push((id, owner.consume(id, no_ack)));
            }
            Step::Cancel(consumer) => {
                let (id, consumer) = pick(consumers, consumer)?;
                owner.machine.cancel(id, consumer).ok()?;
            }
            Step::Publish { channel, body, mandatory } => {
                owner.publish(pick(&owner.channels, channel)?, mandatory, |index| {
                    message(index, body)
                });
            }
            Step::Settle { delivery, how } => {
                let Delivery { serial, receipt, .. } = pick(deliveries, delivery)?;
                owner.machine.settle(receipt, how).then(|| broker.expect(serial, how))?;
            }
            Step::AckThrough(last) => {
                let last = pick(deliveries, last)?;
                let consumer = last.consumer?;
                for one in deliveries.iter().filter(|one| one.consumer == last.consumer) {
                    if one.serial <= last.serial && owner.machine.is_unsettled(one.receipt) {
                        broker.expect(one.serial, Disposition::Ack);
                    }
                }
                owner.machine.ack_through(last.receipt, Some(consumer));
            }
            Step::Wait { seconds } => owner.wait(Duration::from_secs(seconds.into()) / 2),
            Step::Write => broker.inbox.extend(owner.take_output()),
            Step::Read { bytes } => owner.receive(&broker.take_output(bytes.into())),
            Step::Handle(fate) => broker.handle_next(fate)?,
            Step::Flush(fate) => self.flush(fate),
            Step::Broker(channel, action) => {
                broker.make_move(pick(&owner.channels, channel)?.number(), action)?
            }
        }
        Some(())
    }

    fn flush(&mut self, fate: Fate) {
        loop {
            self.broker.inbox.extend(self.owner.take_output());
            while self.broker.handle_next(fate).is_some() {}
            let bytes = self.broker.take_output(usize::MAX);
            if bytes.is_empty() {
                return;
            }
            self.owner.receive(&bytes);
            self.observe();
        }
    }

    fn observe(&mut self) {
        for event in self.owner.take_events() {
            if !self.broker.has_lied {
                self.check(event);
            }
        }
    }

    fn check(&mut self, event: Event) {
        let (size, body, receipt, consumer) = match &event {
            Event::Delivered(to, got, Some(receipt)) => (0, &got.body()[..], receipt, Some(*to)),
            Event::Answered(_, Ok(Answer::Fetched(got, receipt))) => {
                (0, &got.body()[..], receipt, None)
            }
            Event::Undeliverable(to, Error::MessageTooLarge { size, .. }, Some(receipt)) => {
                (*size, &[][..], receipt, Some(*to))
            }
            Event::Resolved(token, outcome) => {
                let reported = match outcome {
                    Ok(()) => Fate::Enqueued,
                    Err(PublishError::Nacked { .. }) => Fate::Refused,
                    Err(PublishError::Returned { .. }) => Fate::Unroutable,
                    Err(_) => return,
                };
                return assert_eq!(self.broker.fate_of(token.index), Some(reported));
            }
            Event::Returned(id, _) => return self.returns.push(*id),
            Event::ChannelClosed(id, _) => return self.returns.retain(|other| other != id),
            Event::Closed(Error::Protocol(violation)) => panic!("an honest broker: {violation}"),
            _ => return,
        };
        let serial = self.broker.handed_over(size, body);
        self.deliveries.push(Delivery { serial, receipt: *receipt, consumer });
    }

    fn finish(mut self) {
        self.flush(Fate::Enqueued);
        self.broker.confirm_all();
        self.flush(Fate::Enqueued);
        // A nack takes effect after a moment.
        self.owner.wait(Duration::from_millis(100));
        self.observe();
        self.flush(Fate::Enqueued);
        if !self.broker.has_lied && self.owner.machine.close_cause().is_none() {
            assert!(self.owner.is_idle(), "something waits for ever");
            self.broker.assert_all_arrived(|number| {
                self.returns.iter().filter(|id| id.number() == number).count()
            });
            self.owner.machine.close(Duration::MAX, self.owner.now);
            self.flush(Fate::Enqueued);
            assert!(matches!(self.owner.machine.close_cause(), Some(Error::Closed)));
        }
        self.owner.finish();
    }
}
