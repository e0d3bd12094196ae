//! What can be done with a worktree, and which one a name means.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::invocation::Caller;
use super::state::Tools;
use crate::catalogue::names::Target;
use crate::child::isolation;
use crate::child::plan::bounds_of;
use crate::error::{Result, refusal, refuse};
use crate::parent::Parent;
use crate::runs::Detail;
use crate::store::sessions::Session;
use crate::store::{AgentDir, blocking};
use crate::text::one_line;
use crate::worktree::{self, Listed, Worktree, WorktreeRecord, listed};

const REMARK_BYTES: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum WorktreeAction {
    Diff,
    Apply,
    Undo,
    Discard,
}

/// The worktree that a name has led to.
pub struct Named {
    pub worktree: Worktree,
    /// Of the child that was named, or else of the one that the worktree was made for.
    pub session: PathBuf,
    /// That child's folder within it.
    pub cwd: PathBuf,
    is_by_child: bool,
}

impl Named {
    /// `name` is a worktree's id, branch or path, or else what `child` finds.
    pub async fn find(
        agent_dir: &AgentDir,
        cwd: &Path,
        name: &str,
        child: impl Future<Output = Result<Target>>,
    ) -> Result<Self> {
        let (agent_dir, cwd, name) = (agent_dir.clone(), cwd.to_owned(), name.trim().to_owned());
        if let Some((worktree, owner)) = blocking(move || Worktree::named(&agent_dir, &name, &cwd)).await {
            return Ok(Self { cwd: worktree.path.clone(), worktree, session: owner.session, is_by_child: false });
        }
        let session = child.await?.into_session()?;
        blocking(move || {
            let metadata = Session::at(&session).metadata()?;
            let none =
                || refusal!(NotFound, "This child had no worktree: whatever it changed is already in its folder.");
            Ok(Self { worktree: metadata.worktree()?.ok_or_else(none)?, cwd: metadata.cwd, session, is_by_child: true })
        })
        .await
    }

    pub async fn perform(&self, action: WorktreeAction, cancel: &CancellationToken) -> Result<String> {
        let worktree = &self.worktree;
        if self.is_by_child && action != WorktreeAction::Diff {
            self.check_whose_work(action).await?;
        }
        match action {
            WorktreeAction::Diff => worktree::diff(worktree, cancel).await,
            WorktreeAction::Apply => worktree::apply(worktree, cancel).await,
            WorktreeAction::Undo => worktree::undo(worktree, cancel).await,
            WorktreeAction::Discard => worktree::discard(worktree, cancel).await,
        }
    }

    /// To be done with a reviewer must not delete what it reviewed.
    async fn check_whose_work(&self, action: WorktreeAction) -> Result<()> {
        let record = WorktreeRecord::load(&self.worktree).await?;
        let is_owner = record.owner().is_some_and(|owner| owner.session == self.session);
        if !(record.is_work_of(&self.session) || is_owner && action != WorktreeAction::Discard) {
            refuse!(
                Denied,
                "Nothing was done. This child changed nothing in its worktree: the work there is that of {}. If you \
                 mean that work, give the worktree's id, {}.",
                record.whose().unwrap_or_default(),
                self.worktree.id()
            );
        }
        Ok(())
    }

    /// A child that works apart must not write to the user's checkout by way of another child's work.
    pub(super) async fn check_reach(
        &self,
        action: WorktreeAction,
        agent_dir: &AgentDir,
        parent: &Parent,
    ) -> Result<()> {
        if parent.depth() == 0 || action == WorktreeAction::Diff {
            return Ok(());
        }
        let (agent_dir, cwd, checkout) = (agent_dir.clone(), parent.cwd.clone(), self.worktree.repository.clone());
        let [own, target] =
            blocking(move || [cwd, checkout].map(|it| Worktree::around(&agent_dir, &it).map(|it| it.path))).await;
        // Its own children are bound as it is, also when they work in another folder.
        let is_barred = bounds_of(parent).await?.iter().any(|bounds| bounds.checkout == self.worktree.repository);
        if is_barred || (own.is_some() && own != target) {
            refuse!(
                Denied,
                "That worktree was not made from yours, so it is for the user to take or discard. Leave it."
            );
        }
        Ok(())
    }
}

/// What `worktrees` prints.
pub async fn listing(agent_dir: &AgentDir, cancel: &CancellationToken) -> Result<String> {
    let (finished, rows) = worktree::list(agent_dir, cancel).await?;
    let size = |row: &Listed| row.size.map_or_else(|| "-".to_owned(), |size| size.to_string());
    let width =
        |column: &dyn Fn(&Listed) -> String| rows.iter().map(|row| column(row).chars().count()).max().unwrap_or(0);
    let (owner_width, size_width) = (width(&|row| row.owner.clone()), width(&size));
    let mut lines = Vec::from_iter(finished);
    for row in &rows {
        let (id, state, age, project) = (&row.id, row.state, age(row.age_ms), row.project.display());
        lines.push(format!(
            "{id}  {:owner_width$}  {state:9}  {:size_width$}  {age:>3}  {project}",
            row.owner,
            size(row)
        ));
        lines.extend((!row.users.is_empty()).then(|| format!("  In use by {}.", listed(&row.users))));
        lines.extend(row.remark.iter().map(|remark| format!("  {remark}")));
    }
    lines.extend(rows.is_empty().then(|| "There is no worktree.".to_owned()));
    Ok(lines.join("\n"))
}

/// In its largest unit.
fn age(ms: u64) -> String {
    let units = [(24 * 60 * 60, "d"), (60 * 60, "h"), (60, "m")];
    let seconds = Duration::from_millis(ms).as_secs();
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / length)
}

impl Tools {
    pub(super) async fn worktree_named(&self, name: &str, parent: &Parent) -> Result<Named> {
        Named::find(&self.host.agent_dir, &parent.cwd, name, self.resolve(name)).await
    }

    /// For the person. The parent's model is told too, since the files that it knows have changed.
    pub(super) async fn act_on_worktree(
        &self,
        action: WorktreeAction,
        name: &str,
        caller: &Caller,
        cancel: &CancellationToken,
    ) -> Result<String> {
        let named = self.worktree_named(name, &caller.parent).await?;
        let deed = match action {
            WorktreeAction::Diff => return named.perform(action, cancel).await,
            WorktreeAction::Apply => "applied",
            WorktreeAction::Undo => "undid the last apply of",
            WorktreeAction::Discard => "discarded",
        };
        // Before a discard takes the record away.
        let whose = WorktreeRecord::load(&named.worktree).await.ok().and_then(|record| record.whose());
        let reply = named.perform(action, cancel).await?;
        let (whose, said) = (whose.unwrap_or_else(|| "a child".to_owned()), one_line(&reply, REMARK_BYTES));
        self.state().remarks.push(format!("The user {deed} the work of {whose}. They were told: {said}"));
        Ok(reply)
    }

    /// A line for each worktree that a run has left, after its host has died.
    pub async fn worktrees_left(&self, run_id: &str) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for session in self.sessions_of(run_id).await? {
            lines.extend(isolation::after_crash(&session).await);
        }
        Ok(lines)
    }

    async fn sessions_of(&self, run_id: &str) -> Result<Vec<PathBuf>> {
        if let Some(session) = self.resolve(run_id).await?.session {
            return Ok(vec![session]);
        }
        let (catalogue, run_id) = (self.catalogue(), run_id.to_owned());
        let workflow = blocking(move || catalogue.workflow(&run_id, Detail::WithCalls)).await?;
        Ok(workflow.calls().iter().filter_map(|call| call.path.clone()).collect())
    }
}
