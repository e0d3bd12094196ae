//! What is recorded about one call of `agent()`. Times are milliseconds since 1970.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::handoff::HandoffReport;
use crate::runs::{Status, now};
use crate::text::{Label, one_line};
use crate::usage::Usage;
use crate::worktree::Work;

/// Of a log line or an error.
pub const LINE_BYTES: usize = 1000;
/// Of the name of a run or a phase.
pub const TITLE_BYTES: usize = 80;
/// The error of a call that was stopped along with its run. Stored runs are known by it, so it must not be reworded.
pub const RUN_ENDED: &str = "The run ended before this call did.";
const CALL_TITLE_BYTES: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallRecord {
    pub id: usize,
    pub label: Label,
    /// The label as the script wrote it, where that differs: `label` has no slashes or spaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub phase: Option<String>,
    pub status: Status,
    pub session: Option<PathBuf>,
    /// The exact answer.
    pub file: Option<PathBuf>,
    pub usage: Usage,
    pub queued_at: u64,
    /// `None` for a call that started no child.
    pub started_at: Option<u64>,
    pub ended_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Its child was stopped at a limit, and `file` holds what it had to report.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub did: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate_passed: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_changed_its_gate: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The ids of the agents whose results it was given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handoff: Option<HandoffReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Work>,
    /// Only in a resumed run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<ReplayVerdict>,
}

impl CallRecord {
    pub fn queued(id: usize, label: Option<String>, phase: Option<&str>) -> Self {
        let written = label.unwrap_or_else(|| format!("agent-{id}"));
        let title = one_line(&written, CALL_TITLE_BYTES);
        let label = Label::from(written);
        Self {
            id,
            title: (title != label.to_string()).then_some(title),
            label,
            phase: phase.map(|title| one_line(title, TITLE_BYTES)).filter(|title| !title.is_empty()),
            status: Status::Running,
            session: None,
            file: None,
            usage: Usage::default(),
            queued_at: now(),
            started_at: None,
            ended_at: None,
            error: None,
            is_partial: false,
            did: None,
            gate_passed: None,
            has_changed_its_gate: false,
            notes: Vec::new(),
            inputs: Vec::new(),
            handoff: None,
            worktree: None,
            replay: None,
        }
    }

    /// What a person sees it called.
    pub fn name(&self) -> String {
        self.title.clone().unwrap_or_else(|| self.label.to_string())
    }

    pub fn fail(&mut self, status: Status, reason: &str) {
        self.status = status;
        self.error = Some(one_line(reason, LINE_BYTES));
    }

    pub fn is_ok(&self) -> bool {
        self.status == Status::Done
    }

    pub fn was_stopped(&self) -> bool {
        matches!(self.status, Status::Aborted | Status::Interrupted)
    }

    pub fn outlasted_its_run(&self) -> bool {
        self.error.as_deref() == Some(RUN_ENDED)
    }

    /// Its worktree, unless that was removed because the child left no work in it.
    pub fn kept_work(&self) -> Option<&Work> {
        self.worktree.as_ref().filter(|work| !work.removed)
    }
}

/// Why a call was replayed, or was not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReplayVerdict {
    Replayed,
    ReplayedStale,
    ReplayedUnchecked,
    Unmatched,
    FailedBefore,
    Operator,
    Declined,
    RepositoryChanged,
    FilesChanged,
    CouldNotTell,
    WorkGone,
}

impl ReplayVerdict {
    pub fn is_replay(self) -> bool {
        matches!(self, Self::Replayed | Self::ReplayedStale | Self::ReplayedUnchecked)
    }

    /// Follows a number of calls.
    pub fn explanation(self) -> Option<&'static str> {
        Some(match self {
            Self::Replayed => return None,
            Self::ReplayedStale => "may be out of date (warning: the repository has changed since)",
            Self::ReplayedUnchecked => "not fully checked (outside git, or through an extension's tool)",
            Self::Unmatched => "new, unfinished or with changed inputs",
            Self::FailedBefore => "failed before",
            Self::Operator => "of an operator",
            Self::Declined => "with replay: false",
            Self::RepositoryChanged => "could write and the repository has changed",
            Self::FilesChanged => "read files that have changed",
            Self::CouldNotTell => "whose files could not be checked (git failed, or they cannot be read)",
            Self::WorkGone => "whose result file or worktree is gone",
        })
    }
}
