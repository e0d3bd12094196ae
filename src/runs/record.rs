//! The one description of a run, be it a child or a workflow, going on or stored.
//!
//! Lists, `status`, the widget, the cards and the inspector are views of it. Each text in it is one printable line.

use std::iter::Sum;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::state::{Status, Waiter};
use super::stats::Stats;
use crate::model::Thinking;
use crate::text::Label;
use crate::usage::Usage;
use crate::worktree::Size;

/// Times are milliseconds since 1970. The extension is not sent what no screen shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct RunRecord {
    /// That of a workflow's child is `<workflow id>/<number>`. A session of the first release has none.
    pub id: String,
    /// What a person sees it called.
    pub name: String,
    #[serde(skip)]
    pub label: Option<Label>,
    #[serde(skip)]
    pub status: Status,
    #[serde(skip)]
    pub pace: Option<Pace>,
    /// Only while this host runs it.
    pub waiter: Option<Waiter>,
    /// The workflow that it is a child of.
    pub parent: Option<String>,
    /// When it was last at work.
    pub active_ms: u64,
    pub elapsed_ms: u64,
    pub tool_calls: u32,
    /// These two are of all the runs of a stored child.
    pub tokens: u64,
    pub cost: f64,
    /// The tool that it is in.
    #[serde(skip)]
    pub tool: Option<String>,
    /// Its current step, or what it waits for.
    pub doing: Option<String>,
    /// The shell command that it has waited for longest.
    pub command: Option<RunningCommand>,
    /// Steering that no request has held yet.
    pub queued_messages: usize,
    /// Why it did not end well.
    pub error: Option<String>,
    pub model: Option<String>,
    #[serde(skip)]
    pub thinking: Option<Thinking>,
    /// The folder of the Pi that started it.
    pub project: Option<PathBuf>,
    /// A child's session, or a workflow's folder.
    #[serde(serialize_with = "lossily")]
    #[cfg_attr(test, ts(type = "string | null"))]
    pub path: Option<PathBuf>,
    #[serde(skip)]
    pub worktree: Option<PathBuf>,
    /// These two are of its last run.
    #[serde(skip)]
    pub gate_passed: Option<bool>,
    #[serde(skip)]
    pub size: Option<Size>,
    /// Of a stored child, which each resume runs again.
    #[serde(skip)]
    pub run_costs: Vec<RunCost>,
    /// These two are of a workflow's child.
    pub phase: Option<String>,
    pub inputs: Option<Coverage>,
    /// These two are of a workflow.
    pub phases: Option<Vec<Phase>>,
    #[serde(skip)]
    pub script: Option<Box<ScriptRun>>,
}

/// What one run of a child's session used. Last runs store it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunCost {
    pub id: String,
    /// The id of the parent's session.
    pub parent_session: String,
    pub tokens: u64,
    pub cost: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RunningCommand {
    /// The id of its tool call.
    pub call: String,
    pub line: String,
    /// The end of what it has printed, which may be several lines.
    pub output: String,
}

/// What there is to say of a running run, beyond that it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Queued,
    Starting,
    Retrying,
    /// A tool call has shown nothing for a minute.
    Silent,
    WrappingUp,
    Paused,
}

/// What only a workflow has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScriptRun {
    pub description: String,
    /// The start of the arguments, as JSON.
    pub args: String,
    pub dialect: String,
    pub parent_session: Option<String>,
    pub started_at: u64,
    pub usage: Usage,
    /// The file of the return value: `result.md` if it has long text, else `result.json`.
    pub result: Option<PathBuf>,
    /// These two are filled only where they were asked for. The calls are by number.
    pub calls: Arc<[RunRecord]>,
    pub logs: Arc<[String]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Phase {
    pub title: String,
    #[serde(flatten)]
    pub calls: Tally,
    pub tool: Option<String>,
    pub tokens: u64,
    pub cost: f64,
    pub elapsed_ms: u64,
}

/// Each call of a workflow is in exactly one of these counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Tally {
    pub queued: usize,
    pub running: usize,
    pub ok: usize,
    pub failed: usize,
    pub stopped: usize,
}

/// How many of the results that a child was given it saw whole, in part or not at all. Run folders store it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Coverage {
    pub included: usize,
    pub partial: usize,
    pub omitted: usize,
    pub failed: usize,
}

fn lossily<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

impl RunRecord {
    /// Its status, or the finer word for a run that is going on.
    pub fn state(&self) -> String {
        match self.pace {
            None => return self.status.to_string(),
            Some(Pace::Queued) => "queued",
            Some(Pace::Starting) => "starting",
            Some(Pace::Retrying) => "retrying",
            Some(Pace::Silent) => "silent",
            Some(Pace::WrappingUp) => "wrapping up",
            Some(Pace::Paused) => "paused",
        }
        .to_owned()
    }

    pub fn add_cost(&mut self, run: &RunCost) {
        (self.tokens, self.cost) = (self.tokens.saturating_add(run.tokens), self.cost + run.cost);
    }

    /// Empty for a child.
    pub fn calls(&self) -> &[Self] {
        self.script.as_ref().map_or(&[], |script| &script.calls)
    }

    /// Whether it is a workflow that has ended with something left to do.
    pub fn can_be_resumed(&self) -> bool {
        let has_gaps = self.status != Status::Done || self.tally().ok < self.tally().total();
        self.script.is_some() && has_gaps && !matches!(self.status, Status::Running | Status::Damaged)
    }

    pub fn tally(&self) -> Tally {
        self.phases.iter().flatten().map(|phase| phase.calls).sum()
    }

    pub fn stats(&self) -> Stats {
        Stats {
            status: self.status,
            queued: (self.pace == Some(Pace::Queued)).then_some(true),
            agent: None,
            model: self.model.clone(),
            thinking: self.thinking,
            elapsed_ms: self.elapsed_ms,
            tool_calls: self.tool_calls,
            tokens: self.tokens,
            cost: self.cost,
            tool: self.tool.clone(),
            retry: self.doing.clone().filter(|_| self.pace == Some(Pace::Retrying)),
            truncated: None,
        }
    }
}

impl Tally {
    pub fn of_one(call: &RunRecord) -> Self {
        let mut tally = Self::default();
        *match call.status {
            Status::Running if call.pace == Some(Pace::Queued) => &mut tally.queued,
            Status::Running => &mut tally.running,
            Status::Done => &mut tally.ok,
            Status::Failed | Status::Timeout | Status::Damaged => &mut tally.failed,
            Status::Aborted | Status::Interrupted => &mut tally.stopped,
        } = 1;
        tally
    }

    pub fn ended(self) -> usize {
        self.ok + self.failed + self.stopped
    }

    pub fn total(self) -> usize {
        self.queued + self.running + self.ended()
    }

    /// Such as ", 6 failed, 24 stopped".
    pub fn mishaps(self) -> String {
        let some = |count: usize, word| if count > 0 { format!(", {count} {word}") } else { String::new() };
        some(self.failed, "failed") + &some(self.stopped, "stopped")
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            queued: sum.queued + part.queued,
            running: sum.running + part.running,
            ok: sum.ok + part.ok,
            failed: sum.failed + part.failed,
            stopped: sum.stopped + part.stopped,
        })
    }
}

impl Sum for Coverage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            included: sum.included.saturating_add(part.included),
            partial: sum.partial.saturating_add(part.partial),
            omitted: sum.omitted.saturating_add(part.omitted),
            failed: sum.failed.saturating_add(part.failed),
        })
    }
}
