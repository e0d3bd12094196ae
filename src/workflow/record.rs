//! `workflow.json`: what is known about a run. Times are milliseconds since 1970.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::folder::{Dialect, DialectRule};
use super::handoff::Report;
use super::replay::{Repository, Verdict};
use super::results::ResultFiles;
use super::sandbox::Meta;
use crate::git::Work;
use crate::subagent::Status;
use crate::text::{Label, one_line};
use crate::usage::Usage;

/// Of the whole run folder. A reader refuses a later one.
pub const VERSION: u32 = 1;
/// Of a log line or an error. With the counts below, it bounds what a script can make us hold.
pub const LINE_BYTES: usize = 1000;
const TITLE_BYTES: usize = 80;
const MAX_LINES: usize = 2000;
/// Of phases that were announced. One that an agent belongs to is always kept.
const MAX_PHASES: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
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
    pub started_at: u64,
    pub ended_at: Option<u64>,
    pub resumed_from: Option<String>,
    pub phases: Vec<Phase>,
    pub usage: Usage,
    pub logs: Lines,
    /// Items of `parallel` and `pipeline` that threw.
    pub dropped: Lines,
    /// Calls past `workflowMaxCalls`, which are counted and not listed.
    pub calls_over_limit: usize,
    pub graph: Graph,
    /// As the run left them.
    pub repositories: Vec<Repository>,
    pub result_files: Option<ResultFiles>,
    pub completion: Option<Projection>,
    /// By id.
    pub agents: Vec<Agent>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Phase {
    pub title: String,
    pub detail: String,
}

/// The latest lines, and how many there were in all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lines {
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
pub struct Projection {
    pub budget_bytes: usize,
    pub original_bytes: usize,
    pub projected_bytes: usize,
}

/// One call of `agent()`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    pub id: usize,
    pub label: Label,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The ids of the agents whose results it was given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handoff: Option<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Work>,
    /// Only in a resumed run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Verdict>,
}

pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

impl Record {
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
            started_at: now(),
            ended_at: None,
            resumed_from,
            phases: Vec::new(),
            usage: Usage::default(),
            logs: Lines::default(),
            dropped: Lines::default(),
            calls_over_limit: 0,
            graph: Graph::default(),
            repositories: Vec::new(),
            result_files: None,
            completion: None,
            agents: Vec::new(),
        }
    }

    pub fn describe(&mut self, meta: &Meta) {
        self.name = one_line(&meta.name, TITLE_BYTES);
        self.description = one_line(&meta.description, LINE_BYTES);
        for phase in &meta.phases {
            self.announce_phase(&phase.title, &phase.text);
        }
    }

    pub fn announce_phase(&mut self, title: &str, detail: &str) {
        if self.phases.len() < MAX_PHASES {
            self.add_phase(one_line(title, TITLE_BYTES), detail);
        }
    }

    fn add_phase(&mut self, title: String, detail: &str) {
        if !title.is_empty() && self.phases.iter().all(|phase| phase.title != title) {
            self.phases.push(Phase { title, detail: one_line(detail, LINE_BYTES) });
        }
    }

    pub fn add_agent(&mut self, agent: Agent) {
        self.add_phase(agent.phase.clone().unwrap_or_default(), "");
        self.agents.push(agent);
    }

    /// Sets the final status, and derives what follows from the agents.
    pub fn close(&mut self, status: Status, error: Option<String>, ended_at: u64) {
        let edges = |agent: &Agent| agent.inputs.iter().map(|&from| Edge { from, to: agent.id }).collect::<Vec<_>>();
        self.graph = Graph { edges: self.agents.iter().flat_map(edges).collect() };
        self.usage = self.agents.iter().map(|agent| agent.usage).sum();
        (self.status, self.error, self.ended_at) = (status, error, Some(ended_at));
    }

    /// The agents of each phase, in the phases' order, after those that have none.
    pub fn by_phase(&self) -> Vec<(Option<&str>, Vec<&Agent>)> {
        let mut members: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for agent in &self.agents {
            members.entry(agent.phase.as_deref()).or_default().push(agent);
        }
        let outside = members.remove(&None).map(|agents| (None, agents));
        let titles = self.phases.iter().map(|phase| Some(phase.title.as_str()));
        outside.into_iter().chain(titles.map(|title| (title, members.remove(&title).unwrap_or_default()))).collect()
    }
}

impl Lines {
    pub fn push(&mut self, line: &str) {
        if self.latest.len() == MAX_LINES {
            self.latest.pop_front();
        }
        self.latest.push_back(one_line(line, LINE_BYTES));
        self.count += 1;
    }
}

impl Agent {
    pub fn queued(id: usize, label: Option<String>, phase: Option<&str>) -> Self {
        Self {
            id,
            label: label.unwrap_or_else(|| format!("agent-{id}")).into(),
            phase: phase.map(|title| one_line(title, TITLE_BYTES)).filter(|title| !title.is_empty()),
            status: Status::Running,
            session: None,
            file: None,
            usage: Usage::default(),
            queued_at: now(),
            started_at: None,
            ended_at: None,
            error: None,
            notes: Vec::new(),
            inputs: Vec::new(),
            handoff: None,
            worktree: None,
            replay: None,
        }
    }

    pub fn fail(&mut self, status: Status, reason: &str) {
        (self.status, self.error) = (status, Some(one_line(reason, LINE_BYTES)));
    }

    pub fn is_ok(&self) -> bool {
        self.status == Status::Done
    }
}
