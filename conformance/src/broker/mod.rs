//! The suite that plays the client to a broker.

pub(crate) mod cases;
pub(crate) mod channel;
mod connection;
pub(crate) mod messaging;
pub(crate) mod requests;
pub(crate) mod scope;
pub(crate) mod tester;

use std::sync::Mutex;
use std::time::Instant;

use leveret_codec::FieldTable;

use crate::case::DEADLINE;
use crate::runner::Selection;
use crate::wire::Transcript;
use crate::{Error, Options, Report, Target};
use tester::BrokerTester;

/// Most of a case's time is spent waiting.
const JOBS: usize = 12;

/// Runs the broker suite against `target`.
///
/// Each case has connections of its own. It declares only queues and exchanges whose names hold
/// `leveret-conformance.` or that the broker names, and removes them afterwards.
///
/// # Errors
///
/// If a filter selects nothing, or a first connection cannot be opened.
pub fn check_broker(target: &Target, options: &Options) -> Result<Report, Error> {
    let selection = Selection::new(cases::TOPICS, options)?;
    let properties = server_properties(target, options)?;

    let leftovers = Mutex::new(Vec::new());
    let report = selection.run("broker", JOBS, &properties, |case, deadline, transcript| {
        let tester = BrokerTester::new(target, Instant::now() + deadline, transcript);
        let result = (case.script)(&tester);
        let left = tester.finish();
        leftovers.lock().expect("no holder panics").extend(left);
        result
    });
    Ok(Report { leftovers: leftovers.into_inner().expect("no holder panics"), ..report })
}

/// Logs in once, to learn what the broker offers and that the account works.
fn server_properties(target: &Target, options: &Options) -> Result<FieldTable, Error> {
    let deadline = Instant::now() + options.deadline.unwrap_or(DEADLINE);
    let tester = BrokerTester::new(target, deadline, &Transcript::new());
    let properties = tester.greeted().and_then(|(conn, start)| {
        tester.open(&conn, tester.start_ok(), |tuning| tuning)?;
        Ok(start.server_properties)
    });
    tester.finish();
    properties.map_err(|finding| Error::Login { address: target.address(), cause: finding.cause() })
}
