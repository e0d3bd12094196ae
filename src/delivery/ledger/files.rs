//! The ledger's files: `deliveries/<session id>/{pending,delivered}/<run id>.{json,txt,lock}`.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::child::Ending;
use crate::error::{FileContext, Result, refuse};
use crate::store::{AgentDir, Bound, is_absent, read_json};

const VERSION: u32 = 1;
pub const ID_BYTES: usize = 128;
pub const PENDING: &str = "pending";
pub const DELIVERED: &str = "delivered";

/// Whether a result may start a turn of the parent's model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Wakes {
    #[default]
    Always,
    /// The person started or stopped the run.
    Never,
    /// The session entry at which the model asked for it.
    BranchWith(String),
}

/// A run's `.json` file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordFile {
    version: u32,
    id: String,
    /// `None` for a workflow, whose state is in its own folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<Ending>,
    #[serde(default)]
    pub wakes: Wakes,
}

impl RecordFile {
    pub fn new(id: &str, child: Option<Ending>, wakes: Wakes) -> Self {
        Self { version: VERSION, id: id.to_owned(), child, wakes }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let file = read_json::<Self>(path, Bound::Record)
            .map_err(|error| error.with_remedy("/subagents lists the child sessions"))?;
        let file = file.ok_or(io::ErrorKind::NotFound.into()).during("read", path)?;
        if file.version > VERSION {
            refuse!(
                Unsupported,
                "{} is from a newer pi-subagent-host. Update this one, then ask for the run again.",
                path.display()
            );
        }
        Ok(file)
    }

    /// For a full disk, where a file's own block is the only room there is.
    pub fn overwrite(&self, path: &Path) -> io::Result<()> {
        let json = serde_json::to_vec(self)?;
        let mut file = OpenOptions::new().write(true).open(path)?;
        file.write_all(&json)?;
        file.set_len(json.len() as u64)
    }
}

/// Ids come from a model and from a session file, and become parts of paths.
pub fn is_file_name(id: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=ID_BYTES).contains(&id.len()) && !id.starts_with('.') && id.chars().all(is_plain)
}

pub fn record_in(folder: &Path, id: &str) -> PathBuf {
    folder.join(format!("{id}.json"))
}

pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if is_absent(&error) => Ok(Vec::new()),
        listed => listed.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()).during("list", folder),
    }
}

/// Oldest first.
pub fn ids_in(folder: &Path) -> Result<Vec<String>> {
    let dated = |path: PathBuf| {
        let id = path.file_name()?.to_str()?.strip_suffix(".json")?.to_owned();
        Some((path.metadata().and_then(|file| file.modified()).ok(), id))
    };
    let mut ids: Vec<_> = entries(folder)?.into_iter().filter_map(dated).collect();
    ids.sort();
    Ok(ids.into_iter().map(|(_, id)| id).collect())
}

/// The files of every session's ledger.
#[derive(Debug, Default)]
pub struct LedgerFiles {
    /// Of runs that are going on, and of results that have not arrived. Whatever they name is still needed.
    pub owed: Vec<PathBuf>,
    /// May be deleted. None lies behind a link.
    pub delivered: Vec<PathBuf>,
}

pub fn stored(agent_dir: &AgentDir) -> Result<LedgerFiles> {
    let (root, mut stored) = (agent_dir.deliveries(), LedgerFiles::default());
    for ledger in entries(&root)? {
        stored.owed.extend(entries(&ledger.join(PENDING))?);
        let delivered = ledger.join(DELIVERED);
        if ![&root, &ledger, &delivered].iter().any(|folder| folder.is_symlink()) {
            stored.delivered.extend(entries(&delivered)?);
        }
    }
    Ok(stored)
}

/// A run whose result its session has yet to get.
pub struct OwedRun {
    pub id: String,
    pub parent_session: String,
    /// `None` for a workflow.
    pub child_session: Option<PathBuf>,
}

/// Of every session. It takes no lock, and so claims nothing.
pub fn owed_runs(agent_dir: &AgentDir) -> Result<Vec<OwedRun>> {
    let read = |path: &PathBuf| {
        let file = RecordFile::read(Some(path).filter(|path| path.extension() == Some("json".as_ref()))?).ok()?;
        let parent_session = path.ancestors().nth(2)?.file_name()?.to_str()?.to_owned();
        Some(OwedRun { id: file.id, parent_session, child_session: file.child.and_then(|ending| ending.session) })
    };
    Ok(stored(agent_dir)?.owed.iter().filter_map(read).collect())
}
