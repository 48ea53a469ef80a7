use super::{Outcome, Report, Verdict};

impl Report {
    /// For a terminal: a line a case, then each failure with the frames exchanged.
    pub fn to_text(&self) -> String {
        let mut lines = Vec::new();
        let width = self.outcomes.iter().map(|outcome| outcome.id.len()).max().unwrap_or(0);
        for outcome @ Outcome { id, claim, .. } in &self.outcomes {
            let mark = match self.verdict(outcome) {
                Verdict::Passed => "pass",
                Verdict::Deviated => "known",
                Verdict::Skipped => "skip",
                Verdict::Failed => "FAIL",
            };
            lines.push(format!(
                "{mark:5} {id:width$} {:9} {}",
                claim.level.name(),
                claim.statement
            ));
            lines.extend(outcome.note().map(|note| format!("{:1$}({note})", "", width + 17)));
        }
        for outcome in self.outcomes.iter().filter(|case| self.verdict(case) == Verdict::Failed) {
            lines.push(format!("\nFAIL {}\n{}", outcome.id, outcome.explanation()));
        }
        lines.into_iter().map(|line| line + "\n").collect()
    }

    /// The peer, the counts and the time in a line, and a line for anything left on the broker.
    pub fn summary(&self) -> String {
        let mut summary = format!(
            "{}: {} passed, {} known deviations, {} skipped, {} failed in {:.1} s",
            self.peer,
            self.count(Verdict::Passed),
            self.count(Verdict::Deviated),
            self.count(Verdict::Skipped),
            self.count(Verdict::Failed),
            self.elapsed.as_secs_f32(),
        );
        if self.not_run > 0 {
            summary += &format!("; stopped with {} not run", self.not_run);
        }
        for leftover in &self.leftovers {
            summary += &format!("\ncould not remove {leftover}");
        }
        summary
    }
}

impl Outcome {
    /// The rule, the expected beside the actual, and the frames.
    pub(super) fn explanation(&self) -> String {
        let claim = &self.claim;
        let mut lines = vec![
            format!("  {}: {}", claim.level.name(), claim.statement),
            format!("  rule:     {}", claim.rules.join(", ")),
        ];
        if let Some(found) = self.mismatch() {
            lines.push(format!("  checked:  {}", found.subject));
            lines.push(format!("  expected: {}", found.expected));
            lines.push(format!("  actual:   {}", found.actual));
        }
        lines.extend(self.note().map(|note| format!("  known:    {note}")));
        lines.push("  frames (seconds, connection, > sent or < received, [channel]):".into());
        lines.extend(self.frames.iter().map(|frame| format!("    {frame}")));
        lines.join("\n")
    }
}
