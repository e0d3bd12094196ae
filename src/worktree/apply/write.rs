//! The only code that writes in the user's checkout. All but [`Writer::take`] blocks.
//!
//! Each file is replaced by a rename, so it is always whole. While files are being replaced, `worktrees/applying`
//! says which apply that is and in which direction. Whoever finds it there goes on in that direction.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::history::{Applied, ApplyHistory, Replacement};
use super::plan::ApplyPlan;
use crate::error::{FileContext, Result, refusal, refuse};
use crate::store::{Bound, Lock, read_json, write_json};
use crate::worktree::files::{bulk, copy, listed_paths, non_folder_above};
use crate::worktree::identity::Worktree;
use crate::worktree::lock::wait_for_lock;
use crate::worktree::version::{Version, VersionFile, version_of};

/// Beside the file that it is about to become.
const DRAFT: &str = ".pi-subagent-draft";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteDirection {
    Apply,
    Undo,
}

#[derive(Clone, Serialize, Deserialize)]
struct Marker {
    worktree: Worktree,
    direction: WriteDirection,
    /// How many applies the history has, with this one.
    number: usize,
}

/// An apply or an undo that another process began.
pub struct Recovered {
    pub worktree: PathBuf,
    pub direction: WriteDirection,
    checkout: PathBuf,
    edited: Vec<PathBuf>,
}

/// The sole right to write in checkouts, so that each merge sees the files that the one before it wrote.
pub struct Writer {
    marker: PathBuf,
    _lock: Lock,
}

pub fn marker_in(home: &Path) -> PathBuf {
    home.join("applying")
}

impl Writer {
    pub async fn take(home: &Path, cancel: &CancellationToken) -> Result<(Self, Option<Recovered>)> {
        let writer = Self { marker: marker_in(home), _lock: wait_for_lock(&home.join("apply.lock"), cancel).await? };
        bulk(move || match writer.finish_interrupted() {
            Ok(finished) => Ok((writer, finished)),
            Err(error) => refuse!(
                Conflict,
                "An apply or an undo was cut short, and cannot be finished. {error}. Mend that and try again, or \
                 delete {} to leave the files as they are.",
                writer.marker.display()
            ),
        })
        .await
    }

    pub fn apply(&self, worktree: &Worktree, mut history: ApplyHistory, plan: ApplyPlan) -> Result<()> {
        let nothing_applied = |error| refusal!(Conflict, "Nothing was applied. {error}");
        plan.sources.iter().try_for_each(|source| history.keep(source)).map_err(nothing_applied)?;
        history.applies.push(plan.applied);
        let marker =
            Marker { worktree: worktree.clone(), direction: WriteDirection::Apply, number: history.applies.len() };
        write_json(&self.marker, &marker).and_then(|()| history.save()).map_err(nothing_applied)?;

        let error = match replace_all(&worktree.repository, &history, WriteDirection::Apply) {
            Ok(edited) if edited.is_empty() => return self.unmark(),
            Ok(edited) => refusal!(Conflict, "These files changed meanwhile: {}. Apply again.", listed_paths(edited)),
            Err(error) => error,
        };
        let in_part = |failure| {
            refusal!(Conflict, "The work was applied only in part. {error}. {failure}. The next command takes it back.")
        };
        self.take_back(worktree, history).map_err(in_part)?;
        Err(nothing_applied(error))
    }

    pub fn undo(&self, worktree: &Worktree) -> Result<Applied> {
        let history = ApplyHistory::read(&worktree.path)?;
        let Some(last) = history.applies.last().filter(|last| !last.is_final) else {
            refuse!(
                NotFound,
                "There is no apply of this work to undo. One that an earlier release made cannot be undone."
            );
        };
        let mut edited = Vec::new();
        for Replacement { path, before, after } in &last.replacements {
            let now = VersionFile::at(&worktree.repository, path.as_ref())?;
            let is_as = |version: &Option<Version>| Version::is_like(version_of(&now), version.as_ref());
            let is_blocked = before.is_some() && is_in_the_way(&worktree.repository, path.as_ref(), last);
            edited.extend((is_blocked || !is_as(after) && !is_as(before)).then_some(path));
        }
        if !edited.is_empty() {
            let names = listed_paths(edited);
            refuse!(
                Conflict,
                "Nothing was undone. These files have been edited since the apply: {names}. Take those edits out first."
            );
        }
        self.take_back(worktree, history).map(|(undone, _)| undone)
    }

    /// Also returns the files that it left alone.
    fn take_back(&self, worktree: &Worktree, mut history: ApplyHistory) -> Result<(Applied, Vec<PathBuf>)> {
        let marker =
            Marker { worktree: worktree.clone(), direction: WriteDirection::Undo, number: history.applies.len() };
        write_json(&self.marker, &marker)?;
        let edited = replace_all(&worktree.repository, &history, WriteDirection::Undo)?;
        let undone = history.applies.pop().unwrap_or_default();
        history.save().and_then(|()| self.unmark()).map(|()| (undone, edited))
    }

