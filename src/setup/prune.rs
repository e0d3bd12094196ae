//! Deletes old child sessions, workflow runs, delivery records and what `discard` kept.
//!
//! The unit is the folder of one run, and any doubt keeps all of it: a held lock, a mention in an
//! undelivered result or in a workflow that is still needed, a link, a git checkout, or a file that
//! cannot be examined. A folder's locks are held while it is deleted, so a resume cannot slip in.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

use crate::delivery;
use crate::error::{Error, FileContext, Result};
use crate::store::sessions::{self, Session};
use crate::store::{AgentDir, Bound, Lock, is_absent, open_file};
use crate::workflow::Folder;
use crate::worktree::{self, Worktree};

/// No file system has a longer name.
const NAME_BYTES: usize = 255;
const RUNNING: &str = "it is running";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PruneMode {
    List,
    Delete,
}

#[derive(Debug, Default)]
pub struct Pruned {
    /// With its size in bytes.
    pub old: Vec<(PathBuf, u64)>,
    /// Old enough, with the reason why it stays.
    pub kept: Vec<(PathBuf, &'static str)>,
    pub failures: Vec<Error>,
}

/// A folder or file that is deleted whole or not at all.
enum Item {
    Sessions(Vec<Session>),
    Run(Folder),
    DeliveredResult,
    /// What `discard` kept, after the time that it promised.
    Discarded,
}

pub fn prune(agent_dir: &AgentDir, age: Duration, action: PruneMode) -> Result<Pruned> {
    let (runs, deliveries) = (Folder::all(agent_dir)?, delivery::stored(agent_dir)?);
    let mut needed = Mentions::default();
    deliveries.owed.iter().try_for_each(|result| needed.scan(result))?;
    for run in &runs {
        if needed.names(&run.path) || run.is_live()? {
            run.files_naming_sessions().iter().try_for_each(|file| needed.scan(file))?;
        }
    }

    let mut in_worktrees = Mentions::default();
    worktree::records_in_use(agent_dir).iter().try_for_each(|record| in_worktrees.scan(record))?;

    let sessions = sessions_by_folder(agent_dir).into_iter().map(|(path, sessions)| (path, Item::Sessions(sessions)));
    let runs = runs.into_iter().map(|run| (run.path.clone(), Item::Run(run)));
    let delivered = deliveries.delivered.into_iter().map(|path| (path, Item::DeliveredResult));
    let discarded = worktree::expired(agent_dir, age).into_iter().map(|path| (path, Item::Discarded));
    let mut pruned = Pruned::default();
    for (path, item) in sessions.chain(runs).chain(delivered).chain(discarded) {
        let mut visit = || -> Result<()> {
            let contents = FolderUse::of(&path).during("examine", &path)?;
            if !matches!(item, Item::Discarded) && !contents.modified.elapsed().is_ok_and(|elapsed| elapsed >= age) {
                return Ok(());
            }
            match item.reason_to_keep(&path, &contents, &needed, &in_worktrees)? {
                Some(reason) => pruned.kept.push((path.clone(), reason)),
                None if action == PruneMode::Delete && !item.delete(&path)? => {
                    pruned.kept.push((path.clone(), RUNNING))
                }
                None => pruned.old.push((path.clone(), contents.bytes)),
            }
            Ok(())
        };
        if let Err(failure) = visit() {
            pruned.failures.push(failure);
        }
    }
    Ok(pruned)
}

fn sessions_by_folder(agent_dir: &AgentDir) -> BTreeMap<PathBuf, Vec<Session>> {
    let mut by_folder: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for found in sessions::all(agent_dir) {
        by_folder
            .entry(found.path.with_file_name("").components().collect())
            .or_default()
            .push(Session::at(found.path));
    }
    by_folder
}

impl Item {
    fn sessions(&self) -> &[Session] {
        if let Self::Sessions(sessions) = self { sessions } else { &[] }
    }

