//! Reads all that is in a worktree: as trees where git can hold it, and by name where it cannot.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::command::Git;
use super::files::{bulk, exists, has_file, paths_in};
use super::scratch_index::{ScratchIndex, ignored};
use crate::error::Result;

#[derive(Default)]
pub struct Contents {
    /// For the worktree, under the empty path, and for each submodule that was entered.
    pub trees: BTreeMap<PathBuf, String>,
    /// Ignored files, other repositories, and the folders of other submodules that are not empty.
    pub unversioned: Vec<PathBuf>,
}

impl Contents {
    /// Enters every submodule that is checked out.
    pub async fn at_start(top: &Path, cancel: &CancellationToken) -> Result<Self> {
        Self::read(top, None, cancel).await
    }

    /// `starts` has the commit that each repository began with. No other is entered.
    pub async fn since(top: &Path, starts: &BTreeMap<&Path, &str>, cancel: &CancellationToken) -> Result<Self> {
        Self::read(top, Some(starts), cancel).await
    }

    async fn read(top: &Path, starts: Option<&BTreeMap<&Path, &str>>, cancel: &CancellationToken) -> Result<Self> {
        let mut contents = Self::default();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let index = ScratchIndex::open(&Git::at_top(&below(top, &folder), cancel)).await?;
            let untracked = index.untracked().await?;
            index.add(&untracked.files).await?;
            let mut tree = index.tree().await?;
            if let Some(start) = starts.and_then(|starts| starts.get(folder.as_path())) {
                tree = with_files_no_longer_tracked(&index, start, tree).await?;
            }
            let unversioned = ignored(&index.git).await?.into_iter().chain(untracked.repositories);
            contents.unversioned.extend(unversioned.map(|path| folder.join(path)));

            for submodule in index.submodules.iter().map(|path| folder.join(path)) {
                let is_entered = starts.is_none_or(|starts| starts.contains_key(submodule.as_path()));
                match FolderKind::of(top.join(&submodule)).await {
                    FolderKind::Empty => {}
                    FolderKind::Repository if is_entered => folders.push(submodule),
                    FolderKind::Repository | FolderKind::Files => contents.unversioned.push(submodule),
                }
            }
            contents.trees.insert(folder, tree);
        }
        Ok(contents)
    }
}

/// A file is deleted when it is gone from the disk, whatever git has been told to track.
async fn with_files_no_longer_tracked(index: &ScratchIndex, start: &str, tree: String) -> Result<String> {
    let list = ["diff-tree", "-r", "--name-only", "--no-renames", "--diff-filter=D", "-z", start, &tree];
    let (mut paths, top) = (paths_in(&index.git.run(&list).await?), index.git.folder().to_owned());
    let still_there = bulk(move || {
        paths.retain(|path| has_file(&top, path));
        paths
    })
    .await;
    if still_there.is_empty() {
        return Ok(tree);
    }
    index.add(&still_there).await?;
    index.tree().await
}

/// What a submodule's folder holds.
#[derive(PartialEq, Eq)]
pub enum FolderKind {
    Empty,
    Repository,
    Files,
}

impl FolderKind {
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
