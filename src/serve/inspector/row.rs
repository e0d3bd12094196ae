//! One run as a list shows it, whether it comes from the registry, a session's files or a workflow's record.

use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::Serialize;

use super::actions::{self, RowAction, Waiter};
use super::counts::{Inputs, Phase};
use crate::inspect::StoredChild;
use crate::runs::{Handle, Outcome, Snapshot, State, Status, Stop};
use crate::workflow::{AgentView, Monitor, WorkflowView};

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// No other row of a list has it.
    key: String,
    /// What an action is given.
    id: String,
    name: String,
    /// A status, or a finer word for a run that is going on.
    state: String,
    /// Only while this host runs it.
    waiter: Option<Waiter>,
    /// When it was last at work, in milliseconds since 1970.
    pub active_ms: u64,
    elapsed_ms: u64,
    tool_calls: u32,
    tokens: u64,
    cost: f64,
    /// Its current tool call, or what it waits for.
    doing: Option<String>,
    /// Why it did not end well.
    error: Option<String>,
    model: Option<String>,
    pub project: Option<String>,
    /// A child's session, or a workflow's folder.
    pub path: Option<String>,
    actions: Vec<RowAction>,
    /// The names of the children whose work its worktree holds.
    work_of: Option<String>,
    /// These two are of a workflow's child.
    phase: Option<String>,
    inputs: Option<Inputs>,
    /// These two are of a workflow.
    phases: Option<Vec<Phase>>,
    children: Vec<Row>,
}

impl Row {
    /// `running` is the whole registry, in which a workflow's children are.
    pub fn running(run: &Handle, running: &[Handle]) -> Self {
        let snapshot = run.snapshot();
        let row = match run.detail::<Monitor>() {
            Some(monitor) => Self { doing: backing_off(run, running), ..Self::workflow(&monitor.view()) },
            None => Self::running_child(run, &snapshot),
        };
        let state = if snapshot.is_paused { "paused".to_owned() } else { row.state };
        Self { state, waiter: Some(Waiter::of(run)), actions: actions::while_running(run), ..row }
    }

    fn running_child(run: &Handle, snapshot: &Snapshot) -> Self {
        let stats = snapshot.stats();
        let state = match snapshot.state {
            State::Queued => "queued".to_owned(),
            State::Starting => "starting".to_owned(),
            State::WrappingUp => "wrapping up".to_owned(),
            State::Working if stats.retry.is_none() => "running".to_owned(),
            State::Working | State::BackingOff => "retrying".to_owned(),
            State::Ended(outcome) => outcome.status().to_string(),
        };
        let step = stats.tool.and(snapshot.activity.step.clone());
        let thought = || if snapshot.activity.draft.is_empty() { "thinking" } else { "writing" }.to_owned();
        Self {
            key: run.id().to_owned(),
            id: run.id().to_owned(),
            name: run.name().to_owned(),
            state,
            active_ms: run.created().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
            elapsed_ms: stats.elapsed_ms,
            tool_calls: stats.tool_calls,
            tokens: stats.tokens,
            cost: stats.cost,
            doing: stats.retry.or(step).or_else(|| (snapshot.state == State::Working).then(thought)),
            model: stats.model,
            path: snapshot.session.as_deref().map(text),
            ..Self::default()
        }
    }

    pub fn stored_child(child: &StoredChild) -> Self {
        let is_running = child.status == Some(Status::Running);
        let stop = if let Some(Outcome::Stopped(stop)) = child.outcome { cause(stop) } else { None };
        let (actions, work_of) = match is_running {
            true => (actions::ELSEWHERE.to_vec(), None),
            false => actions::after_end(Path::new(&child.path), child.worktree.as_deref()),
        };
        Self {
            key: child.id.clone().unwrap_or_else(|| child.path.clone()),
            id: child.path.clone(),
            name: child.title.clone(),
            state: child.status.map_or_else(|| "unknown".to_owned(), |status| status.to_string()),
            active_ms: child.modified_ms,
            elapsed_ms: child.elapsed_ms.unwrap_or_default(),
            tokens: child.tokens.unwrap_or_default(),
            cost: child.cost.unwrap_or_default(),
            doing: is_running.then(|| "in another process".to_owned()),
            error: stop.or_else(|| child.error.clone()),
            model: child.model.clone(),
            project: child.project.clone(),
            path: Some(child.path.clone()),
            actions,
            work_of,
            ..Self::default()
        }
    }

