//! The run folder: its formats, its lock, and reading a run back. It uses nothing else of `workflow`,
//! and everything here blocks.
//!
//! `workflow.json` is written as a run starts and as it ends, and the journal covers the time
//! between. The host holds a lock throughout, so a record that says `running` while nobody holds the
//! lock belongs to a host that died. The lock file's time is the run's last sign of life.

mod basis;
mod call;
mod dialect;
mod digest;
mod export;
mod handoff;
mod journal;
mod record;
mod results;
mod return_value;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;

pub use self::basis::{Awaited, Basis, Dependency, EndState};
pub use self::call::{CallRecord, LINE_BYTES, RUN_ENDED, ReplayVerdict};
pub use self::dialect::{Dialect, DialectRule};
pub use self::digest::Digest;
pub use self::handoff::*;
pub use self::journal::{Journal, JournalLine};
pub use self::record::{CompletionSize, LatestLines, Repository, WorkflowRecord};
pub use self::results::{CallOutput, StoredOutput};
pub use self::return_value::{RESULT_JSON, ResultFiles, Returned, Text};
use crate::child::LastRun;
use crate::error::{Error, FileContext, Result, refusal, refuse};
use crate::runs::{Outcome, Status, millis};
use crate::store::sessions::Session;
use crate::store::{self, AgentDir, Bound, Lock, is_absent};
use crate::text::one_line;

const ID_PREFIX: &str = "wf_";
const ID_DIGITS: usize = 12;
const SCRIPT: &str = "script.js";
const ARGS: &str = "args.json";
const RECORD: &str = "workflow.json";
/// The record as it was at the start, for when `RECORD` is damaged.
const FIRST_RECORD: &str = "start.json";
const END_STATE: &str = "end-state.json";
const LOCK: &str = "lock";

#[derive(Clone, Debug)]
pub struct Folder {
    pub id: String,
    pub path: PathBuf,
}

/// The folder and the record of a run, finished or not.
pub fn stored_record(agent_dir: &AgentDir, run_id: &str) -> Result<(Folder, WorkflowRecord)> {
    let folder = Folder::open(agent_dir, run_id)?;
    folder.record().map(|record| (folder, record))
}

