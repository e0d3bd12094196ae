//! All that a child's run came to.

use std::path::PathBuf;

use serde_json::Value;

use crate::runs::{Outcome, Reset};
use crate::store::Answer;
use crate::text::one_line;
use crate::usage::Usage;
use crate::worktree::Work;

const CAUSE_BYTES: usize = 1000;

#[derive(Debug, Default)]
pub struct ChildResult {
    pub outcome: Outcome,
    /// The cause of a failure, as one printable line. The end of a gate's output follows that.
    pub error: Option<String>,
    /// Whether it failed on a spent quota or a refused login, as the next child will too.
    pub is_locked_out: bool,
    /// When its provider will serve again, if that is why it failed.
    pub reset: Option<Reset>,
    /// What it was seen to do. `None` if it never had its task, or had no tools.
    pub did: Option<String>,
    /// `None` unless a gate ran.
    pub gate_passed: Option<bool>,
    /// Whether it changed a file that its gate's command names.
    pub has_changed_its_gate: bool,
    /// Only text that the child wrote for this task.
    pub answer: Answer,
    /// The tail of stderr, when a child failed without any such text.
    pub stderr: String,
    /// Lines to follow the answer.
    pub notes: Vec<String>,
    pub structured: Option<Value>,
    /// `None` when Pi never wrote one.
    pub session: Option<PathBuf>,
    pub usage: Usage,
    pub tool_calls: u32,
    pub worktree: Option<Work>,
}

impl ChildResult {
    pub(super) fn of(outcome: Outcome) -> Self {
        Self { outcome, ..Self::default() }
    }

    pub(super) fn failed(cause: &str) -> Self {
        Self { error: Some(one_line(cause, CAUSE_BYTES)), ..Self::of(Outcome::Failed) }
    }
}
