//! All worktrees under an agent folder: how one is found by name, and what state each is in.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::apply::{finish_interrupted, has_been_applied, unapplied};
use super::changes::{Changes, Size};
use super::discard::save_and_remove;
use super::files::{bulk, listed};
use super::identity::{Worktree, entries, home_in};
use super::lock::WorktreeLock;
use super::record::{Child, WorktreeRecord};
use super::users;
use crate::error::Result;
use crate::store::sessions::{self, Session};
use crate::store::{AgentDir, blocking};
use crate::text::one_line;

const REMARK_BYTES: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WorktreeState {
    Empty,
    /// Also when it cannot be read, so that doubt keeps it.
    Unapplied,
    /// Nothing in it is left unapplied.
    Applied,
    Discarded,
}

/// This is what `worktrees --json` prints.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub id: String,
    pub owner: String,
    pub state: WorktreeState,
    pub size: Option<Size>,
    pub age_ms: u64,
    pub branch: String,
    pub path: PathBuf,
    pub project: PathBuf,
    pub users: Vec<String>,
    /// Why it is unapplied though `apply` has nothing to bring, or why it cannot be read.
    pub remark: Option<String>,
}

impl Worktree {
    /// The one that `path` lies in. Blocks.
    pub fn around(agent_dir: &AgentDir, path: &Path) -> Option<Self> {
        let real = |path: &Path| dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let (home, path) = (home_in(agent_dir), real(path));
        let id = path.strip_prefix(real(&home)).ok()?.components().next()?;
        with_owners(agent_dir, [home.join(id)].into()).pop().map(|(worktree, _)| worktree)
    }

    /// The one with this id, branch or path, and the child that it was made for. Blocks.
    pub fn named(agent_dir: &AgentDir, name: &str, cwd: &Path) -> Option<(Self, Child)> {
        // A branch ends with the id.
        let id =
            name.trim_start_matches("refs/heads/").strip_prefix("pi-subagent").and_then(|it| it.rsplit('-').next());
        let mut paths = paths(agent_dir);
        paths.retain(|path| path.file_name().is_some_and(|it| it == id.unwrap_or(name)));
        let is_path = Path::new(name).is_absolute() || name.contains(['/', '\\', '.']) && cwd.join(name).is_dir();
        paths.extend(is_path.then(|| Self::around(agent_dir, &cwd.join(name))).flatten().map(|it| it.path));
        with_owners(agent_dir, paths).pop()
    }
}

/// Each has a folder or a record, named by its id.
fn paths(agent_dir: &AgentDir) -> BTreeSet<PathBuf> {
    let is_one = |entry: &PathBuf| match entry.extension() {
        Some(extension) => extension == "json",
        None => entry.is_dir() && !entry.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."),
    };
    entries(&home_in(agent_dir)).into_iter().filter(is_one).map(|entry| entry.with_extension("")).collect()
}

/// Earlier releases said what a worktree is only in the metadata of its sessions.
fn with_owners(agent_dir: &AgentDir, mut paths: BTreeSet<PathBuf>) -> Vec<(Worktree, Child)> {
    let mut found = BTreeMap::new();
    paths.retain(|path| match WorktreeRecord::read(path) {
        Ok(Some(WorktreeRecord { worktree: Some(worktree), owner: Some(owner), .. })) => {
            found.insert(path.clone(), (worktree, owner));
            false
        }
        _ => true,
    });
    let oldest_first = if paths.is_empty() { Vec::new() } else { sessions::all(agent_dir) }.into_iter().rev();
    for session in oldest_first.map(|session| session.path) {
        let Ok(metadata) = Session::at(&session).metadata() else { continue };
        let Ok(Some(worktree)) = metadata.worktree::<Worktree>() else { continue };
        if paths.remove(&worktree.path) {
            let name = metadata.label.map_or_else(|| session.display().to_string(), |label| label.to_string());
            found.insert(worktree.path.clone(), (worktree, Child { name, session }));
        }
    }
    found.into_values().collect()
}

/// Where the records of the worktrees that still have a folder would be. Each names its children's sessions. Blocks.
pub fn records_in_use(agent_dir: &AgentDir) -> Vec<PathBuf> {
    let existing = paths(agent_dir).into_iter().filter(|path| path.try_exists().unwrap_or(true));
    existing.map(|path| WorktreeRecord::path(&path)).collect()
}

async fn all(agent_dir: &AgentDir) -> Vec<(Worktree, Child)> {
    let agent_dir = agent_dir.clone();
    blocking(move || with_owners(&agent_dir, paths(&agent_dir))).await
}

