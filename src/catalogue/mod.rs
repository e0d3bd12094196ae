//! Every run that can be known of, going on or stored: it lists them, and says which one a name means.
//!
//! Everything here blocks. A run that cannot be read is listed as damaged, and hides no other.

mod child;
pub mod conversation;
pub mod names;
pub mod pages;
mod selection;
#[cfg(test)]
mod tests;

pub use self::selection::{Filter, Recent};
use crate::error::Result;
use crate::runs::{Detail, Handle, Registry, RunRecord};
use crate::store::{AgentDir, sessions};
use crate::workflow::{self, Folder};

#[derive(Clone)]
pub struct Catalogue {
    agent_dir: AgentDir,
    /// What this host was running when the catalogue was opened, oldest first.
    running: Vec<Handle>,
}

impl Catalogue {
    pub fn new(agent_dir: &AgentDir, runs: &Registry) -> Self {
        Self { agent_dir: agent_dir.clone(), running: runs.running() }
    }

    /// What this host runs, without the children of workflows. It reads no file.
    pub fn running(&self) -> impl Iterator<Item = &Handle> {
        self.running.iter().filter(|run| run.parent().is_none())
    }

    /// Child sessions, ours and the old packages', newest first. Each is read when it is asked for.
    pub fn children<'a>(&self, filter: &'a Filter) -> impl Iterator<Item = RunRecord> + use<'a> {
        let glanced = sessions::all(&self.agent_dir).into_iter().map(child::glance);
        glanced
            .filter(|run| filter.admits_at_a_glance(&run.record))
            .map(child::Glance::complete)
            .filter(|run| filter.admits(run))
    }

    /// The one that changed last comes first.
    pub fn workflows(&self, detail: Detail) -> Result<impl Iterator<Item = RunRecord>> {
        let read = move |folder: Folder| {
            self.of_folder(&folder, detail).unwrap_or_else(|error| workflow::damaged(&folder, &error))
        };
        Ok(Folder::all(&self.agent_dir)?.into_iter().map(read))
    }

    pub fn workflow(&self, id: &str, detail: Detail) -> Result<RunRecord> {
        self.of_folder(&Folder::open(&self.agent_dir, id)?, detail)
    }

    /// A folder knows a call only once its child has started, so a run of this host is asked itself.
    fn of_folder(&self, folder: &Folder, detail: Detail) -> Result<RunRecord> {
        match self.running.iter().find(|run| run.id() == folder.id) {
            Some(run) => Ok(run.record_with(detail)),
            None => folder.record().map(|record| workflow::describe(folder, &record, detail)),
        }
    }

    /// A workflow's call as it is now, if its child has been resumed by itself since.
    pub fn resumed(&self, call: &RunRecord) -> Option<&Handle> {
        self.running().find(|run| call.path.is_some() && run.session() == call.path)
    }
}
