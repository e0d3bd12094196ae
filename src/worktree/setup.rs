//! Gives a fresh worktree what a checkout alone leaves out: submodules, chosen ignored files and the user's setup.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;

use super::base::KEEP_LOGS;
use super::command::Git;
use super::contents::{FolderKind, below};
use super::files::{bulk, copy_all, exists, make_link, name_of, non_folder_above, paths_in};
use super::identity::{Isolation, Worktree};
use super::scratch_index::{ignored, snapshot, submodules};
use crate::error::{FileContext, Result, refuse};
use crate::store::read_edited;

const INCLUDE_FILE: &str = ".worktreeinclude";
/// Tells the setup command where the user's checkout is.
const CHECKOUT_VARIABLE: &str = "PI_SUBAGENT_CHECKOUT";
/// A longer list would tell the child no more.
const MISSING_NAMES: usize = 100;

pub struct Setup<'a> {
    pub worktree: &'a Worktree,
    /// The agent folder, which may lie inside the repository and is never copied.
    pub private: &'a Path,
    pub cancel: &'a CancellationToken,
}

impl Setup<'_> {
    /// Returns the names of what the user's checkout has and the worktree still lacks.
    pub async fn run(&self, setup: Option<&str>) -> Result<Vec<String>> {
        let mut expected = Vec::new();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let source = Git::at_top(&below(&self.worktree.repository, &folder), self.cancel);
            let target = Git::at_top(&below(&self.worktree.path, &folder), self.cancel);
            for (path, commit) in submodules(&target).await? {
                if self.check_out_submodule(&folder.join(&path), &commit).await? {
                    folders.push(folder.join(&path));
                }
                expected.push(folder.join(path));
            }
            let mut ignored = ignored(&source).await?;
            ignored.retain(|path| !source.folder().join(path).starts_with(self.private));
            self.copy_included(&source, target.folder(), &ignored).await?;
            expected.extend(ignored.iter().map(|path| folder.join(path)));
        }
        if let Some(command) = setup {
            self.run_setup(command).await?;
        }
        let top = self.worktree.path.clone();
        let is_missing = move |path: &&PathBuf| FolderKind::now(&top.join(path)) == FolderKind::Empty;
        Ok(bulk(move || expected.iter().filter(is_missing).take(MISSING_NAMES).map(|path| name_of(path)).collect())
            .await)
    }

    /// Clones the user's own copy, which needs no network and has their unpushed commits.
    /// False when they have none, or when the checkout hook has filled the folder.
    async fn check_out_submodule(&self, folder: &Path, commit: &str) -> Result<bool> {
        let source = self.worktree.repository.join(folder);
        let target = self.worktree.path.join(folder);
        if FolderKind::of(source.clone()).await != FolderKind::Repository
            || FolderKind::of(target.clone()).await != FolderKind::Empty
        {
            return Ok(false);
        }
        let original = Git::at_top(&source, self.cancel);
        let commit = match self.worktree.isolation {
            Isolation::Snapshot => snapshot(&original, self.private).await?.commit,
            Isolation::Worktree => commit.to_owned(),
        };
        if original.find_commit(&commit).await?.is_none() {
            return Ok(false);
        }
        let clone = ["clone", "--quiet", "--shared", "--no-checkout", "--", ".", &target.to_string_lossy()];
        original.with_settings(&["protocol.file.allow=always", KEEP_LOGS]).run(&clone).await?;
        let copy = Git::at_top(&target, self.cancel).with_settings(&[KEEP_LOGS]);
        // A shallow repository cannot be shared, and its clone has only its branches.
        copy.fetch(&source, &commit).await?;
        copy.run(&["checkout", "--quiet", "--no-recurse-submodules", "--detach", &commit]).await?;
        Ok(true)
    }

    async fn copy_included(&self, source: &Git, target: &Path, ignored: &[PathBuf]) -> Result<()> {
        let list = source.folder().join(INCLUDE_FILE);
        let Some(patterns) = bulk(move || patterns_for_git(&list)).await? else { return Ok(()) };
        let from_file = format!("--exclude-from={}", patterns.path().display());
        let mut wanted = paths_in(&source.run(&["ls-files", "--others", "--ignored", "-z", &from_file]).await?);
        let ignored: HashSet<&Path> = ignored.iter().map(PathBuf::as_path).collect();
        wanted.retain(|path| path.ancestors().any(|above| ignored.contains(above)));
        wanted.retain(|path| !source.folder().join(path).starts_with(self.private));

        let (from, to, cancel) = (source.folder().to_owned(), target.to_owned(), self.cancel.clone());
        bulk(move || {
            wanted.retain(|path| !exists(&to.join(path)) && non_folder_above(&to, path).is_none());
            // A path is a folder when it is another repository, which git lists as one name.
            for path in &wanted {
                copy_all(&from.join(path), &to.join(path), &cancel).during("copy", &from.join(path))?;
            }
            wanted.iter().try_for_each(|path| keep_link_inside(path, &from, &to).during("link", &to.join(path)))
        })
        .await
    }

    async fn run_setup(&self, command: &str) -> Result<()> {
        let git =
            Git::at_top(&self.worktree.path, self.cancel).with_variable(CHECKOUT_VARIABLE, &self.worktree.repository);
        let output = git.run_program(&["sh", "-c", command]).await?;
        if output.code != 0 {
            refuse!(Setting, "The worktreeSetup command failed: {}. Correct it in config.json.", output.complaint());
        }
        Ok(())
    }
}

/// A copied link that still leads to the checkout, as those of `npm link` do, is led to the same place in the worktree.
fn keep_link_inside(path: &Path, checkout: &Path, worktree: &Path) -> io::Result<()> {
    let link = worktree.join(path);
    if !link.is_symlink() {
        return Ok(());
    }
    let Ok(destination) = dunce::canonicalize(&link) else { return Ok(()) };
    if destination.starts_with(dunce::canonicalize(worktree)?) {
        return Ok(());
    }
    match destination.strip_prefix(checkout).map(|inside| worktree.join(inside)) {
        Ok(own) if own.exists() => fs::remove_file(&link).and_then(|()| make_link(&own, &link, own.is_dir())),
        _ => Ok(()),
    }
}

/// Git reads only UTF-8, and editors also save UTF-16.
fn patterns_for_git(list: &Path) -> Result<Option<NamedTempFile>> {
    let Some(patterns) = read_edited(list)? else { return Ok(None) };
    let write = |mut file: NamedTempFile| file.write_all(patterns.as_bytes()).map(|()| Some(file));
    NamedTempFile::new().and_then(write).during("copy", list)
}
