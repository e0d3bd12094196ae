//! What `doctor` found, for a person and as JSON.

use std::fmt;

use serde::Serialize;

use crate::text::one_line;

/// Findings quote files and programs that are not ours.
const TEXT_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// Delegation works, but perhaps not as the user expects.
    Warning,
    /// Delegation fails until this is mended.
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Check {
    topic: &'static str,
    level: Level,
    finding: String,
    /// Absent where the finding is one of the product's own errors, which name their remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

impl Check {
    pub fn new(topic: &'static str, level: Level, finding: impl fmt::Display) -> Self {
        Self { topic, level, finding: one_line(&finding.to_string(), TEXT_BYTES), fix: None }
    }

    pub fn fix(self, fix: &str) -> Self {
        Self { fix: Some(one_line(fix, TEXT_BYTES)), ..self }
    }
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    healthy: bool,
    checks: Vec<Check>,
}

impl Diagnosis {
    pub(super) fn new(checks: Vec<Check>) -> Self {
        Self { healthy: checks.iter().all(|check| check.level != Level::Problem), checks }
    }

    pub fn is_healthy(&self) -> bool {
        self.healthy
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Check { topic, level, finding, fix } in &self.checks {
            writeln!(f, "{:<8} {topic:<8} {finding}", format!("{level:?}").to_lowercase())?;
            if let Some(fix) = fix {
                writeln!(f, "{:<17} {fix}", "")?;
            }
        }
        f.write_str(if self.healthy { "Ready to delegate." } else { "Mend each problem, then check again." })
    }
}
