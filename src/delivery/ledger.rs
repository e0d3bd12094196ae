//! The background runs of one parent session, in `deliveries/<session id>/`.
//!
//! `pending/<id>.json` is written as a run starts and again as a child ends, with its answer in
//! `<id>.txt`. A workflow's state is in its own folder. Delivery moves both files to `delivered/`.
//! The host holds `<id>.lock` while the run lasts, so a free lock on an unfinished run means that
//! its host died.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{FileContext, Result, refusal, refuse};
use crate::store::{AgentDir, Answer, Lock, create_private_dir, write_atomic, write_json};
use crate::subagent::{Ending, Status};
use crate::text::one_line;

const VERSION: u32 = 1;
const ID_BYTES: usize = 128;

#[derive(Clone, Debug)]
pub struct Ledger {
    pending: PathBuf,
    delivered: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Running,
    Undelivered,
    Delivered,
}

#[derive(Debug)]
pub struct Entry {
    pub id: String,
    pub stage: Stage,
    /// `None` for a workflow.
    pub child: Option<Ending>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    child: Option<Ending>,
}

/// A run that counts as alive until this is dropped.
#[must_use]
pub struct Pledge {
    record: PathBuf,
    id: String,
    _lock: Lock,
}

/// Ids come from a model and from a session file, and become parts of paths.
fn is_file_name(id: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=ID_BYTES).contains(&id.len()) && !id.starts_with('.') && id.chars().all(is_plain)
}

impl Ledger {
    pub fn of(agent_dir: &AgentDir, session_id: &str) -> Result<Self> {
        if !is_file_name(session_id) {
            let id = one_line(session_id, ID_BYTES);
            refuse!("A session with the id \"{id}\" cannot have background runs. Wait for the run instead.");
        }
        let folder = agent_dir.deliveries().join(session_id);
        Ok(Self { pending: folder.join("pending"), delivered: folder.join("delivered") })
    }

    pub fn open(&self, id: &str, child: Option<Ending>) -> Result<Pledge> {
        create_private_dir(&self.pending)?;
        let record = record_in(&self.pending, id);
        let lock = Lock::try_take(&record.with_extension("lock"))?;
        let lock = lock.ok_or_else(|| refusal!("There is a run {id} already. Try again."))?;
        let pledge = Pledge { record, id: id.to_owned(), _lock: lock };
        pledge.write(child).map(|()| pledge)
    }

    /// Oldest first.
    pub fn pending(&self) -> Vec<Entry> {
        ids_in(&self.pending).iter().filter_map(|id| self.get(id)).collect()
    }

    /// Oldest first.
    pub fn delivered_ids(&self) -> Vec<String> {
        ids_in(&self.delivered)
    }

    pub fn get(&self, id: &str) -> Option<Entry> {
        let [pending, delivered] = [&self.pending, &self.delivered].map(|folder| record_in(folder, id));
        let record = [&pending, &delivered].into_iter().find(|record| is_file_name(id) && record.is_file())?;
        // Asked first: a run that ends in between has written its final state by the time we read it.
        let stage = match record == &pending {
            true if matches!(Lock::try_take(&record.with_extension("lock")), Ok(None)) => Stage::Running,
            true => Stage::Undelivered,
            false => Stage::Delivered,
        };
        let mut child = read(record).unwrap_or_else(|error| Some(Ending::failed(&error)));
        if let Some(ending) =
            child.as_mut().filter(|end| end.stats.status == Status::Running && stage != Stage::Running)
        {
            ending.interrupt();
        }
        Some(Entry { id: id.to_owned(), stage, child })
    }

    /// Empty when the child wrote none.
    pub fn answer(&self, id: &str) -> Result<Answer> {
        let places = [&self.pending, &self.delivered].map(|folder| record_in(folder, id).with_extension("txt"));
        places.iter().find(|path| path.exists()).map_or_else(|| Ok(Answer::default()), |path| Answer::load(path))
    }

    /// The record moves last, so that a crash in between leaves the step to be done again.
    pub fn mark_delivered(&self, id: &str) -> Result<()> {
        create_private_dir(&self.delivered)?;
        let (from, to) = (record_in(&self.pending, id), record_in(&self.delivered, id));
        let _ = fs::remove_file(from.with_extension("lock"));
        for extension in ["txt", "json"] {
            match fs::rename(from.with_extension(extension), to.with_extension(extension)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                moved => moved.during("record the delivery of", &from)?,
            }
        }
        Ok(())
    }
}

