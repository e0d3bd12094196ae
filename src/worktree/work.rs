//! What a child left in its worktree, for its receipt and for a look before it is applied.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::changes::{Changes, Size};
use super::command::with_grace;
use super::files::listed;
use super::record::Worktree;
use super::removal::{Claim, Undo};
use super::start::Start;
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

/// Whether a process that the child started may still be at work in its worktree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occupancy {
    Vacant,
    InUse,
}

impl Work {
    /// Only where the worktree is.
    pub async fn uninspected(worktree: &Worktree) -> Self {
        let branch = Start::load(worktree).await.map_or_else(|_| worktree.branch.clone(), |start| start.branch);
        Self { branch, path: worktree.path.clone(), changed: Vec::new(), removed: false, size: None }
    }
}

/// Removes the worktree if it is vacant and proven untouched, and otherwise describes the work.
/// It goes on for a short while after `cancel`, since a stopped child has a receipt too.
pub async fn conclude(worktree: &Worktree, occupancy: Occupancy, cancel: &CancellationToken) -> Result<Work> {
    let overdue = CancellationToken::new();
    with_grace(cancel, &overdue, remove_or_describe(worktree, occupancy, &overdue)).await
}

async fn remove_or_describe(worktree: &Worktree, occupancy: Occupancy, cancel: &CancellationToken) -> Result<Work> {
    let start = Start::load(worktree).await?;
    let work = Work::uninspected(worktree).await;
    if occupancy == Occupancy::Vacant && start.is_proven_unchanged(worktree, cancel).await {
        let undo = Undo { worktree: worktree.clone(), branch_tip: Some(start.base) };
        let claim = Claim::take(worktree, cancel).await?;
        if let Err(error) = claim.remove(&undo, cancel).await {
            tracing::warn!(%error, "could not finish removing an untouched worktree");
        }
        return Ok(Work { removed: !claim.finds_worktree().await, ..work });
    }
    let changes = Changes::find(worktree, cancel).await?;
    let (mut changed, size) = changes.measure().await?;
    changed.extend(changes.unversioned);
    changed.sort();
    changed.truncate(FILES_IN_A_RESULT);
    Ok(Work { changed, size: Some(size), ..work })
}

/// The size of the work, what `apply` cannot bring, and the patch.
pub async fn diff(worktree: &Worktree, cancel: &CancellationToken) -> Result<String> {
    let changes = Changes::find(worktree, cancel).await?;
    let (names, size) = changes.measure().await?;
    let mut lines =
        vec![if names.is_empty() { "No file differs.".to_owned() } else { format!("{size}: {}", listed(&names)) }];
    lines.extend(changes.beyond_apply(worktree, cancel).await?);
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
