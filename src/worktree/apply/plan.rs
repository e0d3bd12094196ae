//! Works out what an apply would write, or where it conflicts.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::history::{Applied, ApplyHistory, Brought, Replacement};
use super::merge::{self, Merged, Sides};
use crate::error::{Result, refuse};
use crate::worktree::changes::{Changes, PartChanges};
use crate::worktree::command::Git;
use crate::worktree::contents::{FolderKind, below};
use crate::worktree::files::{bulk, exists, fields, has_file, non_folder_above, path_from};
use crate::worktree::identity::Worktree;
use crate::worktree::version::{Export, Version, VersionFile, version_of};

/// All paths lie below the top of the checkout.
#[derive(Default)]
pub struct ApplyPlan {
    pub applied: Applied,
    /// Each version that `applied` names.
    pub sources: Vec<VersionFile>,
    pub conflicts: BTreeSet<PathBuf>,
    /// Files with earlier work, which the user has since put back as they were, or edited.
    pub reverted: Vec<PathBuf>,
    pub edited: Vec<PathBuf>,
    /// These hold the files of `sources`.
    exports: Vec<Export>,
    merged: Vec<TempDir>,
}

/// The child's side of each file of one repository that it changed, or that an earlier apply brought.
pub struct News {
    pub files: Vec<ChildsFile>,
    exports: [Export; 2],
}

pub struct ChildsFile {
    pub path: PathBuf,
    /// What its edits stand on.
    base: Option<VersionFile>,
    base_blob: Option<String>,
    /// As an earlier apply brought it, if one did.
    earlier: Option<Option<VersionFile>>,
    now: Option<VersionFile>,
}

impl ChildsFile {
    fn known(&self) -> &Option<VersionFile> {
        self.earlier.as_ref().unwrap_or(&self.base)
    }

    pub fn is_new(&self) -> bool {
        !Version::is_like(version_of(self.known()), version_of(&self.now))
    }
}

impl News {
    pub async fn of(worktree: &Worktree, part: &PartChanges, history: &ApplyHistory) -> Result<Self> {
        let (git, edits, folder) = (&part.now.git, &part.edits, &part.now.part.folder);
        let mut brought = history.brought();
        brought.retain(|path, _| part.holds(path));
        let own: HashSet<&Path> = edits.paths.iter().map(PathBuf::as_path).collect();
        let earlier = brought.keys().filter_map(|path| path.strip_prefix(folder).ok());
        let paths: HashSet<&Path> = own.iter().copied().chain(earlier).collect();
        let base = Export::of(git, &edits.from, &paths, worktree.home()).await?;

        let mut files = Vec::new();
        for path in BTreeSet::from_iter(paths) {
            // After a change of base, what was brought no longer tells what the child did since.
            let has_the_same_base = |earlier: &&&Brought| earlier.base.as_ref() == base.blob(path);
            let earlier = brought.get(folder.join(path).as_path()).filter(has_the_same_base);
            if own.contains(path) || earlier.is_some() && !edits.submodules.iter().any(|it| path.starts_with(it)) {
                let earlier = earlier.map(|earlier| earlier.version.as_ref().map(|version| history.source(version)));
                let base_blob = base.blob(path).cloned();
                files.push(ChildsFile { path: path.to_owned(), base: None, base_blob, earlier, now: None });
            }
        }
        let top = part.now.has_files.then(|| git.folder().to_owned());
        let (mut files, base) = bulk(move || {
            for file in &mut files {
                file.base = base.source(&file.path)?;
                file.now = top.as_ref().map(|top| VersionFile::at(top, &file.path)).transpose()?.flatten();
            }
            Result::<_>::Ok((files, base))
        })
        .await?;

        // A sparse checkout, or a folder that someone removed, leaves a file in git alone.
        let is_absent = |file: &&ChildsFile| file.now.is_none();
        let absent = files.iter().filter(is_absent).map(|file| file.path.as_path()).collect();
        let committed = Export::of(git, &edits.to, &absent, worktree.home()).await?;
        bulk(move || {
            for file in files.iter_mut().filter(|file| file.now.is_none()) {
                file.now = committed.source(&file.path)?;
            }
            Ok(Self { files, exports: [base, committed] })
        })
        .await
    }
}

