//! Warnings that a stream has not gone on from where its reader was.

use std::collections::HashMap;

use leveret_codec::Escaped;

use super::split::Start;

/// A stream that other clients store offsets in has harmless gaps, and may have many.
const WARNINGS: usize = 10;

#[derive(Debug, Default)]
pub(super) struct Continuity {
    /// By stream, the offset that should come next.
    expected: HashMap<String, u64>,
    warnings: usize,
}

impl Continuity {
    pub(super) fn check(&mut self, stream: &str, start: Start, offset: u64) {
        let expected = match self.expected.get_mut(stream) {
            Some(expected) => std::mem::replace(expected, offset + 1),
            None => {
                self.expected.insert(stream.to_owned(), offset + 1);
                if let Start::At(asked) = start { asked } else { offset }
            }
        };
        if offset != expected && self.warnings < WARNINGS {
            self.warnings += 1;
            let cause = match offset > expected {
                true => "its retention may have removed the messages between",
                false => "it may have been made again, and its earlier messages are not read",
            };
            let stream = Escaped::new(stream);
            tracing::warn!("stream \"{stream}\" gave offset {offset} and not {expected}: {cause}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_warns_of_each_jump_from_the_start_or_from_the_offset_before() {
        for (start, offsets, jumps) in [
            (Start::At(5), [5, 6, 7], 0),
            (Start::First, [90, 91, 92], 0),
            (Start::At(5), [90, 91, 92], 1),
            (Start::At(5), [0, 1, 2], 1),
            (Start::At(5), [5, 9, 20], 2),
        ] {
            let mut continuity = Continuity::default();
            for (offset, of_another) in offsets.into_iter().zip(0..) {
                continuity.check("a", start, offset);
                continuity.check("b", Start::At(0), of_another);
            }
            assert_eq!(continuity.warnings, jumps, "{start:?}, then {offsets:?}");
        }
    }
}
