//! One channel as its user knows it, which lasts through any number of them on the wire.

use std::task::Poll;
use std::time::Instant;

use leveret_codec::basic;

use super::call::Calls;
use crate::deadline::Deadline;
use crate::machine::WireChannel;
use crate::outage::Outage;
use crate::waits::WaitQueue;
use crate::{Error, Result};

/// What a channel's publishes and settlements mean. Recovery sets it up again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Nothing shows that a message has reached a queue.
    Plain,
    /// The broker confirms each message.
    Confirms,
    /// They take effect at a `tx.commit`.
    Transactions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// One that the user has opened.
    User,
    /// For the connection's own calls. It opens on demand, with or without recovery.
    Admin,
    /// For declaring the topology again. It is down unless there is something to declare.
    Replay,
}

#[derive(Debug)]
pub(crate) struct LogicalChannel {
    pub(crate) role: Role,
    pub(crate) mode: Mode,
    pub(crate) shared_prefetch: Option<basic::Qos>,
    pub(crate) calls: Calls,
    /// Those who wait for its state to change.
    pub(crate) watchers: WaitQueue,
    /// Present while it is being brought back on a connection that lives.
    pub(crate) outage: Option<Outage>,
    /// Whether its user will never name it again.
    pub(crate) is_released: bool,
    pub(super) has_been_up: bool,
    pub(super) state: ChannelState,
}

#[derive(Debug)]
pub(crate) enum ChannelState {
    /// With no time to retry at, it waits for the connection or the topology.
    Down {
        retry_at: Option<Instant>,
    },
    /// Its mode, prefetch and consumers are being set up. The deadline is recovery's: at the first
    /// opening, whoever waits for it has one.
    Opening {
        wire: WireChannel,
        deadline: Option<Box<Deadline>>,
    },
    Up(WireChannel),
    /// In place of `Up`, for the channel that declares the topology again.
    Declaring {
        wire: WireChannel,
        deadline: Box<Deadline>,
    },
    /// It has been given up for this reason, and is closing to make way for another.
    Failing(WireChannel, Error),
    Closing(WireChannel),
    Closed(Error),
}

impl LogicalChannel {
    pub(super) fn new(role: Role, mode: Mode) -> Self {
        Self {
            role,
            mode,
            shared_prefetch: None,
            calls: Calls::default(),
            watchers: WaitQueue::default(),
            outage: None,
            is_released: false,
            has_been_up: false,
            state: ChannelState::DOWN,
        }
    }

    #[inline]
    pub(crate) fn state(&self) -> &ChannelState {
        &self.state
    }

    pub(crate) fn has_been_up(&self) -> bool {
        self.has_been_up
    }

    /// The channel on the wire, once it can be used.
    #[inline]
    pub(crate) fn poll_wire(&self) -> Poll<Result<WireChannel>> {
        match &self.state {
            ChannelState::Up(wire) => Poll::Ready(Ok(*wire)),
            ChannelState::Closing(_) => Poll::Ready(Err(Error::Closed)),
            ChannelState::Closed(cause) => Poll::Ready(Err(cause.clone())),
            _ => Poll::Pending,
        }
    }

    /// The same, for a publisher or a consumer. Only the user's channels are recovered for those.
    #[inline]
    pub(crate) fn poll_users_wire(&self) -> Poll<Result<WireChannel>> {
        match self.role {
            Role::User => self.poll_wire(),
            _ => Poll::Ready(Err(Error::invalid("the admin channel is for calls alone"))),
        }
    }

    /// The latest failure, while it is being brought back.
    pub(crate) fn trouble(&self) -> Option<&Error> {
        match &self.state {
            ChannelState::Failing(_, cause) => Some(cause),
            _ => self.outage.as_ref().map(|outage| &outage.cause),
        }
    }
}

impl ChannelState {
    pub(crate) const DOWN: Self = Self::Down { retry_at: None };

    pub(crate) fn wire(&self) -> Option<WireChannel> {
        match *self {
            Self::Opening { wire, .. }
            | Self::Up(wire)
            | Self::Declaring { wire, .. }
            | Self::Failing(wire, _)
            | Self::Closing(wire) => Some(wire),
            Self::Down { .. } | Self::Closed(_) => None,
        }
    }

    /// The channel on the wire, unless it is on its way to a close.
    pub(crate) fn live_wire(&self) -> Option<WireChannel> {
        self.wire().filter(|_| !matches!(self, Self::Failing(..) | Self::Closing(_)))
    }

    pub(crate) fn is_down(&self) -> bool {
        matches!(self, Self::Down { .. })
    }

    pub(crate) fn is_up(&self) -> bool {
        matches!(self, Self::Up(_))
    }

    pub(crate) fn is_coming_up(&self) -> bool {
        matches!(self, Self::Down { .. } | Self::Opening { .. } | Self::Failing(..))
    }

    pub(super) fn deadline(&mut self) -> Option<&mut Box<Deadline>> {
        match self {
            Self::Opening { deadline, .. } => deadline.as_mut(),
            Self::Declaring { deadline, .. } => Some(deadline),
            _ => None,
        }
    }

    /// When it is to be opened again, or its deadline checked.
    pub(super) fn due(&mut self) -> Option<Instant> {
        match self {
            Self::Down { retry_at } => *retry_at,
            _ => self.deadline().map(|deadline| deadline.next_check()),
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Down { .. } => "down",
            Self::Opening { .. } => "opening",
            Self::Up(_) => "open",
            Self::Declaring { .. } => "declaring the topology again",
            Self::Failing(..) => "given up",
            Self::Closing(_) => "closing",
            Self::Closed(_) => "closed",
        }
    }
}
