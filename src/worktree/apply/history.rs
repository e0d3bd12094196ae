//! `worktrees/<id>.applies/`: each apply that has not been undone, and every version of a file that they name.
//!
//! `history` lists the applies. Each other file is a version, named by its hash.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{FileContext, Result};
use crate::store::{Bound, blocking, create_private_dir, read_json, write_atomic};
use crate::worktree::changes::Changes;
use crate::worktree::files::{bulk, copy, exists, paths_in, unless_absent};
use crate::worktree::identity::Worktree;
use crate::worktree::record::WorktreeRecord;
use crate::worktree::version::{Export, Version, VersionFile};

const LIST: &str = "history";

#[derive(Default, Serialize, Deserialize)]
pub struct ApplyHistory {
    /// Oldest first.
    pub applies: Vec<Applied>,
    #[serde(skip)]
    folder: PathBuf,
}

/// Paths lie below the top of the checkout. They are `OsString`s since JSON cannot hold every `Path`.
#[derive(Default, Serialize, Deserialize)]
pub struct Applied {
    pub replacements: Vec<Replacement>,
    pub brought: Vec<Brought>,
    /// Folders that the checkout did not have.
    pub new_folders: Vec<OsString>,
    /// The second release did not keep what it replaced.
    pub is_final: bool,
}

/// What became of a file of the user's.
#[derive(Serialize, Deserialize)]
pub struct Replacement {
    pub path: OsString,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

/// A file as the child had it. The next apply brings what differs from this.
#[derive(Clone, Serialize, Deserialize)]
pub struct Brought {
    pub path: OsString,
    pub version: Option<Version>,
    /// Git's name for the content that the child's edits stood on.
    pub base: Option<String>,
}

impl ApplyHistory {
    pub fn folder_of(worktree: &Path) -> PathBuf {
        worktree.with_extension("applies")
    }

    /// Blocks, as all but [`Self::load`] do.
    pub fn read(worktree: &Path) -> Result<Self> {
        let folder = Self::folder_of(worktree);
        let history = read_json(&folder.join(LIST), Bound::Journal);
        let history =
            history.map_err(|error| error.with_remedy("Delete it, and the next apply brings all the work again"))?;
        Ok(Self { folder, ..history.unwrap_or_default() })
    }

    pub fn written_at(worktree: &Path) -> Option<std::time::SystemTime> {
        Self::folder_of(worktree).join(LIST).metadata().ok()?.modified().ok()
    }

    /// Only with the worktree's lock. It takes over what the second release noted in the record.
    pub async fn load(worktree: &Worktree, changes: &Changes) -> Result<Self> {
        let path = worktree.path.clone();
        let mut history = blocking(move || Self::read(&path)).await?;
        let mut earlier = Applied { is_final: true, ..Applied::default() };
        for part in &changes.parts {
            let (git, start) = (&part.now.git, &part.now.part.commit);
            let Some(applied) = part.now.part.applied.as_ref().filter(|_| history.applies.is_empty()) else { continue };
            let list = ["diff-tree", "-r", "--name-only", "--no-renames", "--ignore-submodules", "-z", start, applied];
            let paths = paths_in(&git.run(&list).await?);
            let wanted: HashSet<_> = paths.iter().map(PathBuf::as_path).collect();
            let base = Export::of(git, start, &wanted, worktree.home()).await?;
            let files = Export::of(git, applied, &wanted, worktree.home()).await?;
            let folder = part.now.part.folder.clone();
            (history, earlier) = bulk(move || {
                for path in paths {
                    let source = files.source(&path)?;
                    source.iter().try_for_each(|source| history.keep(source))?;
                    let (version, base) = (source.map(|source| source.version), base.blob(&path).cloned());
                    earlier.brought.push(Brought { path: folder.join(path).into(), version, base });
                }
                Result::<_>::Ok((history, earlier))
            })
            .await?;
        }
        if !earlier.brought.is_empty() {
            history.applies.push(earlier);
            history = blocking(move || history.save().map(|()| history)).await?;
            let mut record = WorktreeRecord::load(worktree).await?;
            record.parts.iter_mut().for_each(|part| part.applied = None);
            record.save(worktree).await?;
        }
        Ok(history)
    }

    pub fn save(&self) -> Result<()> {
        let list = self.folder.join(LIST);
        if self.applies.is_empty() {
            return unless_absent(fs::remove_file(&list)).during("remove", &list);
        }
        create_private_dir(&self.folder)?;
        write_atomic(&list, serde_json::to_vec(self).map_err(io::Error::from).during("write", &list)?.as_slice())
    }

    pub fn has_any(worktree: &Path) -> bool {
        exists(&Self::folder_of(worktree).join(LIST))
    }

    pub fn delete(worktree: &Path) -> Result<()> {
        let folder = Self::folder_of(worktree);
        unless_absent(fs::remove_dir_all(&folder)).during("remove", &folder)
    }

    /// The latest for each path.
    pub fn brought(&self) -> HashMap<&Path, &Brought> {
        self.applies.iter().flat_map(|applied| &applied.brought).map(|file| (Path::new(&file.path), file)).collect()
    }

    pub fn source(&self, version: &Version) -> VersionFile {
        VersionFile { version: version.clone(), file: self.folder.join(&version.hash) }
    }

    /// Saves a copy, and proves that it has the bytes that were read before.
    pub fn keep(&self, source: &VersionFile) -> Result<()> {
        let kept = self.source(&source.version).file;
        if exists(&kept) {
            return Ok(());
        }
        create_private_dir(&self.folder)?;
        let draft = self.folder.join("draft");
        let save = || {
            unless_absent(fs::remove_file(&draft))?;
            copy(&source.file, &draft)?;
            if VersionFile::read(draft.clone())?.version.hash != source.version.hash {
                return Err(io::Error::other("it changed while it was read. Try again"));
            }
            fs::rename(&draft, &kept)
        };
        save().during("save a copy of", &source.file)
    }
}
