//! What the session's users begin, and what they make of the results.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use leveret_fuzz::model::{Fate, message};
use leveret_fuzz::pick;
use leveret_proto::{
    BatchOutcome, ChannelId, ConsumeOptions, Disposition, Mode, PublishError, PublishOptions,
};

use crate::World;
use crate::step::{Action, queue_name, request, route};
use crate::task::{Ending, Operation};

impl World {
    /// `None` if there is nothing to act on.
    pub fn act(&mut self, action: Action, which: u8, detail: u8) -> Option<()> {
        let (session, now) = (&mut self.driver.session, self.driver.now);
        let (channel, publisher) = (pick(&self.channels, which)?, pick(&self.publishers, which));
        let (consumer, flag) = (pick(&self.consumers, which), detail & 0x80 != 0);
        match action {
            Action::Open => {
                let mode =
                    [Mode::Confirms, Mode::Plain, Mode::Transactions][usize::from(detail % 3)];
                let id = session.open_channel(mode, now).ok()?;
                self.channels.push(id);
                if mode == Mode::Confirms {
                    self.add_publisher(id, which);
                }
                self.spawn(Operation::Open(id));
            }
            Action::CloseChannel if flag => self.spawn(Operation::ClosePublisher(publisher?)),
            Action::CloseChannel => self.spawn(Operation::CloseChannel(channel)),
            Action::ReleaseChannel => session.release_channel(channel, now),
            Action::Call => self.spawn(Operation::Call(channel, request(detail))),
            Action::Consume => {
                let mut options = ConsumeOptions::new(queue_name(detail));
                (options.owns_channel, options.resumes) = (detail & 4 == 0, detail & 24 != 24);
                (options.consume.no_ack, options.prefetch) = (detail >= 0xe0, 2 * u16::from(!flag));
                options.max_buffered_bytes = 1000;
                self.spawn(Operation::Consume(channel, options));
            }
            Action::Cancel => self.spawn(Operation::Cancel(consumer?)),
            Action::ReleaseConsumer => {
                // It "will not be named again", so its reader goes too.
                self.tasks.retain(|task| !matches!(task.operation, Operation::Deliveries(id) if Some(id) == consumer));
                session.release_consumer(consumer?, flag, now);
            }
            Action::Publisher => self.add_publisher(channel, detail),
            Action::Publish => {
                let numbers = self.number(1);
                let message = message(numbers.start, detail);
                self.spawn(Operation::Publish(publisher?, route(detail), message, numbers));
            }
            Action::TryPublish => {
                let (publisher, numbers) = (publisher?, self.number(1));
                let message = message(numbers.start, detail);
                let sent = self.driver.session.try_publish(&publisher, &route(detail), &message);
                self.spawn(Operation::Confirm(sent.ok()??, numbers));
            }
            Action::PublishUnconfirmed => {
                let message = message(self.number(1).start, detail);
                self.spawn(Operation::PublishUnconfirmed(channel, route(detail), message));
            }
            Action::Batch => {
                let (publisher, len) = (publisher?, usize::from(detail % 5));
                let (handle, numbers) = (session.start_batch(&publisher, len), self.number(len));
                let messages = numbers.clone().map(|number| {
                    let detail = detail.rotate_left(number as u32);
                    (route(detail), message(number, detail))
                });
                self.spawn(Operation::Batch(publisher, handle, messages.collect(), numbers));
            }
            Action::Flush => self.spawn(Operation::Flush(publisher?)),
            Action::Settle => self.settle(which, detail)?,
            Action::Forget => session.forget(&request(detail), now),
            Action::Close if flag => session.close(now),
            Action::Close => self.spawn(Operation::Close),
        }
        Some(())
    }

