//! The summary that `--report` writes as JSON.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

#[derive(Debug)]
pub(crate) struct Report {
    path: Option<PathBuf>,
    started: Instant,
    facts: Map<String, Value>,
}

impl Report {
    /// Fails now, and not after the work, if the file cannot be written.
    pub(crate) fn new(path: Option<PathBuf>) -> Result<Self> {
        if let Some(path) = &path {
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .with_context(|| cannot_write(path))?;
        }
        Ok(Self { path, started: Instant::now(), facts: Map::new() })
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.facts.insert(name.to_owned(), value.into());
    }

    pub(crate) fn write(self, error: Option<&str>) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let mut report = Map::new();
        report.insert("ok".to_owned(), error.is_none().into());
        report.insert("error".to_owned(), error.into());
        report.insert("seconds".to_owned(), self.started.elapsed().as_secs_f64().into());
        report.extend(self.facts);
        fs::write(path, format!("{:#}\n", Value::Object(report)))
            .with_context(|| cannot_write(path))
    }
}

fn cannot_write(path: &std::path::Path) -> String {
    format!("cannot write the report to {}", path.display())
}
