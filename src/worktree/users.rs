//! Who uses a worktree now: children, worktrees that were made from it, and processes. All of this blocks.
//!
//! `<id>.users/` has a file for each user that we know of. None is taken at its word: a child must still hold its
//! lock, a process must still run, and a worktree must still be there.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::identity::entries;
use crate::error::{FileContext, Result, refusal};
use crate::store::{Bound, Lock, create_private_dir, new_id, read_json, write_unsynced};
use crate::text::one_line;
use crate::tree::{Process, processes_in_or_among};

const NAME_BYTES: usize = 32;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum User {
    Child {
        name: String,
        can_write: bool,
    },
    /// One that was made from this one, and whose work is applied to it.
    Worktree(PathBuf),
    /// Left running by a child. It may have moved to another folder since.
    Process(Process),
}

/// A child's place among the users, for as long as this lives.
pub struct Presence {
    _lock: Lock,
}

fn folder(worktree: &Path) -> PathBuf {
    worktree.with_extension("users")
}

/// Only with the worktree's lock, so that nothing is removing it meanwhile.
pub fn add(worktree: &Path, user: &User) -> Result<Presence> {
    create_private_dir(&folder(worktree))?;
    let file = folder(worktree).join(new_id());
    let lock = Lock::try_take(&file.with_extension("lock"))?;
    let lock = lock.ok_or_else(|| refusal!(Busy, "Another process holds {}. Try again.", file.display()))?;
    let json = serde_json::to_vec(user).map_err(Into::into).during("write", &file)?;
    write_unsynced(&file, json.as_slice()).map(|()| Presence { _lock: lock })
}

pub fn forget(worktree: &Path) {
    let _ = fs::remove_dir_all(folder(worktree));
}

/// The names of the children in it now that can change it.
pub fn writers(worktree: &Path) -> Result<Vec<String>> {
    let name = |user| if let User::Child { name, can_write: true } = user { Some(name) } else { None };
    Ok(recorded(worktree)?.into_iter().filter_map(name).collect())
}

/// The names of all its users.
pub fn all(worktree: &Path) -> Result<Vec<String>> {
    let (mut names, mut left_running) = (Vec::new(), Vec::new());
    for user in recorded(worktree)? {
        match user {
            User::Child { name, .. } => names.push(name),
            User::Worktree(path) => names.push(format!("the worktree {}", path.display())),
            User::Process(process) => left_running.push(process),
        }
    }
    // A child's own processes would only repeat its name.
    if names.is_empty() && worktree.is_dir() {
        let processes = dunce::canonicalize(worktree).and_then(|real| processes_in_or_among(&real, &left_running));
        let describe = |Process { pid, name }| format!("process {pid} ({})", one_line(&name, NAME_BYTES));
        names.extend(processes.during("find the processes in", worktree)?.into_iter().map(describe));
    }
    Ok(names)
}

fn recorded(worktree: &Path) -> Result<Vec<User>> {
    let mut users = Vec::new();
    for file in entries(&folder(worktree)).into_iter().filter(|file| file.extension().is_none()) {
        let Ok(Some(user)) = read_json(&file, Bound::Record) else { continue };
        let is_there = match &user {
            User::Child { .. } => Lock::is_held(&file.with_extension("lock"))?,
            User::Worktree(path) => path.is_dir(),
            User::Process(_) => true,
        };
        users.extend(is_there.then_some(user));
    }
    Ok(users)
}
