//! The run folder: its names, its lock, and reading a run back.
//!
//! `workflow.json` is written as a run starts and as it ends, and the journal covers the time
//! between. The host holds a lock throughout, so a record that says `running` while nobody holds the
//! lock belongs to a host that died.

mod dialect;

use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::PathBuf;

use serde::Deserialize;

pub use self::dialect::{Dialect, DialectRule};
use super::journal;
use super::record::{Record, VERSION};
use crate::error::{FileContext, Result, refusal, refuse};
use crate::store::{self, AgentDir, Lock};
use crate::subagent::Status;
use crate::text::one_line;

const ID_PREFIX: &str = "wf_";
const ID_DIGITS: usize = 12;
const SCRIPT: &str = "script.js";
const ARGS: &str = "args.json";
const RECORD: &str = "workflow.json";
const LOCK: &str = "lock";

#[derive(Clone, Debug)]
pub struct Folder {
    pub id: String,
    pub path: PathBuf,
}

/// The folder and the record of a run, finished or not.
pub fn stored_record(agent_dir: &AgentDir, run_id: &str) -> Result<(Folder, Record)> {
    let folder = Folder::open(agent_dir, run_id)?;
    folder.record().map(|record| (folder, record))
}

fn is_run_id(text: &str) -> bool {
    let digits = text.strip_prefix(ID_PREFIX).unwrap_or_default();
    digits.len() == ID_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

impl Folder {
    /// The run counts as alive until the returned file is closed.
    pub fn create(agent_dir: &AgentDir, script: &str, args: &str) -> Result<(Self, File)> {
        let folder = Self::at(agent_dir, format!("{ID_PREFIX}{}", store::new_id()));
        store::create_private_dir(&folder.results())?;
        for (name, content) in [(SCRIPT, script), (ARGS, args), (journal::FILE, ""), (LOCK, "")] {
            store::write_atomic(&folder.path.join(name), content.as_bytes())?;
        }
        let path = folder.path.join(LOCK);
        let lock = File::options().write(true).open(&path).and_then(|file| file.lock().map(|()| file));
        Ok((folder, lock.during("lock", &path)?))
    }

    pub fn open(agent_dir: &AgentDir, run_id: &str) -> Result<Self> {
        let run_id = run_id.trim();
        if !is_run_id(run_id) {
            refuse!("\"{}\" is not a run id, which is {ID_PREFIX} and {ID_DIGITS} hex digits.", one_line(run_id, 80));
        }
        let folder = Self::at(agent_dir, run_id.to_owned());
        if !folder.path.is_dir() {
            refuse!("There is no run {run_id} in {}.", agent_dir.workflows().display());
        }
        Ok(folder)
    }

    /// Every run, the one that changed last first.
    pub fn all(agent_dir: &AgentDir) -> Vec<Self> {
        let entries = fs::read_dir(agent_dir.workflows()).into_iter().flatten().flatten();
        let ids = entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| is_run_id(name));
        let mut folders: Vec<_> = ids.map(|id| Self::at(agent_dir, id)).collect();
        folders.sort_by_cached_key(|folder| Reverse(folder.path.metadata().and_then(|meta| meta.modified()).ok()));
        folders
    }

    fn at(agent_dir: &AgentDir, id: String) -> Self {
        Self { path: agent_dir.workflows().join(&id), id }
    }

    pub fn results(&self) -> PathBuf {
        self.path.join("results")
    }

    /// People edit the stored script before they resume.
    pub fn script(&self) -> Result<String> {
        let path = self.path.join(SCRIPT);
        store::read_edited(&path)?.ok_or_else(|| refusal!("{} is gone. Give the script again.", path.display()))
    }

    pub fn args(&self) -> Result<String> {
        let path = self.path.join(ARGS);
        fs::read_to_string(&path).during("read", &path)
    }

    pub fn write_record(&self, record: &Record) -> Result<()> {
        store::write_json(&self.path.join(RECORD), record)
    }

    /// For a run that has not ended, the agents are those that have settled.
    pub fn record(&self) -> Result<Record> {
        // Asked first: a run that ends in between has written its final record by the time we read it.
        let is_alive = Lock::is_held(&self.path.join(LOCK))?;
        let mut record = self.written_record()?;
        if record.status == Status::Running {
            let mut entries = journal::read(&self.path)?;
            entries.sort_by_key(|entry| entry.agent.id);
            entries.into_iter().for_each(|entry| record.add_agent(entry.agent));
            if !is_alive {
                let last_sign = record.agents.iter().filter_map(|agent| agent.ended_at).max();
                let error = "The host ended while the run was in progress.".to_owned();
                record.close(Status::Interrupted, Some(error), last_sign.unwrap_or(record.started_at));
            }
        }
        Ok(record)
    }

    fn written_record(&self) -> Result<Record> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = self.path.join(RECORD);
        let json = fs::read(&path).during("read", &path)?;
        let damaged = |error| refusal!("{} is damaged: {error}.", path.display());
        let Versioned { version } = serde_json::from_slice(&json).map_err(damaged)?;
        if version > VERSION {
            refuse!("{} has format {version}, from a newer pi-subagent-host. Update this one.", path.display());
        }
        serde_json::from_slice(&json).map_err(damaged)
    }
}
