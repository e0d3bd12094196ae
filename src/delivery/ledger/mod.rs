//! The background runs of one parent session. Every call here blocks.
//!
//! 1. As a run starts, its host locks `pending/<id>.lock` and writes `pending/<id>.json`.
//! 2. As a child ends, the host writes its answer to `<id>.txt`, and the record again.
//! 3. When the session holds the result, the host moves both to `delivered/`, and lets go of the lock.
//!
//! The lock is a claim: only its holder may deliver the result. So the Pi that started a run gets it for as long
//! as that Pi lives, and then the first one to look. A free lock on an unfinished run means that its host died.

mod files;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::files::{DELIVERED, ID_BYTES, PENDING, RecordFile, entries, ids_in, is_file_name, record_in};
pub use self::files::{Wakes, owed_runs, stored};
use crate::budget::{Keep, TextLimit};
use crate::catalogue::names::KnownRun;
use crate::child::Ending;
use crate::error::{Error, FileContext, Result, refusal, refuse};
use crate::runs::Status;
use crate::store::{AgentDir, Answer, Lock, create_private_dir, is_absent, write_atomic, write_json};
use crate::text::one_line;
use crate::workflow::Completion;

/// This much of an answer stays in memory when the disk will not take it.
const UNSAVED_BYTES: usize = 1024 * 1024;

#[derive(Clone)]
pub struct Ledger {
    pending: PathBuf,
    delivered: PathBuf,
    memory: Arc<Mutex<Memory>>,
}

#[derive(Default)]
struct Memory {
    claims: HashMap<String, Custody>,
    /// Results that the disk would not take, with their answers.
    unsaved: HashMap<String, (Ending, String)>,
    /// Workflows whose folders do not say how they ended.
    unsaved_workflows: HashMap<String, Arc<Completion>>,
    /// With no Pi to deliver to, the claim on a result is given up as soon as it is stored.
    is_unattended: bool,
}

struct Custody {
    _lock: Lock,
    stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Running,
    /// Another host has the claim. The run may be going on there, or be about to reach that host's Pi.
    Elsewhere,
    /// Its files could not be examined, for this reason.
    Unknown(String),
    Undelivered,
    Delivered,
}

#[derive(Clone, Debug)]
pub struct LedgerEntry {
    pub id: String,
    pub stage: Stage,
    /// `None` for a workflow. The status of a child whose host died is still `Running`.
    pub child: Option<Ending>,
    pub wakes: Wakes,
}

impl From<LedgerEntry> for KnownRun {
    fn from(LedgerEntry { id, child, .. }: LedgerEntry) -> Self {
        let ending = child.unwrap_or_default();
        Self { id, label: ending.label, session: ending.session }
    }
}

impl LedgerEntry {
    pub fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Undelivered | Stage::Delivered)
    }

    pub fn has_lost_its_host(&self) -> bool {
        self.has_ended() && self.child.as_ref().is_some_and(|ending| ending.stats.status == Status::Running)
    }
}

impl Ledger {
    /// Touches no file.
    pub fn of(agent_dir: &AgentDir, session_id: &str) -> Result<Self> {
        if !is_file_name(session_id) {
            let id = one_line(session_id, ID_BYTES);
            refuse!(
                Unsupported,
                "A session with the id \"{id}\" cannot have background runs. Wait for the run instead."
            );
        }
        Ok(Self::at(agent_dir.deliveries().join(session_id)))
    }

    fn at(folder: PathBuf) -> Self {
        Self { pending: folder.join(PENDING), delivered: folder.join(DELIVERED), memory: Arc::default() }
    }

