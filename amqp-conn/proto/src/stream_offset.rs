use std::str::FromStr;
use std::time::Duration;

use leveret_codec::FieldValue;

use crate::{Error, Result};

/// A place in a stream.
///
/// As text it is `first`, `last`, `next`, an offset such as `100`, a time in seconds since 1970
/// such as `@1700000000`, or an age such as `90s`, `15m`, `2h` or `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StreamOffset {
    /// The oldest message that is still there.
    First,
    /// The last chunk that was written, which may hold several messages.
    Last,
    /// The next message to be written.
    Next,
    /// The message with this offset, counted from 0. RabbitMQ waits for one that is past the end.
    At(u64),
    /// About this many seconds after 1970.
    Timestamp(u64),
    /// About this long ago, in whole seconds.
    Age(Duration),
}

/// The value of the argument `x-stream-offset`. That of an age also suits `x-max-age`.
impl From<StreamOffset> for FieldValue {
    fn from(offset: StreamOffset) -> Self {
        match offset {
            StreamOffset::First => "first".into(),
            StreamOffset::Last => "last".into(),
            StreamOffset::Next => "next".into(),
            StreamOffset::At(offset) => i64::try_from(offset).unwrap_or(i64::MAX).into(),
            StreamOffset::Timestamp(seconds) => Self::Timestamp(seconds),
            StreamOffset::Age(age) => format!("{}s", age.as_secs()).into(),
        }
    }
}

impl FromStr for StreamOffset {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const UNITS: [(char, u64); 5] =
            [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('D', 86_400)];
        let as_age = |&(unit, seconds): &(char, u64)| {
            let count: u64 = text.strip_suffix(unit)?.parse().ok()?;
            Some(Self::Age(Duration::from_secs(count.checked_mul(seconds)?)))
        };
        let parsed = match (text, text.strip_prefix('@')) {
            ("first", _) => Some(Self::First),
            ("last", _) => Some(Self::Last),
            ("next", _) => Some(Self::Next),
            (_, Some(seconds)) => seconds.parse().ok().map(Self::Timestamp),
            _ => text.parse().ok().map(Self::At).or_else(|| UNITS.iter().find_map(as_age)),
        };
        parsed.ok_or(Error::invalid(
            "a stream offset is first, last, next, a number, @SECONDS since 1970, or an age such as 2h",
        ))
    }
}
