//! A child's own checkout, on its own branch. It is removed only if the child left no trace in it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Isolation, PATIENCE, Worktree, line, run};
use crate::error::{Result, refusal};
use crate::store::{AgentDir, Lock, create_private_dir, new_id};
use crate::text::{Label, one_line, some_of};

const FILES_IN_A_RECEIPT: usize = 12;
/// More would only repeat what `git status` in the worktree says.
const FILES_IN_A_RESULT: usize = 1000;
const FILE_NAME_BYTES: usize = 120;
const BRANCH_LABEL_CHARS: usize = 32;

pub async fn plan_worktree(
    cwd: &Path,
    agent_dir: &AgentDir,
    label: Option<&Label>,
    isolation: Isolation,
) -> Result<(Worktree, PathBuf)> {
    let (worktree, inside) = Worktree::plan(cwd, agent_dir, label).await?;
    Ok((Worktree { isolation, ..worktree }, inside))
}

/// What a child left in its worktree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub branch: String,
    pub path: PathBuf,
    /// Committed, edited, untracked and ignored files alike.
    pub changed: Vec<String>,
    /// Whether the worktree was untouched, and is gone.
    pub removed: bool,
}

impl Worktree {
    /// Chooses a worktree and the folder in it that stands for `cwd`. Nothing is made yet.
    pub async fn plan(cwd: &Path, agent_dir: &AgentDir, label: Option<&Label>) -> Result<(Self, PathBuf)> {
        let unfit = |error| {
            let needs = "Worktree isolation needs a git repository with a commit";
            refusal!("{needs}, and {} is not in one ({error}). Work in one, or drop `isolation`.", cwd.display())
        };
        let repository = line(cwd, &["rev-parse", "--show-toplevel"]).await.map_err(unfit)?.into();
        let base = line(cwd, &["rev-parse", "--verify", "HEAD"]).await.map_err(unfit)?;
        let below_root = line(cwd, &["rev-parse", "--show-prefix"]).await?;

        let id = new_id();
        let label = label.map_or_else(|| "child".to_owned(), Label::to_string);
        let ref_safe = |c: char| if c.is_alphanumeric() { c } else { '-' };
        let name: String = label.chars().take(BRANCH_LABEL_CHARS).map(ref_safe).collect();
        let path = agent_dir.own().join("worktrees").join(&id);
        let cwd = path.components().chain(Path::new(&below_root).components()).collect();
        Ok((
            Self { repository, path, branch: format!("pi-subagent/{name}-{id}"), base, isolation: Isolation::Worktree },
            cwd,
        ))
    }

    /// Makes the worktree unless it is there, on its branch if that still exists.
    pub async fn create(&self, cwd: &Path) -> Result<()> {
        if !self.path.is_dir() {
            let _turn = self.take_turn().await?;
            let path = self.path.to_string_lossy();
            if self.tip().await.is_err() {
                run(&self.repository, &["branch", "--", &self.branch, &self.base]).await?;
            }
            // `--force` takes over the record of a worktree whose folder someone deleted.
            run(&self.repository, &["worktree", "add", "--force", "--", &path, &self.branch]).await?;
        }
        // A folder that holds no tracked file is not checked out.
        create_private_dir(cwd)
    }

    /// Describes the work, and removes the worktree if there is none and nothing `is_in_use` there.
    pub async fn conclude(&self, is_in_use: bool) -> Result<Work> {
        let edited =
            run(&self.path, &["diff", "--name-only", "--no-renames", "-z", "--end-of-options", &self.base]).await?;
        let untracked = run(&self.path, &["ls-files", "--others", "--exclude-standard", "-z"]).await?;
        // An ignored folder, such as a build's output, is one name.
        let ignored =
            run(&self.path, &["ls-files", "--others", "--exclude-standard", "--ignored", "--directory", "-z"]).await?;
        let names = [&edited, &untracked, &ignored].into_iter().flat_map(|list| list.split(|byte| *byte == 0));
        let changed: BTreeSet<&[u8]> = names.filter(|name| !name.is_empty()).collect();
        let changed = changed.iter().take(FILES_IN_A_RESULT).map(|name| String::from_utf8_lossy(name).into()).collect();

        let removed = !is_in_use && self.is_untouched().await?;
        if removed {
            let _turn = self.take_turn().await?;
            run(&self.repository, &["worktree", "remove", "--", &self.path.to_string_lossy()]).await?;
            run(&self.repository, &["branch", "-D", "--", &self.branch]).await?;
        }
        Ok(self.work(changed, removed))
    }

    pub fn work(&self, changed: Vec<String>, removed: bool) -> Work {
        Work { branch: self.branch.clone(), path: self.path.clone(), changed, removed }
    }

    /// Ignored files count as work, and so does a commit that only the worktree's own log still names.
    async fn is_untouched(&self) -> Result<bool> {
        let status = run(&self.path, &["status", "--porcelain", "--ignored", "--untracked-files=normal"]).await?;
        let visited = line(&self.path, &["rev-list", "--walk-reflogs", "HEAD", "--"]).await?;
        let head = line(&self.path, &["rev-parse", "HEAD"]).await?;
        let tip = self.tip().await?;
        Ok(status.is_empty() && visited.lines().chain([&*head, &*tip]).all(|commit| commit == self.base))
    }

    async fn tip(&self) -> Result<String> {
        line(&self.repository, &["rev-parse", "--verify", &format!("refs/heads/{}", self.branch)]).await
    }

    /// Git reads every worktree's record while it changes one, and fails on a record half written.
    async fn take_turn(&self) -> Result<Lock> {
        create_private_dir(self.path.parent().unwrap_or(&self.path))?;
        let path = self.path.with_file_name("lock");
        let turn = Lock::take_within(&path, PATIENCE, |_| true).await?;
        turn.ok_or_else(|| refusal!("Another process still holds {}. Try again when it has finished.", path.display()))
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.removed {
            return f.write_str("untouched, so it was removed; a resume makes it again");
        }
        write!(f, "branch {} at {}", self.branch, self.path.display())?;
        let names = some_of(self.changed.iter().map(|name| one_line(name, FILE_NAME_BYTES)), FILES_IN_A_RECEIPT);
        if names.is_empty() { Ok(()) } else { write!(f, "; changed: {names}") }
    }
}
