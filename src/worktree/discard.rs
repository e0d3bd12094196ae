//! Deletes a worktree and its branch, once all that it holds is saved: in a commit, or else as plain files.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::apply::{ApplyHistory, finish_interrupted, has_been_applied, unapplied};
use super::changes::{Changes, PartChanges};
use super::command::Git;
use super::contents::FolderKind;
use super::files::{bulk, copy_all, exists, listed, listed_paths};
use super::identity::{Worktree, entries, home_in};
use super::lock::{Removal, WorktreeLock};
use super::record::{Discarded, WorktreeRecord};
use super::users;
use super::version::not_held_by;
use crate::error::{FileContext, Result, refusal, refuse};
use crate::store::{AgentDir, create_private_dir, new_id};

const MESSAGE: &str = "The discarded work of a subagent";
const KEPT_DAYS: u64 = 7;
const KEPT_FOLDER: &str = "discarded";
/// Where git keeps the repositories of submodules that the child set up itself.
const MODULES: &str = "modules";

pub async fn discard(worktree: &Worktree, cancel: &CancellationToken) -> Result<String> {
    let lock = WorktreeLock::take(worktree, cancel).await?;
    let finished = finish_interrupted(worktree.home(), cancel).await?;
    let changes = Changes::find(worktree, cancel).await?;
    let report = save_and_remove(worktree, changes, &lock, cancel).await?;
    Ok(finished.into_iter().chain([report]).collect::<Vec<_>>().join("\n"))
}

pub(super) async fn save_and_remove(
    worktree: &Worktree,
    changes: Changes,
    lock: &WorktreeLock,
    cancel: &CancellationToken,
) -> Result<String> {
    let path = worktree.path.clone();
    let users = bulk(move || users::all(&path)).await?;
    if !users.is_empty() {
        refuse!(
            Busy,
            "Nothing was discarded. This worktree is in use by {}. Try again when that has ended.",
            listed(&users)
        );
    }
    let (mut record, (_, size)) = (changes.record.clone(), changes.measure().await?);
    let whose = record.whose().map(|names| format!(" of {names}")).unwrap_or_default();
    let mut lines =
        vec![format!("Discarded the worktree{whose} and its branch ({size}). Git keeps the work for about two weeks.")];
    let was_applied = unapplied(worktree, &changes).await?.is_empty();

    let mut plain = Plain { moved: changes.unversioned.clone(), ..Plain::default() };
    for part in &changes.parts {
        let (now, folder) = (&part.now, &part.now.part.folder);
        if now.has_files {
            let paths = [&part.edits.paths[..], &part.edits.submodules].concat();
            let inexact = not_held_by(&now.git, &now.tree, paths, worktree.home()).await?;
            plain.copied.extend(inexact.iter().map(|path| part.in_worktree(path)));
        }
        let original = worktree.repository.join(folder);
        if folder.as_os_str().is_empty() {
            let commit = commit_all(part).await?;
            lines.push(format!("To get it back: git branch {} {commit}", record.branch));
            record.discarded = Some(Discarded { commit, base: now.base.clone(), was_applied });
            plain.modules = Some(now.git.path(&["rev-parse", "--git-path", MODULES]).await?).filter(|_| now.has_files);
        } else if part.is_untouched() {
            continue;
        } else if FolderKind::of(original.clone()).await == FolderKind::Repository {
            let commit = commit_all(part).await?;
            Git::at_top(&original, cancel).fetch(now.git.folder(), &commit).await?;
            lines.push(format!("In the submodule {}: git branch {} {commit}", listed_paths([folder]), record.branch));
        } else {
            plain.moved.push(folder.clone());
        }
    }
    let (own, stop) = (worktree.clone(), cancel.clone());
    lines.extend(bulk(move || plain.keep(&own, &stop)).await?);
    let report = lines.join("\n");

    // The history has taken this over.
    record.parts.iter_mut().for_each(|part| part.applied = None);
    record.save(worktree).await?;
    let tip = changes.branch.map_or(record.base, |branch| branch.commit);
    let removed = lock.remove(&Removal { worktree: worktree.clone(), branch_tip: Some(tip) }, cancel).await;
    removed.map_err(|error| refusal!(Failed, "The discard did not finish. {error}\nIt would have said: {report}"))?;
    Ok(report)
}