    /// The ledger of whichever session has this run, and the run's record. Nothing is claimed.
    pub fn owning(agent_dir: &AgentDir, id: &str) -> Result<Option<(Self, LedgerEntry)>> {
        let mut ledgers = entries(&agent_dir.deliveries())?.into_iter().map(Self::at);
        Ok(ledgers.find_map(|ledger| ledger.peek(id).map(|record| (ledger, record))))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Both at once, so that a disk that fills up later cannot keep a result from being marked.
    pub fn create_folders(&self) -> Result<()> {
        create_private_dir(&self.pending).and_then(|()| create_private_dir(&self.delivered))
    }

    pub fn begin(&self, id: &str, child: Option<Ending>, wakes: Wakes) -> Result<()> {
        self.create_folders()?;
        let lock = Lock::try_take(&self.lock_path(id))?;
        let lock = lock.ok_or_else(|| refusal!(Busy, "There is a run {id} already. Try again."))?;
        write_json(&record_in(&self.pending, id), &RecordFile::new(id, child, wakes))?;
        self.memory().claims.insert(id.to_owned(), Custody { _lock: lock, stage: Stage::Running });
        Ok(())
    }

    /// Never fails: what the disk will not take is delivered from memory. So it is with a workflow.
    pub fn finish_child(&self, id: &str, ending: Ending, answer: Answer, wakes: Wakes) {
        let unsaved = self.store_child(id, ending, answer, wakes);
        self.memory().unsaved.extend(unsaved.map(|result| (id.to_owned(), result)));
        self.note_the_end(id);
    }

    pub fn finish_workflow(&self, agent_dir: &AgentDir, id: &str, completion: Arc<Completion>, wakes: Wakes) {
        // The record from the start differs only in whether it wakes.
        let _ = write_json(&record_in(&self.pending, id), &RecordFile::new(id, None, wakes));
        if !Completion::load(agent_dir, id).is_ok_and(|stored| stored.run().status == completion.run().status) {
            self.memory().unsaved_workflows.insert(id.to_owned(), completion);
        }
        self.note_the_end(id);
    }

    fn note_the_end(&self, id: &str) {
        let mut memory = self.memory();
        memory.claims.entry(id.to_owned()).and_modify(|claim| claim.stage = Stage::Undelivered);
        if memory.is_unattended {
            memory.claims.remove(id);
        }
    }

    pub fn completion(&self, agent_dir: &AgentDir, id: &str) -> Result<Arc<Completion>> {
        if let Some(result) = self.memory().unsaved_workflows.get(id) {
            return Ok(result.clone());
        }
        Completion::load(agent_dir, id).map(Arc::new)
    }

    /// Returns what has to stay in memory.
    fn store_child(&self, id: &str, mut ending: Ending, mut answer: Answer, wakes: Wakes) -> Option<(Ending, String)> {
        let path = record_in(&self.pending, id);
        let mut file = RecordFile::new(id, Some(ending.clone()), wakes);
        let saved = answer.reader().and_then(|text| write_atomic(&path.with_extension("txt"), text));
        let error = saved.and_then(|()| write_json(&path, &file)).err()?;

        let note = format!("[The result could not be stored. {error}. The whole answer is in the child session.]");
        ending.notes.push(note);
        file.child = Some(ending.clone());
        if let Err(error) = file.overwrite(&path) {
            tracing::warn!(%error, "a background result is only in memory");
        }
        let text =
            answer.excerpt(UNSAVED_BYTES).map(|all| all.project(TextLimit::bytes(UNSAVED_BYTES), Keep::Both).text);
        Some((ending, text.unwrap_or_default()))
    }

    /// For a host whose Pi has gone, so that any host that opens the session next can deliver its results.
    pub fn release_results(&self) {
        let mut memory = self.memory();
        memory.is_unattended = true;
        memory.claims.retain(|_, claim| claim.stage == Stage::Running);
    }

    pub fn hold_results(&self) {
        self.memory().is_unattended = false;
    }

    /// Oldest first.
    pub fn pending(&self) -> Result<Vec<LedgerEntry>> {
        let records = ids_in(&self.pending)?.into_iter().filter_map(|id| self.get(&id));
        Ok(records.filter(|record| record.stage != Stage::Delivered).collect())
    }

    /// Oldest first.
    pub fn delivered_ids(&self) -> Result<Vec<String>> {
        ids_in(&self.delivered)
    }

    /// Claims the run, if nobody has.
    pub fn get(&self, id: &str) -> Option<LedgerEntry> {
        self.read(id, || self.claim(id))
    }

    fn peek(&self, id: &str) -> Option<LedgerEntry> {
        let stage = |is_held| if is_held { Stage::Elsewhere } else { Stage::Undelivered };
        self.read(id, || Lock::is_held(&self.lock_path(id)).map(stage))
    }

    fn claim(&self, id: &str) -> Result<Stage> {
        // Held throughout, or two lookers in this process would take each other for another host.
        let mut memory = self.memory();
        if let Some(claim) = memory.claims.get(id) {
            return Ok(claim.stage.clone());
        }
        let Some(lock) = Lock::try_take(&self.lock_path(id))? else { return Ok(Stage::Elsewhere) };
        if !self.is_pending(id)? {
            // Its holder has only just delivered it.
            let _ = fs::remove_file(self.lock_path(id));
            return Ok(Stage::Delivered);
        }
        if !memory.is_unattended {
            memory.claims.insert(id.to_owned(), Custody { _lock: lock, stage: Stage::Undelivered });
        }
        Ok(Stage::Undelivered)
    }

    /// The stage is asked first: a run that ends in between has stored its result by the time that is read.
    fn read(&self, id: &str, pending_stage: impl FnOnce() -> Result<Stage>) -> Option<LedgerEntry> {
        if !is_file_name(id) {
            return None;
        }
        let stage =
            self.is_pending(id).and_then(|pending| if pending { pending_stage() } else { Ok(Stage::Delivered) });
        let mut stage = stage.unwrap_or_else(|error| Stage::Unknown(error.to_string()));
        let folder = if self.is_pending(id).unwrap_or(true) { &self.pending } else { &self.delivered };
        let (child, wakes) = match RecordFile::read(&record_in(folder, id)) {
            Ok(file) => (file.child, file.wakes),
            Err(Error::File { source, .. }) if is_absent(&source) => return None,
            Err(error) => {
                // A file that cannot be opened now may be whole. Only a damaged one is a result.
                if matches!(error, Error::File { .. }) && stage == Stage::Undelivered {
                    stage = Stage::Unknown(error.to_string());
                }
                (Some(Ending::failed(&error)), Wakes::Always)
            }
        };
        let child = self.memory().unsaved.get(id).map(|(ending, _)| ending.clone()).or(child);
        Some(LedgerEntry { id: id.to_owned(), stage, child, wakes })
    }

    fn is_pending(&self, id: &str) -> Result<bool> {
        let path = record_in(&self.pending, id);
        match path.metadata() {
            Err(error) if is_absent(&error) => Ok(false),
            found => found.map(|_| true).during("examine", &path),
        }
    }

    fn lock_path(&self, id: &str) -> PathBuf {
        record_in(&self.pending, id).with_extension("lock")
    }

    /// Empty when the child wrote none.
    pub fn answer(&self, id: &str) -> Result<Answer> {
        if let Some((_, text)) = self.memory().unsaved.get(id) {
            return Ok(text.as_str().into());
        }
        let places = [&self.pending, &self.delivered].map(|folder| record_in(folder, id).with_extension("txt"));
        places.iter().find(|path| path.exists()).map_or_else(|| Ok(Answer::default()), |path| Answer::load(path))
    }

    /// The record moves last, so that a crash in between leaves the step to be done again.
    /// When it fails, this host still counts the result as delivered.
    pub fn mark_delivered(&self, id: &str) -> Result<()> {
        self.memory().claims.entry(id.to_owned()).and_modify(|claim| claim.stage = Stage::Delivered);
        create_private_dir(&self.delivered)?;
        let (from, to) = (record_in(&self.pending, id), record_in(&self.delivered, id));
        for extension in ["txt", "json"] {
            match fs::rename(from.with_extension(extension), to.with_extension(extension)) {
                Err(error) if is_absent(&error) => {}
                moved => moved.during("record the delivery of", &from)?,
            }
        }
        let mut memory = self.memory();
        memory.claims.remove(id);
        let _ = fs::remove_file(self.lock_path(id));
        Ok(())
    }
}
