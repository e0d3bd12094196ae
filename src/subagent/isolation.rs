//! The steps that a child with a worktree takes before and after its task.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::Call;
use crate::error::{Result, refuse};
use crate::git::{Work, Worktree};
use crate::store::blocking;
use crate::store::sessions::Session;

pub struct Prepared {
    /// For the child's system prompt: where it works, and what is missing there.
    pub briefing: String,
    /// Whole lines for the receipt.
    pub notes: Vec<String>,
}

pub struct Concluded {
    pub work: Work,
    /// A whole line for the receipt.
    pub note: String,
}

/// Whether processes that the child started were left running in its worktree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occupancy {
    Vacant,
    InUse,
}

pub async fn prepare(_call: &Call, worktree: &Worktree, cwd: &Path, _cancel: &CancellationToken) -> Result<Prepared> {
    worktree.create(cwd).await?;
    Ok(Prepared { briefing: String::new(), notes: Vec::new() })
}

pub async fn conclude(worktree: &Worktree, _id: &str, occupancy: Occupancy, _cancel: &CancellationToken) -> Concluded {
    let work = worktree.conclude(occupancy == Occupancy::InUse).await;
    let work = work.unwrap_or_else(|_| worktree.work(Vec::new(), false));
    Concluded { note: format!("[Worktree: {work}]"), work }
}

pub async fn after_crash(session: &Path) -> Option<Concluded> {
    let session = Session::at(PathBuf::from(session));
    let worktree = blocking(move || session.metadata().ok()?.worktree.filter(|tree| tree.path.is_dir())).await?;
    Some(conclude(&worktree, "", Occupancy::InUse, &CancellationToken::new()).await)
}

pub async fn diff(_session: &Path, _cancel: &CancellationToken) -> Result<String> {
    refuse!("This build cannot show a child's work yet.")
}

pub async fn apply(_session: &Path, _cancel: &CancellationToken) -> Result<String> {
    refuse!("This build cannot apply a child's work yet.")
}

pub async fn discard(_session: &Path, _cancel: &CancellationToken) -> Result<String> {
    refuse!("This build cannot discard a child's work yet.")
}
