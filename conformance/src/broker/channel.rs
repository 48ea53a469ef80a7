//! Requests, replies and refusals on one channel.

use std::thread;
use std::time::{Duration, Instant};

use leveret_codec::{Frame, Message, Method, ReplyCode, basic, channel};

use super::connection::Connection;
use super::requests::close_channel;
use crate::show::Show;
use crate::verify::{Check, one_of, same};
use crate::wire::{Event, Expected, Received};

/// How long to listen for something that must not come.
const QUIET: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Channel {
    pub(crate) conn: Connection,
    pub(crate) id: u16,
}

/// What a broker does about a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reaction {
    Accepted,
    ChannelError(u16),
    ConnectionError(u16),
    /// The socket closed with no `connection.close`.
    Disconnect,
    /// Nothing came before the deadline.
    Silence,
}

impl Channel {
    pub(crate) fn send(&self, method: impl Into<Method>) {
        self.conn.send(&[Frame::Method { channel: self.id, method: method.into() }]);
    }

    /// Sends a request, and requires its reply.
    pub(crate) fn call(&self, request: impl Into<Method>) -> Check<Received> {
        let request = request.into();
        let spec = request.spec();
        self.send(request);
        match self.reply()? {
            Event::Received(reply) if spec.is_answered_by(reply.method.spec()) => Ok(reply),
            other => Err(other.instead_of(format_args!("the reply to {}", spec.name()))),
        }
    }

    /// Sends a request, and returns its reply's fields.
    pub(crate) fn ask<R: Expected>(&self, request: impl Into<Method>) -> Check<R> {
        Ok(Event::Received(self.call(request)?).narrow()?.0)
    }

    /// Requires the next method on the channel to be an `M`.
    pub(crate) fn expect<M: Expected>(&self) -> Check<M> {
        Ok(self.expect_message()?.0)
    }

    pub(crate) fn expect_message<M: Expected>(&self) -> Check<(M, Message)> {
        self.next(self.conn.deadline())?.narrow()
    }

    /// Sends a request that may be refused.
    pub(crate) fn attempt(&self, request: impl Into<Method>) -> Check<Reaction> {
        self.send(request);
        self.reaction()
    }

    pub(crate) fn accepts(&self, request: impl Into<Method>) -> Check {
        self.refuses(request, Reaction::Accepted)
    }

    pub(crate) fn refuses(&self, request: impl Into<Method>, expected: Reaction) -> Check {
        self.send(request);
        self.reacts(expected)
    }

    pub(crate) fn reacts(&self, expected: Reaction) -> Check {
        same("the broker's reaction", self.reaction()?, expected)
    }

    /// For a fault that the specification gives no single answer to.
    pub(crate) fn reacts_with_any(&self, allowed: &[Reaction]) -> Check {
        one_of("the broker's reaction", self.reaction()?, allowed)
    }

    pub(crate) fn reaction(&self) -> Check<Reaction> {
        Ok(match self.reply()? {
            Event::Received(received) => match received.method {
                Method::ChannelClose(close) => Reaction::ChannelError(close.reply_code.0),
                Method::ConnectionClose(close) => Reaction::ConnectionError(close.reply_code.0),
                _ => Reaction::Accepted,
            },
            Event::Disconnect => Reaction::Disconnect,
            Event::Silence => Reaction::Silence,
        })
    }

    /// Requires that the channel still works. This lifts its prefetch limit.
    pub(crate) fn is_usable(&self) -> Check {
        self.call(basic::Qos::default()).map(drop)
    }

    /// Requires that nothing is waiting on the channel, or arrives soon.
    pub(crate) fn is_quiet(&self) -> Check {
        match self.next(Instant::now() + QUIET)? {
            Event::Silence => Ok(()),
            other => Err(other.instead_of("nothing more")),
        }
    }

    pub(crate) fn close(&self) -> Check {
        self.call(close_channel()).map(drop)
    }

    /// Answers the broker's close, and opens the same number again.
    pub(crate) fn reopen(&self) -> Check {
        self.send(channel::CloseOk);
        self.call(channel::Open::default()).map(drop)
    }

    /// Requires that a passive declare comes to fail with 404. That closes the channel.
    pub(crate) fn vanishes(&self, lookup: impl Into<Method>) -> Check {
        let lookup = lookup.into();
        let reaction = self.poll(|| {
            let reaction = self.attempt(lookup.clone())?;
            // An exclusive queue is locked for as long as it lasts.
            let is_locked = reaction == Reaction::ChannelError(405);
            if is_locked {
                self.reopen()?;
            }
            Ok((reaction, !is_locked && reaction != Reaction::Accepted))
        })?;
        same("a passive declare", reaction, Reaction::ChannelError(404))
    }

    /// Repeats `look` until it says that its value is final or time runs short, and returns the
    /// last value. A broker may take a moment to apply what has no reply.
    pub(crate) fn poll<T>(&self, mut look: impl FnMut() -> Check<(T, bool)>) -> Check<T> {
        let mut pause = Duration::from_millis(5);
        loop {
            let (value, is_final) = look()?;
            if is_final || Instant::now() + pause + LONGEST_PAUSE > self.conn.deadline() {
                return Ok(value);
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    pub(crate) fn next(&self, until: Instant) -> Check<Event> {
        self.conn.take(until, |received| received.channel == self.id && !is_notice(received))
    }

    /// The next method that could answer a request. Deliveries and the like stay for later.
    pub(crate) fn reply(&self) -> Check<Event> {
        self.conn.take(self.conn.deadline(), |received| {
            let is_unprompted = matches!(
                received.method,
                Method::BasicDeliver(_)
                    | Method::BasicReturn(_)
                    | Method::BasicAck(_)
                    | Method::BasicNack(_)
                    | Method::BasicCancel(_)
            );
            received.channel == self.id && !is_unprompted && !is_notice(received)
        })
    }

    /// The next method on the channel, whatever it is.
    pub(crate) fn receive(&self) -> Check<Received> {
        match self.next(self.conn.deadline())? {
            Event::Received(received) if received.channel == self.id => Ok(received),
            other => Err(other.instead_of("a method on the channel")),
        }
    }
}

/// Whether it is one that a broker may send at any time, and no case waits for.
fn is_notice(received: &Received) -> bool {
    matches!(received.method, Method::ConnectionBlocked(_) | Method::ConnectionUnblocked(_))
}

impl Show for Reaction {
    fn show(&self) -> String {
        match *self {
            Self::Accepted => "success".into(),
            Self::ChannelError(code) => format!("channel error {}", ReplyCode(code).show()),
            Self::ConnectionError(code) => format!("connection error {}", ReplyCode(code).show()),
            Self::Disconnect => "a disconnect".into(),
            Self::Silence => "nothing before the deadline".into(),
        }
    }
}
