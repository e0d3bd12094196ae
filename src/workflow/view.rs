//! A run as plain data for screens and lists. Every text from a script is already one printable line.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::folder::{CallRecord, Coverage, Dialect, Record, now};
use crate::runs::{Snapshot, State, Status};
use crate::usage::Usage;

/// The row of the calls that belong to no phase.
const NO_PHASE: &str = "agents";
const LOG_LINES: usize = 200;

/// By call id, the children that are queued or at work.
pub type Children = HashMap<usize, Snapshot>;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowView {
    pub id: String,
    pub name: String,
    pub description: String,
    pub status: Status,
    pub error: Option<String>,
    pub dir: PathBuf,
    /// The parent's folder and session. Runs of the first release have neither.
    pub project: Option<PathBuf>,
    pub session_id: Option<String>,
    /// The start of the arguments, as JSON. Empty when there are none.
    pub args: String,
    pub dialect: Dialect,
    /// Milliseconds since 1970.
    pub started_at: u64,
    pub elapsed_ms: u64,
    pub usage: Usage,
    pub phases: Vec<PhaseView>,
}

/// Each call is in exactly one of the five counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PhaseView {
    pub title: String,
    pub queued: usize,
    pub running: usize,
    pub ok: usize,
    pub failed: usize,
    pub stopped: usize,
    pub tool: Option<String>,
    pub tokens: u64,
    pub cost: f64,
    pub elapsed_ms: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct WorkflowDetail {
    pub run: WorkflowView,
    /// By number.
    pub agents: Vec<AgentView>,
    /// The latest lines of the log.
    pub logs: Vec<String>,
    /// The file of the return value: `result.md` if it has long text, else `result.json`.
    pub result: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentView {
    /// Counts from 1. The child's id is `<run id>/<number>`.
    pub number: usize,
    pub label: String,
    /// The label as the script wrote it.
    pub name: String,
    pub phase: Option<String>,
    /// A run's status, or `queued`.
    pub status: String,
    pub session: Option<PathBuf>,
    /// Its worktree, if that was kept.
    pub worktree: Option<PathBuf>,
    pub error: Option<String>,
    pub tokens: u64,
    pub cost: f64,
    pub started_at: Option<u64>,
    pub elapsed_ms: u64,
    pub handoff: Option<Coverage>,
}

/// A call that was started again has the usage of its earlier children on record.
fn usage_of(call: &CallRecord, children: &Children) -> Usage {
    children.get(&call.id).map(|child| child.activity.usage).into_iter().chain([call.usage]).sum()
}

fn is_queued(call: &CallRecord, children: &Children) -> bool {
    let waits_for_admission = children.get(&call.id).is_some_and(|child| child.state == State::Queued);
    call.status == Status::Running && (call.started_at.is_none() || waits_for_admission)
}

fn elapsed_ms(started_at: Option<u64>, ended_at: Option<u64>) -> u64 {
    started_at.map_or(0, |started_at| ended_at.unwrap_or_else(now).saturating_sub(started_at))
}

impl WorkflowView {
    pub(super) fn new(dir: &Path, record: &Record, children: &Children) -> Self {
        let phase =
            |(title, calls): (Option<&str>, Vec<_>)| PhaseView::new(title.unwrap_or(NO_PHASE), &calls, children);
        Self {
            id: record.run_id.clone(),
            name: if record.name.is_empty() { "workflow".to_owned() } else { record.name.clone() },
            description: record.description.clone(),
            status: record.status,
            error: record.error.clone(),
            dir: dir.to_owned(),
            project: record.project.clone(),
            session_id: record.parent_session.clone(),
            args: record.args_preview.clone(),
            dialect: record.dialect,
            started_at: record.started_at,
            elapsed_ms: elapsed_ms(Some(record.started_at), record.ended_at),
            usage: record.agents.iter().map(|call| usage_of(call, children)).sum(),
            phases: record.by_phase().into_iter().map(phase).collect(),
        }
    }
}

impl PhaseView {
    fn new(title: &str, calls: &[&CallRecord], children: &Children) -> Self {
        let mut view = Self { title: title.to_owned(), ..Self::default() };
        for call in calls {
            *match call.status {
                Status::Running if is_queued(call, children) => &mut view.queued,
                Status::Running => &mut view.running,
                Status::Done => &mut view.ok,
                Status::Failed | Status::Timeout => &mut view.failed,
                Status::Aborted | Status::Interrupted => &mut view.stopped,
            } += 1;
        }
        let usage: Usage = calls.iter().map(|call| usage_of(call, children)).sum();
        let started_at = calls.iter().filter_map(|call| call.started_at).min();
        let ended_at = calls.iter().try_fold(0, |latest, call| Some(call.ended_at?.max(latest)));
        Self {
            tool: calls.iter().find_map(|call| children.get(&call.id)?.activity.tool.clone()),
            tokens: usage.total_tokens,
            cost: usage.cost.total,
            elapsed_ms: elapsed_ms(started_at, ended_at),
            ..view
        }
    }

    pub fn total(&self) -> usize {
        self.queued + self.running + self.ok + self.failed + self.stopped
    }
}

impl WorkflowDetail {
    /// Of a record from disk, which has the calls without an end apart from the others.
    pub fn of(dir: &Path, record: &Record) -> Self {
        let mut whole = record.clone();
        record.unsettled().for_each(|child| whole.add_agent(child.clone()));
        whole.agents.sort_by_key(|call| call.id);
        Self::new(dir, &whole, &Children::new())
    }

    pub(super) fn new(dir: &Path, record: &Record, children: &Children) -> Self {
        let logs = &record.logs.latest;
        Self {
            run: WorkflowView::new(dir, record, children),
            agents: record.agents.iter().map(|call| AgentView::new(call, children)).collect(),
            logs: logs.iter().skip(logs.len().saturating_sub(LOG_LINES)).cloned().collect(),
            result: record.result_files.as_ref().map(|files| dir.join(&files.text)),
        }
    }
}

impl AgentView {
    fn new(call: &CallRecord, children: &Children) -> Self {
        let usage = usage_of(call, children);
        Self {
            number: call.id,
            label: call.label.to_string(),
            name: call.title.clone().unwrap_or_else(|| call.label.to_string()),
            phase: call.phase.clone(),
            status: if is_queued(call, children) { "queued".to_owned() } else { call.status.to_string() },
            session: children.get(&call.id).map_or(&call.session, |child| &child.session).clone(),
            worktree: call.kept_work().map(|work| work.path.clone()),
            error: call.error.clone(),
            tokens: usage.total_tokens,
            cost: usage.cost.total,
            started_at: call.started_at,
            elapsed_ms: elapsed_ms(call.started_at, call.ended_at),
            handoff: call.handoff.as_ref().map(|report| report.coverage),
        }
    }
}
