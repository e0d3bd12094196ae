//! Reads all that is in a worktree: as trees where git can hold it, and by name where it cannot.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::command::Git;
use super::draft::{Draft, ignored};
use super::files::{bulk, exists};
use crate::error::Result;

#[derive(Default)]
pub struct Survey {
    /// For the worktree, under the empty path, and for each submodule that was entered.
    pub trees: BTreeMap<PathBuf, Trees>,
    /// Ignored files, other repositories, and the folders of other submodules that are not empty.
    pub unversioned: Vec<PathBuf>,
}

pub struct Trees {
    /// As a commit of everything would have it.
    pub whole: String,
    /// The same without its submodules. Work is measured and merged by this one.
    pub files: String,
}

impl Survey {
    /// `enters` chooses among the submodules that are checked out.
    pub async fn of(top: &Path, enters: impl Fn(&Path) -> bool, cancel: &CancellationToken) -> Result<Self> {
        let mut survey = Self::default();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let git = Git::at_top(&below(top, &folder), cancel);
            let draft = Draft::open(&git).await?;
            let untracked = draft.untracked().await?;
            draft.add(&untracked.files).await?;
            let unversioned = ignored(&draft.git).await?.into_iter().chain(untracked.repositories);
            survey.unversioned.extend(unversioned.map(|path| folder.join(path)));

            for submodule in draft.submodules.iter().map(|path| folder.join(path)) {
                match Filling::of(top.join(&submodule)).await {
                    Filling::Empty => {}
                    Filling::Repository if enters(&submodule) => folders.push(submodule),
                    Filling::Repository | Filling::Files => survey.unversioned.push(submodule),
                }
            }
            let whole = draft.tree().await?;
            let files =
                if draft.submodules.is_empty() { whole.clone() } else { draft.tree_without_submodules().await? };
            survey.trees.insert(folder, Trees { whole, files });
        }
        Ok(survey)
    }
}

/// What a submodule's folder holds.
#[derive(PartialEq, Eq)]
pub enum Filling {
    Empty,
    Repository,
    Files,
}

impl Filling {
    pub async fn of(folder: PathBuf) -> Self {
        bulk(move || Self::now(&folder)).await
    }

    pub fn now(folder: &Path) -> Self {
        if exists(&folder.join(".git")) {
            Self::Repository
        } else if !exists(folder) || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            Self::Empty
        } else {
            Self::Files
        }
    }
}

/// `top.join(folder)`, without a trailing separator when `folder` is empty.
pub fn below(top: &Path, folder: &Path) -> PathBuf {
    top.components().chain(folder.components()).collect()
}
