//! Deletes a child's worktree and branch, after putting its files in a commit that brings them back.

use tokio_util::sync::CancellationToken;

use super::changes::{Changes, PartNow};
use super::command::Git;
use super::files::{listed, name_of};
use super::record::Worktree;
use super::removal::{Claim, Undo};
use super::survey::Filling;
use crate::error::{Result, refusal};

const MESSAGE: &str = "The discarded work of a subagent";

pub async fn discard(worktree: &Worktree, cancel: &CancellationToken) -> Result<String> {
    let claim = Claim::take(worktree, cancel).await?;
    let changes = Changes::find(worktree, cancel).await?;
    let (_, size) = changes.measure().await?;
    let mut lines =
        vec![format!("Discarded the worktree and its branch ({size}). Git keeps the work for about two weeks.")];
    let mut lost = changes.unversioned.clone();
    for now in &changes.parts {
        let folder = &now.part.folder;
        let source = worktree.repository.join(folder);
        if folder.as_os_str().is_empty() {
            let commit = save_top(&changes, now).await?;
            lines.push(format!("To get it back: git branch {} {commit}", changes.start.branch));
        } else if !now.differs().await? {
            continue;
        } else if Filling::of(source.clone()).await == Filling::Repository {
            let commit = now.git.commit(&now.trees.whole, &["HEAD"], MESSAGE).await?;
            Git::at_top(&source, cancel).fetch(now.git.folder(), &commit).await?;
            lines.push(format!(
                "In the submodule {}: git branch {} {commit}",
                listed([&name_of(folder)]),
                changes.start.branch
            ));
        } else {
            lost.push(name_of(folder));
        }
    }
    if !lost.is_empty() {
        lines.push(format!("Deleted for good, because git ignores or cannot hold them: {}", listed(&lost)));
    }
    let report = lines.join("\n");

    let tip = changes.branch.map_or(changes.start.base, |branch| branch.tip);
    let undo = Undo { worktree: worktree.clone(), branch_tip: Some(tip) };
    let removed = claim.remove(&undo, cancel).await;
    removed.map_err(|error| refusal!("The discard did not finish. {error}\nIt would have said: {report}"))?;
    Ok(report)
}

/// The commit has the child's own commits as its history.
async fn save_top(changes: &Changes, now: &PartNow) -> Result<String> {
    let mut parents = vec![changes.head.as_str()];
    parents.extend(changes.branch.iter().map(|branch| branch.tip.as_str()).filter(|tip| *tip != changes.head));
    now.git.commit(&now.trees.whole, &parents, MESSAGE).await
}
