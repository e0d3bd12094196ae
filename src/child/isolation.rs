//! The steps that a child with a worktree takes before and after its task, and what can be done with its work.

use std::path::Path;
use std::sync::Once;

use tokio_util::sync::CancellationToken;

use super::host::Call;
use crate::error::{Result, refusal};
use crate::store::sessions::Session;
use crate::store::{Lock, blocking};
pub use crate::worktree::Occupancy;
use crate::worktree::{self, Isolation, Made, Recipe, Work, Worktree, listed};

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

/// Makes the worktree unless it is there. A failure, or `cancel`, leaves nothing behind.
pub async fn prepare(call: &Call, worktree: &Worktree, cwd: &Path, cancel: &CancellationToken) -> Result<Prepared> {
    clear_away_once(call, worktree);
    let recipe =
        Recipe { worktree, cwd, agent_dir: &call.host.agent_dir, setup: call.config.worktree_setup.as_deref() };
    let made = worktree::make(&recipe, cancel).await?;
    let notes = left_out_note(worktree.isolation, &made.left_out).into_iter().collect();
    Ok(Prepared { briefing: briefing(worktree, &made), notes })
}

fn left_out_note(isolation: Isolation, left_out: &[String]) -> Option<String> {
    let names = listed(left_out);
    (!left_out.is_empty()).then(|| match isolation {
        Isolation::Worktree => {
            format!("[Worktree: made without the uncommitted changes to {names}; isolation \"snapshot\" has them]")
        }
        Isolation::Snapshot => format!("[Worktree: made without these untracked repositories: {names}]"),
    })
}

/// A host that was killed may have left a worktree half made.
fn clear_away_once(call: &Call, worktree: &Worktree) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(call.host.tasks.spawn(worktree::finish_abandoned(worktree.home().to_owned()))));
}

fn briefing(worktree: &Worktree, made: &Made) -> String {
    let origin = match worktree.isolation {
        Isolation::Worktree => "It was made from the last commit, without any uncommitted changes.",
        Isolation::Snapshot => "It was made from the files as they were, uncommitted changes included.",
    };
    let mut briefing = format!(
        "You work in {}, your own git worktree of {}, on the branch {}. {origin} Change files only in your worktree: \
         where the task names a path in the original, use the same path in yours. You need not commit.",
        worktree.path.display(),
        worktree.repository.display(),
        made.branch,
    );
    if !made.missing.is_empty() {
        briefing += &format!(" These ignored files and submodules are missing from it: {}.", listed(&made.missing));
    }
    briefing
}

/// Removes the worktree if it is untouched, and otherwise says how to take the work of the run `id`.
pub async fn conclude(worktree: &Worktree, id: &str, occupancy: Occupancy, cancel: &CancellationToken) -> Concluded {
    let (work, trouble) = match worktree::conclude(worktree, occupancy, cancel).await {
        Ok(work) => (work, String::new()),
        Err(_) if cancel.is_cancelled() => (Work::uninspected(worktree).await, "; kept, and not inspected".to_owned()),
        Err(error) => (Work::uninspected(worktree).await, format!("; kept, and could not be inspected: {error}")),
    };
    let advice = match work.size {
        _ if work.removed => String::new(),
        Some(size) if size.files == 0 => {
            format!("; nothing to apply; subagent_control discard with id {id} removes it")
        }
        _ => format!("; take it with subagent_control apply (or diff, discard), id {id}"),
    };
    Concluded { note: format!("[Worktree: {work}{trouble}{advice}]"), work }
}

/// Describes the worktree of a child whose host died, if it has one. Nothing is removed.
pub async fn after_crash(session: &Path) -> Option<Concluded> {
    let worktree = worktree_of(session).await.ok()?;
    let worktree = blocking(move || worktree.path.is_dir().then_some(worktree)).await?;
    Some(conclude(&worktree, &session.to_string_lossy(), Occupancy::InUse, &CancellationToken::new()).await)
}

pub async fn diff(session: &Path, cancel: &CancellationToken) -> Result<String> {
    let (worktree, _lock) = finished_worktree(session).await?;
    worktree::diff(&worktree, cancel).await
}

pub async fn apply(session: &Path, cancel: &CancellationToken) -> Result<String> {
    let (worktree, _lock) = finished_worktree(session).await?;
    worktree::apply(&worktree, cancel).await
}

pub async fn discard(session: &Path, cancel: &CancellationToken) -> Result<String> {
    let (worktree, _lock) = finished_worktree(session).await?;
    worktree::discard(&worktree, cancel).await
}

/// The lock keeps the child from being resumed meanwhile.
async fn finished_worktree(session: &Path) -> Result<(Worktree, Lock)> {
    let worktree = worktree_of(session).await?;
    let lock = Session::at(session).lock().await?;
    // This is brief, so a resume or another program's action should wait for it.
    lock.announce_release();
    Ok((worktree, lock))
}

async fn worktree_of(session: &Path) -> Result<Worktree> {
    let session = Session::at(session);
    let worktree = blocking(move || session.metadata()?.worktree::<Worktree>()).await?;
    worktree.ok_or_else(|| refusal!("This child had no worktree: whatever it changed is already in its folder."))
}