/// One file of the user's, and what is to be merged into it.
struct Step {
    path: PathBuf,
    /// What is at `path` now. It is `sides.ours`, unless the child renamed the file.
    before: Option<VersionFile>,
    sides: Sides,
}

impl ApplyPlan {
    pub async fn make(
        worktree: &Worktree,
        changes: &Changes,
        history: &ApplyHistory,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let mut plan = Self::default();
        for part in &changes.parts {
            let News { files, exports } = News::of(worktree, part, history).await?;
            let checkout = Git::at_top(&below(&worktree.repository, &part.now.part.folder), cancel);
            if files.iter().any(ChildsFile::is_new)
                && FolderKind::of(checkout.folder().to_owned()).await != FolderKind::Repository
            {
                let folder = checkout.folder().display();
                refuse!(
                    Conflict,
                    "Nothing was applied. The child changed files in {folder}, which is not checked out. Check it out, and apply again."
                );
            }
            plan.exports.extend(exports);
            plan.add(part, files, &checkout, worktree.home()).await?;
        }
        let top = worktree.repository.clone();
        Ok(bulk(move || plan.with_folders_checked(&top)).await)
    }

    async fn add(&mut self, part: &PartChanges, files: Vec<ChildsFile>, checkout: &Git, home: &Path) -> Result<()> {
        let top = checkout.folder().to_owned();
        let read = move |file: ChildsFile| Ok((VersionFile::at(&top, &file.path)?, file));
        let files: Vec<_> = bulk(move || files.into_iter().map(read).collect::<Result<_>>()).await?;
        let mut steps = BTreeMap::new();
        for (ours, file) in files {
            let path = part.in_worktree(&file.path);
            self.note_what_the_user_did(&path, &file, version_of(&ours));
            if file.is_new() {
                let version = version_of(&file.now).cloned();
                self.applied.brought.push(Brought { path: path.into(), version, base: file.base_blob.clone() });
                self.sources.extend(file.now.clone());
                let sides = Sides { base: file.known().clone(), ours: ours.clone(), theirs: file.now };
                steps.insert(file.path.clone(), Step { path: file.path, before: ours, sides });
            }
        }
        follow_childs_renames(&mut steps, part).await?;
        follow_users_renames(&mut steps, part, checkout).await?;

        let (places, sides): (Vec<_>, Vec<_>) =
            steps.into_values().map(|step| ((step.path.clone(), step.before), (step.path, step.sides))).unzip();
        let (results, folder) = merge::all(sides, checkout, home).await?;
        self.merged.push(folder);
        for ((path, before), result) in places.into_iter().zip(results) {
            let path = part.in_worktree(&path);
            match result {
                Merged::Conflict => drop(self.conflicts.insert(path)),
                Merged::Clean(after) if version_of(&after) == version_of(&before) => {}
                Merged::Clean(after) => {
                    let [old, new] = [&before, &after].map(|source| version_of(source).cloned());
                    self.applied.replacements.push(Replacement { path: path.into(), before: old, after: new });
                    self.sources.extend(before.into_iter().chain(after));
                }
            }
        }
        Ok(())
    }

    fn note_what_the_user_did(&mut self, path: &Path, file: &ChildsFile, ours: Option<&Version>) {
        let Some(earlier) = &file.earlier else { return };
        let list = if Version::is_like(ours, version_of(&file.base)) { &mut self.reverted } else { &mut self.edited };
        list.extend((!Version::is_like(ours, version_of(earlier))).then(|| path.to_owned()));
    }

