//! Names a worktree and makes it, whole or not at all.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::apply::{ApplyHistory, finish_interrupted};
use super::base::KEEP_LOGS;
use super::command::{Git, with_grace};
use super::files::{fields, name_of, path_from};
use super::identity::{BranchTip, Isolation, Worktree, home_in};
use super::lock::{Removal, WorktreeLock, lock_gits_list};
use super::record::WorktreeRecord;
use super::scratch_index::snapshot;
use super::setup::Setup;
use crate::error::{Result, refusal, refuse};
use crate::store::{AgentDir, blocking, create_private_dir, new_id};
use crate::text::Label;

const BRANCH_LABEL_CHARS: usize = 32;

/// Chooses a worktree, and the folder in it that stands for `cwd`. Nothing is made yet.
pub async fn plan_worktree(
    cwd: &Path,
    agent_dir: &AgentDir,
    label: Option<&Label>,
    isolation: Isolation,
) -> Result<(Worktree, PathBuf)> {
    let unfit = |error| {
        let needs = "Worktree isolation needs a git repository with a commit";
        refusal!(Invalid, "{needs}, and {} is not in one ({error}). Work in one, or drop `isolation`.", cwd.display())
    };
    let git = Git::around(cwd, &CancellationToken::new());
    let repository = git.line(&["rev-parse", "--show-toplevel"]).await.map_err(unfit)?.into();
    let base = git.line(&["rev-parse", "--verify", "HEAD"]).await.map_err(unfit)?;
    let below_top = git.line(&["rev-parse", "--show-prefix"]).await?;

    let id = new_id();
    let label = label.map_or_else(|| "child".to_owned(), Label::to_string);
    let ref_safe = |c: char| if c.is_alphanumeric() { c } else { '-' };
    let name: String = label.chars().take(BRANCH_LABEL_CHARS).map(ref_safe).collect();
    let path = home_in(agent_dir).join(&id);
    let cwd = path.components().chain(Path::new(&below_top).components()).collect();
    Ok((Worktree { repository, path, branch: format!("pi-subagent/{name}-{id}"), base, isolation, is_new: true }, cwd))
}

pub struct Recipe<'a> {
    pub worktree: &'a Worktree,
    /// The child's folder, within the worktree.
    pub cwd: &'a Path,
    pub agent_dir: &'a AgentDir,
    /// A shell command to run in a new worktree.
    pub setup: Option<&'a str>,
}

/// What a worktree that was made just now lacks.
pub struct Made {
    /// The user's uncommitted changes, or for a snapshot their untracked repositories.
    pub left_out: Vec<String>,
    /// The commit that it starts from, if an earlier one had gone and this is not on that one's branch.
    pub afresh_from: Option<String>,
}

/// Makes the worktree unless it is there, on its branch if that still exists.
pub(super) async fn make(
    recipe: &Recipe<'_>,
    lock: &WorktreeLock,
    cancel: &CancellationToken,
) -> Result<(WorktreeRecord, Option<Made>)> {
    let worktree = recipe.worktree;
    if worktree.has_folder().await {
        create_folder(recipe.cwd).await?;
        return Ok((WorktreeRecord::load(worktree).await?, None));
    }
    finish_interrupted(worktree.home(), cancel).await?;
    let branch = if worktree.is_new { None } else { worktree.find_branch(cancel).await? };
    let private = private_folder(recipe).await;
    let checkout = Git::at_top(&worktree.repository, cancel);
    let earlier = WorktreeRecord::load(worktree).await?;
    let (base, left_out) = match (&branch, worktree.isolation) {
        (Some(_), _) => (earlier.base.clone(), Vec::new()),
        (None, Isolation::Worktree) => {
            let head =
                if worktree.is_new { worktree.base.clone() } else { checkout.line(&["rev-parse", "HEAD"]).await? };
            (head, uncommitted(&checkout, &private).await?)
        }
        (None, Isolation::Snapshot) => {
            snapshot(&checkout, &private).await.map(|taken| (taken.commit, taken.left_out))?
        }
    };
    let made = Made {
        left_out: left_out.iter().map(|path| name_of(path)).collect(),
        afresh_from: (!worktree.is_new && branch.is_none()).then(|| base.clone()),
    };
    let mut record = WorktreeRecord { owner: earlier.owner, ..WorktreeRecord::at(&base, &worktree.branch) };
    if branch.is_some() {
        (record.writers, record.discarded) = (earlier.writers, earlier.discarded);
    } else {
        let path = worktree.path.clone();
        blocking(move || ApplyHistory::delete(&path)).await?;
    }

    let removal = Removal { worktree: worktree.clone(), branch_tip: branch.is_none().then_some(base) };
    lock.begin(&removal).await?;
    match (Maker { recipe, private: &private, cancel }).make(record, branch).await {
        Ok(record) => lock.finish().await.map(|()| (record, Some(made))),
        Err(error) => {
            let overdue = CancellationToken::new();
            if let Err(error) = with_grace(cancel, &overdue, lock.remove(&removal, &overdue)).await {
                tracing::warn!(%error, "could not clear away a worktree that was not finished");
            }
            Err(error)
        }
    }
}

