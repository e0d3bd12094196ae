//! Which worktree is meant, and where its files are. The metadata of each session that works in it holds this.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::command::Git;
use crate::error::{Error, Result, refuse};
use crate::store::{AgentDir, blocking};
use crate::text::one_line;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    /// The top folder of the user's own checkout.
    pub repository: PathBuf,
    pub path: PathBuf,
    /// The name that its branch gets, unless one of the user's is in the way.
    pub branch: String,
    /// HEAD when its first child was asked for.
    pub base: String,
    #[serde(default)]
    pub isolation: Isolation,
    /// Whether it has only just been named. Any other has been made before.
    #[serde(skip)]
    pub(super) is_new: bool,
}

pub(super) struct BranchTip {
    pub name: String,
    pub commit: String,
}

/// The folder of all worktrees, and of our files about them.
pub(super) fn home_in(agent_dir: &AgentDir) -> PathBuf {
    agent_dir.own().join("worktrees")
}

/// The paths in `folder`. One that cannot be listed has none.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

impl Worktree {
    pub fn id(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn home(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Keeps git from pruning the commits that the work is measured against.
    pub(super) fn anchor(&self) -> String {
        format!("refs/pi-subagent/{}", self.id())
    }

    /// For when the user has a branch `pi-subagent`, which rules out every name below it.
    pub(super) fn flat_branch(&self) -> String {
        self.branch.replace('/', "-")
    }

    pub(super) async fn find_branch(&self, cancel: &CancellationToken) -> Result<Option<BranchTip>> {
        let [usual, flat] = [self.branch.clone(), self.flat_branch()].map(|name| format!("refs/heads/{name}"));
        let list = ["for-each-ref", "--count=1", "--format=%(objectname) %(refname:lstrip=2)", &usual, &flat];
        let found = Git::at_top(&self.repository, cancel).line(&list).await?;
        Ok(found.split_once(' ').map(|(commit, name)| BranchTip { name: name.to_owned(), commit: commit.to_owned() }))
    }

    pub(super) async fn has_folder(&self) -> bool {
        let path = self.path.clone();
        blocking(move || path.is_dir()).await
    }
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
            _ => refuse!(Invalid, "`isolation` is \"worktree\" or \"snapshot\", not \"{}\".", one_line(name, 60)),
        }
    }
}
