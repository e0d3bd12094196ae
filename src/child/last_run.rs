//! `X.jsonl.run.json`: how a session's last run went, for listings. Nothing that a resume needs is in it.

use std::convert::Infallible;
use std::mem;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::runs::{Handle, Outcome, RunCost, State};
use crate::store::sessions::Session;
use crate::store::{Bound, blocking, read_json, write_unsynced};
use crate::text::Label;
use crate::usage::{Cost, Usage};
use crate::worktree::Size;

const WRITE_INTERVAL: Duration = Duration::from_secs(1);
const VERSION: u32 = 1;

/// Written when the child gets its task, as it uses tokens, and when it ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastRun {
    version: u32,
    /// The run's id, which for a workflow's child begins with that of `workflow`.
    pub id: String,
    pub name: String,
    pub workflow: Option<String>,
    /// The folder and the session id of the Pi that started it. The command line has no session.
    pub project: PathBuf,
    pub parent_session: String,
    /// Milliseconds since 1970.
    pub started_at: u64,
    /// `None` while it runs, and for good if its host died.
    pub outcome: Option<Outcome>,
    pub error: Option<String>,
    pub elapsed_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_calls: Option<u32>,
    pub tokens: u64,
    pub cost: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier: Option<Spent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate_passed: Option<bool>,
    /// Of the work in its worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
}

/// What the earlier runs of a session used.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Spent {
    tokens: u64,
    cost: f64,
    /// A file may have the sums alone.
    runs: Option<Vec<RunCost>>,
}

impl Spent {
    fn of(runs: Vec<RunCost>) -> Self {
        let tokens = runs.iter().map(|run| run.tokens).fold(0, u64::saturating_add);
        Self { tokens, cost: runs.iter().map(|run| run.cost).sum(), runs: Some(runs) }
    }
}

impl LastRun {
    /// `None` for a session of an earlier release or another package, and for a file that cannot be read.
    pub fn read(session: &Session) -> Option<Self> {
        read_json(&session.last_run_path(), Bound::Record).ok()?
    }

    /// A session keeps its name until it is given another label.
    pub(super) fn name_under(&self, label: Option<&Label>) -> Option<String> {
        Some(self.name.clone()).filter(|name| label.is_none_or(|label| *label == name.clone().into()))
    }

    /// Of all the session's runs, oldest first.
    pub fn run_costs(&self) -> Vec<RunCost> {
        let run = |id, tokens, cost| RunCost { id, parent_session: self.parent_session.clone(), tokens, cost };
        let listed = |Spent { tokens, cost, runs }| runs.unwrap_or_else(|| vec![run(String::new(), tokens, cost)]);
        let earlier = self.earlier.clone().into_iter().flat_map(listed);
        earlier.chain([run(self.id.clone(), self.tokens, self.cost)]).collect()
    }

    /// Nothing, if that was no run of this session.
    pub fn usage_of(&self, id: &str) -> Usage {
        let Some(run) = self.run_costs().into_iter().find(|run| run.id == id) else { return Usage::default() };
        Usage { total_tokens: run.tokens, cost: Cost { total: run.cost, ..Cost::default() }, ..Usage::default() }
    }
}

/// Keeps the file of a run that is going on, so that the death of its host loses little of what it used.
#[derive(Clone)]
pub(super) struct Recorder {
    run: Handle,
    session: Session,
    /// Held while the file is written, so that a late write cannot replace the last one.
    last_run: Arc<Mutex<LastRun>>,
}

impl Recorder {
    /// Only with the session's lock. Blocks.
    pub fn begin(run: Handle, session: Session, project: PathBuf, parent_session: String) -> Self {
        let (record, earlier) = (run.record(), LastRun::read(&session));
        let last_run = LastRun {
            version: VERSION,
            name: earlier.as_ref().and_then(|it| it.name_under(record.label.as_ref())).unwrap_or(record.name),
            id: record.id,
            workflow: record.parent,
            project,
            parent_session,
            started_at: record.active_ms,
            outcome: None,
            error: None,
            elapsed_ms: 0,
            tool_calls: None,
            tokens: 0,
            cost: 0.0,
            gate_passed: None,
            size: None,
            earlier: earlier.map(|earlier| Spent::of(earlier.run_costs())),
        };
        let recorder = Self { run, session, last_run: Arc::new(Mutex::new(last_run)) };
        recorder.write();
        recorder
    }

    pub async fn follow(&self) -> Infallible {
        let mut written = (0, 0);
        loop {
            sleep(WRITE_INTERVAL).await;
            let (record, recorder) = (self.run.record(), self.clone());
            let now = (record.tokens, record.tool_calls);
            if mem::replace(&mut written, now) != now {
                blocking(move || recorder.write()).await;
            }
        }
    }

    /// Blocks.
    pub fn finish(&self, error: Option<String>, gate_passed: Option<bool>, size: Option<Size>) {
        let mut last_run = self.last_run.lock().unwrap_or_else(PoisonError::into_inner);
        (last_run.error, last_run.gate_passed, last_run.size) = (error, gate_passed, size);
        drop(last_run);
        self.write();
    }

    /// A listing that knows less is no reason to fail a run. Blocks.
    fn write(&self) {
        let mut last_run = self.last_run.lock().unwrap_or_else(PoisonError::into_inner);
        let (record, state) = (self.run.record(), self.run.live_state().state);
        last_run.outcome = if let State::Ended(outcome) = state { Some(outcome) } else { None };
        (last_run.elapsed_ms, last_run.tokens, last_run.cost) = (record.elapsed_ms, record.tokens, record.cost);
        last_run.tool_calls = Some(record.tool_calls);
        let json = serde_json::to_vec(&*last_run).unwrap_or_default();
        if let Err(error) = write_unsynced(&self.session.last_run_path(), json.as_slice()) {
            tracing::warn!(%error, "a run's state was not saved for listings");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runs::{Limit, Stop};

    #[test]
    fn format_1_is_still_read_and_written() {
        let fixture = include_str!("../../fixtures/last-run-1.json").trim();
        let last_run: LastRun = serde_json::from_str(fixture).unwrap();
        assert_eq!(last_run.outcome, Some(Outcome::Stopped(Stop::Limit(Limit::Turns(3)))));
        assert_eq!(serde_json::to_string(&last_run).unwrap(), fixture);
    }

    #[test]
    fn each_earlier_run_keeps_its_cost_and_its_parent() {
        let fixture = include_str!("../../fixtures/last-run-1-resumed.json").trim();
        let last_run: LastRun = serde_json::from_str(fixture).unwrap();
        assert_eq!(serde_json::to_string(&last_run).unwrap(), fixture);
        assert_eq!(last_run.usage_of("wf_0123456789ab/2").cost.total, 0.25);
        assert_eq!(Vec::from_iter(last_run.run_costs().into_iter().map(|run| run.parent_session)), ["parent", "other"]);
    }
}
