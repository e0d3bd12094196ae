//! Deletes old child sessions, workflow runs and delivery records.
//!
//! The unit is the folder of one run, and any doubt keeps all of it: a held lock, a mention in an
//! undelivered result or in a workflow that is still needed, a link, a git checkout, or a file that
//! cannot be examined. A folder's locks are held while it is deleted, so a resume cannot slip in.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::error::{Error, FileContext, Result};
use crate::git::Worktree;
use crate::store::sessions::{self, Session};
use crate::store::{AgentDir, Lock, is_absent};

/// The files of a workflow run that name the sessions of its children.
const RUN_RECORDS: [&str; 2] = ["workflow.json", "journal.jsonl"];
const RUN_LOCK: &str = "lock";
const RUNNING: &str = "it is running";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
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

pub fn prune(agent_dir: &AgentDir, age: Duration, action: Action) -> Result<Pruned> {
    let mut runs = entries(&agent_dir.workflows())?;
    runs.retain(|run| run.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"wf_")));
    let sessions: BTreeSet<_> =
        sessions::all(agent_dir).iter().filter_map(|found| Some(found.path.parent()?.to_owned())).collect();

    let mut needed = Mentions::default();
    let mut delivered = Vec::new();
    for owner in entries(&agent_dir.deliveries())? {
        entries(&owner.join("pending"))?.iter().try_for_each(|result| needed.scan(result))?;
        if !owner.is_symlink() {
            delivered.extend(entries(&owner.join("delivered"))?);
        }
    }
    for run in &runs {
        if needed.names(run) || Lock::is_held(&run.join(RUN_LOCK))? {
            RUN_RECORDS.iter().try_for_each(|record| needed.scan(&run.join(record)))?;
        }
    }

    let mut pruned = Pruned::default();
    for path in sessions.into_iter().chain(runs).chain(delivered) {
        let mut visit = || -> Result<()> {
            let contents = Contents::of(&path).during("examine", &path)?;
            if !contents.modified.elapsed().is_ok_and(|elapsed| elapsed >= age) {
                return Ok(());
            }
            match contents.reason_to_keep(&path, &needed)? {
                Some(reason) => pruned.kept.push((path.clone(), reason)),
                None if action == Action::Delete && !contents.delete(&path)? => {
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

/// `diff`, `apply` and `discard` find a worktree through its session.
fn has_worktree(transcript: &Path) -> bool {
    let worktree = Session::at(transcript).metadata().and_then(|metadata| metadata.worktree::<Worktree>());
    matches!(worktree, Ok(Some(worktree)) if worktree.path.try_exists().unwrap_or(true))
}

/// Nothing for a link, or for what is not a folder.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.is_symlink() || !folder.is_dir() {
        return Ok(Vec::new());
    }
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
    list().during("list", folder)
}

/// Every word that could be a folder's name, from the files that are still needed. Reading them as
/// words, not by their formats, also protects what a damaged or a newer file names.
#[derive(Default)]
struct Mentions(HashSet<Vec<u8>>);

impl Mentions {
    fn scan(&mut self, path: &Path) -> Result<()> {
        let file = match File::open(path) {
            Err(error) if is_absent(&error) => return Ok(()),
            opened => opened.during("read", path)?,
        };
        for line in BufReader::new(file).split(b'\n') {
            let line = line.during("read", path)?;
            self.0.extend(line.split(|byte| b"/\\\" =]".contains(byte)).map(<[u8]>::to_vec));
        }
        Ok(())
    }

    fn names(&self, folder: &Path) -> bool {
        folder.file_name().is_some_and(|name| self.0.contains(name.as_encoded_bytes()))
    }
}

struct Contents {
    bytes: u64,
    /// Of the newest file. Folders and locks do not count, since a refused resume touches them.
    modified: SystemTime,
    locks: Vec<PathBuf>,
    transcripts: Vec<PathBuf>,
    is_foreign: bool,
}

impl Contents {
    fn of(root: &Path) -> io::Result<Self> {
        let mut contents = Self {
            bytes: 0,
            modified: SystemTime::UNIX_EPOCH,
            locks: Vec::new(),
            transcripts: Vec::new(),
            is_foreign: root.parent().is_some_and(Path::is_symlink),
        };
        let mut waiting = vec![root.to_owned()];
        while let Some(path) = waiting.pop() {
            let metadata = path.symlink_metadata()?;
            let has_extension = |wanted: &str| path.extension().is_some_and(|extension| extension == wanted);
            if metadata.is_symlink() || path.ends_with(".git") {
                contents.is_foreign = true;
            } else if metadata.is_dir() {
                fs::read_dir(&path)?.try_for_each(|entry| entry.map(|entry| waiting.push(entry.path())))?;
            } else if path.ends_with(RUN_LOCK) || has_extension("lock") {
                contents.locks.push(path);
            } else {
                contents.bytes += metadata.len();
                contents.modified = contents.modified.max(metadata.modified()?);
                contents.transcripts.extend(has_extension("jsonl").then_some(path));
            }
        }
        Ok(contents)
    }

    fn reason_to_keep(&self, path: &Path, needed: &Mentions) -> Result<Option<&'static str>> {
        if self.is_foreign {
            return Ok(Some("a link or a git checkout is part of it"));
        }
        for lock in &self.locks {
            if Lock::is_held(lock)? {
                return Ok(Some(RUNNING));
            }
        }
        if self.transcripts.iter().any(|transcript| has_worktree(transcript)) {
            return Ok(Some("its worktree is still there; apply or discard the work first"));
        }
        Ok(needed.names(path).then_some("an undelivered result or a running workflow names it"))
    }

    /// False if a resume took one of its sessions in the meantime.
    fn delete(&self, path: &Path) -> Result<bool> {
        let locks = self.transcripts.iter().map(|transcript| Session::at(transcript).try_lock());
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