    pub fn workflow(run: &WorkflowView) -> Self {
        let stop = (run.status == Status::Running).then_some(RowAction::Stop);
        Self {
            key: run.id.clone(),
            id: run.id.clone(),
            name: run.name.clone(),
            state: run.status.to_string(),
            active_ms: run.started_at.saturating_add(run.elapsed_ms),
            elapsed_ms: run.elapsed_ms,
            tokens: run.usage.total_tokens,
            cost: run.usage.cost.total,
            error: run.error.clone(),
            project: run.project.as_deref().map(text),
            path: Some(text(&run.dir)),
            actions: stop.into_iter().chain([RowAction::SaveScript]).collect(),
            phases: Some(run.phases.iter().map(Phase::from).collect()),
            ..Self::default()
        }
    }

    /// A child that is at work, for its workflow or because it was resumed since, is shown as it is now.
    pub fn call(workflow: &WorkflowView, call: &AgentView, running: &[Handle]) -> Self {
        let key = format!("{}/{}", workflow.id, call.number);
        let has_its_session = |run: &&Handle| call.session.is_some() && run.snapshot().session == call.session;
        let at_work = running.iter().find(|run| run.id() == key);
        let resumed = || running.iter().filter(|run| run.parent().is_none()).find(has_its_session);
        let row = match at_work.or_else(resumed) {
            Some(run) => Self::running(run, running),
            None => Self::recorded_call(key.clone(), call),
        };
        Self {
            key,
            name: call.name.clone(),
            project: workflow.project.as_deref().map(text),
            phase: call.phase.clone(),
            inputs: call.handoff.is_some().then(|| Inputs::of([call])),
            ..row
        }
    }

    pub fn in_project(self, project: &Path) -> Self {
        Self { project: Some(text(project)), ..self }
    }

    pub fn with_children(self, children: Vec<Self>) -> Self {
        Self { children, ..self }
    }

    fn recorded_call(id: String, call: &AgentView) -> Self {
        let (actions, work_of) = match (call.status.as_str(), &call.session) {
            ("running", _) => (actions::ELSEWHERE.to_vec(), None),
            (_, Some(session)) => actions::after_end(session, call.worktree.as_deref()),
            (_, None) => (Vec::new(), None),
        };
        let error = match call.error.as_deref() {
            // The first sentence says who stopped it. The rest is advice to the model.
            Some(error) if call.status == "aborted" => error.split_inclusive(". ").next().map(str::trim_end),
            error => error,
        };
        Self {
            id,
            state: call.status.clone(),
            active_ms: call.started_at.map_or(0, |started_at| started_at.saturating_add(call.elapsed_ms)),
            elapsed_ms: call.elapsed_ms,
            tokens: call.tokens,
            cost: call.cost,
            error: error.map(str::to_owned),
            path: call.session.as_deref().map(text),
            actions,
            work_of,
            ..Self::default()
        }
    }
}

/// Such as "3 waiting: rate limit", while children of `workflow` wait for a provider.
fn backing_off(workflow: &Handle, running: &[Handle]) -> Option<String> {
    let children = running.iter().filter(|run| run.parent().is_some_and(|parent| parent.id() == workflow.id()));
    let reasons: Vec<_> = children.filter_map(|child| child.snapshot().stats().retry).collect();
    Some(format!("{} waiting: {}", reasons.len(), reasons.first()?))
}

/// `None` where the status says it all.
fn cause(stop: Stop) -> Option<String> {
    let cause = match stop {
        Stop::Person | Stop::Restart => "stopped by you",
        Stop::Model => "stopped by the model",
        Stop::Cancelled => "its call was cancelled",
        Stop::Parent => "stopped with its workflow",
        Stop::Limit(limit) => return Some(limit.to_string()),
        Stop::Timeout | Stop::Shutdown => return None,
    };
    Some(cause.to_owned())
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
