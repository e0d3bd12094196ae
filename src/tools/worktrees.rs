//! What can be done with the worktree of a finished child.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::context::Tools;
use crate::child::isolation;
use crate::error::Result;
use crate::store::blocking;
use crate::workflow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorktreeAction {
    Diff,
    Apply,
    Discard,
}

impl WorktreeAction {
    pub async fn perform(self, session: &Path, cancel: &CancellationToken) -> Result<String> {
        match self {
            Self::Diff => isolation::diff(session, cancel).await,
            Self::Apply => isolation::apply(session, cancel).await,
            Self::Discard => isolation::discard(session, cancel).await,
        }
    }
}

impl Tools {
    /// A line for each worktree that a run has left, after its host has died.
    pub async fn worktrees_left(&self, run_id: &str) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for session in self.sessions_of(run_id).await? {
            lines.extend(isolation::after_crash(&session).await.map(|left| left.note));
        }
        Ok(lines)
    }

    async fn sessions_of(&self, run_id: &str) -> Result<Vec<PathBuf>> {
        if let Some(session) = self.resolve(run_id).await?.session {
            return Ok(vec![session]);
        }
        let (agent_dir, run_id) = (self.host.agent_dir.clone(), run_id.to_owned());
        let detail = blocking(move || workflow::detail(&agent_dir, &run_id)).await?;
        Ok(detail.agents.into_iter().filter_map(|agent| agent.session).collect())
    }
}
