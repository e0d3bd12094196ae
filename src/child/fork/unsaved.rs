//! Under `--no-session`, a fork is a file only because Pi can open nothing else. It is deleted when its host ends,
//! with its own forks and all that holds their results.
//!
//! The host keeps a list: a folder with one empty file for each thing to delete, and a lock beside it. The list of a
//! host that was killed is carried out by the next host to start.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::error::{FileContext, Result};
use crate::store::sessions::{self, Session};
use crate::store::{AgentDir, Lock, create_private_dir, is_absent, new_id};

pub struct Unsaved {
    agent_dir: AgentDir,
    /// This host's list, once it has one.
    own: Mutex<Option<(PathBuf, Lock)>>,
}

/// What holds a copy of a conversation, or may quote one.
pub enum Holder<'a> {
    Session(&'a Session),
    Workflow(&'a str),
    /// The results of background runs, by the id of the session that they are for.
    Deliveries(&'a str),
}

impl Holder<'_> {
    /// A kind and a folder's name, so that no list can lead outside our own folders.
    fn entry(&self) -> Option<String> {
        let (kind, folder) = match self {
            Self::Session(session) => ("session", session.path().parent()?),
            Self::Workflow(id) => ("workflow", Path::new(id)),
            Self::Deliveries(id) => ("deliveries", Path::new(id)),
        };
        Some(format!("{kind}-{}", folder.file_name()?.to_str()?))
    }
}

impl Unsaved {
    pub fn new(agent_dir: AgentDir) -> Self {
        let unsaved = Self { agent_dir, own: Mutex::default() };
        unsaved.delete_abandoned();
        unsaved
    }

    fn root(&self) -> PathBuf {
        self.agent_dir.own().join("unsaved")
    }

    fn lists(&self) -> impl Iterator<Item = PathBuf> {
        entries(&self.root()).filter(|path| path.is_dir())
    }

    /// Made at the first call.
    pub fn own_list(&self) -> Result<PathBuf> {
        let mut own = self.own.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((list, _)) = &*own {
            return Ok(list.clone());
        }
        let list = self.root().join(new_id());
        create_private_dir(&self.root())?;
        // The lock comes first, so that no other host takes the list for abandoned.
        *own = Lock::try_take(&list.with_extension("lock"))?.map(|lock| (list.clone(), lock));
        Ok(list)
    }

    /// The list, of any host, that has this session.
    pub fn list_with(&self, session: &Session) -> Option<PathBuf> {
        let entry = Holder::Session(session).entry()?;
        self.lists().find(|list| list.join(&entry).exists())
    }

    pub fn enter(list: &Path, holder: &Holder) -> Result<()> {
        let Some(path) = holder.entry().map(|entry| list.join(entry)) else { return Ok(()) };
        create_private_dir(list)?;
        File::create(&path).map(drop).during("write", &path)
    }

    /// For when no child of this host is left.
    pub fn delete(&self) {
        drop(self.own.lock().unwrap_or_else(PoisonError::into_inner).take());
        self.delete_abandoned();
    }

    /// What cannot be deleted now stays on its list, for the next host.
    fn delete_abandoned(&self) {
        for list in self.lists() {
            let lock_path = list.with_extension("lock");
            let Ok(Some(_lock)) = Lock::try_take(&lock_path) else { continue };
            for entry in entries(&list) {
                match self.folder_of(&entry).map_or(Ok(()), fs::remove_dir_all) {
                    Err(error) if !is_absent(&error) => {
                        tracing::warn!(%error, "an unsaved conversation is still on disk")
                    }
                    _ => drop(fs::remove_file(entry)),
                }
            }
            let _ = fs::remove_dir(&list).and_then(|()| fs::remove_file(lock_path));
        }
    }

    fn folder_of(&self, entry: &Path) -> Option<PathBuf> {
        let (kind, name) = entry.file_name()?.to_str()?.split_once('-')?;
        let root = match kind {
            "session" => sessions::root(&self.agent_dir),
            "workflow" => self.agent_dir.workflows(),
            "deliveries" => self.agent_dir.deliveries(),
            _ => return None,
        };
        Some(root.join(Path::new(name).file_name()?))
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_list_of_a_host_that_has_gone_is_carried_out() {
        let home = tempfile::tempdir().unwrap();
        let agent_dir = AgentDir::at(home.path()).unwrap();
        let [fork, other] = [(); 2].map(|()| Session::fresh(&agent_dir));
        for session in [&fork, &other] {
            session.create_folder().unwrap();
            fs::write(session.path(), "words").unwrap();
        }
        let killed = Unsaved::new(agent_dir.clone());
        let list = killed.own_list().unwrap();
        Unsaved::enter(&list, &Holder::Session(&fork)).unwrap();
        fs::write(list.join("session-"), "").unwrap();

        assert_eq!(Unsaved::new(agent_dir.clone()).list_with(&fork), Some(list));
        assert!(fork.exists());
        drop(killed);
        let next = Unsaved::new(agent_dir);
        assert!(!fork.exists() && other.exists());
        assert_eq!(entries(&next.root()).count(), 0);
    }

    #[test]
    fn a_stored_list_is_carried_out() {
        let home = tempfile::tempdir().unwrap();
        let list = home.path().join("pi-subagent-host/unsaved/0123456789ab");
        fs::create_dir_all(&list).unwrap();
        let named: Vec<_> =
            include_str!("../../../fixtures/unsaved-1.txt").lines().map(|line| line.split_once(' ').unwrap()).collect();
        for (entry, folder) in &named {
            fs::write(list.join(entry), "").unwrap();
            fs::create_dir_all(home.path().join(folder)).unwrap();
        }
        Unsaved::new(AgentDir::at(home.path()).unwrap());
        assert_eq!(named.iter().map(|(_, folder)| home.path().join(folder).exists()).collect::<Vec<_>>(), [false; 3]);
    }
}
