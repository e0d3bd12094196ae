//! A run as the terminal UI draws it. Every text from a script is already one printable line.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::folder::{Folder, stored_record};
use super::handoff::Coverage;
use super::record::{Agent, Record, now};
use crate::error::Result;
use crate::events::Activity;
use crate::store::AgentDir;
use crate::subagent::Status;
use crate::usage::Usage;

/// The row of the agents that belong to no phase.
const NO_PHASE: &str = "agents";

/// What each running agent is doing, and its session, by id.
pub type Live = HashMap<usize, (Activity, Option<PathBuf>)>;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct WorkflowView {
    pub id: String,
    pub name: String,
    pub status: Status,
    pub dir: PathBuf,
    pub elapsed_ms: u64,
    pub usage: Usage,
    pub phases: Vec<PhaseView>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct PhaseView {
    pub title: String,
    pub queued: usize,
    pub running: usize,
    pub ok: usize,
    pub failed: usize,
    pub tool: Option<String>,
    pub tokens: u64,
    pub cost: f64,
    pub elapsed_ms: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct WorkflowDetail {
    pub run: WorkflowView,
    pub agents: Vec<AgentView>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct AgentView {
    pub label: String,
    pub phase: Option<String>,
    /// A run's status, or `queued`.
    pub status: String,
    pub session: Option<PathBuf>,
    pub error: Option<String>,
    pub tokens: u64,
    pub cost: f64,
    pub elapsed_ms: u64,
    pub handoff: Option<Coverage>,
}

/// The latest runs, newest first. One that cannot be read is left out.
pub fn recent(agent_dir: &AgentDir, count: usize) -> Vec<WorkflowView> {
    let view = |folder: Folder| {
        let record = folder.record().ok()?;
        Some((record.started_at, WorkflowView::new(&folder.path, &record, &Live::new())))
    };
    let mut runs: Vec<_> = Folder::all(agent_dir).into_iter().filter_map(view).take(count).collect();
    runs.sort_by_key(|&(started_at, _)| Reverse(started_at));
    runs.into_iter().map(|(_, view)| view).collect()
}

/// From the run's folder, which knows a call only once it has settled.
pub fn detail(agent_dir: &AgentDir, run_id: &str) -> Result<WorkflowDetail> {
    let (folder, record) = stored_record(agent_dir, run_id)?;
    Ok(WorkflowDetail::of(&folder.path, &record))
}

fn usage_of(agent: &Agent, live: &Live) -> Usage {
    live.get(&agent.id).map_or(agent.usage, |(activity, _)| activity.usage)
}

fn elapsed_ms(started_at: Option<u64>, ended_at: Option<u64>) -> u64 {
    started_at.map_or(0, |started_at| ended_at.unwrap_or_else(now).saturating_sub(started_at))
}

impl WorkflowView {
    pub(super) fn new(dir: &Path, record: &Record, live: &Live) -> Self {
        let phase = |(title, agents): (Option<&str>, Vec<_>)| PhaseView::new(title.unwrap_or(NO_PHASE), &agents, live);
        Self {
            id: record.run_id.clone(),
            name: if record.name.is_empty() { "workflow".to_owned() } else { record.name.clone() },
            status: record.status,
            dir: dir.to_owned(),
            elapsed_ms: elapsed_ms(Some(record.started_at), record.ended_at),
            usage: record.agents.iter().map(|agent| usage_of(agent, live)).sum(),
            phases: record.by_phase().into_iter().map(phase).collect(),
        }
    }
}

impl PhaseView {
    fn new(title: &str, agents: &[&Agent], live: &Live) -> Self {
        let mut view = Self { title: title.to_owned(), ..Self::default() };
        for agent in agents {
            *match agent.status {
                Status::Running if agent.started_at.is_none() => &mut view.queued,
                Status::Running => &mut view.running,
                Status::Done => &mut view.ok,
                _ => &mut view.failed,
            } += 1;
        }
        let usage: Usage = agents.iter().map(|agent| usage_of(agent, live)).sum();
        let started_at = agents.iter().filter_map(|agent| agent.started_at).min();
        let ended_at = agents.iter().try_fold(0, |latest, agent| Some(agent.ended_at?.max(latest)));
        Self {
            tool: agents.iter().find_map(|agent| live.get(&agent.id)?.0.tool.clone()),
            tokens: usage.total_tokens,
            cost: usage.cost.total,
            elapsed_ms: elapsed_ms(started_at, ended_at),
            ..view
        }
    }
}

impl WorkflowDetail {
    pub fn of(dir: &Path, record: &Record) -> Self {
        Self::new(dir, record, &Live::new())
    }

    pub(super) fn new(dir: &Path, record: &Record, live: &Live) -> Self {
        let agents = record.agents.iter().map(|agent| AgentView::new(agent, live)).collect();
        Self { run: WorkflowView::new(dir, record, live), agents }
    }
}

impl AgentView {
    fn new(agent: &Agent, live: &Live) -> Self {
        let is_queued = agent.status == Status::Running && agent.started_at.is_none();
        let usage = usage_of(agent, live);
        Self {
            label: agent.label.to_string(),
            phase: agent.phase.clone(),
            status: if is_queued { "queued".to_owned() } else { agent.status.to_string() },
            session: live.get(&agent.id).map_or(&agent.session, |(_, session)| session).clone(),
            error: agent.error.clone(),
            tokens: usage.total_tokens,
            cost: usage.cost.total,
            elapsed_ms: elapsed_ms(agent.started_at, agent.ended_at),
            handoff: agent.handoff.as_ref().map(|report| report.coverage),
        }
    }
}
