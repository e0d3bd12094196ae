//! Merges a child's work into the user's files, all of it or none.
//!
//! 1. The user's files become a tree, through a copy of their index.
//! 2. Git merges that tree and the child's in memory, from the worktree's start.
//! 3. Only if no repository has a conflict are the files written, with a backup to fall back on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::backup::Backup;
use super::changes::{Changes, PartNow, Size};
use super::command::Git;
use super::draft::Draft;
use super::files::{bulk, fields, has_file, listed, name_of, non_folder_above, path_from, paths_in};
use super::record::{Worktree, wait_for_lock};
use super::start::Start;
use super::survey::{Filling, below};
use crate::error::{Result, refusal, refuse};

/// Git's exit code for an option that it does not know.
const USAGE_ERROR: i32 = 129;
const MESSAGE: &str = "A step in applying the work of a subagent";

pub async fn apply(worktree: &Worktree, cancel: &CancellationToken) -> Result<String> {
    let changes = Changes::find(worktree, cancel).await?;
    let beyond = changes.beyond_apply(worktree, cancel).await?;
    // Each merge must see the files that the one before it wrote.
    let _applying = wait_for_lock(&worktree.home().join("apply.lock"), cancel).await?;
    let mut merges = Vec::new();
    let mut conflicts = Vec::new();
    for now in &changes.parts {
        match Merge::prepare(worktree, now, cancel).await? {
            Prepared::Nothing => {}
            Prepared::Ready(merge) => merges.push(*merge),
            Prepared::Conflicts(paths) => {
                conflicts.extend(paths.iter().map(|path| name_of(&now.part.folder.join(path))))
            }
        }
    }
    if !conflicts.is_empty() {
        refuse!(
            "Nothing was applied. The child's work conflicts with the checkout in: {}. The work is still in {}. \
             Make those files agree, there or in the checkout, and apply again.",
            listed(&conflicts),
            worktree.path.display()
        );
    }
    let summary = summarize(worktree, &merges).await?;
    write(worktree, &merges).await?;
    if let Err(error) = remember(worktree, changes.start, &merges).await {
        tracing::warn!(%error, "could not record what was applied, so the next apply merges all the work again");
    }
    Ok([summary]
        .into_iter()
        .chain(beyond.iter().map(|sentence| format!("Not applied. {sentence}")))
        .collect::<Vec<_>>()
        .join("\n"))
}

enum Prepared {
    Nothing,
    Ready(Box<Merge>),
    Conflicts(Vec<PathBuf>),
}

/// A clean merge for one repository, not yet written.
struct Merge {
    folder: PathBuf,
    /// The user's files.
    draft: Draft,
    before: String,
    after: String,
    /// The commit of the child's files, and the repository that keeps it.
    theirs: String,
    their_git: Git,
    written: Vec<PathBuf>,
    deleted: Vec<PathBuf>,
}

impl Merge {
    async fn prepare(worktree: &Worktree, now: &PartNow, cancel: &CancellationToken) -> Result<Prepared> {
        let part = &now.part;
        if part.applied.is_none() && !now.differs().await? {
            return Ok(Prepared::Nothing);
        }
        let git = Git::at_top(&below(&worktree.repository, &part.folder), cancel);
        let base = part.applied.as_ref().unwrap_or(&part.commit);
        let theirs = now.git.commit(&now.trees.files, &[base], MESSAGE).await?;
        if git.folder() != worktree.repository {
            if Filling::of(git.folder().to_owned()).await != Filling::Repository {
                let folder = git.folder().display();
                refuse!(
                    "Nothing was applied. The child changed the submodule {folder}. Check it out, and apply again."
                );
            }
            git.fetch(now.git.folder(), &theirs).await?;
        }

        let mut touched = differing(&git, &part.commit, &theirs, &[]).await?;
        touched.extend(differing(&git, &part.commit, base, &[]).await?);
        let draft = draft_with(&git, touched).await?;
        let before = draft.tree_without_submodules().await?;
        let mut ours = before.clone();
        // Earlier work that the user has since taken out comes back. Where they have edited it, their edit stands.
        if let Some(applied) = &part.applied {
            ours = merge(&git, &part.commit, &ours, applied).await?.unwrap_or(ours);
        }
        let after = match merge(&git, base, &ours, &theirs).await? {
            Ok(tree) => tree,
            Err(conflicts) => return Ok(Prepared::Conflicts(conflicts)),
        };

        let written = differing(&git, &before, &after, &["--diff-filter=d"]).await?;
        let deleted = differing(&git, &before, &after, &["--diff-filter=D"]).await?;
        let top = git.folder().to_owned();
        let merge = Self {
            folder: part.folder.clone(),
            draft,
            before,
            after,
            theirs,
            their_git: now.git.clone(),
            written,
            deleted,
        };
        Ok(bulk(move || match merge.obstacles(&top) {
            obstacles if obstacles.is_empty() => Prepared::Ready(Box::new(merge)),
            obstacles => Prepared::Conflicts(obstacles),
        })
        .await)
    }