    fn finish_interrupted(&self) -> Result<Option<Recovered>> {
        let Some(Marker { worktree, direction, number }) = read_json(&self.marker, Bound::Record)? else {
            return Ok(None);
        };
        let mut history = ApplyHistory::read(&worktree.path)?;
        // No file had been written yet, or all had, or the checkout has gone.
        if history.applies.len() != number || !worktree.repository.is_dir() {
            return self.unmark().map(|()| None);
        }
        let edited = if direction == WriteDirection::Undo {
            self.take_back(&worktree, history)?.1
        } else {
            let edited = replace_all(&worktree.repository, &history, direction)?;
            // The next apply merges the work into these.
            let is_edited: HashSet<_> = edited.iter().map(|path| path.as_os_str()).collect();
            if let Some(last) = history.applies.last_mut() {
                last.replacements.retain(|file| !is_edited.contains(file.path.as_os_str()));
                last.brought.retain(|file| !is_edited.contains(file.path.as_os_str()));
            }
            history.save().and_then(|()| self.unmark())?;
            edited
        };
        Ok(Some(Recovered { worktree: worktree.path, direction, checkout: worktree.repository, edited }))
    }

    fn unmark(&self) -> Result<()> {
        fs::remove_file(&self.marker).during("remove", &self.marker)
    }
}

/// Whether something that `applied` did not write stands where the file `path` would go.
fn is_in_the_way(top: &Path, path: &Path, applied: &Applied) -> bool {
    let is_foreign = |file: &Path| !applied.replacements.iter().any(|it| top.join(&it.path) == file);
    let mut inside = WalkDir::new(top.join(path)).follow_root_links(false).min_depth(1).into_iter().flatten();
    match non_folder_above(top, path) {
        Some(above) => is_foreign(&top.join(above)),
        None => inside.any(|entry| !entry.file_type().is_dir() && is_foreign(entry.path())),
    }
}

/// Carries out the last apply of `history`, or reverses it. Returns the files that were in neither of its two states.
fn replace_all(top: &Path, history: &ApplyHistory, direction: WriteDirection) -> Result<Vec<PathBuf>> {
    let Some(applied) = history.applies.last() else { return Ok(Vec::new()) };
    let mut steps: Vec<_> = (applied.replacements.iter())
        .map(|Replacement { path, before, after }| match direction {
            WriteDirection::Apply => (Path::new(path), before.as_ref(), after.as_ref()),
            WriteDirection::Undo => (Path::new(path), after.as_ref(), before.as_ref()),
        })
        .collect();
    // A renamed file is there under its new name before the old one goes, unless the old one is in its way.
    steps.sort_by_cached_key(|(path, _, to)| match to {
        Some(_) if non_folder_above(top, path).is_some() || top.join(path).is_dir() => 2,
        Some(_) => 0,
        None => 1,
    });
    let mut edited = Vec::new();
    for (path, from, to) in steps {
        let (now, file) = (VersionFile::at(top, path)?, top.join(path));
        if non_folder_above(top, path).is_none() {
            let _ = fs::remove_file(file.with_file_name(DRAFT));
        }
        match to {
            _ if Version::is_like(version_of(&now), to) => {}
            _ if !Version::is_like(version_of(&now), from) => edited.push(path.to_owned()),
            Some(_) if non_folder_above(top, path).is_some() => edited.push(path.to_owned()),
            Some(version) => put(&history.source(version), &file).during("write", &file)?,
            None => {
                fs::remove_file(&file).during("delete", &file)?;
                if direction == WriteDirection::Apply {
                    remove_empty_folders(top, path.ancestors().skip(1).filter(|above| *above != Path::new("")));
                }
            }
        }
    }
    if direction == WriteDirection::Undo {
        remove_empty_folders(top, applied.new_folders.iter().rev().map(Path::new));
    }
    Ok(edited)
}

fn remove_empty_folders<'a>(top: &Path, folders: impl Iterator<Item = &'a Path>) {
    for folder in folders {
        let _ = fs::remove_dir(top.join(folder));
    }
}

fn put(source: &VersionFile, file: &Path) -> io::Result<()> {
    if file.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        // This fails on anything but empty folders.
        WalkDir::new(file).contents_first(true).into_iter().try_for_each(|entry| fs::remove_dir(entry?.path()))?;
    }
    let draft = file.with_file_name(DRAFT);
    let write = || {
        copy(&source.file, &draft)?;
        #[cfg(unix)]
        if let Some(permissions) = source.version.permissions {
            fs::set_permissions(&draft, std::os::unix::fs::PermissionsExt::from_mode(permissions))?;
        }
        fs::rename(&draft, file)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

impl fmt::Display for Recovered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = if self.direction == WriteDirection::Apply { "apply" } else { "undo" };
        write!(f, "An {action} in {} had been cut short, and is now finished.", self.checkout.display())?;
        if !self.edited.is_empty() {
            write!(f, " It left out these files, which were edited meanwhile: {}", listed_paths(&self.edited))?;
        }
        Ok(())
    }
}
