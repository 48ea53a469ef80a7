use std::time::{Duration, SystemTime};

use leveret_conn::StreamOffset;
use serde::{Deserialize, Serialize};

use super::{QueueType, RabbitSource};
use crate::{Error, Result, State};

const READER: &str = "queue source";
const ENUMERATOR: &str = "queue enumerator";

/// One reader's share of one queue: the settings of its channel, with no password.
///
/// The broker balances a queue's messages among its splits, and redelivers those of a reader that
/// dies. A stream cannot be shared: its one leading split reads it and holds the offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    pub(super) queue: String,
    pub(super) consumer_tag: String,
    pub(super) prefetch: u16,
    pub(super) priority: i32,
    pub(super) leads: bool,
    /// Present if the queue is known to be a stream.
    pub(super) start: Option<Start>,
}

/// A [`Split`] as it is stored, which keeps serde out of the API.
#[derive(Serialize, Deserialize)]
struct Stored(#[serde(with = "Fields")] Split);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Split")]
struct Fields {
    queue: String,
    consumer_tag: String,
    prefetch: u16,
    priority: i32,
    leads: bool,
    start: Option<Start>,
}

/// A [`StreamOffset`] as it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Start {
    First,
    Last,
    Next,
    At(u64),
    Timestamp(u64),
    AgeSeconds(u64),
}

impl Split {
    pub(super) fn new(queue: &str, source: &RabbitSource) -> Self {
        let is_stream = source.queue_type == Some(QueueType::Stream);
        Self {
            queue: queue.to_owned(),
            consumer_tag: source.consumer_tag.clone(),
            prefetch: source.prefetch,
            priority: source.priority,
            leads: true,
            start: source.stream_offset.map(Start::of).or(is_stream.then_some(Start::First)),
        }
    }

    /// The splits in a reader's state, each as of that checkpoint.
    pub fn held_in(state: &State) -> Result<Vec<Self>> {
        decode(state, READER)
    }

    /// The state of a reader that holds these splits, which is also the way to send them to one.
    pub fn to_state(splits: &[Self]) -> State {
        encode(splits.iter(), READER)
    }

    /// The queue, as the source names it.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// Where it starts, if the queue is known to be a stream.
    pub fn stream_offset(&self) -> Option<StreamOffset> {
        self.start.map(Start::to_offset)
    }
}

/// Gives each reader of a parallel source its [`Split`]s.
///
/// To restore a job, at any parallelism: restore the enumerator, [`take_back`](Self::take_back) the
/// splits [held in](Split::held_in) each reader's state, and [`assign`](Self::assign) anew.
#[derive(Clone, Debug)]
pub struct Enumerator {
    /// For each queue, its settings, and its leading split while no reader has that.
    queues: Vec<(Split, Option<Split>)>,
}

impl Enumerator {
    pub(super) fn new(splits: Vec<Split>) -> Self {
        Self { queues: splits.into_iter().map(|split| (split.clone(), Some(split))).collect() }
    }

    /// An enumerator from its [`state`](Self::state), with nothing assigned.
    pub fn restore(state: &State) -> Result<Self> {
        decode(state, ENUMERATOR).map(Self::new)
    }

    /// The settings of its queues, which is all that it has to checkpoint.
    pub fn state(&self) -> State {
        encode(self.queues.iter().map(|(split, _)| split), ENUMERATOR)
    }

    /// The splits for one more reader: one of each queue.
    pub fn assign(&mut self) -> Vec<Split> {
        let assign = |(settings, leader): &mut (Split, Option<Split>)| {
            leader.take().unwrap_or_else(|| Split { leads: false, ..settings.clone() })
        };
        self.queues.iter_mut().map(assign).collect()
    }

    /// Takes back the splits of a reader that has gone, as of its last committed checkpoint. The
    /// next reader to be assigned goes on with its streams from there.
    pub fn take_back(&mut self, splits: Vec<Split>) {
        for split in splits.into_iter().filter(|split| split.leads) {
            let queue = self.queues.iter_mut().find(|(settings, _)| settings.queue == split.queue);
            if let Some((settings, leader)) = queue {
                *leader = Some(Split { start: split.start.or(settings.start), ..settings.clone() });
            }
        }
    }
}

fn encode<'a>(splits: impl Iterator<Item = &'a Split>, kind: &str) -> State {
    State::encode(kind, &splits.cloned().map(Stored).collect::<Vec<_>>())
}

fn decode(state: &State, kind: &str) -> Result<Vec<Split>> {
    let stored: Vec<Stored> = state.decode(kind)?;
    let splits: Vec<_> = stored.into_iter().map(|Stored(split)| split).collect();
    // Its reader would end at once, as if it had read everything.
    if splits.iter().any(|split| split.prefetch == 0) {
        return Err(Error::Checkpoint(format!("its {kind} has a prefetch of 0")));
    }
    Ok(splits)
}

impl Start {
    fn of(offset: StreamOffset) -> Self {
        match offset {
            StreamOffset::Last => Self::Last,
            StreamOffset::Next => Self::Next,
            StreamOffset::At(offset) => Self::At(offset),
            StreamOffset::Timestamp(seconds) => Self::Timestamp(seconds),
            StreamOffset::Age(age) => Self::AgeSeconds(age.as_secs()),
            _ => Self::First,
        }
    }

    pub(super) fn to_offset(self) -> StreamOffset {
        match self {
            Self::First => StreamOffset::First,
            Self::Last => StreamOffset::Last,
            Self::Next => StreamOffset::Next,
            Self::At(offset) => StreamOffset::At(offset),
            Self::Timestamp(seconds) => StreamOffset::Timestamp(seconds),
            Self::AgeSeconds(seconds) => StreamOffset::Age(Duration::from_secs(seconds)),
        }
    }

    /// A start by the clock that will mean the same later, so that a restart skips nothing.
    pub(super) fn anchored(self) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        match self {
            Self::Last | Self::Next => Self::Timestamp(now),
            Self::AgeSeconds(seconds) => Self::Timestamp(now.saturating_sub(seconds)),
            fixed => fixed,
        }
    }
}
