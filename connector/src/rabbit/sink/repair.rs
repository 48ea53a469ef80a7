//! Decides what each failed publish means, and sends again those that may yet succeed.

use std::collections::VecDeque;

use leveret_conn::{Message, PublishError, Recovery, ReplyCode};
use tokio::time::{Instant, sleep_until};

use super::parcel::{Deadline, Failure, Post};
use crate::on_error::Diverter;
use crate::rabbit::has_ended;
use crate::{BadRecord, Condition, Count, Error, Meter, RabbitSink, Result};

pub(super) struct Repairer {
    bad: Diverter,
    unroutable: Diverter,
    expects_returns: bool,
    meter: Meter,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Diagnosis {
    Unroutable,
    Bad,
    /// No record will fare better.
    Forbidden,
    /// A queue is full, or has no leader.
    Refused,
    /// It, or one that was in flight with it, is at fault. Sent alone, it will show which.
    Suspect,
    /// The link failed.
    Unlucky,
}

/// What is still to be done about one set of failures.
#[derive(Default)]
struct Case {
    resend: VecDeque<(Failure, Diagnosis)>,
    bad: Vec<BadRecord>,
    unroutable: Vec<BadRecord>,
}

impl Repairer {
    pub(super) async fn open(sink: &RabbitSink, meter: Meter) -> Result<Self> {
        Ok(Self {
            bad: sink.on_error.clone().open(&meter).await?,
            unroutable: sink.on_unroutable.clone().open(&meter).await?,
            expects_returns: sink.expects_returns,
            meter,
        })
    }

    pub(super) async fn close(self) -> Result<()> {
        self.bad.close().await.and(self.unroutable.close().await)
    }

    pub(super) async fn divert_bad(&mut self, bad: Vec<BadRecord>) -> Result<()> {
        self.meter.add(Count::Errors, bad.len() as u64);
        self.bad.divert(bad).await
    }

    /// Succeeds once each of the letters is confirmed or diverted.
    pub(super) async fn repair(
        &mut self,
        post: &mut Post,
        failures: Vec<Failure>,
        deadline: Deadline,
    ) -> Result<()> {
        let mut case = Case::default();
        self.triage(&mut case, failures, false)?;
        let indicator = self.meter.indicator();
        // A full queue is tried with one letter, and then with twice as many after each success.
        let (mut stride, mut setbacks) = (1, 0);
        while let Some((next, diagnosis)) = case.resend.front() {
            indicator.show(Condition::Retrying(next.cause.to_string()));
            if setbacks > 0 {
                sleep_until(deadline.at.min(Instant::now() + Recovery::new().delay(setbacks - 1)))
                    .await;
            }
            if deadline.has_passed() || has_ended(&post.connection) {
                return Err(undelivered(next));
            }
            let alike = case.resend.iter().take_while(|(_, other)| other == diagnosis);
            let count = match diagnosis {
                Diagnosis::Suspect => 1,
                Diagnosis::Refused => alike.take(stride).count(),
                _ => alike.count(),
            };
            self.meter.add(Count::Resent, count as u64);
            let letters = case.resend.drain(..count).map(|(failure, _)| failure.letter);
            let mut parcel = post.send(letters, deadline).await;
            let (failures, waiting) = (post.hear(&mut parcel).await, case.resend.len());
            self.triage(&mut case, failures, count == 1)?;
            (stride, setbacks) = match case.resend.len() > waiting {
                true => (1, setbacks + 1),
                false => (stride.saturating_mul(2), 0),
            };
        }
        self.unroutable.divert(case.unroutable).await?;
        self.divert_bad(case.bad).await
    }

    /// Sorts failures into the case. Those to be sent again go first, in their order.
    fn triage(&self, case: &mut Case, failures: Vec<Failure>, sent_alone: bool) -> Result<()> {
        let waiting = case.resend.len();
        for failure in failures {
            // The broker has acked one that may have been returned, so a resend could only repeat it.
            if self.expects_returns {
                match failure.cause {
                    PublishError::Returned { .. } => {
                        self.meter.add(Count::Unroutable, 1);
                        self.meter.add(Count::Skipped, 1);
                        continue;
                    }
                    PublishError::InDoubt(leveret_conn::Error::AmbiguousReturn(_)) => {
                        self.meter.add(Count::RecordsOut, 1);
                        continue;
                    }
                    _ => {}
                }
            }
            let diagnosis = diagnose(&failure, sent_alone);
            if diagnosis == Diagnosis::Unroutable {
                self.meter.add(Count::Unroutable, 1);
            }
            match diagnosis {
                Diagnosis::Unroutable if self.unroutable.fails() => {
                    return Err(undelivered(&failure));
                }
                Diagnosis::Forbidden => return Err(undelivered(&failure)),
                Diagnosis::Unroutable => case.unroutable.push(condemn(failure)),
                Diagnosis::Bad => case.bad.push(condemn(failure)),
                _ => case.resend.push_back((failure, diagnosis)),
            }
        }
        case.resend.rotate_right(case.resend.len() - waiting);
        Ok(())
    }
}

fn diagnose(Failure { letter, cause }: &Failure, sent_alone: bool) -> Diagnosis {
    use leveret_conn::Error::{AmbiguousReturn, ChannelClosed, ConnectionClosed, Encode};
    match cause {
        PublishError::Returned { .. } => Diagnosis::Unroutable,
        PublishError::Nacked { .. } => Diagnosis::Refused,
        PublishError::NotSent(Encode(_)) => Diagnosis::Bad,
        PublishError::InDoubt(AmbiguousReturn(_)) if sent_alone => Diagnosis::Unroutable,
        PublishError::InDoubt(ChannelClosed(reply)) if sent_alone => match reply.code() {
            ReplyCode::NOT_FOUND => Diagnosis::Unroutable,
            ReplyCode::PRECONDITION_FAILED | ReplyCode::CONTENT_TOO_LARGE => Diagnosis::Bad,
            ReplyCode::ACCESS_REFUSED => Diagnosis::Forbidden,
            _ => Diagnosis::Suspect,
        },
        PublishError::InDoubt(cause) if cause.is_transient() => Diagnosis::Unlucky,
        // A broker in trouble closes connections too, so its word alone condemns no message.
        PublishError::InDoubt(ConnectionClosed(_))
            if sent_alone && has_unsound_headers(&letter.message) =>
        {
            Diagnosis::Bad
        }
        PublishError::InDoubt(AmbiguousReturn(_) | ChannelClosed(_) | ConnectionClosed(_)) => {
            Diagnosis::Suspect
        }
        _ => Diagnosis::Unlucky,
    }
}

/// Whether it has headers that Leveret would not make, such as NaN or a type that is unknown.
fn has_unsound_headers(message: &Message) -> bool {
    let headers = message.properties().headers().map(Option::unwrap_or_default);
    !headers.is_ok_and(|headers| headers.to_builder().build().is_ok())
}

fn condemn(Failure { letter, cause }: Failure) -> BadRecord {
    let reason = match cause {
        PublishError::InDoubt(refusal) | PublishError::NotSent(refusal) => match refusal.reply() {
            Some(reply) => format!("the broker refused it: {reply}"),
            None => refusal.to_string(),
        },
        other => format!("{other} from {}", letter.route),
    };
    BadRecord::new(letter.into_record(), reason)
}

fn undelivered(failure: &Failure) -> Error {
    Error::Undelivered {
        route: Box::new(failure.letter.route.clone()),
        cause: Box::new(failure.cause.clone()),
    }
}
