//! `workflow.json`: what is known about a run. Times are milliseconds since 1970.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::call::{CallRecord, LINE_BYTES, TITLE_BYTES};
use super::dialect::{Dialect, DialectRule};
use super::digest::Digest;
use super::return_value::ResultFiles;
use crate::runs::{Status, Stop, now};
use crate::text::one_line;
use crate::usage::Usage;

/// Of the whole run folder. A reader refuses a later one.
pub const VERSION: u32 = 1;
/// These counts bound what a script can make us hold.
const MAX_LINES: usize = 2000;
/// Of phases that were announced. One that an agent belongs to is always kept.
const MAX_PHASES: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowRecord {
    pub version: u32,
    pub run_id: String,
    pub name: String,
    pub description: String,
    #[serde(default)]
    pub dialect: Dialect,
    #[serde(default)]
    pub dialect_rule: DialectRule,
    pub status: Status,
    pub error: Option<String>,
    /// Who or what stopped a run that was aborted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped_by: Option<Stop>,
    /// That another script may have been meant, or in earlier releases another dialect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// The parent's folder and session. Runs of the first release have neither.
    pub project: Option<PathBuf>,
    pub parent_session: Option<String>,
    /// The start of `args.json`, on one line.
    #[serde(default)]
    pub args_preview: String,
    pub started_at: u64,
    pub ended_at: Option<u64>,
    pub resumed_from: Option<String>,
    pub phases: Vec<PhaseHeading>,
    pub usage: Usage,
    pub logs: LatestLines,
    /// Items of `parallel` and `pipeline` that threw.
    pub dropped: LatestLines,
    /// Calls past `workflowMaxCalls`, which are counted and not listed.
    pub calls_over_limit: usize,
    pub graph: Graph,
    /// As the run left them. Only releases that wrote no `end-state.json` have any.
    pub repositories: Vec<Repository>,
    pub result_files: Option<ResultFiles>,
    pub completion: Option<CompletionSize>,
    /// By id.
    pub agents: Vec<CallRecord>,
    /// Children that gave their call no result: those that were started again, and those that were at
    /// work when the host died. In a run that another process is carrying out, those at work now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfinished: Vec<CallRecord>,
    /// The worktrees of the resumed run's children that did not succeed. Their calls run again, in new worktrees.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_worktrees: Vec<PathBuf>,
}

/// A git repository that children worked in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repository {
    pub root: PathBuf,
    /// Of HEAD and of every file that differs from it. `None` when none was taken.
    pub fingerprint: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PhaseHeading {
    pub title: String,
    pub detail: String,
}

/// The latest lines, and how many there were in all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LatestLines {
    pub count: usize,
    pub latest: VecDeque<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Graph {
    pub edges: Vec<Edge>,
}

/// The result of agent `from` was an input of agent `to`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
}

/// The completion message within the run's own bound, before it shares a batch with others.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CompletionSize {
    pub budget_bytes: usize,
    pub original_bytes: usize,
    pub projected_bytes: usize,
}

impl WorkflowRecord {
    pub fn new(run_id: String, resumed_from: Option<String>) -> Self {
        Self {
            version: VERSION,
            run_id,
            name: String::new(),
            description: String::new(),
            dialect: Dialect::default(),
            dialect_rule: DialectRule::default(),
            status: Status::Running,
            error: None,
            stopped_by: None,
            warning: None,
            project: None,
            parent_session: None,
            args_preview: String::new(),
            started_at: now(),
            ended_at: None,
            resumed_from,
            phases: Vec::new(),
            usage: Usage::default(),
            logs: LatestLines::default(),
            dropped: LatestLines::default(),
            calls_over_limit: 0,
            graph: Graph::default(),
            repositories: Vec::new(),
            result_files: None,
            completion: None,
            agents: Vec::new(),
            unfinished: Vec::new(),
            earlier_worktrees: Vec::new(),
        }
    }

    pub fn describe(&mut self, name: &str, description: &str) {
        self.name = one_line(name, TITLE_BYTES);
        self.description = one_line(description, LINE_BYTES);
    }

    pub fn announce_phase(&mut self, title: &str, detail: &str) {
        if self.phases.len() < MAX_PHASES {
            self.add_phase(one_line(title, TITLE_BYTES), detail);
        }
    }

    fn add_phase(&mut self, title: String, detail: &str) {
        if !title.is_empty() && self.phases.iter().all(|phase| phase.title != title) {
            self.phases.push(PhaseHeading { title, detail: one_line(detail, LINE_BYTES) });
        }
    }

    pub fn add_agent(&mut self, agent: CallRecord) {
        self.add_phase(agent.phase.clone().unwrap_or_default(), "");
        self.agents.push(agent);
    }

    /// Sets the final status, and derives what follows from the agents.
    pub fn close(&mut self, status: Status, error: Option<String>, ended_at: u64) {
        let edges =
            |agent: &CallRecord| agent.inputs.iter().map(|&from| Edge { from, to: agent.id }).collect::<Vec<_>>();
        self.graph = Graph { edges: self.agents.iter().flat_map(edges).collect() };
        self.usage = self.agents.iter().chain(self.unsettled()).map(|agent| agent.usage).sum();
        self.status = status;
        self.error = error;
        self.ended_at = Some(ended_at);
    }

    /// The worktrees that no resume will take over, and that are still there. Blocks.
    pub fn abandoned_worktrees(&self) -> Vec<PathBuf> {
        let children = self.agents.iter().chain(&self.unfinished).filter(|child| !child.is_ok());
        let paths: BTreeSet<_> = children.filter_map(CallRecord::kept_work).map(|work| &work.path).collect();
        paths.into_iter().filter(|path| path.is_dir()).cloned().collect()
    }

    /// The unfinished children whose call has no record of its own, the latest for each.
    pub fn unsettled(&self) -> impl Iterator<Item = &CallRecord> {
        let mut latest: BTreeMap<_, _> = self.unfinished.iter().map(|child| (child.id, child)).collect();
        for call in &self.agents {
            latest.remove(&call.id);
        }
        latest.into_values()
    }

    /// The agents of each phase, in the phases' order, after those that have none.
    pub fn by_phase(&self) -> Vec<(Option<&str>, Vec<&CallRecord>)> {
        let mut members: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for agent in &self.agents {
            members.entry(agent.phase.as_deref()).or_default().push(agent);
        }
        let outside = members.remove(&None).map(|agents| (None, agents));
        let titles = self.phases.iter().map(|phase| Some(phase.title.as_str()));
        outside.into_iter().chain(titles.map(|title| (title, members.remove(&title).unwrap_or_default()))).collect()
    }
}

impl LatestLines {
    pub fn push(&mut self, line: &str) {
        if self.latest.len() == MAX_LINES {
            self.latest.pop_front();
        }
        self.latest.push_back(one_line(line, LINE_BYTES));
        self.count += 1;
    }
}