    /// A file of the user's that stands where a folder must go, or in a folder where a file must go, is a conflict.
    fn with_folders_checked(mut self, top: &Path) -> Self {
        let (deleted, written): (Vec<_>, Vec<_>) = self.applied.replacements.iter().partition(|it| it.after.is_none());
        let deleted: HashSet<&Path> = deleted.iter().map(|file| Path::new(&file.path)).collect();
        let mut new_folders = BTreeSet::new();
        for path in written.iter().map(|file| Path::new(&file.path)) {
            let inside = WalkDir::new(top.join(path)).follow_root_links(false).min_depth(1).into_iter().flatten();
            let inside = inside.filter(|entry| !entry.file_type().is_dir());
            let obstacles: Vec<_> = match non_folder_above(top, path) {
                Some(above) => vec![above.to_owned()],
                None => inside.filter_map(|entry| Some(entry.path().strip_prefix(top).ok()?.to_owned())).collect(),
            };
            self.conflicts.extend(obstacles.into_iter().filter(|path| !deleted.contains(path.as_path())));
            let is_new = |folder: &&Path| !exists(&top.join(folder)) || has_file(top, folder);
            new_folders.extend(path.ancestors().skip(1).filter(is_new).map(|folder| folder.as_os_str().to_owned()));
        }
        // Where the file system ignores case, to delete `A` after a rename to `a` would delete `a`.
        let fold = |path: &Path| path.to_string_lossy().to_lowercase();
        let deleted: HashMap<_, _> = deleted.into_iter().map(|path| (fold(path), path)).collect();
        for path in self.applied.brought.iter().filter(|file| file.version.is_some()).map(|file| Path::new(&file.path))
        {
            let real = |path: &Path| dunce::canonicalize(top.join(path)).ok();
            let is_one_file = |other: &&&Path| real(path).is_some() && real(other) == real(path);
            self.conflicts.extend(deleted.get(&fold(path)).filter(is_one_file).map(|other| other.to_path_buf()));
        }
        self.applied.new_folders = new_folders.into_iter().collect();
        self
    }
}

/// The user's edits to a file go with it to the name that the child gave it.
async fn follow_childs_renames(steps: &mut BTreeMap<PathBuf, Step>, part: &PartChanges) -> Result<()> {
    let is_edited_and_deleted = |step: &Step| {
        let Sides { base, ours, theirs } = &step.sides;
        theirs.is_none() && ours.is_some() && !Version::is_like(version_of(base), version_of(ours))
    };
    if !steps.values().any(is_edited_and_deleted) {
        return Ok(());
    }
    for (old, new) in renames(&part.now.show(&part.edits, &RENAMES).await?) {
        let is_free = steps.get(&new).is_some_and(|step| step.sides.base.is_none() && step.before.is_none());
        let Some(source) = steps.get_mut(&old).filter(|step| is_free && is_edited_and_deleted(step)) else { continue };
        let ours = source.sides.ours.clone();
        let base = std::mem::replace(&mut source.sides.base, ours.clone());
        steps.entry(new).and_modify(|step| (step.sides.base, step.sides.ours) = (base, ours));
    }
    Ok(())
}

/// The child's edits to a file go to the name that the user gave it.
async fn follow_users_renames(steps: &mut BTreeMap<PathBuf, Step>, part: &PartChanges, checkout: &Git) -> Result<()> {
    let is_gone = |step: &Step| step.sides.ours.is_none() && step.sides.base.is_some() && step.sides.theirs.is_some();
    if !steps.values().any(is_gone) {
        return Ok(());
    }
    // A submodule of the user's may lack the commit. Then no rename is found, and the file is a conflict.
    let list = [&["diff-index", "--find-renames"], &RENAMES[..], &[&part.edits.from]].concat();
    for (old, new) in renames(&checkout.output(&list, &[]).await?.stdout) {
        let is_free = !steps.contains_key(&new);
        let Some(step) = steps.get_mut(&old).filter(|step| is_free && is_gone(step)) else { continue };
        let (top, path) = (checkout.folder().to_owned(), new.clone());
        step.before = bulk(move || VersionFile::at(&top, &path)).await?;
        (step.path, step.sides.ours) = (new, step.before.clone());
    }
    Ok(())
}

const RENAMES: [&str; 3] = ["--name-status", "--diff-filter=R", "-z"];

/// Each is a status, the old name and the new one.
fn renames(list: &[u8]) -> Vec<(PathBuf, PathBuf)> {
    let fields: Vec<_> = fields(list).collect();
    fields.chunks_exact(3).map(|rename| (path_from(rename[1]), path_from(rename[2]))).collect()
}