    fn is_running(&self) -> Result<bool> {
        match self {
            Self::Sessions(sessions) => sessions.iter().try_fold(false, |any, session| Ok(any || session.is_locked()?)),
            Self::Run(run) => run.is_live(),
            Self::DeliveredResult | Self::Discarded => Ok(false),
        }
    }

    fn reason_to_keep(
        &self,
        path: &Path,
        contents: &FolderUse,
        needed: &Mentions,
        in_worktrees: &Mentions,
    ) -> Result<Option<&'static str>> {
        Ok(if matches!(self, Self::Discarded) {
            None
        } else if contents.is_foreign {
            Some("a link or a git checkout is part of it")
        } else if self.is_running()? {
            Some(RUNNING)
        } else if in_worktrees.names(path) || self.sessions().iter().any(names_a_worktree) {
            Some("its worktree is still there; apply or discard it first")
        } else {
            needed.names(path).then_some("an undelivered result or a running workflow names it")
        })
    }

    /// False if a resume took one of its sessions in the meantime.
    fn delete(&self, path: &Path) -> Result<bool> {
        let locks = self.sessions().iter().map(Session::try_lock);
        let Some(locks) = locks.collect::<Result<Option<Vec<Lock>>>>()? else { return Ok(false) };
        let mut removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        drop(locks);
        // Some file systems of Windows list a deleted file until it is closed, as the locks now are.
        if cfg!(windows) && removed.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty) {
            removed = fs::remove_dir_all(path);
        }
        removed.map(|()| true).during("delete", path)
    }
}

/// `diff`, `apply` and `discard` find a worktree through its session.
fn names_a_worktree(session: &Session) -> bool {
    let worktree = session.metadata().and_then(|metadata| metadata.worktree::<Worktree>());
    matches!(worktree, Ok(Some(worktree)) if worktree.path.try_exists().unwrap_or(true))
}

/// Every word that could be a folder's name, from the files that are still needed. Reading them as
/// words, not by their formats, also protects what a damaged or a newer file names.
#[derive(Default)]
struct Mentions(HashSet<Vec<u8>>);

impl Mentions {
    fn scan(&mut self, path: &Path) -> Result<()> {
        let file = match open_file(path) {
            Err(error) if is_absent(&error) => return Ok(()),
            opened => opened.during("read", path)?,
        };
        let mut word = Vec::new();
        for byte in BufReader::new(file).take(Bound::Journal as u64).bytes().chain([Ok(b'\n')]) {
            match byte.during("read", path)? {
                b'/' | b'\\' | b'"' | b' ' | b'=' | b']' | b'\n' => drop(self.0.insert(std::mem::take(&mut word))),
                byte if word.len() <= NAME_BYTES => word.push(byte),
                _ => {}
            }
        }
        Ok(())
    }

    fn names(&self, folder: &Path) -> bool {
        folder.file_name().is_some_and(|name| self.0.contains(name.as_encoded_bytes()))
    }
}

struct FolderUse {
    bytes: u64,
    /// Of the newest file. Folders and locks do not count, since a refused resume touches them.
    modified: SystemTime,
    /// Whether a link or a git checkout is part of it.
    is_foreign: bool,
}

impl FolderUse {
    fn of(root: &Path) -> io::Result<Self> {
        let is_foreign = root.parent().is_some_and(Path::is_symlink);
        let mut contents = Self { bytes: 0, modified: SystemTime::UNIX_EPOCH, is_foreign };
        for entry in WalkDir::new(root).follow_root_links(false) {
            let entry = entry?;
            let is_lock = entry.file_name().to_string_lossy().rsplit('.').next() == Some("lock");
            if entry.path_is_symlink() || entry.file_name() == ".git" {
                contents.is_foreign = true;
            } else if entry.file_type().is_file() && !is_lock {
                let metadata = entry.metadata()?;
                contents.bytes += metadata.len();
                contents.modified = contents.modified.max(metadata.modified()?);
            }
        }
        Ok(contents)
    }
}