impl Pledge {
    fn write(&self, child: Option<Ending>) -> Result<()> {
        write_json(&self.record, &Stored { version: VERSION, id: self.id.clone(), child })
    }

    /// If even the record cannot be written, the run reads as interrupted, and its session resumes.
    pub fn keep(self, mut ending: Ending, mut answer: Answer) {
        if let Err(error) = answer.reader().and_then(|text| write_atomic(&self.record.with_extension("txt"), text)) {
            ending.lose_answer(&error);
        }
        if let Err(error) = self.write(Some(ending)) {
            tracing::warn!(%error, "a background result was not stored");
        }
    }
}

fn record_in(folder: &Path, id: &str) -> PathBuf {
    folder.join(format!("{id}.json"))
}

fn ids_in(folder: &Path) -> Vec<String> {
    let dated = |file: fs::DirEntry| {
        let id = file.file_name().to_str()?.strip_suffix(".json")?.to_owned();
        Some((file.metadata().ok()?.modified().ok()?, id))
    };
    let mut ids: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(dated).collect();
    ids.sort();
    ids.into_iter().map(|(_, id)| id).collect()
}

fn read(record: &Path) -> Result<Option<Ending>> {
    let stored: Stored = serde_json::from_slice(&fs::read(record).during("read", record)?)
        .map_err(|error| refusal!("{} is damaged: {error}. /subagents lists the child sessions.", record.display()))?;
    if stored.version > VERSION {
        refuse!("{} is from a newer pi-subagent-host. Update this one, then ask for the run again.", record.display());
    }
    Ok(stored.child)
}

#[cfg(test)]
mod tests {
    use std::io::read_to_string;

    use tempfile::TempDir;

    use super::*;
    use crate::subagent::Stats;

    fn ledger() -> (TempDir, Ledger) {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::of(&AgentDir::at(folder.path()).unwrap(), "owner").unwrap();
        (folder, ledger)
    }

    fn state(ledger: &Ledger, id: &str) -> (Stage, Status, String) {
        let entry = ledger.get(id).unwrap();
        let answer = read_to_string(ledger.answer(id).unwrap().reader().unwrap()).unwrap();
        (entry.stage, entry.child.unwrap().stats.status, answer)
    }

    #[test]
    fn a_result_is_pending_from_the_end_of_its_run_until_it_is_marked() {
        let (_folder, ledger) = ledger();
        let pledge = ledger.open("a", Some(Ending::default())).unwrap();
        assert_eq!(state(&ledger, "a"), (Stage::Running, Status::Running, String::new()));
        let done = Ending { stats: Stats { status: Status::Done, ..Stats::default() }, ..Ending::default() };
        pledge.keep(done, "yes".into());
        assert_eq!(state(&ledger, "a"), (Stage::Undelivered, Status::Done, "yes".into()));
        ledger.mark_delivered("a").unwrap();
        assert_eq!(state(&ledger, "a"), (Stage::Delivered, Status::Done, "yes".into()));
        assert_eq!(fs::read_dir(&ledger.pending).unwrap().count(), 0);
    }

    #[test]
    fn a_run_whose_host_is_gone_is_interrupted_and_a_damaged_one_has_failed() {
        let (_folder, ledger) = ledger();
        drop(ledger.open("a", Some(Ending::default())).unwrap());
        assert_eq!(state(&ledger, "a").1, Status::Interrupted);
        fs::write(record_in(&ledger.pending, "a"), "{").unwrap();
        assert_eq!(state(&ledger, "a").1, Status::Failed);
    }

    #[test]
    fn an_id_cannot_lead_out_of_the_ledger() {
        let (folder, ledger) = ledger();
        drop(ledger.open("a", None).unwrap());
        assert!(ledger.get("../pending/a").is_none());
        assert!(Ledger::of(&AgentDir::at(folder.path()).unwrap(), "..").is_err());
    }

    #[test]
    fn format_1_still_opens() {
        let pending = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/delivery-1");
        let ledger = Ledger { pending: pending.join("none"), delivered: pending };
        assert_eq!(state(&ledger, "0123456789ab"), (Stage::Delivered, Status::Done, "The answer.\n".into()));
        let ending = ledger.get("0123456789ab").unwrap().child.unwrap();
        assert_eq!((ending.label.unwrap().to_string(), ending.usage.input), ("audit".to_owned(), 100));
        assert_eq!((ending.session.unwrap().ends_with("session.jsonl"), ending.notes.len()), (true, 1));
        assert!(ledger.get("wf_0123456789ab").unwrap().child.is_none());
    }
}
