//! How a run ended.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::git::Work;
use crate::store::Answer;
use crate::text::one_line;
use crate::usage::Usage;

const CAUSE_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Running,
    Done,
    Failed,
    Timeout,
    Aborted,
    /// A background run or a workflow whose host shut down or died.
    Interrupted,
}

impl Status {
    /// Those of `timeout(1)` and of a shell after Ctrl-C.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Running | Self::Done => 0,
            Self::Failed => 1,
            Self::Timeout => 124,
            Self::Aborted | Self::Interrupted => 130,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub status: Status,
    /// The cause of a failure, as one printable line.
    pub error: Option<String>,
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

impl Outcome {
    pub(super) fn with_status(status: Status) -> Self {
        Self { status, ..Self::default() }
    }

    pub(super) fn failed(cause: &str) -> Self {
        Self { error: Some(one_line(cause, CAUSE_BYTES)), ..Self::with_status(Status::Failed) }
    }
}
