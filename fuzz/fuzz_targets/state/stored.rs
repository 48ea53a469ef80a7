//! A checkpoint folder from values, with every checksum made to fit, and what resuming it must do.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use arbitrary::Arbitrary;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// How many ids fill a file of the journal.
pub const SEGMENT_IDS: usize = 1024;
const INPUT: &str = "1\n2\n3\n4\n5\n6\n7\n8\n";
const RECORDS: u64 = 8;
const OUTPUT: &str = "a\nb\nc";
const LOAD: &str = "leveret-load-cc142d38206f19437ce4edb5a67a2140a40443ccebf5755dd59104fe23180654";
/// The record whose id is in each file of the journal.
const JOURNALED: u64 = 4;

#[derive(Arbitrary, Debug)]
pub struct Stored<'a> {
    records: Number,
    length: Number,
    closed: bool,
    is_same_file: bool,
    ranges: [Option<(Number, Number)>; 3],
    /// Each one's number, and how many ids it is said to hold.
    segments: [Option<(Number, Number)>; 3],
    odd_load: Option<&'a str>,
    damage: Option<Damage<'a>>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Number {
    Small(u8),
    SegmentIds,
    Largest,
}

#[derive(Arbitrary, Debug)]
struct Damage<'a> {
    layer: Layer,
    at: u16,
    removed: u8,
    inserted: &'a [u8],
}

/// The checksum is made after damage to any of these but the last.
#[derive(Arbitrary, Debug, PartialEq)]
enum Layer {
    Source,
    Sink,
    Body,
    File,
}

/// Whether the job gives this record a correlation id in place of its load's id.
pub fn has_foreign_id(record: u64) -> bool {
    record.is_multiple_of(4)
}

impl Stored<'_> {
    pub fn write_to(&self, folder: &Path) {
        let write = |name: &str, bytes: &[u8]| fs::write(folder.join(name), bytes).unwrap();
        write("in", INPUT.as_bytes());
        write("out", OUTPUT.as_bytes());
        write("lock", b"used");
        let segments = pairs(&self.segments).map(|(number, ids)| {
            let mut bytes = Sha256::digest(JOURNALED.to_string())[..16].to_vec();
            bytes.resize(16 * ids.min(SEGMENT_IDS as u64) as usize, 0);
            write(&format!("ids-{number}"), &bytes);
            json!({ "number": number, "ids": ids, "sha256": sha256(bytes) })
        });
        let source = json!({
            "load": self.odd_load.unwrap_or(LOAD),
            "records": self.records.get(),
            "format": "lines",
            "sha256": sha256(INPUT),
        });
        let sink = json!({
            "output": {
                "length": self.length.get(),
                "sha256": sha256(self.kept().unwrap_or(OUTPUT)),
                "identity": identity(&folder.join(if self.is_same_file { "out" } else { "in" })),
                "closed": self.closed,
            },
            "format": "lines",
            "loads": [[LOAD, self.ranges()]],
            "dedupe_by": "correlation_id",
            "recent_ids": segments.collect::<Vec<_>>(),
        });
        let body = json!({
            "source": self.state(Layer::Source, "file source", source),
            "sink": self.state(Layer::Sink, "file sink", sink),
        });
        let body = self.damaged(Layer::Body, format!("{body}\n").into_bytes());
        let header = format!("leveret-checkpoint 1 {}\n", sha256(&body));
        write("checkpoint", &self.damaged(Layer::File, [header.into_bytes(), body].concat()));
    }

    /// Whether it has damage that the checksum vouches for, and so could mean anything.
    pub fn is_forged(&self) -> bool {
        self.damage.as_ref().is_some_and(|damage| damage.layer != Layer::File)
            || self.odd_load.is_some_and(|load| load.len() == LOAD.len())
    }

    /// The output once the job has finished, or `None` if it must refuse to resume.
    pub fn expected_output(&self) -> Option<String> {
        let (kept, ranges) = (self.kept().filter(|_| self.is_sound())?, self.ranges());
        let is_written = |record: &u64| match has_foreign_id(*record) {
            true => *record == JOURNALED && pairs(&self.segments).any(|(_, ids)| ids > 0),
            false => ranges.iter().any(|(first, last)| (first..=last).contains(&record)),
        };
        let unread = (1..=RECORDS).filter(|&record| record > self.records.get());
        let added: String =
            unread.filter(|record| !is_written(record)).map(|new| format!("{new}\n")).collect();
        let joins_lines = !kept.is_empty() && !kept.ends_with('\n') && !added.is_empty();
        Some([kept, if joins_lines { "\n" } else { "" }, &added].concat())
    }

    /// Whether a run of the job could have left it.
    fn is_sound(&self) -> bool {
        let ranges: Vec<_> = self.ranges().into_iter().collect();
        let segments: Vec<_> = pairs(&self.segments).collect();
        self.damage.is_none()
            && self.odd_load.is_none()
            && (self.kept() == Some(OUTPUT) || self.is_same_file && !self.closed)
            && ranges.iter().all(|(first, last)| first <= last)
            && ranges.array_windows().all(|[(_, last), (next, _)]| last < next)
            && segments.iter().all(|&(number, ids)| number < u64::MAX && ids <= SEGMENT_IDS as u64)
            && segments.array_windows().all(|[(number, _), (next, _)]| number < next)
    }

    fn kept(&self) -> Option<&'static str> {
        OUTPUT.get(..self.length.get() as usize)
    }

    fn ranges(&self) -> BTreeMap<u64, u64> {
        pairs(&self.ranges).collect()
    }

    fn state(&self, layer: Layer, kind: &str, state: Value) -> String {
        let labelled = json!({ "kind": kind, "version": 1, "state": state });
        String::from_utf8_lossy(&self.damaged(layer, labelled.to_string().into_bytes())).into()
    }

    /// Damage always changes something.
    fn damaged(&self, layer: Layer, bytes: Vec<u8>) -> Vec<u8> {
        let Some(damage) = self.damage.as_ref().filter(|damage| damage.layer == layer) else {
            return bytes;
        };
        let (before, after) = bytes.split_at(usize::from(damage.at) % bytes.len());
        let after = after.get(damage.removed.into()..).unwrap_or_default();
        let damaged = [before, damage.inserted, after].concat();
        if damaged == bytes { before.to_vec() } else { damaged }
    }
}

impl Number {
    fn get(self) -> u64 {
        match self {
            Self::Small(number) => u64::from(number) % (RECORDS + 2),
            Self::SegmentIds => SEGMENT_IDS as u64,
            Self::Largest => u64::MAX,
        }
    }
}

fn pairs(slots: &[Option<(Number, Number)>]) -> impl Iterator<Item = (u64, u64)> {
    slots.iter().flatten().map(|(first, second)| (first.get(), second.get()))
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// As the file sink names a file.
fn identity(path: &Path) -> String {
    let metadata = fs::metadata(path).unwrap();
    let born = metadata.created().unwrap_or(SystemTime::UNIX_EPOCH);
    let born = born.duration_since(SystemTime::UNIX_EPOCH).unwrap();
    format!("{}:{}", metadata.ino(), born.as_nanos())
}