    /// Checks a result, and begins what follows from it.
    pub fn go_on(&mut self, ending: Ending) {
        match ending {
            Ending::Done | Ending::Advanced(_) => {}
            Ending::Consuming(id) => {
                self.consumers.push(id);
                self.spawn(Operation::Started(id));
                self.spawn(Operation::Deliveries(id));
            }
            Ending::Received(consumer, deliveries) => {
                let (broker, goes_on) = (&mut self.driver.broker, !deliveries.is_empty());
                for (envelope, receipt) in deliveries {
                    let serial =
                        if broker.has_lied { 0 } else { broker.handed_over(0, envelope.body()) };
                    self.deliveries.extend(receipt.map(|receipt| (serial, receipt, consumer)));
                }
                if let Some(id) = consumer.filter(|_| goes_on) {
                    self.spawn(Operation::Deliveries(id));
                }
            }
            Ending::Sent(handle, numbers) => self.spawn(Operation::Confirm(handle, numbers)),
            Ending::Resolved(outcome, numbers) => self.check_outcome(&outcome, numbers),
        }
    }

    fn check_outcome(&self, outcome: &BatchOutcome, numbers: Range<usize>) {
        assert_eq!(outcome.confirmed() + outcome.failures().len(), numbers.len());
        let broker = &self.driver.broker;
        for (index, number) in numbers.enumerate().filter(|_| !broker.has_lied) {
            let reported = match outcome.failures().find(|(failed, _)| *failed == index) {
                None => Some(Fate::Enqueued),
                Some((_, PublishError::Nacked { .. })) => Some(Fate::Refused),
                Some((_, PublishError::Returned { .. })) => Some(Fate::Unroutable),
                Some((_, PublishError::NotSent(_))) => None,
                Some(_) => continue,
            };
            // A return tells the fate even if the confirm never comes.
            let is_told = broker.has_confirmed(number) || reported == Some(Fate::Unroutable);
            assert!(is_told || reported.is_none(), "{index} of {outcome:?} had no confirm");
            assert_eq!(broker.fate_of(number), reported, "{index} of {outcome:?}");
        }
    }

    fn settle(&mut self, which: u8, detail: u8) -> Option<()> {
        use Disposition::{Ack, AckAlone, HandBack, Reject, Requeue};
        let (serial, receipt, consumer) = pick(&self.deliveries, which)?;
        let (session, broker) = (&mut self.driver.session, &mut self.driver.broker);
        let was_unsettled = session.is_unsettled(receipt);
        let how = [Ack, AckAlone, Reject, Requeue, HandBack].get(usize::from(detail % 6)).copied();
        let mut settled = Vec::new();
        if let Some(how) = how {
            assert_eq!(session.settle(receipt, how), was_unsettled);
            settled.extend(was_unsettled.then_some(serial));
        } else {
            let open = self.deliveries.iter().filter(|one| session.is_unsettled(one.1));
            let open: Vec<_> = open.collect();
            session.ack_through(receipt, Some(consumer?));
            for (other, _, of) in open.into_iter().filter(|one| !session.is_unsettled(one.1)) {
                assert!(*of == consumer && *other <= serial || broker.has_lied);
                settled.push(*other);
            }
        }
        if !broker.has_lied {
            settled.into_iter().for_each(|serial| broker.expect(serial, how.unwrap_or(Ack)));
        }
        Some(())
    }

    fn add_publisher(&mut self, channel: ChannelId, detail: u8) {
        let mut options = PublishOptions::default();
        options.max_unconfirmed = [2, 1, 4, 1000][usize::from(detail % 4)];
        options.max_unconfirmed_bytes = if detail & 4 == 0 { usize::MAX } else { 25 };
        options.mandatory = detail & 8 == 0;
        options.timeout = (detail & 16 != 0).then_some(Duration::from_secs(1));
        options.outage_timeout = (detail & 32 != 0).then_some(Duration::from_secs(20));
        self.publishers.push(Rc::new(self.driver.session.publisher(channel, options)));
    }

    /// Numbers so many new messages.
    fn number(&mut self, count: usize) -> Range<usize> {
        self.published += count;
        self.published - count..self.published
    }
}