struct Maker<'a> {
    recipe: &'a Recipe<'a>,
    private: &'a Path,
    cancel: &'a CancellationToken,
}

impl Maker<'_> {
    async fn make(&self, mut record: WorktreeRecord, earlier: Option<BranchTip>) -> Result<WorktreeRecord> {
        let Recipe { worktree, cwd, setup, .. } = *self.recipe;
        let branch = self.register(&record.base, earlier).await?;
        // Outside the lock, so that siblings check out side by side.
        let git = Git::at_top(&worktree.path, self.cancel).with_settings(&[KEEP_LOGS]);
        git.run(&["reset", "--hard", "--quiet", "--no-recurse-submodules"]).await?;
        self.run_checkout_hook(&git, &branch.commit).await?;
        record.missing = Setup { worktree, private: self.private, cancel: self.cancel }.run(setup).await?;
        // A folder that holds no tracked file is not checked out.
        create_folder(cwd).await?;

        record.branch = branch.name;
        // A branch that has moved holds work, and the worktree is not untouched.
        if branch.commit == record.base {
            record.note_start(worktree, self.cancel).await?;
        }
        record.save(worktree).await.map(|()| record)
    }

    /// Makes the branch and git's entry for the worktree, but no files.
    async fn register(&self, base: &str, earlier: Option<BranchTip>) -> Result<BranchTip> {
        let worktree = self.recipe.worktree;
        let git = Git::at_top(&worktree.repository, self.cancel).with_settings(&[KEEP_LOGS]);
        let create = async |name: String| {
            git.run(&["branch", "--", &name, base]).await.map(|_| BranchTip { name, commit: base.to_owned() })
        };
        let _list = lock_gits_list(worktree, self.cancel).await?;
        let branch = match earlier {
            Some(branch) => branch,
            None => match create(worktree.branch.clone()).await {
                Ok(branch) => branch,
                Err(_) => create(worktree.flat_branch()).await?,
            },
        };
        // `--force` takes over the entry of a worktree whose folder someone deleted.
        let path = worktree.path.to_string_lossy();
        git.run(&["worktree", "add", "--quiet", "--force", "--no-checkout", "--", &path, &branch.name]).await?;
        Ok(branch)
    }

    /// As `git worktree add` would have: the user's hook, in the new folder, coming from no commit.
    async fn run_checkout_hook(&self, git: &Git, commit: &str) -> Result<()> {
        let checkout = Git::at_top(&self.recipe.worktree.repository, self.cancel);
        let hook = checkout.path(&["rev-parse", "--git-path", "hooks/post-checkout"]).await?;
        let Some(hook) = blocking(move || is_executable(&hook).then_some(hook)).await else { return Ok(()) };
        let output = git.run_program(&[&name_of(&hook), &"0".repeat(commit.len()), commit, "1"]).await?;
        if output.code != 0 {
            refuse!(
                Failed,
                "The worktree could not be made, because the hook {} failed: {}",
                hook.display(),
                output.complaint()
            );
        }
        Ok(())
    }
}

async fn uncommitted(checkout: &Git, private: &Path) -> Result<Vec<PathBuf>> {
    let status = checkout.run(&["status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"]).await?;
    // Each entry is two letters of status, a space and the path.
    let paths = fields(&status).filter_map(|entry| entry.get(3..)).map(path_from);
    Ok(paths.filter(|path| !checkout.folder().join(path).starts_with(private)).collect())
}

/// The agent folder, spelled as git spells paths. If the repository lies within that, it is our own folder
/// there, and if it lies within that too, as a child's worktree does, only the new worktree.
async fn private_folder(recipe: &Recipe<'_>) -> PathBuf {
    let agent_dir = recipe.agent_dir.path().to_owned();
    let real = blocking(move || dunce::canonicalize(agent_dir).ok()).await;
    let mut folders = real.into_iter().flat_map(|real| [real.clone(), real.join(env!("CARGO_PKG_NAME"))]);
    folders
        .find(|folder| !recipe.worktree.repository.starts_with(folder))
        .unwrap_or_else(|| recipe.worktree.path.clone())
}

async fn create_folder(folder: &Path) -> Result<()> {
    let folder = folder.to_owned();
    blocking(move || create_private_dir(&folder)).await
}

fn is_executable(path: &Path) -> bool {
    #[cfg(unix)]
    return path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    #[cfg(not(unix))]
    return path.is_file();
}