/// Newest first, after a sentence if an apply that was cut short had to be finished.
pub async fn list(agent_dir: &AgentDir, cancel: &CancellationToken) -> Result<(Option<String>, Vec<Listed>)> {
    let finished = finish_interrupted(&home_in(agent_dir), cancel).await?;
    // All ages count from one moment, or a slow examination would change their order.
    let (mut rows, now) = (Vec::new(), SystemTime::now());
    for (worktree, owner) in all(agent_dir).await {
        let _lock = WorktreeLock::take(&worktree, cancel).await?;
        rows.push(Listed::of(&worktree, owner, now, cancel).await.0);
    }
    rows.sort_by_key(|row| row.age_ms);
    Ok((finished, rows))
}

/// Discards the empty and the applied that nothing uses, and says what it did.
pub async fn clean(agent_dir: &AgentDir, cancel: &CancellationToken) -> Result<String> {
    let mut lines = Vec::from_iter(finish_interrupted(&home_in(agent_dir), cancel).await?);
    let (mut discarded, mut unapplied) = (0, 0);
    for (worktree, owner) in all(agent_dir).await {
        let lock = WorktreeLock::take(&worktree, cancel).await?;
        let (row, changes) = Listed::of(&worktree, owner, SystemTime::now(), cancel).await;
        let name = format!("{} ({}, {})", row.id, row.owner, row.state);
        match (row.state, changes) {
            (WorktreeState::Unapplied, _) => unapplied += 1,
            (_, None) => {}
            _ if !row.users.is_empty() => lines.push(format!("Kept {name}: it is in use by {}.", listed(&row.users))),
            (_, Some(changes)) => lines.push(match save_and_remove(&worktree, changes, &lock, cancel).await {
                Ok(_) => {
                    discarded += 1;
                    format!("Discarded {name}.")
                }
                Err(error) => format!("Kept {name}: {error}"),
            }),
        }
    }
    lines.push(format!("{discarded} discarded. {unapplied} with unapplied work left alone."));
    Ok(lines.join("\n"))
}

impl Listed {
    async fn of(
        worktree: &Worktree,
        owner: Child,
        now: SystemTime,
        cancel: &CancellationToken,
    ) -> (Self, Option<Changes>) {
        let mut row = Self {
            id: worktree.id(),
            owner: owner.name,
            state: WorktreeState::Unapplied,
            size: None,
            age_ms: 0,
            branch: worktree.branch.clone(),
            path: worktree.path.clone(),
            project: worktree.repository.clone(),
            users: Vec::new(),
            remark: None,
        };
        let changes = row.examine(worktree, now, cancel).await.unwrap_or_else(|error| {
            (row.state, row.remark) = (WorktreeState::Unapplied, Some(one_line(&error.to_string(), REMARK_BYTES)));
            None
        });
        (row, changes)
    }

    async fn examine(
        &mut self,
        worktree: &Worktree,
        now: SystemTime,
        cancel: &CancellationToken,
    ) -> Result<Option<Changes>> {
        let (record, path) = (WorktreeRecord::load(worktree).await?, worktree.path.clone());
        let (made_at, users, was_applied) = bulk(move || {
            // Git writes this file once, as it adds the worktree.
            let made_at = path.join(".git").metadata().and_then(|file| file.modified());
            (made_at.ok(), users::all(&path), has_been_applied(&path))
        })
        .await;
        let age = record.started_at.or(made_at).and_then(|time| now.duration_since(time).ok());
        (self.age_ms, self.branch, self.users) =
            (age.unwrap_or(Duration::ZERO).as_millis() as u64, record.branch, users?);
        if !worktree.has_folder().await && (record.discarded.is_some() || worktree.find_branch(cancel).await?.is_none())
        {
            self.state = WorktreeState::Discarded;
            return Ok(None);
        }

        let changes = Changes::find(worktree, cancel).await?;
        let size = changes.measure().await?.1;
        self.size = Some(size);
        if unapplied(worktree, &changes).await?.is_empty() {
            self.remark = changes.beyond_apply(worktree).first().map(|sentence| one_line(sentence, REMARK_BYTES));
            self.state = match self.remark {
                Some(_) => WorktreeState::Unapplied,
                None if size.files == 0 && !was_applied => WorktreeState::Empty,
                None => WorktreeState::Applied,
            };
        }
        Ok(Some(changes))
    }
}

impl fmt::Display for WorktreeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
