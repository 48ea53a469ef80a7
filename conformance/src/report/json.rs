use serde_json::{Value, json};

use super::{Outcome, Report, Verdict};

/// Rises when a field changes its meaning or goes. New fields may appear without it.
const VERSION: u32 = 1;

impl Report {
    /// One JSON object, with its format's `version`, the `counts`, and the `cases`.
    pub fn to_json(&self) -> String {
        let report = json!({
            "version": VERSION,
            "suite": self.suite,
            "peer": self.peer,
            "strict": self.strict,
            "success": self.is_success(),
            "seconds": self.elapsed.as_secs_f64(),
            "counts": {
                "passed": self.count(Verdict::Passed),
                "deviated": self.count(Verdict::Deviated),
                "skipped": self.count(Verdict::Skipped),
                "failed": self.count(Verdict::Failed),
                "not_run": self.not_run,
            },
            "leftovers": self.leftovers,
            "cases": self.outcomes.iter().map(|case| self.case_json(case)).collect::<Value>(),
        });
        format!("{report:#}\n")
    }

    fn case_json(&self, outcome: &Outcome) -> Value {
        let mismatch = outcome.mismatch().map(|found| {
            json!({
                "checked": found.subject,
                "expected": found.expected,
                "actual": found.actual,
                "frames": outcome.frames,
            })
        });
        json!({
            "id": outcome.id,
            "level": outcome.claim.level.name(),
            "rules": outcome.claim.rules,
            "statement": outcome.claim.statement,
            "deadline_seconds": outcome.claim.deadline.as_secs_f64(),
            "seconds": outcome.elapsed.as_secs_f64(),
            "verdict": match self.verdict(outcome) {
                Verdict::Passed => "passed",
                Verdict::Deviated => "deviated",
                Verdict::Skipped => "skipped",
                Verdict::Failed => "failed",
            },
            "note": outcome.note(),
            "mismatch": mismatch,
        })
    }
}
