//! Runs a query from a file to a file.

use std::fs;

use leveret_sql::connector::{Count, Meter};
use leveret_sql::{Error, Job};
use tempfile::TempDir;

/// A job from the table `t`, in the file `in`, to the table `o`, in the file `out`.
pub(crate) struct Files {
    pub(crate) folder: TempDir,
    source: String,
    sink: String,
    query: String,
}

impl Files {
    pub(crate) fn new(source: &str, sink: &str, query: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { folder, source: source.into(), sink: sink.into(), query: query.into() }
    }

    pub(crate) fn plan(&self, on_error: &str) -> Result<Job, Error> {
        let Self { source, sink, query, .. } = self;
        self.parse(&format!(
            "CREATE TABLE t ({source}) WITH (connector = 'file', path = '${{DIR}}/in', on_error = '{on_error}');
             CREATE TABLE o ({sink}) WITH (connector = 'file', path = '${{DIR}}/out');
             INSERT INTO o {query};"
        ))
    }

    pub(crate) fn parse(&self, script: &str) -> Result<Job, Error> {
        Job::parse_with(script, |name| {
            (name == "DIR").then(|| self.folder.path().display().to_string())
        })
    }

    pub(crate) fn write(&self, input: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join("in"), input).unwrap();
    }

    pub(crate) fn output(&self) -> Vec<String> {
        let text = fs::read_to_string(self.folder.path().join("out")).unwrap();
        text.lines().map(str::to_owned).collect()
    }

    /// The rows written, and how many were skipped as bad.
    #[track_caller]
    pub(crate) fn skipping(self, lines: &[&str]) -> (Vec<String>, u64) {
        self.write(lines.join("\n"));
        let meter = Meter::default();
        run(self.plan("skip").unwrap().meter(meter.clone())).unwrap();
        (self.output(), meter.get(Count::Skipped))
    }

    #[track_caller]
    pub(crate) fn rows(self, lines: &[&str]) -> Vec<String> {
        self.write(lines.join("\n"));
        run(self.plan("fail").unwrap()).unwrap();
        self.output()
    }

    #[track_caller]
    pub(crate) fn failure(self, line: impl AsRef<[u8]>) -> String {
        self.write(line);
        let outcome = run(self.plan("fail").unwrap());
        outcome.expect_err(&format!("{} wrote {:?}", self.query, self.output())).to_string()
    }

    #[track_caller]
    pub(crate) fn refusal(self) -> String {
        self.plan("fail").expect_err(&self.query).to_string()
    }
}

pub(crate) fn run(job: Job) -> Result<(), Error> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(job.run())
}

#[track_caller]
pub(crate) fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in: {text}");
}
