//! What a session's metadata says of the git worktree that its child works in.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::command::Git;
use super::command::PATIENCE;
use crate::error::{Error, Result, refusal, refuse};
use crate::store::Lock;
use crate::text::one_line;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    /// The top folder of the user's own checkout.
    pub repository: PathBuf,
    pub path: PathBuf,
    /// The name that its branch gets, unless one of the user's is in the way.
    pub branch: String,
    /// HEAD when the child was asked for.
    pub base: String,
    #[serde(default)]
    pub isolation: Isolation,
}

pub(super) struct Branch {
    pub name: String,
    pub tip: String,
}

impl Worktree {
    /// The folder of all worktrees, and of our files about them.
    pub fn home(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Keeps git from pruning the commits that the work is measured against.
    pub(super) fn anchor(&self) -> String {
        format!("refs/pi-subagent/{}", self.path.file_name().unwrap_or_default().to_string_lossy())
    }

    /// For when the user has a branch `pi-subagent`, which rules out every name below it.
    pub(super) fn flat_branch(&self) -> String {
        self.branch.replace('/', "-")
    }

    pub(super) async fn find_branch(&self, cancel: &CancellationToken) -> Result<Option<Branch>> {
        let [usual, flat] = [self.branch.clone(), self.flat_branch()].map(|name| format!("refs/heads/{name}"));
        let list = ["for-each-ref", "--count=1", "--format=%(objectname) %(refname:lstrip=2)", &usual, &flat];
        let found = Git::at_top(&self.repository, cancel).line(&list).await?;
        Ok(found.split_once(' ').map(|(tip, name)| Branch { name: name.to_owned(), tip: tip.to_owned() }))
    }

    /// Git reads every worktree's record while it changes one, and fails on a record half written.
    pub(super) async fn lock_records(&self, cancel: &CancellationToken) -> Result<Lock> {
        wait_for_lock(&self.home().join("lock"), cancel).await
    }
}

pub(super) async fn wait_for_lock(path: &Path, cancel: &CancellationToken) -> Result<Lock> {
    let lock = cancel.run_until_cancelled(Lock::take_within(path, PATIENCE, |_| true)).await.transpose()?.flatten();
    lock.ok_or_else(|| refusal!("Another process still holds {}. Try again when it has finished.", path.display()))
}

/// What a worktree starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// HEAD.
    #[default]
    Worktree,
    /// The user's files as they are, committed or not.
    Snapshot,
}

impl FromStr for Isolation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "worktree" => Ok(Self::Worktree),
            "snapshot" => Ok(Self::Snapshot),
            _ => refuse!("`isolation` is \"worktree\" or \"snapshot\", not \"{}\".", one_line(name, 60)),
        }
    }
}
