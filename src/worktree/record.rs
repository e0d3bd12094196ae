//! `worktrees/<id>.json`: what a worktree held at its start, whose work is in it, and whether it was discarded.
//!
//! Keys are only added. The first release kept no such file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::base::Base;
use super::command::Git;
use super::contents::{Contents, below};
use super::files::{bulk, name_of};
use super::identity::Worktree;
use super::scratch_index::commit_on_head;
use super::stamp::stamp;
use crate::error::{Error, FileContext, Result};
use crate::store::{Bound, blocking, changed_at, read_json, write_json};
use crate::text::some_of;

/// Where a worktree's own git folder can keep a commit alive, and the mark of `git worktree lock`.
const SEALED_RECORDS: [&str; 6] = ["HEAD", "logs", "refs", "reftable", "modules", "locked"];
const NAMES_OF_WRITERS: usize = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WorktreeRecord {
    pub(super) branch: String,
    /// Where the branch stood.
    pub(super) base: String,
    /// The worktree itself, then its submodules.
    pub(super) parts: Vec<RepositoryPart>,
    /// The stamp of each thing that no tree holds, by name.
    pub(super) unversioned: BTreeMap<String, String>,
    /// What the user's checkout has and the worktree lacks.
    pub(super) missing: Vec<String>,
    /// A hash of everything in the worktree. Without one it is never taken for untouched.
    pub(super) seal: Option<String>,
    pub(super) worktree: Option<Worktree>,
    /// By the file system's clock, so that it compares with the times of files.
    pub(super) started_at: Option<SystemTime>,
    /// The child that it was made for.
    pub(super) owner: Option<Child>,
    /// The children that changed it. One that can write is among them until it is seen not to have.
    #[serde(default)]
    pub(super) writers: Vec<Child>,
    /// What changed in the repository's config and hooks while a writer was at work.
    #[serde(default)]
    pub(super) shared_changes: Vec<String>,
    pub(super) discarded: Option<Discarded>,
}

/// One repository within a worktree.
#[derive(Clone, Serialize, Deserialize)]
pub struct RepositoryPart {
    /// Below the top of the worktree, and empty for the top itself.
    pub folder: PathBuf,
    /// Has the files after the checkout hook and the setup command.
    pub commit: String,
    /// Its HEAD at that time.
    pub head: Option<String>,
    /// The files that the second release last applied. `History` takes this over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Child {
    pub name: String,
    pub session: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Discarded {
    /// Has the work. The user may put it on the branch again, and apply it from there.
    pub commit: String,
    pub base: Base,
    pub was_applied: bool,
}

impl WorktreeRecord {
    /// A start that is no more than a commit.
    pub(super) fn at(base: &str, branch: &str) -> Self {
        let parts = vec![RepositoryPart { folder: PathBuf::new(), commit: base.to_owned(), head: None, applied: None }];
        Self { branch: branch.to_owned(), base: base.to_owned(), parts, ..Self::default() }
    }

    /// Takes the worktree as it is now for the start.
    pub(super) async fn note_start(&mut self, worktree: &Worktree, cancel: &CancellationToken) -> Result<()> {
        let contents = Contents::at_start(&worktree.path, cancel).await?;
        self.parts.clear();
        for (folder, tree) in contents.trees {
            let git = Git::at_top(&below(&worktree.path, &folder), cancel);
            let (commit, head) = commit_on_head(&git, &tree, "The files that a subagent started with").await?;
            git.run(&["update-ref", &worktree.anchor(), &commit]).await?;
            if folder.as_os_str().is_empty() {
                self.base.clone_from(&head);
            }
            self.parts.push(RepositoryPart { folder, commit, head: Some(head), applied: None });
        }
        self.unversioned = stamps(worktree, contents.unversioned, cancel).await?;
        self.seal = Some(seal(worktree, cancel).await?);
        let home = worktree.home().to_owned();
        let now = move || changed_at(&tempfile::tempfile_in(home)?.metadata()?);
        self.started_at = Some(blocking(now).await.during("write in", worktree.home())?);
        Ok(())
    }

