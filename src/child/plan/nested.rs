//! What restricts a Pi, or a child, restricts the children that it starts.

use super::Planner;
use super::notes::PlanNotes;
use super::request::is_a_child;
use super::resume::SavedChild;
use super::tool_limits::ToolLimit;
use super::{ChildRequest, ToolSet};
use crate::error::{FileContext, Result};
use crate::parent::{Parent, TranscriptSource};
use crate::pi::WorktreeBounds;
use crate::settings::agents::AgentSettings;
use crate::store::{Metadata, blocking};
use crate::text::some_of;
use crate::worktree::Worktree;

/// Pi gives it to each shell command.
const SESSION_VARIABLE: &str = "PI_SESSION_FILE";
const NAMES_IN_A_NOTE: usize = 12;

impl Planner<'_> {
    pub(super) async fn inherit_restrictions(
        &self,
        tools: &mut ToolSet,
        settings: &mut AgentSettings,
        notes: &mut PlanNotes,
    ) -> Result<()> {
        let limits = ToolLimit::all_above(self.parent)?;
        let withheld: Vec<_> = limits.iter().flat_map(|limit| tools.keep_within(limit)).collect();
        if !withheld.is_empty() {
            notes.add(format!("the user's Pi does not allow {}", some_of(withheld, NAMES_IN_A_NOTE)));
        }
        let Some(delegator) = metadata_of(self.parent).await? else { return Ok(()) };
        settings.tighten(&delegator.agent_settings()?.unwrap_or_default());
        let withheld = tools.restrict(&delegator.denied_tools, settings);
        if !withheld.is_empty() {
            notes.add(format!("your own restrictions withhold {}", withheld.join(", ")));
        }
        Ok(())
    }

    /// A child stays out of the checkouts that its delegator must stay out of, wherever it works and whoever continues it.
    pub(super) async fn outer_worktrees(&self, request: &ChildRequest) -> Result<Vec<WorktreeBounds>> {
        let mut bounds = bounds_of(self.parent).await?;
        // A fork that is given no folder works where its source did.
        let forked = request.fork.as_ref().filter(|fork| request.cwd.is_none() && is_a_child(fork));
        if let Some(session) = request.resume.as_ref().or(forked) {
            let saved: Vec<WorktreeBounds> = SavedChild::load(session, "resume").await?.metadata.outer_worktrees()?;
            bounds.retain(|worktree| !saved.contains(worktree));
            bounds.extend(saved);
        }
        Ok(bounds)
    }
}

/// The checkouts that this parent must stay out of.
pub async fn bounds_of(parent: &Parent) -> Result<Vec<WorktreeBounds>> {
    let Some(metadata) = metadata_of(parent).await? else { return Ok(Vec::new()) };
    let mut bounds = metadata.outer_worktrees()?;
    bounds.extend(metadata.worktree::<Worktree>()?.as_ref().map(WorktreeBounds::from));
    Ok(bounds)
}

/// `None` unless the parent is itself a child, or the command line in a child's shell.
async fn metadata_of(parent: &Parent) -> Result<Option<Metadata>> {
    let path = match parent.conversation.as_ref().map(|conversation| &conversation.transcript) {
        Some(TranscriptSource::File(transcript)) if parent.depth() > 0 => Metadata::path_beside(transcript),
        None if parent.depth() > 0
            && let Some(transcript) = parent.env.get(SESSION_VARIABLE) =>
        {
            Metadata::path_beside(transcript.as_ref())
        }
        _ => return Ok(None),
    };
    // A Pi that a child starts from its shell has a depth, but no metadata.
    blocking(move || path.try_exists().during("find", &path)?.then(|| Metadata::read(&path)).transpose()).await
}
