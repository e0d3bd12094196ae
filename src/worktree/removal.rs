//! Removes a worktree, in a way that another process can finish if this one dies.
//!
//! While a worktree is being made or removed, `<id>.undo` says how to clear it away, and its owner
//! holds `<id>.lock`. No child ever works in a worktree that has such a file.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::command::Git;
use super::files::bulk;
use super::record::{Worktree, wait_for_lock};
use super::start::Start;
use crate::error::{FileContext, Result};
use crate::store::{Lock, blocking, create_private_dir, is_absent, new_id, write_json};

const UNDO: &str = "undo";
const LOCK: &str = "lock";
const TRASH: &str = "trash";

#[derive(Clone, Serialize, Deserialize)]
pub struct Undo {
    pub worktree: Worktree,
    /// The branch goes too, if it is still at this commit.
    pub branch_tip: Option<String>,
}

/// The sole right to make or remove one worktree.
pub struct Claim {
    path: PathBuf,
    _lock: Lock,
}

impl Claim {
    /// First clears away what an earlier owner left unfinished.
    pub async fn take(worktree: &Worktree, cancel: &CancellationToken) -> Result<Self> {
        let home = worktree.home().to_owned();
        blocking(move || create_private_dir(&home)).await?;
        let lock = wait_for_lock(&worktree.path.with_extension(LOCK), cancel).await?;
        let claim = Self { path: worktree.path.clone(), _lock: lock };
        claim.remove_unfinished(cancel).await?;
        Ok(claim)
    }

    pub async fn finds_worktree(&self) -> bool {
        let path = self.path.clone();
        blocking(move || path.is_dir()).await
    }

    /// From here until [`Self::finish`], the worktree counts as rubbish.
    pub async fn begin(&self, undo: &Undo) -> Result<()> {
        let path = self.path.with_extension(UNDO);
        let undo = undo.clone();
        blocking(move || write_json(&path, &undo)).await
    }

    pub async fn finish(&self) -> Result<()> {
        remove_file(self.path.with_extension(UNDO)).await
    }

    /// Once `cancel` is set it stops waiting, and what is left is removed later.
    pub async fn remove(&self, undo: &Undo, cancel: &CancellationToken) -> Result<()> {
        // Deleting many files is slow, and a rename is not.
        let trash = self.path.with_file_name(new_id()).with_extension(TRASH);
        self.move_to(trash.clone()).await?;
        // Only a crash needs this note, so a full disk does not stop the removal.
        let _ = self.begin(undo).await;
        let deleting = tokio::task::spawn_blocking(move || empty_trash(&trash));
        let forgotten = forget(undo, cancel).await;
        if forgotten.is_ok() || !cancel.is_cancelled() {
            self.finish().await?;
        }
        cancel.run_until_cancelled(deleting).await;
        forgotten
    }

    async fn move_to(&self, trash: PathBuf) -> Result<()> {
        let path = self.path.clone();
        blocking(move || unless_absent(fs::rename(&path, trash)).during("remove", &path)).await
    }

    async fn remove_unfinished(&self, cancel: &CancellationToken) -> Result<()> {
        let path = self.path.with_extension(UNDO);
        match blocking(move || serde_json::from_slice(&fs::read(path).ok()?).ok()).await {
            Some(undo) => self.remove(&undo, cancel).await,
            None => Ok(()),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // One unlink, which must come before the lock is let go.
        let _ = fs::remove_file(self.path.with_extension(LOCK));
    }
}

/// Removes git's record of a worktree whose folder is gone, and its branch if that is disposable.
async fn forget(undo: &Undo, cancel: &CancellationToken) -> Result<()> {
    let worktree = &undo.worktree;
    let git = Git::at_top(&worktree.repository, cancel);
    let records = worktree.lock_records(cancel).await?;
    // This fails when there is no record. One that stays makes git refuse to delete the branch, and say why.
    git.output(&["worktree", "remove", "--force", "--force", "--", &worktree.path.to_string_lossy()], &[]).await?;
    let Some(tip) = &undo.branch_tip else { return Ok(()) };
    if let Some(branch) = worktree.find_branch(cancel).await?.filter(|branch| branch.tip == *tip) {
        git.run(&["branch", "-D", "--", &branch.name]).await?;
    }
    drop(records);
    git.run(&["update-ref", "-d", &worktree.anchor()]).await?;
    remove_file(Start::path(worktree)).await
}

/// Clears away the worktrees in `home` that a process died making or removing.
pub async fn finish_abandoned(home: PathBuf) {
    let entries =
        blocking(move || fs::read_dir(home).into_iter().flatten().flatten().map(|entry| entry.path()).collect());
    let entries: Vec<PathBuf> = entries.await;
    for entry in entries {
        if entry.extension().is_some_and(|extension| extension == TRASH) {
            bulk(move || empty_trash(&entry)).await;
        } else if entry.extension().is_some_and(|extension| extension == UNDO) {
            let path = entry.with_extension("");
            let Ok(Some(lock)) = blocking(move || Lock::try_take(&entry.with_extension(LOCK))).await else { continue };
            if let Err(error) = (Claim { path, _lock: lock }).remove_unfinished(&CancellationToken::new()).await {
                tracing::warn!(%error, "could not clear away an abandoned worktree");
            }
        }
    }
}

fn empty_trash(trash: &Path) {
    if let Err(error) = unless_absent(fs::remove_dir_all(trash)) {
        tracing::warn!(%error, path = %trash.display(), "could not delete the files of a removed worktree");
    }
}

async fn remove_file(path: PathBuf) -> Result<()> {
    blocking(move || unless_absent(fs::remove_file(&path)).during("remove", &path)).await
}

fn unless_absent(result: std::io::Result<()>) -> std::io::Result<()> {
    result.or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })
}
