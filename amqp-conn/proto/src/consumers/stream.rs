//! A consumer's place in a stream, from which it goes on after a loss.

use std::time::{Duration, Instant};

use leveret_codec::{FieldValue, Properties, basic};

use crate::{Result, StreamOffset};

/// The name of both the consumer's argument and the delivery's header.
pub(super) const STREAM_OFFSET: &str = "x-stream-offset";

/// The broker reckons ages in whole seconds.
const ROUNDING: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) enum StreamPosition {
    /// Nothing has come, and the start that was asked for means the same at any time.
    Start,
    /// Nothing has come, and asking for the same start again would skip what was written since.
    Relative {
        asked_at: Instant,
        age: Duration,
    },
    /// After the delivery with these properties, which are parsed only if the offset is needed.
    After(Properties),
    At(u64),
}

impl StreamPosition {
    /// Where a consumer starts, if it names a place in a stream.
    pub(super) fn of(consume: &basic::Consume, now: Instant) -> Option<Self> {
        let age = consume.arguments.get(STREAM_OFFSET)?.as_str().and_then(age);
        Some(age.map_or(Self::Start, |age| Self::Relative { asked_at: now, age }))
    }

    #[inline]
    pub(super) fn pass(&mut self, delivered: &Properties) {
        *self = Self::After(delivered.clone());
    }

    pub(super) fn go_back_to(&mut self, delivered: &Properties) {
        *self = offset(delivered).map_or(Self::Start, Self::At);
    }

    /// Changes the method that started the consumer into one that goes on from here.
    pub(super) fn resume(&self, consume: &mut basic::Consume, now: Instant) -> Result<()> {
        let position = match *self {
            Self::Start => None,
            Self::Relative { asked_at, age } => {
                Some(StreamOffset::Age(age.saturating_add(now - asked_at + ROUNDING)))
            }
            Self::After(ref latest) => offset(latest).map(|latest| StreamOffset::At(latest + 1)),
            Self::At(offset) => Some(StreamOffset::At(offset)),
        };
        position.map_or(Ok(()), |position| start_at(consume, position))
    }
}

/// Spells out the default start, since only a consumer that has one is known to read a stream.
pub(super) fn name_the_start(consume: &mut basic::Consume) -> Result<()> {
    match consume.arguments.get(STREAM_OFFSET) {
        Some(_) => Ok(()),
        None => start_at(consume, StreamOffset::Next),
    }
}

fn start_at(consume: &mut basic::Consume, start: StreamOffset) -> Result<()> {
    let arguments = consume.arguments.to_builder().remove(STREAM_OFFSET);
    consume.arguments = arguments.entry(STREAM_OFFSET, start).build()?;
    Ok(())
}

/// How far before the present a start such as `next` or `15m` lies.
fn age(start: &str) -> Option<Duration> {
    match start.parse().ok()? {
        StreamOffset::Next | StreamOffset::Last => Some(Duration::ZERO),
        StreamOffset::Age(age) => Some(age),
        _ => None,
    }
}

fn offset(properties: &Properties) -> Option<u64> {
    let header: FieldValue = properties.headers().ok()??.get(STREAM_OFFSET)?;
    header.as_i64()?.try_into().ok()
}
