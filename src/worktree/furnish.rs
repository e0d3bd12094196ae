//! Gives a fresh worktree what a checkout alone leaves out: submodules, chosen ignored files and the user's setup.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::command::Git;
use super::draft::{ignored, snapshot, submodules};
use super::files::{bulk, copy, exists, name_of, non_folder_above, paths_in};
use super::record::{Isolation, Worktree};
use super::survey::{Filling, below};
use crate::error::{FileContext, Result, refuse};
use crate::store::read_edited;

const INCLUDE_FILE: &str = ".worktreeinclude";
/// Tells the setup command where the user's checkout is.
const CHECKOUT_VARIABLE: &str = "PI_SUBAGENT_CHECKOUT";
/// A longer list would tell the child no more.
const MISSING_NAMES: usize = 100;

pub struct Furnisher<'a> {
    pub worktree: &'a Worktree,
    /// The agent folder, which may lie inside the repository and is never copied.
    pub private: &'a Path,
    pub cancel: &'a CancellationToken,
}

impl Furnisher<'_> {
    /// Returns the names of what the user's checkout has and the worktree still lacks.
    pub async fn furnish(&self, setup: Option<&str>) -> Result<Vec<String>> {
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
        let is_missing = move |path: &&PathBuf| Filling::now(&top.join(path)) == Filling::Empty;
        Ok(bulk(move || expected.iter().filter(is_missing).take(MISSING_NAMES).map(|path| name_of(path)).collect())
            .await)
    }

    /// Clones the user's own copy, which needs no network and has their unpushed commits.
    /// False when they have none, or when the checkout hook has filled the folder.
    async fn check_out_submodule(&self, folder: &Path, commit: &str) -> Result<bool> {
        let source = self.worktree.repository.join(folder);
        let target = self.worktree.path.join(folder);
        if Filling::of(source.clone()).await != Filling::Repository
            || Filling::of(target.clone()).await != Filling::Empty
        {
            return Ok(false);
        }
        let original = Git::at_top(&source, self.cancel);
        let commit = match self.worktree.isolation {
            Isolation::Snapshot => snapshot(&original, self.private).await?.commit,
            Isolation::Worktree => commit.to_owned(),
        };
        if !original.ask(&["rev-parse", "--quiet", "--verify", &format!("{commit}^{{commit}}")]).await? {
            return Ok(false);
        }
        let clone = ["clone", "--quiet", "--shared", "--no-checkout", "--", ".", &target.to_string_lossy()];
        original.with_settings(&["protocol.file.allow=always"]).run(&clone).await?;
        let copy = Git::at_top(&target, self.cancel);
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

        let copier = Copier { from: source.folder().to_owned(), to: target.to_owned(), cancel: self.cancel.clone() };
        bulk(move || wanted.iter().try_for_each(|path| copier.copy(path).during("copy", &copier.from.join(path)))).await
    }

    async fn run_setup(&self, command: &str) -> Result<()> {
        let git =
            Git::at_top(&self.worktree.path, self.cancel).with_variable(CHECKOUT_VARIABLE, &self.worktree.repository);
        let output = git.run_program(&["sh", "-c", command]).await?;
        if output.code != 0 {
            refuse!("The worktreeSetup command failed: {}. Correct it in config.json.", output.complaint());
        }
        Ok(())
    }
}

/// Git reads only UTF-8, and editors also save UTF-16.
fn patterns_for_git(list: &Path) -> Result<Option<NamedTempFile>> {
    let Some(patterns) = read_edited(list)? else { return Ok(None) };
    let write = |mut file: NamedTempFile| file.write_all(patterns.as_bytes()).map(|()| Some(file));
    NamedTempFile::new().and_then(write).during("copy", list)
}

struct Copier {
    from: PathBuf,
    to: PathBuf,
    cancel: CancellationToken,
}

impl Copier {
    /// `path` is a folder when it is another repository, which git lists as one name.
    fn copy(&self, path: &Path) -> io::Result<()> {
        if exists(&self.to.join(path)) || non_folder_above(&self.to, path).is_some() {
            return Ok(());
        }
        for entry in WalkDir::new(self.from.join(path)).follow_root_links(false) {
            if self.cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let entry = entry?;
            let target = self.to.join(entry.path().strip_prefix(&self.from).map_err(io::Error::other)?);
            if entry.file_type().is_dir() {
                std::fs::create_dir_all(target)?;
            } else {
                copy(entry.path(), &target)?;
            }
        }
        Ok(())
    }
}