    /// Files of the user's that stand where a folder must go, or in a folder where a file must go.
    /// Git would delete ignored ones without a word.
    fn obstacles(&self, top: &Path) -> Vec<PathBuf> {
        let deleted: HashSet<&Path> = self.deleted.iter().map(PathBuf::as_path).collect();
        let mut obstacles = Vec::new();
        for path in &self.written {
            if let Some(above) = non_folder_above(top, path) {
                obstacles.push(above.to_owned());
                continue;
            }
            let inside = WalkDir::new(top.join(path)).follow_root_links(false).min_depth(1).into_iter().flatten();
            let files = inside.filter(|entry| !entry.file_type().is_dir());
            obstacles.extend(files.filter_map(|entry| Some(entry.path().strip_prefix(top).ok()?.to_owned())));
        }
        obstacles.retain(|path| !deleted.contains(path.as_path()));
        obstacles.dedup();
        obstacles
    }

    async fn write(&self) -> Result<()> {
        let git = self.draft.git.clone().uncancellable().with_variable("LANGUAGE", "en");
        let args = ["read-tree", "-m", "-u", "--no-recurse-submodules", &self.before, &self.after];
        let output = git.output(&args, &[]).await?;
        // A file that git could not delete gets no more than this warning.
        if output.code != 0 || memchr::memmem::find(&output.stderr, b"unable to unlink").is_some() {
            return Err(output.into_error(&args[..1]));
        }
        Ok(())
    }
}

/// The user's tracked files, and any other file of theirs at a path that the child `touched`.
async fn draft_with(git: &Git, mut touched: Vec<PathBuf>) -> Result<Draft> {
    let draft = Draft::open(git).await?;
    let top = git.folder().to_owned();
    let present = bulk(move || {
        touched.retain(|path| has_file(&top, path));
        touched
    });
    draft.add(&present.await).await?;
    Ok(draft)
}

async fn differing(git: &Git, from: &str, to: &str, options: &[&str]) -> Result<Vec<PathBuf>> {
    let command = ["diff-tree", "-r", "--name-only", "--no-renames", "--ignore-submodules", "-z"];
    Ok(paths_in(&git.run(&[&command, options, &[from, to]].concat()).await?))
}

/// Merges the tree `ours` with the commit `theirs`, which descends from `base`. Gives a tree, or the conflicts.
async fn merge(git: &Git, base: &str, ours: &str, theirs: &str) -> Result<Result<String, Vec<PathBuf>>> {
    let ours = git.commit(ours, &[base], MESSAGE).await?;
    let args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", &ours, theirs];
    let output = git.output(&args, &[]).await?;
    let printed: Vec<_> = fields(&output.stdout).collect();
    match (output.code, &printed[..]) {
        (0, [tree]) => Ok(Ok(String::from_utf8_lossy(tree).into_owned())),
        // A folder that one side split in two conflicts as a whole, with no file to name.
        (1, [_tree]) => Ok(Err(vec!["a renamed folder".into()])),
        (1, [_tree, conflicts @ ..]) => Ok(Err(conflicts.iter().map(|name| path_from(name)).collect())),
        (USAGE_ERROR, _) => refuse!("Applying needs git 2.38 or later. Upgrade git, or merge the worktree by hand."),
        _ => Err(output.into_error(&args[..1])),
    }
}

async fn summarize(worktree: &Worktree, merges: &[Merge]) -> Result<String> {
    let mut size = Size::default();
    let mut names = Vec::new();
    for Merge { draft, before, after, folder, .. } in merges {
        let list = draft.git.run(&["diff-tree", "-r", "--find-renames", "--numstat", "-z", before, after]).await?;
        names.extend(size.count(&list).into_iter().map(|name| name_of(&folder.join(path_from(name)))));
    }
    let checkout = worktree.repository.display();
    Ok(match (merges, &names[..]) {
        ([], _) => "Nothing to apply: the child changed no file that git can merge.".to_owned(),
        (_, []) => format!("Nothing new to apply: this work has already reached {checkout}."),
        _ => format!(
            "Applied to {checkout} ({size}): {}\nNothing was staged or committed. The worktree stays until it is discarded.",
            listed(&names)
        ),
    })
}

async fn write(worktree: &Worktree, merges: &[Merge]) -> Result<()> {
    let paths =
        merges.iter().flat_map(|merge| merge.written.iter().chain(&merge.deleted).map(|path| merge.folder.join(path)));
    let backup = Backup::take(&worktree.repository, paths.collect()).await?;
    for merge in merges {
        if let Err(error) = merge.write().await {
            backup
                .restore()
                .await
                .map_err(|failure| refusal!("The work was applied only in part. {error}. {failure}"))?;
            refuse!("Nothing was applied. {error}");
        }
    }
    Ok(())
}

/// So that the next apply brings only what the child does after this one.
async fn remember(worktree: &Worktree, mut start: Start, merges: &[Merge]) -> Result<()> {
    for merge in merges {
        merge.their_git.clone().uncancellable().run(&["update-ref", &worktree.anchor(), &merge.theirs]).await?;
        for part in start.parts.iter_mut().filter(|part| part.folder == merge.folder) {
            part.applied = Some(merge.theirs.clone());
        }
    }
    start.save(worktree).await
}
