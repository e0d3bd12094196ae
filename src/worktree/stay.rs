//! One run of a child in a worktree, be it the one that it was made for, a fork, a reviewer or a nested child.

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::changes::Changes;
use super::command::with_grace;
use super::files::bulk;
use super::identity::Worktree;
use super::lock::{Removal, WorktreeLock};
use super::make::{Made, Recipe, make};
use super::record::{Child, WorktreeRecord, seal};
use super::shared::SharedSettings;
use super::users::{self, Presence, User};
use super::work::Work;
use crate::error::Result;
use crate::store::blocking;
use crate::tree::Process;

pub struct Stay {
    worktree: Worktree,
    pub child: Child,
    presence: Presence,
    /// `None` for a child that cannot write.
    before: Option<Before>,
    /// As it was when the child came.
    pub record: WorktreeRecord,
    pub made: Option<Made>,
}

struct Before {
    /// `None` if the work was this child's already.
    seal: Option<String>,
    shared: SharedSettings,
}

pub struct Left {
    pub work: Work,
    pub record: WorktreeRecord,
    /// What changed in the repository's config and hooks during this stay.
    pub shared_changes: Vec<String>,
    /// Who else keeps an untouched worktree from being removed.
    pub users: Vec<String>,
}

/// Makes the worktree unless it is there. Nothing removes it until the stay is over.
pub async fn enter(recipe: &Recipe<'_>, child: Child, can_write: bool, cancel: &CancellationToken) -> Result<Stay> {
    let worktree = recipe.worktree;
    let lock = WorktreeLock::take(worktree, cancel).await?;
    let shared = if can_write { Some(SharedSettings::read(&worktree.repository, cancel).await?) } else { None };
    let (mut record, made) = make(recipe, &lock, cancel).await?;
    let (own, user) = (worktree.clone(), User::Child { name: child.name.clone(), can_write });
    let is_made = made.is_some();
    let presence = blocking(move || {
        if is_made && is_one_of_ours(&own.repository, own.home()) {
            users::add(&own.repository, &User::Worktree(own.path.clone()))?;
        }
        users::add(&own.path, &user)
    })
    .await?;

    if is_made {
        record.owner.get_or_insert_with(|| child.clone());
    }
    let mut before = shared.map(|shared| Before { seal: None, shared });
    if let Some(before) = before.as_mut().filter(|_| !record.writers.iter().any(|it| it.session == child.session)) {
        before.seal = if is_made { record.seal.clone() } else { seal(worktree, cancel).await.ok() };
        // An earlier release did not say who wrote. To name this child alone would disown that work.
        record.writers.extend(record.owner.is_some().then(|| child.clone()));
    }
    record.save(worktree).await?;
    Ok(Stay { worktree: worktree.clone(), child, presence, before, record, made })
}

fn is_one_of_ours(folder: &Path, home: &Path) -> bool {
    folder.parent().is_some_and(|parent| dunce::canonicalize(home).is_ok_and(|home| home == parent))
}

impl Stay {
    /// Removes the worktree if nothing else uses it and it is proven untouched, and otherwise describes the work.
    /// It goes on for a short while after `cancel`, since a stopped child has a receipt too.
    pub async fn leave(self, left_running: Vec<Process>, cancel: &CancellationToken) -> Result<Left> {
        let overdue = CancellationToken::new();
        with_grace(cancel, &overdue, self.remove_or_describe(left_running, &overdue)).await
    }

    async fn remove_or_describe(self, left_running: Vec<Process>, cancel: &CancellationToken) -> Result<Left> {
        let Self { worktree, child, presence, before, .. } = self;
        let lock = WorktreeLock::take(&worktree, cancel).await?;
        let (path, is_still_at_work) = (worktree.path.clone(), !left_running.is_empty());
        blocking(move || left_running.into_iter().try_for_each(|it| users::add(&path, &User::Process(it)).map(drop)))
            .await?;
        drop(presence);

        let (mut record, now) = (WorktreeRecord::load(&worktree).await?, seal(&worktree, cancel).await.ok());
        let mut shared_changes = Vec::new();
        if let Some(before) = before {
            shared_changes = before.shared.changes(&SharedSettings::read(&worktree.repository, cancel).await?);
            record.shared_changes.retain(|name| !shared_changes.contains(name));
            record.shared_changes.extend(shared_changes.clone());
            if now.is_some() && now == before.seal && shared_changes.is_empty() && !is_still_at_work {
                record.writers.retain(|writer| writer.session != child.session);
            }
            record.save(&worktree).await?;
        }

        let mut work = Work::at(&worktree, &record);
        if now.is_none() || now != record.seal || !record.shared_changes.is_empty() {
            drop(lock);
            let work = Work::of(&worktree, &Changes::find(&worktree, cancel).await?).await?;
            return Ok(Left { work, record, shared_changes, users: Vec::new() });
        }
        let path = worktree.path.clone();
        let users = bulk(move || users::all(&path)).await?;
        if users.is_empty() {
            let removal = Removal { worktree: worktree.clone(), branch_tip: Some(record.base.clone()) };
            if let Err(error) = lock.remove(&removal, cancel).await {
                tracing::warn!(%error, "could not finish removing an untouched worktree");
            }
            work.removed = !worktree.has_folder().await;
        }
        work.size = (!work.removed).then(Default::default);
        Ok(Left { work, record, shared_changes, users })
    }
}
