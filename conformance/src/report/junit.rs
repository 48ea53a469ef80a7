use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Outcome, Report, Verdict};

impl Report {
    /// JUnit XML. A known deviation passes, and explains itself in its output.
    pub fn to_junit(&self) -> String {
        let mut suite = TestSuite::new(format!("AMQP 0-9-1 {}: {}", self.suite, self.peer));
        suite.set_time(self.elapsed);
        suite.add_test_cases(self.outcomes.iter().map(|outcome| self.test_case(outcome)));
        if self.not_run > 0 {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_message(format!("stopped with {} cases not run", self.not_run));
            suite.add_test_case(TestCase::new("run", status));
        }
        let mut report = quick_junit::Report::new("leveret conformance");
        report.set_time(self.elapsed).add_test_suite(suite);
        report.to_string().expect("writing to memory cannot fail")
    }

    fn test_case(&self, outcome: &Outcome) -> TestCase {
        let mut case = TestCase::new(&outcome.id, TestCaseStatus::success());
        case.set_classname(self.suite).set_time(outcome.elapsed);
        match self.verdict(outcome) {
            Verdict::Passed => {}
            Verdict::Deviated => _ = case.set_system_out(outcome.explanation()),
            Verdict::Skipped => {
                case.status = TestCaseStatus::skipped();
                case.status.set_message(outcome.note().unwrap_or_default());
            }
            Verdict::Failed => {
                case.status = TestCaseStatus::non_success(NonSuccessKind::Failure);
                case.status.set_description(outcome.explanation());
                if let Err(finding) = &outcome.result {
                    case.status.set_message(finding.cause());
                }
            }
        }
        case
    }
}