fn is_run_id(text: &str) -> bool {
    let digits = text.strip_prefix(ID_PREFIX).unwrap_or_default();
    digits.len() == ID_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

impl Folder {
    /// Chooses an id. Nothing is on disk before [`Self::create`].
    pub fn new(agent_dir: &AgentDir) -> Self {
        Self::at(agent_dir, format!("{ID_PREFIX}{}", store::new_id()))
    }

    /// The run counts as alive until the lock is dropped. A failure leaves nothing behind.
    pub fn create(&self, script: &str, args: &str, record: &WorkflowRecord) -> Result<(Lock, Journal)> {
        let create = || {
            store::create_private_dir(&self.results())?;
            let lock = self.take_lock()?;
            let journals = [(journal::SETTLED_FILE, ""), (journal::STARTED_FILE, "")];
            for (name, content) in [(SCRIPT, script), (ARGS, args)].into_iter().chain(journals) {
                store::write_atomic(&self.path.join(name), content.as_bytes())?;
            }
            store::write_json(&self.path.join(FIRST_RECORD), record)?;
            self.write_record(record)?;
            Ok((lock, Journal::open(&self.path)?))
        };
        create().inspect_err(|_| drop(fs::remove_dir_all(&self.path)))
    }

    fn take_lock(&self) -> Result<Lock> {
        // Nobody else takes this lock, but someone who lists the runs shares it for an instant.
        loop {
            match Lock::try_take(&self.lock_file())? {
                Some(lock) => return Ok(lock),
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    pub fn open(agent_dir: &AgentDir, run_id: &str) -> Result<Self> {
        let run_id = run_id.trim();
        if !is_run_id(run_id) {
            refuse!(
                Invalid,
                "\"{}\" is not a run id, which is {ID_PREFIX} and {ID_DIGITS} hex digits.",
                one_line(run_id, 80)
            );
        }
        let folder = Self::at(agent_dir, run_id.to_owned());
        if !folder.path.is_dir() {
            refuse!(NotFound, "There is no run {run_id} in {}.", agent_dir.workflows().display());
        }
        Ok(folder)
    }

    /// Every run, the one that changed last first.
    pub fn all(agent_dir: &AgentDir) -> Result<Vec<Self>> {
        let root = agent_dir.workflows();
        let files = match fs::read_dir(&root).and_then(Iterator::collect::<std::io::Result<Vec<_>>>) {
            Err(error) if is_absent(&error) => Vec::new(),
            listed => listed.during("list", &root)?,
        };
        let ids = files.iter().filter_map(|file| file.file_name().into_string().ok()).filter(|name| is_run_id(name));
        let mut folders: Vec<_> = ids.map(|id| Self::at(agent_dir, id)).collect();
        folders.sort_by_cached_key(|folder| Reverse(folder.path.metadata().and_then(|meta| meta.modified()).ok()));
        Ok(folders)
    }

    fn at(agent_dir: &AgentDir, id: String) -> Self {
        Self { path: agent_dir.workflows().join(&id), id }
    }

    pub fn results(&self) -> PathBuf {
        self.path.join("results")
    }

    pub fn lock_file(&self) -> PathBuf {
        self.path.join(LOCK)
    }

    /// Whether a host is carrying the run out.
    pub fn is_live(&self) -> Result<bool> {
        Lock::is_held(&self.lock_file())
    }

    /// The files that name the sessions of its children. Some may not exist.
    pub fn files_naming_sessions(&self) -> Vec<PathBuf> {
        [RECORD, journal::SETTLED_FILE, journal::STARTED_FILE].map(|name| self.path.join(name)).into()
    }

    pub fn show_sign_of_life(&self) {
        // Without it a resume after a crash goes by an earlier time, and replays less.
        let _ =
            File::options().write(true).open(self.lock_file()).and_then(|file| file.set_modified(SystemTime::now()));
    }

    /// People edit the stored script before they resume.
    pub fn script(&self) -> Result<String> {
        let path = self.path.join(SCRIPT);
        store::read_edited(&path)?
            .ok_or_else(|| refusal!(NotFound, "{} is gone. Give the script again.", path.display()))
    }

    pub fn args(&self) -> Result<String> {
        store::read_text(&self.path.join(ARGS), Bound::Summary)
    }

    pub fn journal(&self) -> Result<Vec<JournalLine>> {
        journal::settled(&self.path)
    }

    /// `None` for a run that had no chance to write it. File times decide then, as they do if it is damaged.
    pub fn end_state(&self) -> Option<EndState> {
        store::read_json(&self.path.join(END_STATE), Bound::Summary).ok()?
    }

    pub fn write_end_state(&self, left: &EndState) -> Result<()> {
        store::write_json(&self.path.join(END_STATE), left)
    }

    pub fn write_record(&self, record: &WorkflowRecord) -> Result<()> {
        store::write_json(&self.path.join(RECORD), record)
    }

    /// For a run that has no end on record, the calls come from the journal.
    pub fn record(&self) -> Result<WorkflowRecord> {
        // Asked first: a run that ends in between has written its final record by the time we read it.
        let is_live = self.is_live()?;
        let (mut record, trouble) = match self.read_record(RECORD)? {
            Some(record) => (record, "The host ended while the run was in progress."),
            None => (
                self.read_record(FIRST_RECORD)?.unwrap_or_else(|| WorkflowRecord::new(self.id.clone(), None)),
                "The run's workflow.json is damaged or gone. Its calls are taken from its journal.",
            ),
        };
        if record.status == Status::Running {
            self.add_calls(&mut record)?;
            if !is_live {
                self.close_after_crash(&mut record, trouble);
            }
        }
        Ok(record)
    }

    /// As the run began, if that can still be read.
    pub fn first_record(&self) -> WorkflowRecord {
        self.read_record(FIRST_RECORD).ok().flatten().unwrap_or_else(|| WorkflowRecord::new(self.id.clone(), None))
    }

    fn add_calls(&self, record: &mut WorkflowRecord) -> Result<()> {
        let mut calls: Vec<_> = self.journal()?.into_iter().map(|line| line.call).collect();
        calls.sort_by_key(|call| call.id);
        let settled: HashSet<_> = calls.iter().map(|call| (call.id, call.started_at)).collect();
        record.unfinished = journal::started(&self.path)?;
        record.unfinished.retain(|child| !settled.contains(&(child.id, child.started_at)));
        record.agents.clear();
        for title in record.unfinished.iter().filter_map(|child| child.phase.clone()).collect::<Vec<_>>() {
            record.announce_phase(&title, "");
        }
        calls.into_iter().for_each(|call| record.add_agent(call));
        Ok(())
    }

    fn close_after_crash(&self, record: &mut WorkflowRecord, trouble: &str) {
        let touched = self.lock_file().metadata().and_then(|file| file.modified()).unwrap_or(UNIX_EPOCH);
        let signs = record.agents.iter().filter_map(|call| call.ended_at).chain([millis(touched)]);
        let ended_at = signs.max().unwrap_or_default();
        let status = Outcome::HOST_DIED.status();
        for child in &mut record.unfinished {
            child.fail(status, RUN_ENDED);
            child.ended_at = Some(ended_at);
            let last_run = child.session.as_ref().and_then(|session| LastRun::read(&Session::at(session)));
            if let Some(last_run) = last_run {
                child.usage += last_run.usage_of(&format!("{}/{}", self.id, child.id));
            }
            child.worktree.take_if(|work| work.path.try_exists().is_ok_and(|exists| !exists));
        }
        record.started_at = record.started_at.min(ended_at);
        record.close(status, Some(trouble.to_owned()), ended_at);
    }

    /// `None` for a file that is damaged or gone.
    fn read_record(&self, name: &str) -> Result<Option<WorkflowRecord>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = self.path.join(name);
        match store::read_json(&path, Bound::Summary) {
            Ok(Some(Versioned { version })) if version > record::VERSION => {
                refuse!(
                    Unsupported,
                    "{} has format {version}, from a newer pi-subagent-host. Update this one.",
                    path.display()
                )
            }
            Ok(None) | Err(Error::Damaged { .. }) => Ok(None),
            Ok(Some(_)) => Ok(store::read_json(&path, Bound::Summary).ok().flatten()),
            Err(_) if path.is_dir() => Ok(None),
            Err(error) => Err(error),
        }
    }
}
