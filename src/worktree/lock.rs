//! The sole right to change one worktree, and its removal, which another process can finish if this one dies.
//!
//! While a worktree is being made or removed, `<id>.undo` says how to clear it away, and its owner
//! holds `<id>.lock`. No child ever works in a worktree that has such a file.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::command::{Git, PATIENCE};
use super::files::{bulk, unless_absent};
use super::identity::{Worktree, entries};
use super::record::WorktreeRecord;
use super::users;
use crate::error::{FileContext, Result, refusal};
use crate::store::{Bound, Lock, blocking, create_private_dir, new_id, read_json, write_json};

const REMOVAL: &str = "undo";
const LOCK: &str = "lock";
const TRASH: &str = "trash";

#[derive(Clone, Serialize, Deserialize)]
pub struct Removal {
    pub worktree: Worktree,
    /// The branch goes too, if it is still at this commit.
    pub branch_tip: Option<String>,
}

pub struct WorktreeLock {
    path: PathBuf,
    _lock: Lock,
}

impl WorktreeLock {
    /// First clears away what an earlier holder left unfinished.
    pub async fn take(worktree: &Worktree, cancel: &CancellationToken) -> Result<Self> {
        let home = worktree.home().to_owned();
        blocking(move || create_private_dir(&home)).await?;
        let lock = wait_for_lock(&worktree.path.with_extension(LOCK), cancel).await?;
        let lock = Self { path: worktree.path.clone(), _lock: lock };
        lock.remove_unfinished(cancel).await?;
        Ok(lock)
    }

    /// From here until [`Self::finish`], the worktree counts as rubbish.
    pub async fn begin(&self, removal: &Removal) -> Result<()> {
        let (path, removal) = (self.path.with_extension(REMOVAL), removal.clone());
        blocking(move || write_json(&path, &removal)).await
    }

    pub async fn finish(&self) -> Result<()> {
        let path = self.path.with_extension(REMOVAL);
        blocking(move || remove_file(&path)).await
    }

    /// Once `cancel` is set it stops waiting, and what is left is removed later.
    pub async fn remove(&self, removal: &Removal, cancel: &CancellationToken) -> Result<()> {
        // Deleting many files is slow, and a rename is not.
        let trash = self.path.with_file_name(new_id()).with_extension(TRASH);
        self.move_to(trash.clone()).await?;
        // Only a crash needs this note, so a full disk does not stop the removal.
        let _ = self.begin(removal).await;
        let deleting = tokio::task::spawn_blocking(move || empty_trash(&trash));
        let forgotten = forget(removal, cancel).await;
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
        let path = self.path.with_extension(REMOVAL);
        match blocking(move || read_json(&path, Bound::Record).ok()?).await {
            Some(removal) => self.remove(&removal, cancel).await,
            None => Ok(()),
        }
    }
}

pub async fn wait_for_lock(path: &Path, cancel: &CancellationToken) -> Result<Lock> {
    let lock = cancel.run_until_cancelled(Lock::take_within(path, PATIENCE, |_| true)).await.transpose()?.flatten();
    lock.ok_or_else(|| {
        refusal!(Busy, "Another process still holds {}. Try again when it has finished.", path.display())
    })
}

/// Git reads its list of all worktrees while it changes one, and fails on an entry that is half written.
pub async fn lock_gits_list(worktree: &Worktree, cancel: &CancellationToken) -> Result<Lock> {
    wait_for_lock(&worktree.home().join(LOCK), cancel).await
}

/// Takes a worktree whose folder is gone off git's list, and deletes its branch if that is disposable.
async fn forget(removal: &Removal, cancel: &CancellationToken) -> Result<()> {
    let worktree = &removal.worktree;
    let git = Git::at_top(&worktree.repository, cancel);
    let list = lock_gits_list(worktree, cancel).await?;
    // This fails when there is no entry. One that stays makes git refuse to delete the branch, and say why.
    git.output(&["worktree", "remove", "--force", "--force", "--", &worktree.path.to_string_lossy()], &[]).await?;
    let Some(tip) = &removal.branch_tip else { return Ok(()) };
    if let Some(branch) = worktree.find_branch(cancel).await?.filter(|branch| branch.commit == *tip) {
        git.run(&["branch", "-D", "--", &branch.name]).await?;
    }
    drop(list);
    git.run(&["update-ref", "-d", &worktree.anchor()]).await?;
    let path = worktree.path.clone();
    blocking(move || {
        users::forget(&path);
        if matches!(WorktreeRecord::read(&path), Ok(Some(WorktreeRecord { discarded: Some(_), .. }))) {
            return Ok(());
        }
        remove_file(&WorktreeRecord::path(&path))
    })
    .await
}

/// Clears away the worktrees in `home` that a process died making or removing.
pub async fn finish_abandoned(home: PathBuf) {
    for entry in blocking(move || entries(&home)).await {
        if entry.extension().is_some_and(|extension| extension == TRASH) {
            bulk(move || empty_trash(&entry)).await;
        } else if entry.extension().is_some_and(|extension| extension == REMOVAL) {
            let path = entry.with_extension("");
            let Ok(Some(lock)) = blocking(move || Lock::try_take(&entry.with_extension(LOCK))).await else { continue };
            if let Err(error) = (WorktreeLock { path, _lock: lock }).remove_unfinished(&CancellationToken::new()).await
            {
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

fn remove_file(path: &Path) -> Result<()> {
    unless_absent(fs::remove_file(path)).during("remove", path)
}

impl Drop for WorktreeLock {
    fn drop(&mut self) {
        // One unlink, which must come before the lock is let go. `Lock` never takes a file that has been unlinked.
        let _ = fs::remove_file(self.path.with_extension(LOCK));
    }
}
