//! One run as a list shows it: its record, and what a person can do to it.

use serde::Serialize;

use super::actions::{self, RowAction};
use crate::runs::{RunRecord, millis};
use crate::worktree::last_applied;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// Its `id` is what an action is given.
    #[serde(flatten)]
    pub run: RunRecord,
    /// No other row of a list has it.
    pub key: String,
    pub state: String,
    pub actions: Vec<RowAction>,
    /// The names of the children whose work its worktree holds.
    pub work_of: Option<String>,
    /// Such as "gate passed, +3 -1, applied".
    pub outcome: String,
    pub children: Vec<Row>,
}

impl From<RunRecord> for Row {
    fn from(mut run: RunRecord) -> Self {
        let ((actions, work_of), mut key) = (actions::of(&run), run.id.clone());
        // Only its path is sure to lead to a session that another package made.
        if let (None, None, None, Some(session)) = (run.waiter, &run.parent, &run.script, &run.path) {
            run.id = session.to_string_lossy().into_owned();
        }
        if key.is_empty() {
            key.clone_from(&run.id);
        }
        Self { state: run.state(), outcome: outcome(&run), run, key, actions, work_of, children: Vec::new() }
    }
}

/// Blocks, for a child that left work in a worktree.
fn outcome(run: &RunRecord) -> String {
    let mut parts =
        Vec::from_iter(run.gate_passed.map(|passed| if passed { "gate passed" } else { "gate failed" }.to_owned()));
    if let (Some(size), Some(worktree)) = (run.size.filter(|size| size.files > 0), &run.worktree) {
        let fate = match last_applied(worktree) {
            Some(time) if millis(time) >= run.active_ms => "applied",
            _ if worktree.is_dir() => "not applied",
            _ => "discarded",
        };
        parts.push(format!("+{} -{}, {fate}", size.added, size.removed));
    }
    parts.join(", ")
}
