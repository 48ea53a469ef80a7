//! Any interleaving of the owner's commands, a broker's moves and the passing of bytes and time.
//!
//! Until the broker's first lie, the machine must find no fault with it, report only what is true,
//! settle exactly what the owner settled, and leave nothing waiting.
#![no_main]

mod broker;

use std::time::Duration;

use arbitrary::Arbitrary;
use leveret_codec::{Message, Method, Properties, basic, confirm, tx};
use leveret_conn::machine::{Answer, ChannelId, ConsumerId, Disposition, Event, Receipt, Settings};
use leveret_conn::{Error, PublishError};
use leveret_fuzz::Owner;

use crate::broker::{Broker, Fate, MESSAGE_MAX, Move};

/// A `u8` picks among the channels, consumers or deliveries so far, ended ones included.
#[derive(Arbitrary, Debug)]
enum Step {
    Open,
    Close(u8),
    CloseConnection {
        seconds: u8,
    },
    Call(u8, Request),
    Consume {
        channel: u8,
        no_ack: bool,
    },
    Cancel(u8),
    Publish {
        channel: u8,
        body: u8,
        mandatory: bool,
    },
    Settle {
        delivery: u8,
        how: u8,
    },
    AckThrough(u8),
    Wait {
        seconds: u8,
    },
    /// The machine's output reaches the broker.
    Write,
    /// Some of the broker's output reaches the machine.
    Read {
        bytes: u8,
    },
    /// The broker handles one command.
    Handle(Fate),
    /// All that is in transit arrives and is handled.
    Flush(Fate),
    Broker(u8, Move),
}

#[derive(Arbitrary, Debug)]
enum Request {
    Qos,
    Confirm,
    Get { no_ack: bool },
    Recover,
    Transact,
    Commit,
    Rollback,
}

struct World {
    owner: Owner,
    broker: Broker,
    consumers: Vec<(ChannelId, ConsumerId)>,
    deliveries: Vec<Delivery>,
}

#[derive(Clone, Copy)]
struct Delivery {
    serial: u64,
    receipt: Receipt,
    consumer: Option<ConsumerId>,
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let mut world = World::new();
    for step in steps.into_iter().take(400) {
        world.step(step);
        world.observe();
    }
    world.finish();
});

impl World {
    /// Starts with a channel that confirms and consumes.
    fn new() -> Self {
        let settings = Settings { message_max: MESSAGE_MAX, channel_max: 3, ..Settings::default() };
        let (owner, broker) = (Owner::new(settings), Broker::new());
        let mut world = Self { owner, broker, consumers: Vec::new(), deliveries: Vec::new() };
        let consume = Step::Consume { channel: 0, no_ack: false };
        for step in [Step::Open, Step::Call(0, Request::Confirm), consume] {
            world.flush(Fate::Enqueued);
            world.step(step);
        }
        world.flush(Fate::Enqueued);
        world
    }

    fn step(&mut self, step: Step) -> Option<()> {
        let Self { owner, broker, consumers, deliveries } = self;
        match step {
            Step::Open => owner.open_channel(),
            Step::Close(channel) => owner.machine.close_channel(pick(&owner.channels, channel)?),
            Step::CloseConnection { seconds } => {
                owner.machine.close(Duration::from_secs(seconds.into()), owner.now);
            }
            Step::Call(channel, request) => {
                owner.call(pick(&owner.channels, channel)?, request.into())
            }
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
                use Disposition::{Ack, AckAlone, Reject, Requeue};
                let Delivery { serial, receipt, .. } = pick(deliveries, delivery)?;
                let how = pick(&[Ack, AckAlone, Reject, Requeue], how)?;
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
                owner.machine.ack_through(last.receipt, consumer);
            }
            Step::Wait { seconds } => owner.wait(Duration::from_secs(seconds.into()) / 2),
            Step::Write => broker.inbox.extend(owner.take_output()),
            Step::Read { bytes } => owner.receive(&broker.take_output(bytes.into())),
            Step::Handle(fate) => broker.handle_next(fate)?,
            Step::Flush(fate) => self.flush(fate),
            Step::Broker(channel, action) => {
                broker.make_move(u16::from(channel % 3) + 1, action)?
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
                    Err(PublishError::Nacked) => Fate::Refused,
                    Err(PublishError::Returned(_)) => Fate::Unroutable,
                    Err(_) => return,
                };
                return assert_eq!(self.broker.fate_of(token.index), Some(reported));
            }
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
        if !self.broker.has_lied && self.owner.machine.cause_of_death().is_none() {
            assert!(self.owner.is_idle(), "something waits for ever");
            self.broker.assert_all_arrived();
            self.owner.machine.close(Duration::MAX, self.owner.now);
            self.flush(Fate::Enqueued);
            assert!(matches!(self.owner.machine.cause_of_death(), Some(Error::Closed)));
        }
        self.owner.finish();
    }
}

impl From<Request> for Method {
    fn from(request: Request) -> Self {
        match request {
            Request::Qos => basic::Qos::default().into(),
            Request::Confirm => confirm::Select::default().into(),
            Request::Get { no_ack } => basic::Get { no_ack, ..Default::default() }.into(),
            Request::Recover => basic::Recover { requeue: true }.into(),
            Request::Transact => tx::Select.into(),
            Request::Commit => tx::Commit.into(),
            Request::Rollback => tx::Rollback.into(),
        }
    }
}

/// Few bodies, so that there are twins. One is too large to come back whole. The timestamp tells
/// the broker which publish this is.
fn message(index: usize, body: u8) -> Message {
    let length = [0, 1, 2, MESSAGE_MAX as usize + 1][usize::from(body % 4)];
    let properties = Properties::builder().timestamp(index as u64).build().unwrap();
    Message::new(vec![0; length]).with_properties(properties)
}

/// Counts back from the newest.
fn pick<T: Copy>(among: &[T], choice: u8) -> Option<T> {
    among.iter().rev().nth(usize::from(choice).checked_rem(among.len())?).copied()
}
