//! Brings a child's work into the user's files, all of it or none, and takes it back.
//!
//! 1. `plan` works out each file's new bytes, from the bytes on disk on both sides. It writes nothing.
//! 2. `history` saves those and the old ones under the agent folder.
//! 3. `write` replaces the files one by one. If the process dies there, the next command goes on from the history.

mod history;
mod merge;
mod plan;
mod write;

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

pub(super) use self::history::ApplyHistory;
use self::history::{Applied, Replacement};
use self::plan::{ApplyPlan, News};
use self::write::{WriteDirection, Writer};
use super::changes::Changes;
use super::files::{bulk, listed_paths};
use super::identity::Worktree;
use super::lock::WorktreeLock;
use super::record::WorktreeRecord;
use super::users;
use crate::error::{Result, refuse};
use crate::store::blocking;

pub async fn apply(worktree: &Worktree, cancel: &CancellationToken) -> Result<String> {
    let _lock = WorktreeLock::take(worktree, cancel).await?;
    let path = worktree.path.clone();
    if let Some(writer) = blocking(move || users::writers(&path)).await?.first() {
        refuse!(Busy, "Nothing was applied. {writer} is still at work in this worktree. Wait for it, or stop it.");
    }
    let changes = Changes::find(worktree, cancel).await?;
    let (writer, finished) = Writer::take(worktree.home(), cancel).await?;
    let mut lines = Vec::from_iter(finished.map(|finished| finished.to_string()));
    let doubtful = changes.paths(|edits| &edits.doubtful);
    if !doubtful.is_empty() {
        refuse!(
            Conflict,
            "Nothing was applied. The child reset its branch between commits that differ in files that it changed, so \
             its own edits cannot be told from that change of base: {}. Look at `diff`, and copy what you want from {}.",
            listed_paths(doubtful),
            worktree.path.display()
        );
    }

    let history = ApplyHistory::load(worktree, &changes).await?;
    let plan = ApplyPlan::make(worktree, &changes, &history, cancel).await?;
    if !plan.conflicts.is_empty() {
        let has_moved = changes.parts.iter().any(|part| part.now.has_moved);
        refuse!(
            Conflict,
            "Nothing was applied. The child's work conflicts with the checkout in: {}.{} The work is still in {}. \
             Make those files agree, there or in the checkout, and apply again.",
            listed_paths(&plan.conflicts),
            if has_moved { " It made its edits on another commit than the one that it started on." } else { "" },
            worktree.path.display()
        );
    }
    lines.push(summary(worktree, &changes, &plan.applied));
    for (paths, since) in [(&plan.reverted, "taken out of"), (&plan.edited, "edited in")] {
        if !paths.is_empty() {
            lines.push(format!("Applied earlier, since {since} the checkout, and left so: {}", listed_paths(paths)));
        }
    }
    lines.extend(changes.beyond_apply(worktree).iter().map(|sentence| format!("Not applied. {sentence}")));
    if !plan.applied.brought.is_empty() {
        let worktree = worktree.clone();
        bulk(move || writer.apply(&worktree, history, plan)).await?;
    }
    Ok(lines.join("\n"))
}

fn summary(worktree: &Worktree, changes: &Changes, applied: &Applied) -> String {
    let checkout = worktree.repository.display();
    if !applied.replacements.is_empty() {
        let files = describe(&applied.replacements, "Deleted", |replacement| replacement.after.is_none());
        format!("Applied to {checkout} {files}\nNothing was staged or committed. `undo` takes it back.")
    } else if applied.brought.is_empty() && changes.paths(|edits| &edits.paths).is_empty() {
        "Nothing to apply: the child changed no file that can be merged.".to_owned()
    } else {
        format!("Nothing new to apply to {checkout}.")
    }
}

/// Such as "(3 files): a, b. Deleted: c."
fn describe(replacements: &[Replacement], gone_as: &str, is_gone: fn(&Replacement) -> bool) -> String {
    let (gone, written): (Vec<_>, Vec<_>) = replacements.iter().partition(|replacement| is_gone(replacement));
    let mut text = format!("({} file{}):", replacements.len(), if replacements.len() == 1 { "" } else { "s" });
    for (heading, files) in [(String::new(), written), (format!("{gone_as}: "), gone)] {
        if !files.is_empty() {
            text += &format!(" {heading}{}.", listed_paths(files.iter().map(|file| &file.path)));
        }
    }
    text
}

/// Puts back the files that the last apply replaced.
pub async fn undo(worktree: &Worktree, cancel: &CancellationToken) -> Result<String> {
    let _lock = WorktreeLock::take(worktree, cancel).await?;
    let (writer, finished) = Writer::take(worktree.home(), cancel).await?;
    let mut lines = Vec::from_iter(finished.as_ref().map(ToString::to_string));
    if finished.is_some_and(|finished| finished.direction == WriteDirection::Undo && finished.worktree == worktree.path)
    {
        return Ok(lines.concat());
    }
    let own = worktree.clone();
    let undone = bulk(move || writer.undo(&own)).await?;
    let files = describe(&undone.replacements, "Removed", |replacement| replacement.before.is_none());
    lines.push(format!("Undid the last apply in {} {files}", worktree.repository.display()));

    let mut record = WorktreeRecord::load(worktree).await?;
    lines.push(match &mut record.discarded {
        None => "The work is unapplied again, and still in its worktree.".to_owned(),
        Some(discarded) => {
            discarded.was_applied = false;
            let line = format!(
                "Its worktree was discarded. To get it back: git branch {} {}",
                record.branch, discarded.commit
            );
            record.save(worktree).await.map(|()| line)?
        }
    });
    Ok(lines.join("\n"))
}

/// Finishes an apply or an undo whose process died, and says so. Call it before anything reads a checkout.
pub(super) async fn finish_interrupted(home: &Path, cancel: &CancellationToken) -> Result<Option<String>> {
    let marker = write::marker_in(home);
    if !blocking(move || marker.exists()).await {
        return Ok(None);
    }
    Ok(Writer::take(home, cancel).await?.1.map(|finished| finished.to_string()))
}

/// Whether the worktree at this path has an apply that has not been undone. Blocks.
pub fn has_been_applied(worktree: &Path) -> bool {
    ApplyHistory::has_any(worktree)
}

/// When the worktree at this path was last applied, unless that has been undone. Blocks.
pub fn last_applied(worktree: &Path) -> Option<std::time::SystemTime> {
    ApplyHistory::written_at(worktree).filter(|_| has_been_applied(worktree))
}

/// The files that the next apply would bring.
pub(super) async fn unapplied(worktree: &Worktree, changes: &Changes) -> Result<Vec<PathBuf>> {
    let history = ApplyHistory::load(worktree, changes).await?;
    let mut paths = Vec::new();
    for part in &changes.parts {
        let news = News::of(worktree, part, &history).await?;
        paths.extend(news.files.iter().filter(|file| file.is_new()).map(|file| part.in_worktree(&file.path)));
    }
    Ok(paths)
}
