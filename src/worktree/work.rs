//! What is in a worktree, for a receipt and for a look before it is applied.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::apply::finish_interrupted;
use super::changes::{Changes, Size};
use super::files::{listed, listed_paths, name_of};
use super::identity::Worktree;
use super::lock::WorktreeLock;
use super::record::WorktreeRecord;
use crate::error::Result;
use crate::text::printable;

/// More would only repeat what `diff` says.
const FILES_IN_A_RESULT: usize = 1000;

/// Scripts see this, and journals keep it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub branch: String,
    pub path: PathBuf,
    /// Committed, edited, untracked and ignored files alike.
    pub changed: Vec<String>,
    /// Whether the worktree was untouched, and is gone.
    pub removed: bool,
    /// Of what `apply` would bring.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
}

impl Work {
    /// Only where the worktree is.
    pub async fn uninspected(worktree: &Worktree) -> Self {
        let record = WorktreeRecord::load(worktree).await;
        Self::at(worktree, &record.unwrap_or_else(|_| WorktreeRecord::at(&worktree.base, &worktree.branch)))
    }

    pub async fn inspect(worktree: &Worktree, cancel: &CancellationToken) -> Result<Self> {
        Self::of(worktree, &Changes::find(worktree, cancel).await?).await
    }

    pub(super) fn at(worktree: &Worktree, record: &WorktreeRecord) -> Self {
        Self {
            branch: record.branch.clone(),
            path: worktree.path.clone(),
            changed: Vec::new(),
            removed: false,
            size: None,
        }
    }

    pub(super) async fn of(worktree: &Worktree, changes: &Changes) -> Result<Self> {
        let (mut changed, size) = changes.measure().await?;
        changed
            .extend(changes.unversioned.iter().chain(&changes.paths(|edits| &edits.submodules)).map(|it| name_of(it)));
        changed.sort();
        changed.dedup();
        changed.truncate(FILES_IN_A_RESULT);
        Ok(Self { changed, size: Some(size), ..Self::at(worktree, &changes.record) })
    }
}

/// The size of the work, what `apply` cannot bring, and the patch.
pub async fn diff(worktree: &Worktree, cancel: &CancellationToken) -> Result<String> {
    let _lock = WorktreeLock::take(worktree, cancel).await?;
    let mut lines = Vec::from_iter(finish_interrupted(worktree.home(), cancel).await?);
    let changes = Changes::find(worktree, cancel).await?;
    let (names, size) = changes.measure().await?;
    lines.push(if names.is_empty() { "No file differs.".to_owned() } else { format!("{size}: {}", listed(&names)) });
    let hidden = changes.paths(|edits| &edits.hidden);
    if !hidden.is_empty() {
        lines.push(format!("Changed in a way that git's filters or settings hide: {}", listed_paths(hidden)));
    }
    lines.extend(changes.beyond_apply(worktree));
    Ok(printable(format!("{}\n\n{}", lines.join("\n"), changes.patch().await?).trim_end_matches('\n')))
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.removed {
            return f.write_str("untouched, so it was removed; a resume makes it again");
        }
        write!(f, "branch {} at {}", self.branch, self.path.display())?;
        if !self.changed.is_empty() {
            write!(f, "; changed: {}", listed(&self.changed))?;
        }
        self.size.filter(|size| size.files > 0).map_or(Ok(()), |size| write!(f, "; {size}"))
    }
}