/// The commit has the files, and as its parents every other commit that only the worktree remembers.
async fn commit_all(part: &PartChanges) -> Result<String> {
    let git = &part.now.git;
    let mut parents: Vec<_> = part.head.iter().chain(&part.switched_from).chain(&part.stashed).cloned().collect();
    if let Some(staged) = staged_only(part).await? {
        parents.push(git.commit(&staged, &[], "What was staged").await?);
    }
    git.commit(&part.now.tree, &parents.iter().map(String::as_str).collect::<Vec<_>>(), MESSAGE).await
}

/// The tree of the index, if that is neither what was committed nor what is on disk.
async fn staged_only(part: &PartChanges) -> Result<Option<String>> {
    let git = &part.now.git;
    if !part.now.has_files || git.ask(&["diff-index", "--cached", "--quiet", "HEAD"]).await.unwrap_or(false) {
        return Ok(None);
    }
    // An index in the middle of a merge has no tree, and the commits of that merge have all its versions.
    Ok(git.line(&["write-tree"]).await.ok().filter(|tree| *tree != part.now.tree))
}

/// What no commit holds. Paths lie below the top of the worktree.
#[derive(Default)]
struct Plain {
    moved: Vec<PathBuf>,
    /// Tracked files, which stay until the worktree goes, so that a crash before then does not make them look deleted.
    copied: Vec<PathBuf>,
    modules: Option<PathBuf>,
}

impl Plain {
    /// Says where they are, if there were any.
    fn keep(mut self, worktree: &Worktree, cancel: &CancellationToken) -> Result<Option<String>> {
        self.copied.retain(|path| !self.moved.iter().any(|moved| path.starts_with(moved)));
        self.moved.sort();
        self.moved.dedup_by(|later, earlier| later.starts_with(earlier));
        let modules = self.modules.filter(|modules| exists(modules));
        if self.moved.is_empty() && self.copied.is_empty() && modules.is_none() {
            return Ok(None);
        }
        let folder = worktree.home().with_file_name(KEPT_FOLDER).join(format!("{}-{}", worktree.id(), new_id()));
        create_private_dir(&folder)?;
        let mut names = [&self.copied[..], &self.moved].concat();
        let mut keep = || -> io::Result<()> {
            if let Some(modules) = &modules {
                names.push(".git-modules".into());
                copy_all(modules, &folder.join(".git-modules"), cancel)?;
            }
            self.copied.iter().try_for_each(|path| copy_all(&worktree.path.join(path), &folder.join(path), cancel))?;
            for path in &self.moved {
                // Without a trailing separator, which would follow a link.
                let path: PathBuf = path.components().collect();
                fs::create_dir_all(folder.join(&path).parent().unwrap_or(&folder))?;
                fs::rename(worktree.path.join(&path), folder.join(&path))?;
            }
            Ok(())
        };
        keep().during("keep the worktree's other files in", &folder)?;
        let names = listed_paths(names);
        Ok(Some(format!("Kept for {KEPT_DAYS} days in {}, since no commit can hold them: {names}", folder.display())))
    }
}

/// Whether the worktree at this path has gone with work that was never applied. Blocks.
pub fn is_work_lost(worktree: &Path) -> bool {
    match WorktreeRecord::read(worktree) {
        _ if worktree.is_dir() => false,
        Ok(Some(WorktreeRecord { discarded: Some(discarded), .. })) => !discarded.was_applied,
        _ => !has_been_applied(worktree),
    }
}

/// What `discard` kept and may now be deleted. The records of discarded worktrees stay for `age`, if that is longer,
/// since a workflow's resume asks them. Blocks.
pub fn expired(agent_dir: &AgentDir, age: Duration) -> Vec<PathBuf> {
    let promised = Duration::from_secs(KEPT_DAYS * 24 * 60 * 60);
    let is_older = |path: &Path, age| {
        path.symlink_metadata()
            .and_then(|found| found.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|it| it >= age))
    };
    let mut old = entries(&agent_dir.own().join(KEPT_FOLDER));
    old.retain(|folder| is_older(folder, promised));
    for record in entries(&home_in(agent_dir)) {
        let worktree = record.with_extension("");
        let is_discarded =
            || matches!(WorktreeRecord::read(&worktree), Ok(Some(WorktreeRecord { discarded: Some(_), .. })));
        if record == WorktreeRecord::path(&worktree)
            && !exists(&worktree)
            && is_older(&record, age.max(promised))
            && is_discarded()
        {
            old.extend([ApplyHistory::folder_of(&worktree), record].into_iter().filter(|path| exists(path)));
        }
    }
    old
}
