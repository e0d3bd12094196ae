//! `worktrees/<id>.json`: what a worktree held when its child got it. The child's work is what differs from that.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::command::Git;
use super::draft::commit_on_head;
use super::files::{bulk, name_of};
use super::record::Worktree;
use super::stamp::stamp;
use super::survey::{Survey, below};
use crate::error::{FileContext, Result, refusal};
use crate::store::{blocking, is_absent, write_json};

/// Where a worktree's own git folder can keep a commit alive, and the mark of `git worktree lock`.
const SEALED_RECORDS: [&str; 6] = ["HEAD", "logs", "refs", "reftable", "modules", "locked"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Start {
    pub branch: String,
    /// Where the branch stood.
    pub base: String,
    /// The worktree itself, then its submodules.
    pub parts: Vec<Part>,
    /// The stamp of each thing that no tree holds, by name.
    pub unversioned: BTreeMap<String, String>,
    /// What the user's checkout has and the worktree lacks.
    pub missing: Vec<String>,
    /// A hash of everything in the worktree. Without one it is never taken for untouched.
    pub seal: Option<String>,
}

/// One repository within a worktree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    /// Below the top of the worktree, and empty for the top itself.
    pub folder: PathBuf,
    /// Has the files after the checkout hook and the setup command.
    pub commit: String,
    /// Has the files as they were last applied, and descends from `commit`.
    pub applied: Option<String>,
}

impl Start {
    /// A start that is no more than a commit: all that is known of a worktree from before this file existed.
    pub fn at(base: &str, branch: &str) -> Self {
        Self {
            branch: branch.to_owned(),
            base: base.to_owned(),
            parts: vec![Part { folder: PathBuf::new(), commit: base.to_owned(), applied: None }],
            unversioned: BTreeMap::new(),
            missing: Vec::new(),
            seal: None,
        }
    }

    /// Takes the worktree as it is now for the start.
    pub async fn record(&mut self, worktree: &Worktree, cancel: &CancellationToken) -> Result<()> {
        let survey = Survey::of(&worktree.path, |_| true, cancel).await?;
        self.base = Git::at_top(&worktree.path, cancel).line(&["rev-parse", "HEAD"]).await?;
        self.parts.clear();
        for (folder, trees) in survey.trees {
            let git = Git::at_top(&below(&worktree.path, &folder), cancel);
            let commit = commit_on_head(&git, &trees.files, "The files that a subagent started with").await?;
            git.run(&["update-ref", &worktree.anchor(), &commit]).await?;
            self.parts.push(Part { folder, commit, applied: None });
        }
        self.unversioned = stamps(worktree, survey.unversioned, cancel).await?;
        self.seal = Some(seal(worktree, cancel).await?);
        Ok(())
    }

    pub async fn is_proven_unchanged(&self, worktree: &Worktree, cancel: &CancellationToken) -> bool {
        self.seal.is_some() && seal(worktree, cancel).await.ok() == self.seal
    }

    pub fn path(worktree: &Worktree) -> PathBuf {
        worktree.path.with_extension("json")
    }

    pub async fn load(worktree: &Worktree) -> Result<Self> {
        let path = Self::path(worktree);
        let saved = blocking(move || match fs::read(&path) {
            Err(error) if is_absent(&error) => Ok(None),
            read => serde_json::from_slice(&read.during("read", &path)?).map(Some).map_err(|error| {
                let remedy = "Delete it, and the work is measured from the commit that the child was asked for at";
                refusal!("{} is damaged: {error}. {remedy}.", path.display())
            }),
        });
        Ok(saved.await?.unwrap_or_else(|| Self::at(&worktree.base, &worktree.branch)))
    }

    pub async fn save(&self, worktree: &Worktree) -> Result<()> {
        let path = Self::path(worktree);
        let start = self.clone();
        blocking(move || write_json(&path, &start)).await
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
async fn seal(worktree: &Worktree, cancel: &CancellationToken) -> Result<String> {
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
