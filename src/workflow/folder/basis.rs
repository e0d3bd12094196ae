//! What a call's result rests on, and `end-state.json`, which says how the run left all of that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::digest::Digest;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Basis {
    pub dependencies: BTreeSet<Dependency>,
    /// The files that the child changed, or the folders in which it may have changed anything.
    pub changed: BTreeSet<PathBuf>,
    /// Whether the result also rests on something that nobody can check.
    pub is_partial: bool,
    /// Whether it was out of date already when it was replayed.
    pub is_stale: bool,
    /// The call was first made by a release that did not record what it read, and its repository stands in for that.
    pub is_presumed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Dependency {
    /// Its content.
    File(PathBuf),
    /// That nothing is there.
    Absence(PathBuf),
    /// The names in one folder.
    Listing(PathBuf),
    /// The names at any depth that git does not ignore.
    Names(PathBuf),
    /// The same files with their content.
    Contents(PathBuf),
    /// The commit that a repository is at.
    Head(PathBuf),
    /// The same for a child in a worktree, which knows the commit that it started from.
    Base(PathBuf, String),
    /// The files of a repository that differ from its commit.
    Uncommitted(PathBuf),
    /// The branches, tags and staged changes of a repository.
    Refs(PathBuf),
}

impl Dependency {
    pub fn path(&self) -> &Path {
        match self {
            Self::File(path) | Self::Absence(path) | Self::Listing(path) | Self::Names(path) => path,
            Self::Contents(path) | Self::Head(path) | Self::Base(path, _) | Self::Uncommitted(path) => path,
            Self::Refs(path) => path,
        }
    }

    /// Its HEAD and its files.
    pub fn repository(root: &Path) -> [Self; 2] {
        [Self::Head(root.to_owned()), Self::Uncommitted(root.to_owned())]
    }
}

/// How a run left what its calls depend on.
#[derive(Default, Serialize, Deserialize)]
pub struct EndState {
    /// Without the files of `awaited`. One that could not be told is missing.
    pub states: Vec<(Dependency, String)>,
    /// The files that the work in the run's worktrees changes when it is applied.
    pub awaited: Awaited,
}

/// For each file, the contents that are the run's own: what the checkout held, and what each worktree held.
/// `None` stands for no file.
pub type Awaited = BTreeMap<PathBuf, BTreeSet<Option<Digest>>>;
