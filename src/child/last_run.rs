//! `X.jsonl.run.json`: how a session's last run went, for listings. Nothing that a resume needs is in it.

use std::fs;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::parent::Parent;
use crate::runs::{Handle, Outcome, State};
use crate::store::sessions::Session;
use crate::store::write_unsynced;

const VERSION: u32 = 1;

/// Written when the child gets its task, and again when it ends.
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
    pub tokens: u64,
    pub cost: f64,
}

impl LastRun {
    pub(super) fn of(run: &Handle, parent: &Parent, error: Option<String>) -> Self {
        let snapshot = run.snapshot();
        Self {
            version: VERSION,
            id: run.id().to_owned(),
            name: run.name().to_owned(),
            workflow: run.parent().map(|workflow| workflow.id().to_owned()),
            project: parent.cwd.clone(),
            parent_session: parent.session_id.clone(),
            started_at: run.created().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
            outcome: if let State::Ended(outcome) = snapshot.state { Some(outcome) } else { None },
            error,
            elapsed_ms: snapshot.elapsed.as_millis() as u64,
            tokens: snapshot.activity.usage.total_tokens,
            cost: snapshot.activity.usage.cost.total,
        }
    }

    /// `None` for a session of an earlier release or another package, and for a file that cannot be read.
    pub fn read(session: &Session) -> Option<Self> {
        serde_json::from_slice(&fs::read(session.last_run_path()).ok()?).ok()
    }

    /// A listing that knows less is no reason to fail a run.
    pub(super) fn write(&self, session: &Session) {
        let json = serde_json::to_vec(self).unwrap_or_default();
        if let Err(error) = write_unsynced(&session.last_run_path(), json.as_slice()) {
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
}