    /// The commit of the files that the worktree began with.
    pub fn start(&self) -> &str {
        self.parts.first().map_or(&self.base, |top| &top.commit)
    }

    /// Whether the work in it counts as that of the child with this session.
    pub fn is_work_of(&self, session: &Path) -> bool {
        match (&self.writers[..], &self.owner) {
            ([], None) => true,
            ([], Some(owner)) => owner.session == session,
            (writers, _) => writers.iter().any(|writer| writer.session == session),
        }
    }

    pub fn branch(&self) -> &str {
        &self.branch
    }

    pub fn missing(&self) -> &[String] {
        &self.missing
    }

    pub fn owner(&self) -> Option<&Child> {
        self.owner.as_ref()
    }

    /// The names of the children whose work it is.
    pub fn whose(&self) -> Option<String> {
        let children = if self.writers.is_empty() { self.owner.as_slice() } else { &self.writers };
        (!children.is_empty()).then(|| some_of(children.iter().map(|child| &child.name), NAMES_OF_WRITERS))
    }

    pub(super) fn path(worktree: &Path) -> PathBuf {
        worktree.with_extension("json")
    }

    /// Of the worktree at this path. Blocks.
    pub fn read(worktree: &Path) -> Result<Option<Self>> {
        let path = Self::path(worktree);
        let has_its_start = |record: &Self| record.parts.first().is_some_and(|top| top.folder.as_os_str().is_empty());
        match read_json(&path, Bound::Summary) {
            Ok(Some(record)) if !has_its_start(&record) => {
                Err(Error::damaged(&path, "it does not say what the worktree started with"))
            }
            read => read,
        }
        .map_err(|error| {
            error.with_remedy("Delete it, and the work is measured from the commit that the child was asked for at")
        })
    }

    pub async fn load(worktree: &Worktree) -> Result<Self> {
        let path = worktree.path.clone();
        let saved = blocking(move || Self::read(&path)).await?;
        Ok(saved.unwrap_or_else(|| Self::at(&worktree.base, &worktree.branch)))
    }

    /// Only with the worktree's lock.
    pub(super) async fn save(&self, worktree: &Worktree) -> Result<()> {
        let (path, record) = (Self::path(&worktree.path), Self { worktree: Some(worktree.clone()), ..self.clone() });
        blocking(move || write_json(&path, &record)).await
    }
}

/// The stamps of `paths`, which lie below the top of the worktree, by name.
pub async fn stamps(
    worktree: &Worktree,
    paths: Vec<PathBuf>,
    cancel: &CancellationToken,
) -> Result<BTreeMap<String, String>> {
    let top = worktree.path.clone();
    let cancel = cancel.clone();
    let stamp_one = move |path: PathBuf| {
        let full = below(&top, &path);
        Ok((name_of(&path), stamp(&full, &cancel).during("read", &full)?))
    };
    bulk(move || paths.into_iter().map(stamp_one).collect()).await
}

/// Covers the files, the index, the branch, and every commit that only this worktree remembers.
pub async fn seal(worktree: &Worktree, cancel: &CancellationToken) -> Result<String> {
    let git = Git::at_top(&worktree.path, cancel);
    let mut hasher = Sha256::new();
    hasher.update(git.run(&["ls-files", "--stage", "-z"]).await?);
    hasher.update(git.run(&["rev-parse", "HEAD"]).await?);
    let records = git.path(&["rev-parse", "--absolute-git-dir"]).await?;
    let mut places = SEALED_RECORDS.map(|name| records.join(name)).to_vec();
    places.push(worktree.path.clone());
    let cancel = cancel.clone();
    bulk(move || {
        for place in places {
            hasher.update(stamp(&place, &cancel).during("read", &place)?);
        }
        Ok(format!("{:x}", hasher.finalize()))
    })
    .await
}
